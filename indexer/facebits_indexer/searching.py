"""Choosing and running a search method on a snapshot."""

from itertools import pairwise

from facebits_core.arrays import Codes
from facebits_core.errors import InputError
from facebits_core.filters import Filter
from facebits_core.results import Matches, Neighbours
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.hits import Found, require_room
from facebits_indexer.selection import select
from facebits_indexer.snapshot import Snapshot

METHODS = ("exact", "sieve")


class Searcher:
    """One call's view of a gallery. Probes are protected as the stored codes are."""

    def __init__(self, snapshot: Snapshot, among: Filter | None, threads: int) -> None:
        self.snapshot, self.threads = snapshot, threads
        self.bits = snapshot.store.settings.bits
        self.selection = select(snapshot, among)
        self.faces = snapshot.faces if self.selection is None else self.selection.faces

    def nearest(self, probes: Codes, k: int, method: str) -> Neighbours:
        k = min(k, self.faces)
        require_room(len(probes) * k)
        found = self.find(probes, k, self.bits, self.bits, method)
        ids = self.snapshot.ids_at(found.rows)
        by_probe = [ids[probe * k : (probe + 1) * k] for probe in range(len(probes))]
        return Neighbours(by_probe, found.distances.reshape(len(probes), k))

    def within(self, probes: Codes, radius: int, method: str) -> Matches:
        radius = min(radius, self.bits)
        found = self.find(probes, self.faces, radius, radius, method)
        ids = self.snapshot.ids_at(found.rows)
        spans = [slice(*span) for span in pairwise(found.starts.tolist())]
        return Matches([ids[span] for span in spans], [found.distances[span] for span in spans])

    def find(self, probes: Codes, k: int, radius: int, needed: int, method: str) -> Found:
        """The k nearest within `radius`. The sieve may skip those farther than `needed`."""
        if method not in METHODS:
            raise InputError(f"The method must be one of {', '.join(METHODS)}, not {method!r}.")
        ask = Ask(max(k, 1), radius, needed if method == "sieve" else None)
        if self.selection is not None:
            return self.selection.scan(self.snapshot, probes, ask, self.threads)
        planes = self.snapshot.planes(self.threads)
        return scan(planes, self.snapshot.moment.live, probes, ask, self.threads)
