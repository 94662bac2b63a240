import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facebits import Embedder, Filter, Gallery, Key
from facebits_indexer import survey
from tests.oracle import KINDS, awkward_codes
from tests.people import POPULATIONS, Crowd, Population

DEFAULT = Embedder.default()


@pytest.fixture(scope="module")
def fitted():
    return Embedder.fit(Crowd(9).strangers(1500), 512)


@pytest.fixture(scope="module")
def enrol(tmp_path_factory):
    paths = (tmp_path_factory.getbasetemp() / f"enrolled-{n}" for n in itertools.count())

    def enrol(embedder, owners=None, key=None, **faces):
        gallery = Gallery.create(next(paths), embedder, key)
        [count] = map(len, faces.values())
        subjects = None if owners is None else [None if n < 0 else f"p{n}" for n in owners]
        gallery.add(map(str, range(count)), subjects=subjects, **faces)
        return gallery

    return enrol


def share_passing(gallery, fpir, **probes):
    return np.mean(
        [name is not None for name in gallery.identify(**probes, fpir=fpir, k=1).subjects]
    )


def radius_of(gallery, fpir=0.01, among=None):
    probe = np.zeros(gallery.embedder.bits // 8, np.uint8)
    return gallery.identify(codes=probe, fpir=fpir, among=among).radius


@pytest.mark.parametrize("people", [3, 100, 5000])
def test_strangers_pass_about_as_often_as_asked(enrol, fitted, people):
    crowd = Crowd()
    gallery, strangers = enrol(fitted, embeddings=crowd.strangers(people)), crowd.strangers(4000)
    assert 0.005 < share_passing(gallery, 0.02, embeddings=strangers) < 0.04
    assert 0.005 < share_passing(gallery, 0.02, codes=fitted.encode(strangers)) < 0.04


@pytest.mark.parametrize("kind", POPULATIONS)
def test_the_gallerys_own_look_alikes_overrule_the_calibration(enrol, kind):
    population = Population(kind)
    gallery = enrol(DEFAULT, embeddings=population.draw(4000))
    assert 0.005 < share_passing(gallery, 0.01, embeddings=population.draw(5000)) < 0.02


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("shared", [0.25, 0.6, 0.85])
def test_a_population_more_alike_than_the_prior_says_tightens_it(enrol, shared, labelled):
    crowd = Crowd(shared=shared)
    gallery = enrol(DEFAULT, range(600) if labelled else None, embeddings=crowd.strangers(600))
    assert 0.04 < share_passing(gallery, 0.1, embeddings=crowd.strangers(1000)) < 0.2


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(("people", "photos"), [(1, 20), (2, 200), (10, 100), (300, 4)])
def test_many_photos_a_person_keep_it_safe_and_useful(enrol, fitted, people, photos, labelled):
    crowd = Crowd(alike=0.6)
    owners = np.arange(people * (photos + 1)) % people
    known, stored = np.split(crowd.photos(owners), [people])
    gallery = enrol(fitted, owners[people:] if labelled else None, embeddings=stored)
    assert share_passing(gallery, 0.02, embeddings=known) > 0.99
    assert 0.003 < share_passing(gallery, 0.02, embeddings=crowd.strangers(2000)) < 0.04


def test_double_enrolments_and_copies_hardly_move_it(enrol, fitted):
    codes = fitted.encode(Crowd().photos(np.arange(1050) % 1000))
    clean, doubled, copied = (
        radius_of(enrol(fitted, range(len(stored)), codes=stored))
        for stored in (codes[:1000], codes, np.tile(codes[:1000], (3, 1)))
    )
    assert clean - 7 <= min(doubled, copied) <= max(doubled, copied) <= clean + 1


def test_random_filler_does_not_let_strangers_match_the_faces_among_it(enrol):
    crowd, filler = Crowd(), np.random.default_rng(0).integers(0, 256, (20_000, 128), np.uint8)
    gallery = enrol(DEFAULT, codes=np.vstack([filler, DEFAULT.encode(crowd.strangers(20))]))
    assert share_passing(gallery, 0.01, codes=DEFAULT.encode(crowd.strangers(3000))) < 0.01
    assert radius_of(gallery) < 380  # the filler alone would allow 430


@pytest.mark.parametrize("person", ["George_W_Bush", "Colin_Powell", "Gerhard_Schroeder"])
def test_an_unlabelled_album_of_one_person_names_them_and_nobody_else(enrol, lfw, person):
    own, others = (lfw["embeddings"][(lfw["subjects"] == person) == wanted] for wanted in (1, 0))
    gallery = enrol(DEFAULT, embeddings=own[30:])
    assert share_passing(gallery, 0.01, embeddings=own[:30]) > 0.95
    assert share_passing(gallery, 0.01, embeddings=others[::5]) < 0.02


@pytest.mark.parametrize("fpir", [0.01, 0.1])
def test_lfw_open_set(enrol, lfw, fpir):
    _, firsts, photos = np.unique(lfw["subjects"], return_index=True, return_counts=True)
    known, strangers = (lfw["embeddings"][firsts[which]] for which in (photos > 1, photos == 1))
    gallery = enrol(DEFAULT, range(len(known)), embeddings=known)
    assert fpir / 1.5 < share_passing(gallery, fpir, embeddings=strangers) < fpir * 1.5
    assert fpir / 1.5 < share_passing(gallery, fpir, codes=DEFAULT.encode(strangers)) < fpir * 1.5


@settings(max_examples=25)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([0, 1, 2, 3, 17, 60, 300]),
    st.sampled_from([128, 136, 1024]),
    st.sampled_from([1, 2, 1000]),
)
def test_on_any_codes_a_stored_one_matches_and_a_key_changes_nothing(
    enrol, kind, faces, bits, people
):
    random = np.random.default_rng(faces)
    codes, owners = awkward_codes(kind, faces, bits, random), random.integers(-1, people, faces)
    plain, keyed = (
        [radius_of(gallery, fpir) for fpir in (1e-9, 0.001, 0.5)]
        for key in (None, Key(bytes(32)))
        for gallery in [enrol(Embedder.default(bits), owners, key, codes=codes)]
    )
    assert plain == keyed == sorted(plain)
    assert 0 <= plain[0] <= plain[-1] < 0.55 * bits


def test_codes_too_short_to_tell_people_apart_match_nobody(enrol):
    embeddings = Crowd().strangers(300)
    gallery = enrol(Embedder.fit(embeddings, 8), embeddings=embeddings)
    result = gallery.identify(codes=gallery.codes("0"))
    assert (result.subjects, result.radius) == ([None], -1)
    assert gallery.identify(codes=gallery.codes("0"), threshold=result.threshold).subjects == [None]


def test_it_follows_the_number_of_subjects_searched(enrol, fitted):
    gallery = enrol(fitted, embeddings=Crowd().strangers(1000))
    whole, few = radius_of(gallery), radius_of(gallery, among=Filter(ids=list("0123456789")))
    assert few > whole + 8
    gallery.remove(map(str, range(10, 1000)))
    assert abs(radius_of(gallery) - few) <= 3


def test_a_filter_counts_its_subjects_photos(enrol, fitted):
    crowd, owners = Crowd(alike=0.6), np.r_[np.arange(1000) // 100, 10 + np.arange(3000)]
    gallery = enrol(fitted, owners, embeddings=crowd.photos(owners))
    among = Filter(subjects=[f"p{n}" for n in range(10)])
    assert 0.01 < share_passing(gallery, 0.02, embeddings=crowd.strangers(2000), among=among) < 0.04


def test_a_gallery_too_large_to_survey_whole_is_sampled(enrol, fitted, monkeypatch):
    monkeypatch.setattr(survey, "_BITS_COMPARED", 512 * 512 * 2500)
    crowd = Crowd()
    gallery = enrol(fitted, embeddings=crowd.strangers(10_000))
    assert 0.1 < share_passing(gallery, 0.2, embeddings=crowd.strangers(1000)) < 0.3


def test_a_growing_gallery_is_surveyed_ahead_and_once_for_all_handles(enrol, fitted, monkeypatch):
    takers, take = [], survey._take
    monkeypatch.setattr(survey, "_WORTH_KEEPING", 0)
    monkeypatch.setattr(survey, "_MAX_PROBES", 512)
    monkeypatch.setattr(
        survey, "_take", lambda *args: takers.append(threading.current_thread()) or take(*args)
    )
    codes = np.random.default_rng(0).integers(0, 256, (18_000, 64), np.uint8)
    gallery = enrol(fitted, codes=codes[:17_000])
    for start in range(17_000, 18_000, 100):
        radius = radius_of(gallery)
        for thread in threading.enumerate():  # a survey is not kept while a writer has the lock
            if thread.name == "facebits-prepare":
                thread.join()
        gallery.add(map(str, range(start, start + 100)), codes=codes[start : start + 100])
    assert [taker is threading.current_thread() for taker in takers] == [True, False]
    gallery.close()
    assert radius_of(Gallery.open(gallery.path)) == radius
    assert len(takers) == 2
