import numpy as np
import pytest
from scipy.stats import hypergeom, norm

from facebits import Embedder, Filter, Gallery
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.planes import lane_mask, layout_for, planes_of
from facebits_indexer.scan.sieve import MISS_CHANCE, Reach, plan_for
from tests.oracle import KINDS, awkward_codes, flipped


@pytest.mark.parametrize(("bits", "radius"), [(512, 110), (1024, 281), (1024, 1024), (4096, 1300)])
def test_cutoffs_bound_the_chance_of_a_miss_and_no_more(bits, radius):
    plan = plan_for(bits, Reach(radius))
    lengths = layout_for(bits).slices[plan.slices[:-1], None]
    distances = np.arange(1, min(radius, bits - 1) + 1, 7)
    cutoffs = plan.cutoffs[:-1, distances]
    assert len(lengths)
    assert (hypergeom.sf(cutoffs, bits, distances, lengths).sum(axis=0) <= MISS_CHANCE).all()
    assert (hypergeom.sf(cutoffs - 1, bits, distances, lengths) > MISS_CHANCE / 3).all()


@pytest.mark.parametrize(("bits", "blur"), [(512, 9), (1024, 5), (1024, 12), (4096, 20)])
def test_a_blurred_reach_keeps_the_bound(bits, blur):
    usual, distances = bits // 4, np.arange(bits + 1)
    plan = plan_for(bits, Reach(usual, blur))
    lengths = layout_for(bits).slices[plan.slices[:-1], None]
    misses = hypergeom.sf(plan.cutoffs[:-1, -2:-1], bits, distances, lengths).sum(axis=0)
    assert MISS_CHANCE / 5 < misses @ norm.pdf(distances, usual, blur) <= MISS_CHANCE


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("where", ["anywhere", "first bits", "last bits"])
def test_faces_right_on_the_radius_are_found_whatever_the_codes(kind, where):
    random = np.random.default_rng(3)
    codes = awkward_codes(kind, 4000, 1024, random)
    among = {"anywhere": slice(None), "first bits": slice(400), "last bits": slice(-400, None)}
    probes = flipped(codes, 280, random, among[where])
    found = scan(
        planes_of(codes), lane_mask(np.ones(4000, bool)), probes, Ask(1, 280, Reach(280)), 2
    )
    assert len(found.rows) >= 4000 - 10  # the bound allows 4 misses on average
    assert found.distances.max() <= 280


def test_the_sieve_does_skip_faces_past_its_radius():
    random = np.random.default_rng(4)
    codes = awkward_codes("uniform", 4000, 1024, random)
    probes = flipped(codes[-200:], 420, random)
    found = scan(
        planes_of(codes), lane_mask(np.ones(4000, bool)), probes, Ask(1, 430, Reach(250)), 1
    )
    assert len(found.rows) < 10


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    codes = np.random.default_rng(5).integers(0, 256, (140_000, 128), np.uint8)
    with Gallery.create(tmp_path_factory.mktemp("sieve"), Embedder.default()) as gallery:
        gallery.add(map(str, range(len(codes))), codes=codes)
        yield (
            gallery,
            np.vstack([flipped(codes[::7000], 250, np.random.default_rng(6)), ~codes[:20]]),
        )


def test_identify_sieves_a_large_gallery_and_names_the_same_subjects(crowd):
    gallery, probes = crowd
    sieved, exact = gallery.identify(codes=probes), gallery.identify(codes=probes, method="exact")
    assert (sieved.method, exact.method) == ("sieve", "exact")
    assert sieved.subjects == exact.subjects == [*map(str, range(0, 140_000, 7000)), *[None] * 20]
    assert {len(candidates) for candidates in sieved.candidates} == {5}


def test_a_sieved_answer_depends_on_neither_threads_nor_batch(crowd):
    gallery, probes = crowd
    together = gallery.identify(codes=probes).candidates
    with Gallery.open(gallery.path, threads=3) as other:
        assert [other.identify(codes=probe).candidates[0] for probe in probes] == together


def test_identify_scans_exactly_where_the_sieve_cannot_win(crowd):
    gallery, probes = crowd
    assert gallery.identify(codes=probes[0], radius=480).method == "exact"
    assert gallery.identify(codes=probes[0], among=Filter(ids=["0", "9"])).method == "exact"


def test_sieved_searches_agree_with_exact_ones(crowd):
    gallery, probes = crowd
    for k in (1, 20):
        sieved = gallery.search(codes=probes, k=k, method="sieve")
        assert sieved.ids == gallery.search(codes=probes, k=k).ids
    for radius in (0, 260, 440):
        sieved = gallery.range_search(codes=probes, radius=radius, method="sieve")
        assert sieved.ids == gallery.range_search(codes=probes, radius=radius).ids
    assert (
        len(gallery.range_search(codes=probes[-1], radius=1024, method="sieve").ids[0]) == 140_000
    )
