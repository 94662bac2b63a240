"""Joining a cluster that is already running, and what becomes of its failures."""

import logging
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, NamedTuple, Self

from facebits_core import limits, progress
from facebits_core.errors import FacebitsError, StateError, UnavailableError
from facebits_indexer.distributed.library import ray

_SECONDS_TO_KNOCK = 5
_SECONDS_A_CHECK = 0.1

_lock = threading.Lock()
_joined: str | None = None  # the address as it was given


class Terms(NamedTuple):
    """What a worker must share with the program that it works for, to give the same results."""

    release: str
    limits: dict[str, int]

    @classmethod
    def here(cls) -> Self:
        ours = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
        return cls(version("facebits"), ours)

    def accept(self) -> None:
        """Ray gives each program workers of its own, so no other's limits change."""
        if (own := version("facebits")) != self.release:
            raise UnavailableError(
                f"A node of the Ray cluster has facebits {own}. Install {self.release} on all."
            )
        vars(limits).update(self.limits)


def join(address: str) -> None:
    """Ray allows a process one cluster. "auto" takes the one that it has joined, if any."""
    global _joined
    with _lock:
        if not ray.is_initialized():
            _connect(address)
            _joined = address
        elif address not in ("auto", _joined, current := ray.get_runtime_context().gcs_address):
            raise StateError(
                f"This process has joined the Ray cluster at {current}, so it cannot use {address}."
            )


def cores_by_node() -> dict[str, int]:
    """Of the nodes that take work. A head that was started with no CPUs takes none."""
    cores = {n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]}
    if not any(cores.values()):
        raise UnavailableError("The Ray cluster has no node with a CPU.")
    return {node: count for node, count in cores.items() if count}


def results(calls: list[Any]) -> list[Any]:
    """Of calls that each take seconds at most. A watcher can stop the wait."""
    deadline = time.monotonic() + limits.RAY_SECONDS
    try:
        with explaining_failures():
            while time.monotonic() < deadline:
                try:
                    return list(ray.get(calls, timeout=_SECONDS_A_CHECK))
                except ray.exceptions.GetTimeoutError:
                    progress.check()
        raise UnavailableError(
            f"A shard on the Ray cluster did not answer in {limits.RAY_SECONDS:,} s "
            "(FACEBITS_RAY_SECONDS), so there is no result. Check the nodes, and try again."
        )
    except BaseException:
        for call in calls:  # or Ray would for ever repeat one that kills its actor
            ray.cancel(call)
        raise


@contextmanager
def explaining_failures() -> Iterator[None]:
    """A worker's own `FacebitsError` is raised as it would be here."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, FacebitsError):
            raise cause from None
        last_line = str(cause).strip().rpartition("\n")[2]
        raise UnavailableError(
            "A worker on the Ray cluster failed, so there is no result. Check the cluster's nodes, "
            f"and try again. {type(cause).__name__}: {last_line}"
        ) from error


def _connect(address: str) -> None:
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        if address != "auto":  # Ray would try for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_KNOCK).close()
        # Ray has no setting to keep news of lost workers off standard output, where results go.
        ray._private.worker._worker_logs_enabled = False
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise UnavailableError(
            f"The Ray cluster at {address} cannot be joined: {str(error).rstrip('.')}. It must be "
            "running, with this machine as one of its nodes."
        ) from None
    finally:
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray puts in its own
