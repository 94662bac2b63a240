"""The threads that run jobs, and whose turn it is."""

import logging
import threading
import time
from dataclasses import replace
from typing import Any

from facebits_core.errors import FacebitsError, WrongKeyError
from facebits_core.progress import Progress, watching
from facebits_server.jobs import work
from facebits_server.jobs.entries import Entry
from facebits_server.jobs.records import NOT_BEGUN, State
from facebits_server.refusals import refusal_of
from facebits_server.settings import Settings

SMALL = 5_000  # faces; such a job is over before a child would have started
_log = logging.getLogger("facebits.server")


class _StoppedError(Exception):
    pass


class Runner:
    """Small jobs have a thread of their own, so that they do not wait behind large ones.

    Hold `changed` to call any method but `close`.
    """

    def __init__(self, settings: Settings, threads: int | None) -> None:
        self.changed = threading.Condition()
        self.closed = False
        self.queued: list[Entry] = []
        self.running: list[Entry] = []
        self._threads, self._kept_for = threads, settings.keep_jobs
        self._last_turn: dict[str, float] = {}  # by tenant
        self._workers = [
            threading.Thread(target=self._work, args=[small], name="facebits-jobs", daemon=True)
            for small in [True] + [False] * settings.jobs_at_once
        ]
        for worker in self._workers:
            worker.start()

    def submit(self, entry: Entry) -> None:
        self.queued.append(entry)
        self.changed.notify_all()

    def cancel(self, entry: Entry) -> None:
        """One that is running has stopped once it has left `running`."""
        entry.stop = True
        if entry in self.queued:
            self.queued.remove(entry)
        if entry not in self.running and entry.job.finished is None:
            self.settle(entry, "cancelled")

    def settle(self, entry: Entry, state: State, **changes: Any) -> None:
        """Record a state in which it does not run."""
        now = time.time()
        if state in ("queued", "waiting_for_key"):
            changes |= {"started": None, "progress": NOT_BEGUN}
        else:
            changes["finished"] = now
            entry.keys.clear()
        if state != "done":
            entry.erase_results()
        entry.update(
            state=state, expires=None if state == "queued" else now + self._kept_for, **changes
        )
        self.changed.notify_all()

    def close(self) -> None:
        """Jobs under way are stopped, and the next server starts them again."""
        with self.changed:
            self.closed = True
            self.changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _work(self, small: bool) -> None:
        while self._run_next(small):
            pass

    def _run_next(self, small: bool) -> bool:
        with self.changed:
            self.changed.wait_for(lambda: self.closed or self._next(small))
            if self.closed or not (entry := self._next(small)):
                return False
            self.queued.remove(entry)
            self.running.append(entry)
            self._last_turn[entry.tenant.id] = time.monotonic()
            entry.update(state="running", started=time.time())
            self.changed.notify_all()
        changes: dict[str, str] = {}
        try:
            state = self._attempt(entry, small)
        except Exception as error:
            state, changes = "failed", _failure(entry, error)
        with self.changed:
            self.running.remove(entry)
            self.settle(entry, state, **changes)
            if state == "queued":
                self.queued.insert(0, entry)
        fields = {"tenant": entry.tenant.name, "job": entry.job.id, "kind": entry.job.kind}
        _log.info("A job ran", extra=fields | {"state": state})
        return True

    def _next(self, small: bool) -> Entry | None:
        """Tenants take turns, and the jobs of one gallery run in order."""
        taken, ready = {entry.galleries[0] for entry in self.running}, []
        for entry in self.queued:
            if entry.galleries[0] not in taken and (entry.job.faces <= SMALL) == small:
                ready.append(entry)
            taken.add(entry.galleries[0])
        return min(ready, key=lambda entry: self._last_turn.get(entry.tenant.id, 0), default=None)

    def _attempt(self, entry: Entry, small: bool) -> State:
        def check() -> None:
            if entry.stop or self.closed or not entry.exists():
                raise _StoppedError

        def listen(step: Progress) -> None:
            entry.job = replace(entry.job, progress=step)

        job, galleries = entry.job, entry.tenant.galleries
        room = galleries.ledger.reserving(job.galleries[0], job.disk_bytes)
        try:
            check()
            with galleries.lease, room, watching(listen, check=check):
                if (keys := entry.fitting_keys()) is None:
                    return "waiting_for_key"
                order = work.Order(job.id, job.task, entry.galleries, keys, self._threads)
                (work.here if small else work.in_child)(order)
        except _StoppedError:
            return "queued" if self.closed and not entry.stop else "cancelled"
        except work.ChildInterrupted:
            return "cancelled" if entry.stop else "queued"
        except WrongKeyError:
            if (fitting := entry.fitting_keys()) is None:  # the key was changed meanwhile
                return "waiting_for_key"
            if fitting == keys:
                raise
            return self._attempt(entry, small)
        return "done"


def _failure(entry: Entry, error: Exception) -> dict[str, str]:
    if isinstance(error, work.ChildFault):
        _log.error("A job failed", extra={"job": entry.job.id} | error.fields)
        error = FacebitsError("The job's process failed. The server's log says how.")
    kind, message = refusal_of(error, f"job {entry.job.kind}", entry.tenant)
    return {"error_kind": kind.__name__, "error": message}
