from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core import limits
from facebits_core.errors import LimitError
from facebits_indexer.scan import Ask, nearest_among, scan
from facebits_indexer.scan.planes import empty_planes, lane_mask, layout_for, planes_of, write_codes
from tests.oracle import KINDS, awkward_codes, ranked

WIDTHS = [8, 24, 64, 72, 128, 248, 256, 264, 504, 512, 1000, 1024, 2056, 4096]


def pairs(found):
    both = list(zip(found.rows.tolist(), found.distances.tolist(), strict=True))
    return [both[start:end] for start, end in pairwise(found.starts)]


def everything(codes):
    return lane_mask(np.ones(len(codes), bool))


@given(
    kind=st.sampled_from(KINDS),
    bits=st.sampled_from(WIDTHS),
    count=st.sampled_from([0, 1, 63, 511, 512, 513, 1500, 4100]),
    probes=st.sampled_from([0, 1, 5, 33]),
    k=st.sampled_from([1, 2, 10, 600, 10_000]),
    reach=st.sampled_from([0, 0.3, 0.5, 1]),
    share=st.sampled_from([0.001, 0.5, 1]),
    seed=st.integers(0, 99),
)
def test_scan_agrees_with_the_oracle(kind, bits, count, probes, k, reach, share, seed):
    random = np.random.default_rng(seed)
    codes, probes = np.split(awkward_codes(kind, count + probes, bits, random), [count])
    allowed = random.random(count) < share
    radius = int(reach * bits)
    found = scan(planes_of(codes), lane_mask(allowed), probes, Ask(k, radius), 1)
    assert pairs(found) == ranked(probes, codes, k, radius, allowed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bits", [*WIDTHS, 16_384])
def test_every_distance_is_right_at_every_width(kind, bits):
    count = 3600 if bits <= 1024 else 530  # from eight blocks on, probes are paired
    codes = awkward_codes(kind, count, bits, np.random.default_rng(bits))
    probes = np.vstack([codes[:2], codes[:1], codes[:1], ~codes[:1]])
    found = scan(planes_of(codes), everything(codes), probes, Ask(len(codes), bits), 1)
    assert pairs(found) == ranked(probes, codes)


@pytest.mark.parametrize(("probes", "threads"), [(3, 3), (70, 2), (300, 1), (300, 16)])
def test_threads_change_nothing(probes, threads):
    random = np.random.default_rng(1)
    codes = random.integers(0, 256, (2000, 128), np.uint8)[random.integers(2000, size=70_000)]
    probes = random.integers(0, 256, (probes, 128), np.uint8)
    found = pairs(scan(planes_of(codes), everything(codes), probes, Ask(50, 1024), threads))
    assert found[:: len(probes) // 3] == ranked(probes[:: len(probes) // 3], codes, 50)


def test_ever_nearer_codes_do_not_overflow_the_hits():
    codes = np.packbits(np.arange(1024) < np.arange(1024, 0, -1).repeat(20)[:, None], axis=1)
    probes = np.zeros((2, 128), np.uint8)
    found = scan(planes_of(codes), everything(codes), probes, Ask(700, 1024), 1)
    assert pairs(found) == ranked(probes, codes, 700)


@given(cuts=st.lists(st.integers(0, 1300), max_size=5), bits=st.sampled_from([8, 200, 1024]))
def test_appending_in_pieces_gives_the_same_planes(cuts, bits):
    codes = awkward_codes("uniform", 1300, bits, np.random.default_rng(0))
    layout = layout_for(bits)
    planes = empty_planes(layout, len(codes))
    for start, end in pairwise([0, *sorted(cuts), len(codes)]):
        write_codes(planes, layout, start, codes[start:end])
    assert np.array_equal(planes, planes_of(codes))


def test_nearest_among_trims_k_to_the_codes():
    codes = np.array([[0b0000_0111], [0b0000_0001], [0b1000_0000]], np.uint8)
    rows, distances = nearest_among(codes, np.zeros((1, 1), np.uint8), 5, 2)
    assert rows.tolist() == [[1, 2, 0]]
    assert distances.tolist() == [[1, 1, 3]]
    assert nearest_among(codes[:0], codes, 5, 2)[0].shape == (3, 0)


def test_too_many_matches_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_MATCHES", 1000)
    codes = np.zeros((5000, 16), np.uint8)
    with pytest.raises(LimitError, match="1,000 matches"):
        scan(planes_of(codes), everything(codes), codes[:3], Ask(5000, 0), 1)
