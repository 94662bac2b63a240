"""Checks LMDB's own pages, which have no checksums, before LMDB follows a pointer in them.

LMDB trusts its file: a flipped bit in a page can crash it, show it an older state, or make it
write over live data. `lmdb.verify` does this job too, but takes as long as loading the gallery, and
rejects sound files in which a value has shrunk. The layout is LMDB 0.9's, little-endian, 64-bit.
"""

import os
import struct
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Rows, Words
from facebits_indexer.store.records import DamageError

_META = struct.Struct("<Q2xH4xII16x48s48sQQ")
_TREE = struct.Struct("<IHH24xQQ")
_BRANCH, _LEAF, _OVERFLOW, _META_PAGE = 1, 2, 4, 8  # kinds of page
_BIG, _TABLE = 1, 2  # flags of a node
_MAGIC, _VERSION, _INTEGER_KEYS, _MAX_DEPTH, _NO_ROOT = 0xBEEFC0DE, 1, 8, 32, 2**64 - 1
_PAGE_SIZES = (4096, 8192, 16384, 32768)
_PAGE_HEADER, _NODE_HEADER = 16, 8  # bytes
_OVERFLOW_HEADER = np.dtype(
    {"names": ["page", "kind", "pages"], "formats": ["i8", "u2", "u4"], "offsets": [0, 10, 12]}
)


class _Tree(NamedTuple):
    page_size: int  # only in the tree of free pages
    flags: int
    depth: int
    entries: int
    root: int


class Head(NamedTuple):
    """What a meta page says."""

    transaction: int
    pages: int
    free: _Tree
    tables: _Tree


class _Nodes(NamedTuple):
    """The entries of one level of a tree, in order."""

    pages: bytes
    keys: Words  # their first 8 bytes, as numbers
    flags: Rows
    sizes: Rows  # of the values
    places: Rows  # of the values in `pages`
    targets: Rows  # the pages that they point to, if they do


def read_head(file: int) -> Head:
    """The newer of the two meta pages. A writer may be at work."""
    while (metas := _read_metas(file)) != _read_metas(file):
        pass
    heads = []
    for slot, meta in enumerate(metas):
        _require_whole(len(meta) == _META.size)
        *marks, free, tables, last_page, transaction = _META.unpack(meta)
        _require(marks == [slot, _META_PAGE, _MAGIC, _VERSION] and transaction % 2 == slot, "head")
        heads.append(Head(transaction, last_page + 1, _tree(free), _tree(tables)))
    older, newer = sorted(heads)
    _require(newer.transaction - older.transaction == 1, "head")
    _require(older.free.page_size == newer.free.page_size and newer.pages < 1 << 40, "head")
    return newer


def check_trees(file: int, head: Head, headers: int) -> None:
    """A read transaction that began before `head` was read must keep its pages from reuse.

    A long value has a header too, which LMDB trusts when it frees the value. Those of each table's
    last `headers` are read.
    """
    walk = _Walk(file, head)
    tables = walk.leaves(head.tables)
    _require(((tables.flags == _TABLE) & (tables.sizes == _TREE.size)).all(), "list of tables")
    for place in tables.places.tolist():
        walk.take_values(walk.leaves(_tree(tables.pages[place : place + _TREE.size])), headers)
    walk.take_free(walk.leaves(head.free, _INTEGER_KEYS))
    walk.refuse_overlaps()


class _Walk:
    """Reads the trees a level at a time, and notes the pages that each part takes."""

    def __init__(self, file: int, head: Head) -> None:
        self._file, self._head, self._size = file, head, head.free.page_size
        self._written = min(head.pages, os.fstat(file).st_size // self._size)  # pages
        self._starts, self._ends = [np.array([0])], [np.array([2])]  # the meta pages

    def leaves(self, tree: _Tree, flags: int = 0) -> _Nodes:
        _require(tree.flags == flags and tree.depth <= _MAX_DEPTH)
        _require(tree.root < self._head.pages if tree.depth else tree.root == _NO_ROOT)
        numbers = np.array([tree.root] if tree.depth else [], np.int64)
        floors = np.zeros(len(numbers), np.uint64)
        for _ in range(tree.depth - 1):
            branches = self._level(numbers, floors, _BRANCH, flags)
            numbers, floors = branches.targets, branches.keys
        leaves = self._level(numbers, floors, _LEAF, flags)
        _require(len(leaves.keys) == tree.entries)
        return leaves

    def take_values(self, leaves: _Nodes, headers: int) -> None:
        _require((leaves.flags <= _BIG).all())
        big = leaves.flags == _BIG
        starts = leaves.targets[big]
        counts = -(-(leaves.sizes[big] + _PAGE_HEADER) // self._size)
        self._require_written(starts, counts)
        last = slice(max(0, len(starts) - headers), None)
        found = np.frombuffer(self._read(starts[last], _PAGE_HEADER), _OVERFLOW_HEADER)
        _require(((found["page"] == starts[last]) & (found["kind"] == _OVERFLOW)).all())
        _require((found["pages"] >= counts[last]).all())
        counts[last] = found["pages"]
        self._take(starts, counts)

    def take_free(self, leaves: _Nodes) -> None:
        self.take_values(leaves, len(leaves.keys))
        _require(((leaves.keys > 0) & (leaves.keys <= self._head.transaction)).all(), "free list")
        unwritten = 0  # LMDB does not write a page that a transaction both took and freed
        for flags, size, place, target in np.stack(leaves[2:], axis=1).tolist():
            if flags == _BIG:
                value = os.pread(self._file, size, target * self._size + _PAGE_HEADER)
            else:
                value = leaves.pages[place : place + size]
            listed = np.frombuffer(value, np.int64, size // 8)  # a count, then falling pages
            _require(len(listed) and 0 <= listed[0] < len(listed), "free list")
            free = listed[1 : 1 + listed[0]]
            _require((np.diff(free, prepend=self._head.pages, append=1) < 0).all(), "free list")
            self._take(free, 1)
            unwritten += int((free >= self._written).sum())
        _require_whole(self._written + unwritten == self._head.pages)

    def refuse_overlaps(self) -> None:
        """This is how a pointer to an outdated page shows, since that page is listed as free."""
        starts, ends = np.sort(np.concatenate(self._starts)), np.sort(np.concatenate(self._ends))
        _require((ends[:-1] <= starts[1:]).all() and ends[-1] <= self._head.pages, "use of pages")

    def _level(self, numbers: Rows, floors: Words, kind: int, key_flags: int) -> _Nodes:
        """`floors` has the least key that each of these pages may hold."""
        size = self._size
        self._require_written(numbers, 1)
        self._take(numbers, 1)
        pages = self._read(numbers, size, spare=2 * _NODE_HEADER)
        shorts = np.frombuffer(pages, np.uint16)
        longs = np.ndarray(len(pages) - 7, np.int64, pages, strides=(1,))  # one at every byte

        bases = np.arange(len(numbers)) * size
        kinds, lower, upper = (shorts[bases // 2 + field].astype(np.int64) for field in (5, 6, 7))
        counts = (lower - _PAGE_HEADER) // 2
        least = 2 if kind == _BRANCH and not key_flags else 1
        _require(((longs[bases] == numbers) & (kinds == kind) & (lower % 2 == 0)).all())
        _require(((counts >= least) & (lower <= upper) & (upper < size)).all())

        firsts = np.cumsum(counts) - counts
        slots = np.arange(counts.sum()) + np.repeat((bases + _PAGE_HEADER) // 2 - firsts, counts)
        _require((shorts[slots] <= size - _NODE_HEADER).all())
        starts = bases.repeat(counts) + shorts[slots]
        nodes = longs[starts]
        sizes, flags, key_sizes = nodes & 0xFFFFFFFF, nodes >> 32 & 0xFFFF, nodes >> 48 & 0xFFFF
        places = starts + _NODE_HEADER + key_sizes
        ends = places + (np.where(flags == _BIG, 8, sizes) if kind == _LEAF else 0)
        # The nodes fill each page from `upper` to its end, with no gap and no overlap.
        before, after = [bases + upper, ends + ends % 2], [starts, bases + size]
        _require(np.array_equal(np.sort(np.concatenate(before)), np.sort(np.concatenate(after))))

        keys = longs[starts + _NODE_HEADER].view(np.uint64)
        if not key_flags:
            spare = (8 * np.maximum(0, 8 - key_sizes)).astype(np.uint64)
            keys = keys.byteswap() >> spare << spare
        if kind == _BRANCH:
            keys[firsts] = floors  # a branch's first key is not stored
        in_order = np.insert(keys, firsts, floors)
        _require((in_order[:-1] <= in_order[1:]).all(), "order of keys")
        targets = longs[places] if kind == _LEAF else nodes & (1 << 48) - 1
        return _Nodes(pages, keys, flags, sizes, places, targets)

    def _read(self, numbers: Rows, size: int, spare: int = 0) -> bytes:
        """The start of each of these pages. Unlike a map, this cannot kill the process."""
        parts = [os.pread(self._file, size, at) for at in (numbers * self._size).tolist()]
        read = b"".join([*parts, bytes(spare)])
        _require_whole(len(read) == size * len(numbers) + spare)
        return read

    def _require_written(self, starts: Rows, counts: Rows | int) -> None:
        _require(((starts >= 0) & (starts <= self._head.pages - counts)).all())
        _require_whole((starts + counts <= self._written).all())

    def _take(self, starts: Rows, counts: Rows | int) -> None:
        self._starts.append(starts)
        self._ends.append(starts + counts)


def _read_metas(file: int) -> list[bytes]:
    first = os.pread(file, _META.size, 0)
    _require_whole(len(first) == _META.size)
    page_size = _tree(_META.unpack(first)[4]).page_size
    _require(page_size in _PAGE_SIZES, "head")
    return [first, os.pread(file, _META.size, page_size)]


def _tree(record: bytes) -> _Tree:
    return _Tree(*_TREE.unpack(record))


def _require(sound: object, part: str = "tree of pages") -> None:
    if not sound:
        raise DamageError(f"LMDB's {part} is broken")


def _require_whole(whole: object) -> None:
    if not whole:
        raise DamageError("its data file is cut short")
