import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.keys import Key
from facebits_embedder.embedder import Embedder
from facebits_indexer.scan import nearest_among
from facebits_indexer.thresholds import take_census, threshold_for
from tests.oracle import KINDS, awkward_codes
from tests.people import Crowd

DEFAULT = Embedder.default()


@pytest.fixture(scope="module")
def fitted():
    return Embedder.fit(Crowd(9).strangers(1500))


def census_of(codes, subjects=None, embedder=DEFAULT):
    subjects = np.full(len(codes), -1) if subjects is None else subjects
    return take_census(
        subjects.astype(np.int32), codes.__getitem__, embedder.calibration, 8 * codes.shape[1], 1
    )


def share_passing(probes, codes, threshold):
    return (nearest_among(codes, probes, 1, 1)[1] <= threshold).mean()


@pytest.mark.parametrize("people", [3, 100, 10_000, 50_000])
def test_strangers_pass_about_as_often_as_asked(fitted, people):
    crowd = Crowd()
    codes, strangers = (fitted.encode(crowd.strangers(count)) for count in (people, 6000))
    threshold = threshold_for(census_of(codes, embedder=fitted), 0.01)
    assert 0.005 < share_passing(strangers, codes, threshold) < 0.02


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("shared", [0.25, 0.85])
def test_a_population_more_alike_than_the_prior_says_tightens_it(shared, labelled):
    crowd = Crowd(shared=shared)
    codes, strangers = (DEFAULT.encode(crowd.strangers(count)) for count in (1000, 4000))
    threshold = threshold_for(census_of(codes, np.arange(1000) if labelled else None), 0.1)
    assert 0.03 < share_passing(strangers, codes, threshold) < 0.2


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(("people", "photos"), [(1, 20), (2, 200), (10, 100), (500, 4)])
def test_many_photos_a_person_keep_it_safe_and_useful(fitted, people, photos, labelled):
    crowd = Crowd(alike=0.6)
    owners = np.arange(people * (photos + 1)) % people
    known, codes = np.split(fitted.encode(crowd.photos(owners)), [people])
    threshold = threshold_for(census_of(codes, owners[people:] if labelled else None, fitted), 0.01)
    assert share_passing(known, codes, threshold) > 0.99
    assert 0.002 < share_passing(fitted.encode(crowd.strangers(4000)), codes, threshold) < 0.02


def test_double_enrolments_and_copies_hardly_move_it(fitted):
    codes = fitted.encode(Crowd().photos(np.arange(1100) % 1000))
    clean, doubled, copied = (
        threshold_for(census_of(gallery, np.arange(len(gallery)), fitted), 0.01)
        for gallery in (codes[:1000], codes, np.tile(codes[:1000], (3, 1)))
    )
    assert clean - 10 <= min(doubled, copied) <= max(doubled, copied) <= clean + 1


@pytest.mark.parametrize("fpir", [0.01, 0.1])
def test_lfw_open_set(lfw, fpir):
    _, firsts, photos = np.unique(lfw["subjects"], return_index=True, return_counts=True)
    codes = DEFAULT.encode(lfw["embeddings"][firsts])
    gallery, strangers = codes[photos > 1], codes[photos == 1]
    threshold = threshold_for(census_of(gallery, np.arange(len(gallery))), fpir)
    assert fpir / 1.5 < share_passing(strangers, gallery, threshold) < fpir * 1.5


@given(
    st.sampled_from(KINDS),
    st.sampled_from([0, 1, 2, 3, 17, 60, 300]),
    st.sampled_from([128, 136, 1024, 4096]),
    st.sampled_from([1, 2, 1000]),
)
def test_on_any_codes_a_stored_one_matches_and_a_key_changes_nothing(kind, faces, bits, people):
    random = np.random.default_rng(faces)
    codes, subjects = awkward_codes(kind, faces, bits, random), random.integers(-1, people, faces)
    plain, keyed = (
        [threshold_for(census, fpir) for fpir in (1e-9, 0.001, 0.5)]
        for stored in (codes, Key(bytes(32)).protect(codes))
        for census in [census_of(stored, subjects, Embedder.default(bits))]
    )
    assert plain == keyed == sorted(plain)
    assert 0 <= plain[0] <= plain[-1] < 0.55 * bits


def test_codes_too_short_to_tell_people_apart_match_nobody():
    embeddings = Crowd().strangers(300)
    embedder = Embedder.fit(embeddings, 8)
    assert threshold_for(census_of(embedder.encode(embeddings), None, embedder), 0.001) == -1


def test_searching_fewer_subjects_loosens_it(fitted):
    census = census_of(fitted.encode(Crowd().strangers(1000)), embedder=fitted)
    assert threshold_for(census, 0.001, 1000) == threshold_for(census, 0.001)
    assert threshold_for(census, 0.001, 10) > threshold_for(census, 0.001) + 15
    assert threshold_for(census, 0.001, 0) == threshold_for(census, 0.001, 1)


def test_a_huge_gallery_is_sampled_and_extrapolated(fitted):
    asked = []

    def read_codes(rows):
        asked.append(len(rows))
        return fitted.encode(Crowd().strangers(len(rows)))

    census = take_census(
        np.arange(5_000_000, dtype=np.int32), read_codes, fitted.calibration, 1024, 1
    )
    assert sum(asked) < 100_000
    assert abs(threshold_for(census, 0.01) - fitted.calibration.distance_for(2e-9, 1024)) <= 5
