"""A search of codes on the card: first each group's key, and then the best groups' rows."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from facebits_core import progress
from facebits_core.arrays import Codes, Rows
from facebits_indexer.gpu import kernels
from facebits_indexer.gpu.card import Card, padded, step_for
from facebits_indexer.scan.hits import (
    DISTANCE_MASK,
    DISTANCE_SHIFT,
    MAX_PROBES,
    PROBE_SHIFT,
    ROW_MASK,
    Found,
    join,
    require_room,
)

NONE: int = kernels.NONE.value
FEW = 32  # up to this k, selection is our kernel's, and the host waits for the card only once

_LARGEST_GROUP = 2048
_PROGRAMS = 4096  # about ten waves, so that a last, part-filled one costs little
_LONG_PIECE, _SHORT_PIECE = 2048, 256  # of keys to pick from


class Target(NamedTuple):
    """What a search goes through. All of it is on the card."""

    codes: Tensor  # uint8[rows or more, padded width]
    live: Tensor  # int32: a bit a row
    rows: int  # a multiple of every tile's


class Pass(NamedTuple):
    card: Card
    target: Target
    group: int  # rows of one
    k: int
    radius: int

    def batch_size(self, groups: int) -> int:
        """Probes that fit in the workspace, if each sees that many groups."""
        needed = max(groups, 4 * self.target.codes.shape[1])  # the latter for its signs
        if self.k > FEW:
            return max(1, min(MAX_PROBES, self.card.workspace // needed))
        return max(1, self.card.workspace // max(needed, min(self.k, groups) * self.group))

    def over_all(self, probes: Tensor) -> Tensor:
        """Keys as [probes, groups]."""
        (codes, live, rows), tiles, count = self.target, self.card.tiles, len(probes)
        groups = -(-rows // self.group)
        keys = self.card.keys(count, groups)
        if count <= tiles.most_counted:
            kernels.count_groups[count * groups,](
                codes.view(torch.int32), live, probes.view(torch.int32), keys,
                count, rows, self.group, groups, self.radius, **self._counting(),
            )  # fmt: skip
        else:
            across = -(-count // tiles.probes)
            span = max(1, min(groups, groups * across // _PROGRAMS))
            self.multiply(probes, keys, across * -(-groups // span), span)
        return keys

    def multiply(
        self,
        probes: Tensor,
        keys: Tensor,
        programs: int,
        span: int = 0,
        jobs: Tensor | None = None,
        members: Tensor | None = None,
    ) -> None:
        (codes, live, rows), card, tiles = self.target, self.card, self.card.tiles
        values, width = probes.int(), codes.shape[1]
        signs = card.signs_of_byte[values].transpose(1, 2).contiguous()
        weights = card.ones_of_byte[values].sum(1, dtype=torch.int32)
        kernels.multiply_groups[programs,](
            codes.view(torch.int8), live, signs, weights, jobs, members, keys,
            len(probes), rows, self.group, keys.shape[1], span, self.radius,
            WIDTH=width, STEP=step_for(width), ROWS=tiles.rows, PROBES=tiles.probes,
            ROUTED=jobs is not None, **_options(tiles.warps, tiles.stages),
        )  # fmt: skip

    def finish(self, probes: Tensor, keys: Tensor) -> Found:
        """From the keys of each probe's groups to its rows."""
        if self.k > FEW:
            return self._finish_many(probes, keys)
        chosen = self._lowest(keys, min(self.k, keys.shape[1]))
        rows = self._keys_of_rows(probes, chosen, None).view(len(probes), -1)
        best = self._lowest(rows, self.k).cpu().numpy()
        kept = best != NONE
        return _found(np.concatenate([[0], kept.sum(axis=1).cumsum()]), best[kept])

    def _finish_many(self, probes: Tensor, keys: Tensor) -> Found:
        """Probes may differ widely in their counts of hits, so all share one list."""
        bounds = torch.full_like(keys[:, 0], NONE - 1)
        if self.k < keys.shape[1]:
            kth = keys.topk(self.k, largest=False, sorted=False).values.amax(1)
            bounds = torch.minimum(bounds, kth)
        owners, columns = (keys <= bounds[:, None]).nonzero().T.contiguous()
        chosen, hits = keys[owners, columns], self.card.keys(0)
        step = max(1, self.card.workspace // self.group)
        for start in range(0, len(chosen), step):
            own = owners[start : start + step]
            rows = self._keys_of_rows(probes, chosen[start : start + step], own)
            near = rows <= (bounds[own] | ROW_MASK)[:, None]
            hits = torch.cat([hits, (rows | own[:, None] << PROBE_SHIFT)[near]]).sort().values
            firsts = torch.searchsorted(hits, hits >> PROBE_SHIFT << PROBE_SHIFT)
            hits = hits[torch.arange(len(hits), device=hits.device) - firsts < self.k]
            require_room(len(hits))
        found = hits.cpu().numpy()
        return _found((found >> PROBE_SHIFT).searchsorted(np.arange(len(probes) + 1)), found)

    def _keys_of_rows(self, probes: Tensor, chosen: Tensor, owners: Tensor | None) -> Tensor:
        """Without `owners`, `chosen` has a row for each probe."""
        codes, live, rows = self.target
        keys = self.card.keys(chosen.numel(), self.group)
        kernels.count_rows[keys.numel() // self.card.tiles.counted_rows,](
            codes.view(torch.int32), live, probes.view(torch.int32), chosen, owners, keys,
            chosen.shape[-1], rows, self.group, self.radius,
            RAGGED=owners is not None, **self._counting(),
        )  # fmt: skip
        return keys

    def _lowest(self, keys: Tensor, k: int) -> Tensor:
        while True:
            count, length = keys.shape
            piece, warps = (_SHORT_PIECE, 1) if length <= _SHORT_PIECE else (_LONG_PIECE, 4)
            pieces = -(-length // piece)
            picked = self.card.keys(count, pieces * k)
            kernels.pick_lowest[count * pieces,](keys, picked, length, k, piece, **_options(warps))
            if pieces == 1:
                return picked
            keys = picked

    def _counting(self) -> dict[str, Any]:
        width, tiles = self.target.codes.shape[1], self.card.tiles
        sizes = {"WORDS": width // 4, "STEP": step_for(width) // 4, "ROWS": tiles.counted_rows}
        return sizes | _options(tiles.counting_warps)


def search(card: Card, target: Target, probes: Codes, k: int, radius: int) -> Found:
    """Each probe's k nearest within the radius. There must be a probe and a row."""
    k, radius = int(k), int(radius)  # Triton takes none of NumPy's numbers
    # The two steps cost about the same for a group and for a row. A radius admits few, as a rule.
    expected = k if radius >= 8 * probes.shape[1] else min(k, FEW)
    balanced = 1 << (target.rows // expected).bit_length() // 2
    group = max(card.tiles.least_group, min(balanced, _LARGEST_GROUP))
    run = Pass(card, target, group, k, radius)
    step, parts, matches = run.batch_size(-(-target.rows // group)), [], 0
    for start in range(0, len(probes), step):
        if start:
            progress.check()
        with card.working():
            batch = card.put(padded(probes[start : start + step]))
            parts.append(run.finish(batch, run.over_all(batch)))
        matches += len(parts[-1].rows)
        require_room(matches)
    return join(parts)


def _options(warps: int, stages: int = 1) -> dict[str, Any]:
    """There are no floats to fuse, but Triton warns if that is left open."""
    return {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": False}


def _found(starts: Rows, keys: Rows) -> Found:
    return Found(starts, keys & ROW_MASK, (keys >> DISTANCE_SHIFT & DISTANCE_MASK).astype(np.int32))
