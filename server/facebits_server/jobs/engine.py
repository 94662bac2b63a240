"""Every tenant's jobs: starting, finding, stopping and forgetting them."""

import hashlib
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from facebits_core import progress
from facebits_core.errors import (
    BusyError,
    FacebitsError,
    InputError,
    NotFoundError,
    StateError,
)
from facebits_proto import pb
from facebits_proto.arguments import read_key
from facebits_proto.statuses import BrokenConnectionError
from facebits_server.calls import Call
from facebits_server.jobs import records, results
from facebits_server.jobs.entries import Entry
from facebits_server.jobs.records import Job
from facebits_server.jobs.runner import Runner
from facebits_server.jobs.work import TICK, error_of
from facebits_server.quotas import Usage
from facebits_server.settings import Settings
from facebits_server.tenants import Tenant, Tenants

MAX_UNFINISHED = 16  # of a tenant
MAX_FINISHED = 100  # of a tenant; the oldest make way
_MAX_CRASHES = 3
_BYTES_A_FACE = 32  # of results and stored clusters, roughly


class Jobs:
    def __init__(self, tenants: Tenants, settings: Settings, threads: int | None) -> None:
        self._tenants, self._runner = tenants, Runner(settings, threads)
        self._changed = self._runner.changed
        self._by_tenant: dict[str, dict[str, Entry]] = {}

    def start(
        self,
        call: Call,
        kind: str,
        task: bytes,
        galleries: Sequence[pb.GalleryRef],
        request_id: str = "",
    ) -> Job:
        """The job is on disk when this returns. A `request_id` seen before gives that same job."""
        tenant, names = call.tenant, tuple(reference.name for reference in galleries)
        keys = [read_key(reference.key) for reference in galleries]
        faces, disk_bytes, keyed = 0, 0, []
        for reference, key in zip(galleries, keys, strict=True):
            with call.open(reference) as gallery:
                faces += len(gallery)
                copied = gallery.embedder.bits // 8 if kind == "build_index" else 0
                disk_bytes += len(gallery) * (_BYTES_A_FACE + copied)
            keyed.append(bool(key or tenant.galleries.own_key(reference.name)))
        request = request_id and hashlib.sha256(request_id.encode()).hexdigest()
        with tenant.galleries.lease:
            tenant.galleries.ledger.require_room(Usage(disk_bytes=disk_bytes))

        with self._changed, tenant.galleries.lease:
            entries = self._tidied(tenant)
            for job in (entry.job for entry in entries.values()):
                if request and job.request == request:
                    if (job.task, job.galleries) != (task, names):
                        raise InputError("That request_id has started another job. Use a new one.")
                    return job
            if sum(entry.job.finished is None for entry in entries.values()) >= MAX_UNFINISHED:
                raise BusyError(
                    f"{MAX_UNFINISHED} jobs are unfinished, which is the limit. Wait for one, or "
                    "cancel one."
                )
            job_id = f"{time.time_ns():016x}{secrets.token_hex(4)}"  # so that ids sort by age
            job = Job(
                job_id, kind, names, task, request, tuple(keyed), faces, disk_bytes, time.time()
            )
            entry = Entry(job, tenant, records.place_of(tenant.folder / names[0], job_id))
            records.save(job, entry.place)
            entry.give(keys)
            entries[job_id] = entry
            self._runner.submit(entry)
        return job

    def get(self, call: Call, job_id: str) -> Job:
        return self._find(call, job_id).job

    def list(self, call: Call) -> Sequence[Job]:
        """By id, which is oldest first."""
        with self._changed:
            return [entry.job for _, entry in sorted(self._tidied(call.tenant).items())]

    def watch(self, call: Call, job_id: str) -> Iterator[Job]:
        """The job now and after each change, until it has ended or waits for a key."""
        entry = self._find(call, job_id)
        yield (seen := entry.job)
        while seen.state in ("queued", "running"):
            with self._changed:
                while entry.job is seen and not self._runner.closed:
                    self._wait()
            if self._runner.closed:
                raise BrokenConnectionError(
                    "The server is stopping. The job goes on when it is back."
                )
            yield (seen := entry.job)
            with self._changed:
                if entry.job.state == "running":
                    self._wait()  # steps of progress are sent no faster than this

    def cancel(self, call: Call, job_id: str) -> Job:
        """It has stopped when this returns. One that ended first stays as it ended."""
        with self._changed:
            entry = self._find(call, job_id)
            self._runner.cancel(entry)
            while entry in self._runner.running:
                self._wait()
            self._runner.cancel(entry)  # it may have stopped to wait for a key
            return entry.job

    def resume(self, call: Call, job_id: str, galleries: Sequence[pb.GalleryRef]) -> Job:
        """Hand a job the keys that it waits for."""
        entry = self._find(call, job_id)
        for reference in galleries:
            if reference.name not in entry.job.galleries:
                raise InputError(f"Job {job_id} does not work on that gallery.")
            with call.open(reference):  # which refuses a wrong key
                pass
        with self._changed:
            if entry.job.finished is None:
                entry.give(read_key(reference.key) for reference in galleries)
                self._wake(entry)
            return entry.job

    def delete(self, call: Call, job_id: str) -> None:
        self.cancel(call, job_id)
        with self._changed:
            self._forget(self._find(call, job_id))

    def results(self, call: Call, job_id: str) -> Iterator[bytes]:
        """What its task yielded. A job that failed raises its error again."""
        entry = self._find(call, job_id)
        if entry.job.state == "failed":
            raise error_of(entry.job.error_kind, entry.job.error)
        if entry.job.state != "done":
            state = entry.job.state.replace("_for_", " for its ")
            raise StateError(f"Job {job_id} has no results: it is {state}.")
        with call.tenant.galleries.lease:
            yield from results.read(job_id, entry.galleries)

    def tidy(self) -> None:
        """Take up jobs left on disk, drop old ones, and wake those whose key file is back."""
        for tenant in self._tenants.served():
            with self._changed, suppress(FacebitsError):  # the tenant has just been removed
                for entry in self._tidied(tenant).values():
                    self._wake(entry)

    def count_queued(self) -> int:
        return len(self._runner.queued)

    def count_running(self) -> int:
        return len(self._runner.running)

    def close(self) -> None:
        self._runner.close()

    def _find(self, call: Call, job_id: str) -> Entry:
        with self._changed:
            entry = self._of(call.tenant).get(job_id)
        if entry is None or _is_over(entry):
            raise NotFoundError("There is no such job. It may have expired, or been deleted.")
        for name in entry.job.galleries:
            call.note(name)
        return entry

    def _wait(self) -> None:
        self._changed.wait(TICK)
        progress.check()

    def _wake(self, entry: Entry) -> None:
        if entry.job.state == "waiting_for_key" and entry.fitting_keys() is not None:
            self._runner.settle(entry, "queued")
            self._runner.submit(entry)

    def _of(self, tenant: Tenant) -> dict[str, Entry]:
        if tenant.id not in self._by_tenant:
            with tenant.galleries.lease:
                found = sorted(records.load_all(tenant.folder), key=lambda pair: pair[0].id)
            entries = {job.id: Entry(job, tenant, place) for job, place in found}
            self._by_tenant[tenant.id] = entries
            tenant.on_removal(partial(self._by_tenant.pop, tenant.id, None))
            for entry in entries.values():
                self._take_up(entry)
        return self._by_tenant[tenant.id]

    def _take_up(self, entry: Entry) -> None:
        """A job that the last server left unfinished begins again."""
        if entry.job.state not in ("queued", "running"):
            return
        crashes = entry.job.crashes + (entry.job.state == "running")
        if crashes >= _MAX_CRASHES:
            error = f"The server died {crashes} times while it ran this job, and gave it up."
            self._runner.settle(entry, "failed", error_kind=StateError.__name__, error=error)
        elif entry.fitting_keys() is None:
            self._runner.settle(entry, "waiting_for_key", crashes=crashes)
        else:
            self._runner.settle(entry, "queued", crashes=crashes)
            self._runner.submit(entry)

    def _tidied(self, tenant: Tenant) -> dict[str, Entry]:
        entries = self._of(tenant)
        finished = [entry for entry in entries.values() if entry.job.finished is not None]
        finished.sort(key=lambda entry: entry.job.finished or 0)
        for entry in {*finished[:-MAX_FINISHED], *filter(_is_over, entries.values())}:
            self._forget(entry)
        return entries

    def _forget(self, entry: Entry) -> None:
        self._runner.cancel(entry)
        self._by_tenant.get(entry.tenant.id, {}).pop(entry.job.id, None)
        entry.erase()
        for name in entry.job.galleries:
            entry.tenant.galleries.ledger.recount(name)


def _is_over(entry: Entry) -> bool:
    expires = entry.job.expires
    return (expires is not None and expires < time.time()) or not entry.exists()
