"""The clustering graph on the GPU: a program multiplies a list by a tile of its visitors."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from facebits_core.arrays import Codes, Flags, Rows
from facebits_indexer.engines.listed import Routes
from facebits_indexer.gpu.card import Card, padded, padded_width
from facebits_indexer.gpu.passes import NONE, Pass, Target
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.planes import lane_mask

_ROWS_A_COPY = 1 << 18


class GpuListed:
    """Each list starts a group. All of them must fit on the card."""

    def __init__(self, card: Card, codes: Codes, members: list[Rows]) -> None:
        self._card, self._codes, self._group = card, codes, card.tiles.least_group
        self._sizes = np.array([-(-len(rows) // self._group) for rows in members])  # in groups
        firsts = np.concatenate([[0], self._sizes.cumsum()])
        self._row_of_lane = np.full(firsts[-1] * self._group, -1)
        for lane, rows in zip((firsts[:-1] * self._group).tolist(), members, strict=True):
            self._row_of_lane[lane : lane + len(rows)] = rows
        with card.working():
            self._firsts = card.put(firsts)
            shape = len(self._row_of_lane), padded_width(codes.shape[1])
            self._lanes = torch.empty(shape, dtype=torch.uint8, device=card.device)
            for start in range(0, shape[0], _ROWS_A_COPY):
                part = slice(start, start + _ROWS_A_COPY)
                self._lanes[part] = card.put(padded(codes[self._row_of_lane[part]]))

    def search(
        self, probes: Rows, routes: Routes, k: int, radius: int, among: Flags | None
    ) -> Iterator[Found]:
        card, filled = self._card, self._row_of_lane >= 0
        mask = lane_mask(filled if among is None else filled & among[self._row_of_lane])
        with card.working():
            target = Target(self._lanes, card.put(mask.view(np.int32)), len(filled))
        run = Pass(card, target, self._group, int(k), int(radius))
        most = int(np.sort(self._sizes)[-routes.shape[1] :].sum())  # groups that a probe can see
        step = run.batch_size(max(most, 4 * routes.shape[1]))
        for start in range(0, len(probes), step):
            with card.working():
                batch = card.put(padded(self._codes[probes[start : start + step]]))
                visits = card.put(routes[start : start + step].astype(np.int64))
                found = run.finish(batch, self._keys(run, batch, visits))
            yield found._replace(rows=self._row_of_lane[found.rows])

    def _keys(self, run: Pass, probes: Tensor, routes: Tensor) -> Tensor:
        """For each probe, those of its lists' groups, one list after another."""
        card, tile = self._card, self._card.tiles.probes
        sizes = self._firsts.diff()[routes]
        ends = sizes.cumsum(1)
        keys = card.keys(len(probes), max(1, int(ends.max()))).fill_(NONE)
        owners = torch.arange(len(probes), device=card.device)[:, None].expand_as(routes)
        members = torch.stack([owners, owners * keys.shape[1] + ends - sizes], 2).view(-1, 2)

        lists, order = routes.flatten().sort()
        places = torch.arange(len(lists), device=card.device)
        starts = places[(places - torch.searchsorted(lists, lists)) % tile == 0]  # of the tiles
        visited = lists[starts]
        stops = torch.searchsorted(lists, visited, right=True)
        jobs = torch.stack([self._firsts[visited], self._firsts[visited + 1], starts, stops], 1)
        run.multiply(probes, keys, len(jobs), jobs=jobs, members=members[order])
        return keys
