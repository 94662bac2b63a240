"""Finding rows by id or by subject, in a fifth of the memory that a dict would take."""

import secrets

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Rows, Words
from facebits_embedder.compiled import kernel, read_only
from facebits_indexer import texts
from facebits_indexer.growing import Growing

_SEED = np.uint64(secrets.randbits(64))  # so that nobody can choose names that collide
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)


class NameTable:
    """A hash table over a column of strings, in which a name may recur. Not thread-safe."""

    def __init__(self) -> None:
        self._strings = Growing(np.uint8)
        self._cuts = Growing(np.int64)
        self._cuts.extend(np.zeros(1, np.int64))
        self._earlier = Growing(np.int32)  # by row: the previous row of that name, or -1
        self._slots = np.zeros(16, np.uint64)  # 32 bits of hash, then the name's last row + 1

    def __len__(self) -> int:
        return len(self._earlier)

    def reserve(self, rows: int) -> None:
        if 3 * rows > 2 * len(self._slots):
            self._slots = _rehash(self._slots, 1 << (3 * rows // 2).bit_length())

    def extend(self, names: texts.Texts) -> None:
        cuts = texts.boundaries(names)[1:] + len(self._strings)
        first = len(self)
        self.reserve(first + len(cuts))
        self._strings.extend(names)
        self._cuts.extend(cuts)
        strings = read_only(self._strings.values)
        self._earlier.extend(_insert(self._slots, strings, self._cuts.values, first, _SEED))

    def find(self, names: texts.Texts, before: int) -> Rows:
        """Each name's last row below `before`, or -1."""
        table = (
            self._slots,
            read_only(self._strings.values),
            self._cuts.values,
            self._earlier.values,
        )
        return _find(*table, read_only(names), texts.boundaries(names), before, _SEED)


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
    slots: Words, strings: texts.Texts, cuts: Rows, first: int, seed: np.uint64
) -> NDArray[np.int32]:
    hashes = _hashes(strings, cuts[first:], seed)
    earlier = np.empty(len(hashes), np.int32)
    for index, hashed in enumerate(hashes):
        slot = _slot_of(slots, strings, cuts, strings, cuts[first + index], hashed)
        earlier[index] = np.int64(slots[slot] & _LOW_HALF) - 1
        slots[slot] = hashed << _HALF | np.uint64(first + index + 1)
    return earlier


@kernel
def _find(
    slots: Words,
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
        slot = _slot_of(slots, strings, cuts, names, name_cuts[index], hashed)
        row = np.int64(slots[slot] & _LOW_HALF) - 1
        while row >= before:
            row = earlier[row]
        rows[index] = row
    return rows


@kernel
def _rehash(old: Words, size: int) -> Words:
    slots = np.zeros(size, np.uint64)
    for entry in old:
        if entry:
            slot = np.int64((entry >> _HALF) * np.uint64(size) >> _HALF)
            while slots[slot]:
                slot = (slot + 1) & (size - 1)
            slots[slot] = entry
    return slots
