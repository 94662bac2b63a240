"""Choosing and running a search method on a snapshot."""

from itertools import pairwise

import numpy as np

from facebits_core import hosting
from facebits_core.arrays import Codes, Rows
from facebits_core.errors import InputError
from facebits_core.filters import Filter
from facebits_core.results import Matches, Neighbours
from facebits_indexer import indexes
from facebits_indexer.indexes.ready import Ready
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found, patch, require_room, without
from facebits_indexer.scan.planes import marked
from facebits_indexer.scan.sieve import Reach, sieve_helps
from facebits_indexer.selection import select
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.thresholds import chances_among

METHODS = ("exact", "sieve", *indexes.KINDS)
_BYTES_A_HIT = 40  # while the scan runs
_MIN_FACES_TO_SIEVE = 20_000  # below this an exact scan takes no longer than the call around it


class Searcher:
    """One call's view of a gallery. Probes are protected as the stored codes are.

    Where probes are stored faces, `own` has their rows, and each is left out of its own answer.
    """

    def __init__(self, snapshot: Snapshot, among: Filter | None, threads: int) -> None:
        self.snapshot, self.threads = snapshot, threads
        self.bits = snapshot.store.settings.bits
        self.selection = select(snapshot, among)
        self.faces = snapshot.faces if self.selection is None else self.selection.faces
        self._index: tuple[Ready, int] | None = None

    def subjects(self) -> int:
        return self.snapshot.count_subjects() if self.selection is None else self.selection.subjects

    def size(self) -> float:
        """What a threshold depends on."""
        return chances_among(self.subjects(), self.faces)

    def nearest(self, probes: Codes, k: int, method: str, own: Rows | None = None) -> Neighbours:
        searched = self.snapshot.moment.live if self.selection is None else self.selection.mask
        k = min(k, self.faces - (own is not None and bool(marked(searched, own).any())))
        require_room(len(probes) * k)
        hosting.claim(_BYTES_A_HIT * len(probes) * k)
        found = self.find(probes, k, self.bits, Reach(self.bits), self.settle(method), own)
        ids = self.snapshot.ids_at(found.rows)
        by_probe = [ids[probe * k : (probe + 1) * k] for probe in range(len(probes))]
        return Neighbours(by_probe, found.distances.reshape(len(probes), k))

    def within(self, probes: Codes, radius: int, method: str, own: Rows | None = None) -> Matches:
        radius = min(radius, self.bits)
        found = self.find(probes, self.faces, radius, Reach(radius), self.settle(method), own)
        ids = self.snapshot.ids_at(found.rows)
        spans = [slice(*span) for span in pairwise(found.starts.tolist())]
        return Matches([ids[span] for span in spans], [found.distances[span] for span in spans])

    def fastest(self, needed: Reach) -> str:
        """The fastest method that is sure to keep 99.9% of the faces within that reach."""
        worth_it = self.faces >= _MIN_FACES_TO_SIEVE and sieve_helps(self.bits, needed)
        return "sieve" if worth_it else "exact"

    def settle(self, method: str) -> str:
        """The method that runs when this one is asked for."""
        if method not in METHODS:
            raise InputError(f"The method must be one of {', '.join(METHODS)}, not {method!r}.")
        if method not in indexes.KINDS:
            return method
        indexes.require(self.snapshot, method)
        # An index was tuned on the whole gallery, and could miss the few faces of a filter.
        if self.selection is None and self.faces:
            self._index = indexes.load(self.snapshot, method, self.threads)
        return "exact" if self._index is None else method

    def find(
        self,
        probes: Codes,
        k: int,
        radius: int,
        needed: Reach,
        method: str,
        own: Rows | None = None,
    ) -> Found:
        """The k nearest within `radius` by a settled method.

        All but `exact` may skip faces that are farther than `needed`.
        """
        if own is not None:
            return without(self.find(probes, k + 1, radius, needed, method), own, k)
        k = max(1, min(k, self.faces))
        if method == "exact" or not len(probes):
            return self._scan(probes, Ask(k, radius))
        ask = Ask(k, radius, needed)
        if self._index is None:
            found, unsure = self._scan(probes, ask), np.zeros(len(probes), bool)
        else:
            ready, effort = self._index
            found, unsure = ready.search(self.snapshot, probes, ask, effort, self.threads)
        if radius == self.bits:
            unsure |= np.diff(found.starts) < min(k, self.faces)
        if unsure.any():
            return patch(found, unsure, self._scan(probes[unsure], Ask(k, radius)))
        return found

    def _scan(self, probes: Codes, ask: Ask) -> Found:
        if self.selection is None:
            return self.snapshot.scan(probes, ask, self.threads)
        return self.selection.scan(self.snapshot, probes, ask, self.threads)
