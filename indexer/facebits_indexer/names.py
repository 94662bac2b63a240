"""Finding rows by id or by subject, in a fifth of the memory that a dict would take."""

import secrets

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Rows, Words
from facebits_embedder.compiled import kernel, read_only
from facebits_indexer import texts
from facebits_indexer.growing import BULK, Growing, reserved

_SEED = np.uint64(secrets.randbits(64))  # so that nobody can choose names that collide
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)
_SLOTS_MOVED_A_NAME = 256


class NameTable:
    """A hash table over a column of strings, in which a name may recur. Not thread-safe.

    When it has to grow, its entries move to the new slots a few at a time, so that no add pauses.
    """

    def __init__(self) -> None:
        self._strings = Growing(np.uint8)
        self._cuts = Growing(np.int64)
        self._cuts.extend(np.zeros(1, np.int64))
        self._earlier = Growing(np.int32)  # by row: the previous row of that name, or -1
        self._slots = np.zeros(16, np.uint64)  # 32 bits of hash, then the name's last row + 1
        self._outgrown, self._moved = np.zeros(0, np.uint64), 0  # slots, and how many have moved

    def __len__(self) -> int:
        return len(self._earlier)

    def reserve(self, rows: int) -> None:
        if 3 * rows > 2 * len(self._slots):
            self._move(len(self._outgrown))
            size = 1 << (3 * rows // 2).bit_length()
            # NumPy's zeros come in huge pages, and a single add would wait for one to be cleared.
            slots = None if rows - len(self) >= BULK else reserved(size, np.uint64, size)
            self._outgrown = self._slots
            self._slots = np.zeros(size, np.uint64) if slots is None else slots

    def extend(self, names: texts.Texts) -> NDArray[np.int32]:
        """Return each name's previous row, or -1."""
        cuts = texts.boundaries(names)[1:] + len(self._strings)
        first = len(self)
        self.reserve(first + len(cuts))
        self._move(_SLOTS_MOVED_A_NAME * len(cuts))
        self._strings.extend(names)
        self._cuts.extend(cuts)
        table = self._slots, self._outgrown, read_only(self._strings.values), self._cuts.values
        self._earlier.extend(_insert(*table, first, _SEED))
        return self._earlier.values[first:]

    def find(self, names: texts.Texts, before: int) -> Rows:
        """Each name's last row below `before`, or -1."""
        table = (
            self._slots,
            self._outgrown,
            read_only(self._strings.values),
            self._cuts.values,
            self._earlier.values,
        )
        return _find(*table, read_only(names), texts.boundaries(names), before, _SEED)

    def _move(self, slots: int) -> None:
        _rehash(self._outgrown[self._moved : self._moved + slots], self._slots)
        self._moved += slots
        if self._moved >= len(self._outgrown):
            self._outgrown, self._moved = np.zeros(0, np.uint64), 0


def maybe_repeated(names: texts.Texts, cuts: Rows) -> Rows:
    """The rows of all names that recur, and of a few others."""
    hashes = _hashes(read_only(names), cuts, _SEED)
    ordered = np.sort(hashes << _HALF | np.arange(len(hashes), dtype=np.uint64))
    ties = np.flatnonzero(ordered[1:] ^ ordered[:-1] <= _LOW_HALF)
    rows: Rows = (ordered[sorted({*ties, *(ties + 1)})] & _LOW_HALF).astype(np.int64)
    return rows


@kernel
def _hashes(strings: texts.Texts, cuts: Rows, seed: np.uint64) -> Words:
    """Hashed ahead, so that the processor can overlap the table's cache misses."""
    hashes = np.empty(len(cuts) - 1, np.uint64)
    for row in range(len(hashes)):
        state = seed
        for at in range(cuts[row], cuts[row + 1]):
            state = (state ^ strings[np.uint64(at)]) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> _HALF
        hashes[row] = state >> _HALF
    return hashes


@kernel
def _slot_of(
    slots: Words, strings: texts.Texts, cuts: Rows, names: texts.Texts, at: int, hashed: np.uint64
) -> int:
    """The slot that holds the name at names[at], or the empty one where it would go."""
    slot = np.int64(hashed * np.uint64(len(slots)) >> _HALF)
    while slots[slot]:
        if slots[slot] >> _HALF == hashed:
            stored, length = cuts[np.int64(slots[slot] & _LOW_HALF) - 1], 0
            while strings[stored + length] == names[at + length]:
                if not names[at + length]:
                    return int(slot)
                length += 1
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@kernel
def _insert(
    slots: Words, outgrown: Words, strings: texts.Texts, cuts: Rows, first: int, seed: np.uint64
) -> NDArray[np.int32]:
    hashes = _hashes(strings, cuts[first:], seed)
    earlier = np.empty(len(hashes), np.int32)
    for index, hashed in enumerate(hashes):
        slot = _slot_of(slots, strings, cuts, strings, cuts[first + index], hashed)
        entry = hashed << _HALF | np.uint64(first + index + 1)
        if len(outgrown) and not slots[slot]:
            old = _slot_of(outgrown, strings, cuts, strings, cuts[first + index], hashed)
            if outgrown[old]:  # it has yet to move
                earlier[index], outgrown[old] = np.int64(outgrown[old] & _LOW_HALF) - 1, entry
                continue
        earlier[index], slots[slot] = np.int64(slots[slot] & _LOW_HALF) - 1, entry
    return earlier


@kernel
def _find(
    slots: Words,
    outgrown: Words,
    strings: texts.Texts,
    cuts: Rows,
    earlier: NDArray[np.int32],
    names: texts.Texts,
    name_cuts: Rows,
    before: int,
    seed: np.uint64,
) -> Rows:
    hashes = _hashes(names, name_cuts, seed)
    rows = np.empty(len(hashes), np.int64)
    for index, hashed in enumerate(hashes):
        entry = slots[_slot_of(slots, strings, cuts, names, name_cuts[index], hashed)]
        if len(outgrown) and not entry:
            entry = outgrown[_slot_of(outgrown, strings, cuts, names, name_cuts[index], hashed)]
        row = np.int64(entry & _LOW_HALF) - 1
        while row >= before:
            row = earlier[row]
        rows[index] = row
    return rows


@kernel
def _rehash(old: Words, slots: Words) -> None:
    size = len(slots)
    for entry in old:
        if entry:
            slot = np.int64((entry >> _HALF) * np.uint64(size) >> _HALF)
            while slots[slot]:
                slot = (slot + 1) & (size - 1)
            slots[slot] = entry
