"""What an approximate index does. It never changes once built, so searches need no lock."""

from typing import Any, Protocol, Self

from facebits_core.arrays import Codes, Flags, Rows
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found
from facebits_indexer.snapshot import Snapshot


class Index(Protocol):
    max_effort: int

    @staticmethod
    def build(snapshot: Snapshot, threads: int) -> tuple[Any, list[Rows]]:
        """A FAISS index of the live faces, and the arrays to save with it."""

    @classmethod
    def load(cls, built: Any, arrays: list[Rows], rows: int) -> Self:
        """Make what `build` returned, for a snapshot of that many rows, ready to search."""

    def search(
        self, snapshot: Snapshot, probes: Codes, ask: Ask, effort: int, threads: int
    ) -> tuple[Found, Flags]:
        """Live rows in any order, and which probes need a scan instead."""
