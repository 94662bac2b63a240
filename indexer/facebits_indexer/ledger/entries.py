"""One photo's entry in the ledger."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from facebits_core.arrays import Flags, Rows
from facebits_core.ledger import COLUMNS, Entries, Keys

GAVE_FACES = 1
ALL_FACES = 2  # not only its main face was asked for
FAILED = 4  # it was listed as skipped, and any faces of it are from an earlier version
_FLAG_BITS = 8
_SIEVE = np.uint64(2**20 - 1)


class Entry(NamedTuple):
    """All but `state` are 64-bit digests, and 0 stands for none."""

    key: int = 0  # see `photo_key`; 0 in a blind entry
    source: int = 0  # the folder or the manifest that it came from
    stamp: int = 0  # its path, size and times
    content: int = 0  # its bytes
    picture: int = 0  # its key and what was found in it, which editing its tags does not change
    subject: int = 0  # what the source last said, which need not be what its face has now
    metadata: int = 0
    state: int = 0  # the flags, and above them the number of the face that these two are for

    @property
    def labelled(self) -> int:
        return self.state >> _FLAG_BITS

    def has(self, flag: int) -> bool:
        return bool(self.state & flag)

    def labelling(self, number: int) -> Self:
        return self._replace(state=self.state % (1 << _FLAG_BITS) | number << _FLAG_BITS)

    def blind(self) -> Self:
        return type(self)(*blinded(as_table([self]))[0].tolist())

    def stale(self) -> Self:
        """No file matches it, so the photo is read again."""
        return self._replace(stamp=0, content=0, picture=0)


KEY, SOURCE, STAMP, CONTENT, PICTURE, SUBJECT, METADATA, STATE = range(COLUMNS)


def as_table(entries: Iterable[Entry]) -> Entries:
    return np.array(list(entries), np.uint64).reshape(-1, COLUMNS)


def blinded(entries: Entries) -> Entries:
    """Only what recognises a photo that is at hand. No guess at an id or name can be checked."""
    blind = np.zeros_like(entries)
    blind[:, [STAMP, PICTURE]] = entries[:, [STAMP, PICTURE]]
    blind[:, STATE] = entries[:, STATE] & (GAVE_FACES | ALL_FACES | FAILED)
    return blind


def latest(log: Entries) -> Entries:
    """The last entry of each key, in order of key. The blind ones come first, in order of stamp."""
    blind = log[:, KEY] == 0
    parts = [(np.flatnonzero(blind), STAMP), (np.flatnonzero(~blind), KEY)]
    rows = [part[_last_of_each(log[part, column])] for part, column in parts]
    return log.take(np.concatenate(rows), axis=0)


def places(wanted: Keys, rising: Keys) -> Rows:
    """Where each value is among the sorted ones, or -1."""
    if not len(rising):
        return np.full(len(wanted), -1)
    order, found = wanted.argsort(), np.empty(len(wanted), np.int64)
    found[order] = rising[:-1].searchsorted(wanted[order])  # in order, it mostly hits the cache
    return np.where(rising[found] == wanted, found, -1)


def among(keys: Keys, wanted: Keys) -> Flags:
    """`np.isin`, which would sort millions of keys to find a few."""
    possible = np.zeros(int(_SIEVE) + 1, bool)
    possible[(wanted & _SIEVE).view(np.int64)] = True
    found: Flags = possible[(keys & _SIEVE).view(np.int64)]
    found[found] = places(keys[found], np.sort(wanted)) >= 0
    return found


def _last_of_each(values: Keys) -> Rows:
    order = values.argsort()
    rising = values[order]
    firsts = np.flatnonzero(np.append(True, rising[1:] != rising[:-1])[: len(values)])
    return np.maximum.reduceat(order, firsts)
