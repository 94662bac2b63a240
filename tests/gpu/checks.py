"""The real kernels against the oracle: on a GPU if there is one, else in Triton's interpreter.

These are `unittest` cases that need only torch, Triton, Numba and NumPy, so that they run on a bare
GPU machine. `python -m benchmarks.gpu` runs them there, and `test_kernels.py` in CI.
"""
# ruff: noqa: PT027

import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import torch

from facebits_core import limits
from facebits_core.errors import LimitError, UnavailableError
from facebits_indexer.engines import CPU
from facebits_indexer.engines.listed import CpuListed
from facebits_indexer.gpu.card import Card, Tiles
from facebits_indexer.gpu.engine import GpuEngine
from facebits_indexer.gpu.holding import Holding, holding_of
from facebits_indexer.gpu.listed import GpuListed
from facebits_indexer.gpu.passes import Pass, Target
from facebits_indexer.gpu.trial import check_groups
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.hits import join
from facebits_indexer.scan.planes import lane_mask, planes_of
from tests import oracle

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if ON_GPU else torch.device("cpu")


def new_card():
    card = Card(DEVICE)
    if not ON_GPU:  # the interpreter takes milliseconds a tile, whatever its size
        card.tiles = Tiles(rows=256, probes=16, counted_rows=256, most_counted=2)
    return card


def pairs(found):
    both = list(zip(found.rows.tolist(), found.distances.tolist(), strict=True))
    return [both[start:end] for start, end in zip(found.starts, found.starts[1:], strict=False)]


class Case(unittest.TestCase):
    def setUp(self):
        self.random, self.card = np.random.default_rng(0), new_card()

    def codes(self, count, bits, kind="uniform"):
        return oracle.awkward_codes(kind, count, bits, self.random)

    def agree(self, holding, codes, live, probes, k, radius):
        found = holding.scan(lane_mask(live), probes, k, radius)
        assert pairs(found) == oracle.ranked(probes, codes, k, radius, live)
        assert (found.rows.dtype, found.distances.dtype) == (np.int64, np.int32)


class Scan(Case):
    def test_every_kind_of_code_at_every_kind_of_width(self):
        for kind, bits in zip(oracle.KINDS, (1544, 8, 320, 1024, 1024, 1024), strict=True):
            codes = self.codes(512, bits, kind)
            holding, live = holding_of(self.card, codes), self.random.random(512) < 0.8
            probes = np.concatenate([codes[:1], ~codes[:1], self.codes(1, bits, kind)])
            with self.subTest(kind):
                check_groups(self.card, codes, live, np.concatenate([probes, ~probes]))
                self.agree(holding, codes, live, probes[:2], 1, bits)

    def test_many_neighbours_and_ranges_in_a_small_workspace(self):
        self.card.workspace = 1024
        codes = self.codes(2500, 16)
        holding, live = holding_of(self.card, codes), self.random.random(len(codes)) < 0.9
        with mock.patch("facebits_indexer.gpu.passes.FEW", 1):  # so that k is below the groups
            self.agree(holding, codes, live, codes[:1], 4, 16)
        for k, radius in (600, 0), (600, 16), (40, 5), (5, 1):
            with self.subTest(k=k, radius=radius):
                self.agree(holding, codes[:500], live[:500], codes[:3], k, radius)

    def test_several_tiles_of_probes_and_several_groups_a_program(self):
        codes, probes = self.codes(300, 256), self.codes(self.card.tiles.probes + 3, 256)
        with mock.patch("facebits_indexer.gpu.passes._PROGRAMS", 2):
            self.agree(holding_of(self.card, codes), codes, np.ones(300, bool), probes, 1, 256)

    def test_groups_of_several_tiles_and_picks_in_several_steps(self):
        codes, live = self.codes(2560, 256, "correlated"), np.arange(2560) > 9
        target = Target(self.card.put(codes), self.card.put(lane_mask(live).view(np.int32)), 2560)
        run, probes = Pass(self.card, target, 1024, 3, 256), self.card.put(codes[-5:])
        keys = run.over_all(probes[:1])
        assert pairs(run.finish(probes[:1], keys)) == oracle.ranked(
            codes[-5:-4], codes, 3, 256, live
        )
        assert torch.equal(run.over_all(probes)[:1], keys)

    def test_nothing_to_find(self):
        codes = self.codes(10, 64)
        holding, none = holding_of(self.card, codes), np.zeros(10, bool)
        self.agree(holding, codes, none, codes[:1], 3, 64)
        self.agree(holding, codes, none, codes[:5], 99, 64)
        self.agree(holding, codes, ~none, codes[:0], 3, 64)
        self.agree(holding, codes[:0], none[:0], codes, 3, 64)

    def test_a_gallery_grows_past_the_card_and_earlier_masks_still_hold(self):
        self.card.segment_bytes = self.card.room = 1024 * 32
        codes, holding = self.codes(2100, 256, "duplicated"), Holding(self.card, 32)
        for rows in 100, 600, 2100:
            holding.extend_to(rows, lambda start, end: codes[start:end])
        assert sum(map(len, self.card._held.values())) <= 1024 < sum(map(len, holding._segments))
        live = (np.arange(2100) % 400 == 0) | (np.arange(2100) > 2090)
        self.agree(holding, codes, live, codes[:1], 4, 256)
        self.agree(holding, codes[:100], np.ones(100, bool), codes[:1], 200, 256)

    def test_too_many_matches_are_refused(self):
        codes = self.codes(100, 64)
        with mock.patch.object(limits, "MAX_MATCHES", 50), self.assertRaises(LimitError):
            holding_of(self.card, codes).scan(lane_mask(np.ones(100, bool)), codes[:1], 100, 64)


class Graph(Case):
    def test_lists_give_the_cpus_neighbours(self):
        codes = self.codes(400, 320, "correlated")
        members = np.split(self.random.permutation(400), [0, 5, 300])  # the first is empty
        probes = self.random.permutation(400)[: 2 * self.card.tiles.probes]
        routes = self.random.random((len(probes), 4)).argsort()[:, :3].astype(np.uint16)
        both = GpuListed(self.card, codes, members), CpuListed(codes, members, 1)
        for count, *ask in (len(probes), 1, 320, None), (3, 40, 128, codes[:, 0] > 0):
            found, expected = (
                pairs(join(list(lists.search(probes[:count], routes[:count], *ask))))
                for lists in both
            )
            assert found == expected
            assert any(found)


class Trial(Case):
    def test_a_gpu_that_miscounts_is_refused(self):
        self.card.signs_of_byte[:, 7] *= -1
        with self.assertRaisesRegex(UnavailableError, "differ from the CPU's"):
            GpuEngine(self.card).nearest_among(self.codes(9, 64), self.codes(1, 64), 1, 1)


@unittest.skipUnless(ON_GPU, "too large for the interpreter")
class Large(Case):
    def test_a_million_codes_from_several_threads(self):
        codes = self.random.integers(256, size=(1_000_003, 128), dtype=np.uint8)
        codes[-5000:] = codes[0]
        probes = oracle.flipped(codes[:300], 200, self.random)
        mask = lane_mask(self.random.random(len(codes)) < 0.9)
        planes, holding = planes_of(codes), holding_of(self.card, codes)

        def agrees(case):
            count, ask = case
            found = holding.scan(mask, probes[:count], ask.k, ask.radius)
            return pairs(found) == pairs(scan(planes, mask, probes[:count], ask, 1))

        asks = Ask(1, 1024), Ask(10, 1024), Ask(1000, 1024), Ask(len(codes), 455)
        cases = [(count, ask) for count in (1, 4, 5, 300) for ask in asks]
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(agrees, cases))

    def test_assigning_codes_to_centres(self):
        codes = self.random.integers(256, size=(200_000, 128), dtype=np.uint8)
        found, expected = (
            engine.nearest_among(codes[:2000], codes, 1, limits.THREADS)
            for engine in (GpuEngine(self.card), CPU)
        )
        assert all(map(np.array_equal, found, expected))
