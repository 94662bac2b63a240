"""What compares codes. `Engine` does it on this machine's CPU, and its subclasses elsewhere.

Every engine gives the CPU's answers, ties included. It may answer a sieve exactly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_indexer.engines.listed import CpuListed, Listed
from facebits_indexer.scan import Ask, nearest_among, scan
from facebits_indexer.scan.hits import Found

if TYPE_CHECKING:
    from facebits_indexer.snapshot import Snapshot


class Engine:
    """Threads and galleries share one. What it keeps of a generation must go when that does."""

    on_ray = False
    device = "cpu"  # where its galleries do their other work, such as embedding photos

    def scan(
        self, snapshot: "Snapshot", mask: Words, probes: Codes, ask: Ask, threads: int
    ) -> Found:
        """Search the snapshot's rows that `mask` marks. A mask is never changed afterwards."""
        planes = snapshot.generation.planes.up_to(snapshot.rows, threads)
        return scan(planes, mask, probes, ask, threads)

    def nearest_among(
        self, codes: Codes, probes: Codes, k: int, threads: int
    ) -> tuple[Rows, Distances]:
        """Exact neighbours in an array, as [probes, min(k, len(codes))]; ties go to lower rows."""
        return nearest_among(codes, probes, k, threads)

    def listed(self, codes: Codes, members: list[Rows], threads: int) -> Listed:
        """The codes, to be searched by lists. Each row is in one of `members`."""
        return CpuListed(codes, members, threads)


CPU = Engine()
_in_use = ContextVar("engine", default=CPU)


@contextmanager
def using(engine: Engine) -> Iterator[None]:
    """For this thread's work on plain arrays, which has no snapshot to name the engine."""
    token = _in_use.set(engine)
    try:
        yield
    finally:
        _in_use.reset(token)


def in_use() -> Engine:
    return _in_use.get()
