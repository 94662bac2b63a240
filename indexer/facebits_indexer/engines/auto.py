"""The engine for `auto` on a machine with a GPU: the CPU, until the GPU is worth its start."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_core.errors import UnavailableError
from facebits_indexer.engines import CPU, Engine
from facebits_indexer.engines.listed import Listed
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found

if TYPE_CHECKING:
    from facebits_indexer.gpu.engine import GpuEngine
    from facebits_indexer.snapshot import Snapshot

Result = TypeVar("Result")

# Rough figures, which decide only where the same answer is worked out.
_BYTES_COMPARED = 2e11  # a second, by one thread
_BYTES_READ = 5e10  # a second, by all
_LEAST_SECONDS = 5e-4  # of a job on the CPU; a GPU's launches and copies take about as long
_START_SECONDS = 10.0  # to import torch, compile the kernels and load the codes
_PROBES_TO_STREAM = 256  # with fewer, the CPU is done before the codes have reached the card
_VISITED = 8192  # codes, by a probe of the clustering graph

_log = logging.getLogger("facebits")


class AutoEngine(Engine):
    """It starts the GPU once the CPU's large jobs add up to the time that this takes."""

    def __init__(self, start: Callable[[], "GpuEngine"]) -> None:
        self._start: Callable[[], GpuEngine] | None = start
        self._gpu: GpuEngine | None = None
        self._seconds, self._lock = 0.0, threading.Lock()

    def scan(
        self, snapshot: "Snapshot", mask: Words, probes: Codes, ask: Ask, threads: int
    ) -> Found:
        size = snapshot.rows * probes.shape[1]
        return self._do(
            lambda engine: engine.scan(snapshot, mask, probes, ask, threads),
            size, len(probes), threads,
        )  # fmt: skip

    def nearest_among(
        self, codes: Codes, probes: Codes, k: int, threads: int
    ) -> tuple[Rows, Distances]:
        return self._do(
            lambda engine: engine.nearest_among(codes, probes, k, threads),
            codes.nbytes, len(probes), threads,
        )  # fmt: skip

    def listed(self, codes: Codes, members: list[Rows], threads: int) -> Listed:
        return self._do(
            lambda engine: engine.listed(codes, members, threads),
            codes.nbytes, min(len(codes), _VISITED), threads,
        )  # fmt: skip

    def _do(self, job: Callable[[Engine], Result], size: int, probes: int, threads: int) -> Result:
        """`size` is the bytes of the codes that each probe is compared with."""
        seconds = size * max(probes / threads / _BYTES_COMPARED, 1 / _BYTES_READ)
        if seconds >= _LEAST_SECONDS:
            try:
                gpu = self._started(seconds)
                if gpu is not None and (size <= gpu.card.room or probes >= _PROBES_TO_STREAM):
                    return job(gpu)
            except UnavailableError as error:
                self._gpu = None
                _log.warning("Working on the CPU from now on. %s", error)
        return job(CPU)

    def _started(self, seconds: float) -> "GpuEngine | None":
        """Other threads carry on with the CPU meanwhile."""
        with self._lock:
            self._seconds += seconds
            start = self._start if self._seconds >= _START_SECONDS else None
            if start is not None:
                self._start = None
        if start is not None:
            self._gpu = start()
        return self._gpu
