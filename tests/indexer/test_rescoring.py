import numpy as np
import pytest

from facebits import Embedder, Gallery, Key
from tests.people import Crowd


def best_by_brute_force(embedder, probes, stored):
    scores = embedder.project(probes) @ embedder.reconstruct(embedder.encode(stored)).T
    return scores.argmax(axis=1), scores.max(axis=1)


@pytest.mark.parametrize(("bits", "photos"), [(128, 1), (256, 3), (1024, 1), (1024, 300)])
@pytest.mark.parametrize("method", ["exact", "sieve"])
def test_it_finds_the_matches_of_re_scoring_every_face(tmp_path, bits, photos, method):
    embedder, people = Embedder.default(bits), 3000 // photos
    owners = np.r_[np.arange(500) % people, np.arange(3000) % people]
    probes, stored = np.split(Crowd(alike=0.55).photos(owners), [500])
    gallery = Gallery.create(tmp_path / "g", embedder)
    gallery.add(map(str, range(3000)), embeddings=stored, subjects=map(str, owners[500:]))
    result = gallery.identify(embeddings=probes, threshold=0.4, k=2, method=method)

    rows, scores = best_by_brute_force(embedder, probes, stored)
    matched = scores > 0.4001
    firsts = [best[0] for best in result.candidates]
    named = np.array(
        [name == str(row % people) for name, row in zip(result.subjects, rows, strict=True)]
    )
    assert result.rescored
    assert matched.sum() > 150
    assert named[matched].mean() > 0.99
    assert np.mean(np.abs([first.score for first in firsts] - scores)[matched] < 1e-4) > 0.97
    for first, second in result.candidates:
        assert first.subject != second.subject
        assert first.score >= second.score
        assert first.chance <= second.chance


def test_a_match_behind_many_nearer_codes_is_found(tmp_path):
    embedder, crowd = Embedder.default(128), Crowd()
    probe = crowd.directions(1)
    faces = probe + 1.3 * crowd.directions(4000)
    distances = np.bitwise_count(embedder.encode(faces) ^ embedder.encode(probe)).sum(axis=1)
    scores = embedder.reconstruct(embedder.encode(faces)) @ embedder.project(probe)[0]
    level = np.quantile(scores, 0.6)
    within = distances <= embedder.calibration.radii_for(level, 128)
    winner = np.where(within & (scores > level + 0.01), distances, 0).argmax()
    rivals = np.flatnonzero((scores < level) & (distances < distances[winner]))
    assert len(rivals) > 200
    gallery = Gallery.create(tmp_path / "g", embedder)
    gallery.add(map(str, [*rivals, winner]), embeddings=faces[[*rivals, winner]])
    assert gallery.identify(embeddings=probe, threshold=level, k=1).subjects == [str(winner)]


def test_thresholds_chances_and_keys_agree(tmp_path):
    probes, stored = np.split(Crowd(alike=0.42).photos(np.arange(600) % 300), 2)
    results = []
    for key in (Key.generate(), None):
        gallery = Gallery.create(tmp_path / str(key is None), Embedder.default(), key)
        gallery.add(map(str, range(300)), embeddings=stored)
        results.append(gallery.identify(embeddings=probes, fpir=0.01))
    keyed, result = results
    assert keyed == result == gallery.identify(embeddings=probes, threshold=result.threshold)
    passed = [name is not None for name in result.subjects]
    assert 30 < sum(passed) < 270
    assert passed == [best[0].chance <= 0.01 for best in result.candidates]
    for probe, (first, *_) in zip(probes[:40], result.candidates, strict=False):
        for threshold, subject in ((first.score, first.subject), (first.score + 1e-4, None)):
            assert gallery.identify(embeddings=probe, threshold=threshold).subjects == [subject]
    by_distance = gallery.identify(embeddings=probes, radius=350)
    assert by_distance == gallery.identify(codes=gallery.embedder.encode(probes), radius=350)
    assert not by_distance.rescored


def test_on_real_faces_re_scoring_and_more_photos_both_name_more_people(tmp_path, lfw):
    _, firsts, people, photos = np.unique(lfw["subjects"], True, True, True)
    turn, embedder = np.arange(len(people)) - firsts[people], Embedder.default()
    probes = np.flatnonzero((turn >= 3) & (turn < 6))
    gallery = Gallery.create(tmp_path / "g", embedder)

    def enrol(rows):
        gallery.add(
            lfw["ids"][rows], embeddings=lfw["embeddings"][rows], subjects=lfw["subjects"][rows]
        )

    def missed(**faces):
        return np.mean(gallery.identify(**faces, fpir=0.01).subjects != lfw["subjects"][probes])

    enrol(firsts[photos > 1])
    by_codes = missed(codes=embedder.encode(lfw["embeddings"][probes]))
    by_one = missed(embeddings=lfw["embeddings"][probes])
    enrol(np.flatnonzero((turn == 1) | (turn == 2)))
    assert 2 * missed(embeddings=lfw["embeddings"][probes]) < by_one < 0.85 * by_codes
