"""Codes for the GPU, in segments. Those that the card has no room for stream through it."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from torch import Tensor

from facebits_core.arrays import Codes, Words
from facebits_indexer.gpu.card import Card, padded, padded_width
from facebits_indexer.gpu.passes import Target, search
from facebits_indexer.scan.hits import MAX_PROBES, Found, join, merge, require_room
from facebits_indexer.scan.planes import LANES

_BYTES_A_COPY = 1 << 26
_MASKS_KEPT = 4


class Holding:
    """It only grows, so it serves earlier snapshots as well: their masks leave out later rows."""

    def __init__(self, card: Card, width: int) -> None:
        self._card, self._width = card, padded_width(width)
        self._length = max(LANES, card.segment_bytes // self._width // LANES * LANES)
        self._segments: list[Tensor] = []
        self._rows = 0
        self._masks: dict[int, tuple[Words, Tensor]] = {}  # by id, which holding the mask keeps

    def extend_to(self, rows: int, read: Callable[[int, int], Codes]) -> None:
        """`read` gives the codes from one row up to another."""
        while self._rows < rows:
            with self._card.working():
                number, start = divmod(self._rows, self._length)
                wanted = min(self._length, start + rows - self._rows)
                if wanted <= start:  # another thread has got there meanwhile
                    return
                segment = self._with_room(number, wanted)
                count = min(wanted - start, _BYTES_A_COPY // self._width)
                codes = padded(read(self._rows, self._rows + count))
                segment[start : start + count] = self._card.put(codes)
                self._rows += count

    def scan(self, mask: Words, probes: Codes, k: int, radius: int) -> Found:
        """Search the rows that `mask` marks, which must all be held."""
        rows = 64 * len(mask)
        if not rows or not len(probes):
            nothing = np.zeros(0, np.int64)
            return Found(np.zeros(len(probes) + 1, np.int64), nothing, nothing.astype(np.int32))
        live = self._on_card(mask)

        def scan_segment(first: int, batch: Codes) -> Found:
            count = min(self._length, rows - first)
            codes = self._segments[first // self._length][:count]
            stays = codes.device == self._card.device
            with nullcontext() if stays else self._card.working():  # one streams at a time
                target = Target(codes.to(self._card.device), live[first // 32 :], count)
                found = search(self._card, target, batch, k, radius)
            return found._replace(rows=found.rows + first)

        if rows <= self._length:
            return scan_segment(0, probes)
        parts, matches = [], 0
        for start in range(0, len(probes), MAX_PROBES):
            batch = probes[start : start + MAX_PROBES]
            best = scan_segment(0, batch)
            for first in range(self._length, rows, self._length):
                best = merge([best, scan_segment(first, batch)], k)
                require_room(matches + len(best.rows))
            parts.append(best)
            matches += len(best.rows)
        return join(parts)

    def _with_room(self, number: int, rows: int) -> Tensor:
        old = self._segments[number] if number < len(self._segments) else None
        if old is not None and len(old) >= rows:
            return old
        rows += 0 if old is None else rows // 4  # so that single adds seldom copy it
        segment = self._card.reserve(min(self._length, rows + -rows % LANES), self._width)
        if old is not None:
            segment[: len(old)] = old
        self._segments[number:] = [segment]
        return segment

    def _on_card(self, mask: Words) -> Tensor:
        with self._card.working():
            kept = self._masks.pop(id(mask), None) or (mask, self._card.put(mask.view(np.int32)))
            self._masks[id(mask)] = kept
            if len(self._masks) > _MASKS_KEPT:
                del self._masks[next(iter(self._masks))]
        return kept[1]


def holding_of(card: Card, codes: Codes) -> Holding:
    holding = Holding(card, codes.shape[1])
    holding.extend_to(len(codes), lambda start, end: codes[start:end])
    return holding
