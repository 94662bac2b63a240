"""Long work on a server, which goes on without its caller."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Generic, Self, TypeVar

from facebits_client import cancelling
from facebits_client.connection import Connection, request_id
from facebits_core.errors import FacebitsError, InputError, WrongKeyError
from facebits_core.inputs import check_name
from facebits_core.keys import Key
from facebits_core.progress import Listener, Progress, report, watching
from facebits_proto import answers, groupings, pb
from facebits_proto.arguments import write_key

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class JobStatus:
    id: str
    kind: str  # "cluster", "duplicates", "build_index" or "check"
    galleries: tuple[str, ...]
    state: str  # "queued", "running", "waiting_for_key", "done", "failed" or "cancelled"
    progress: Progress
    created: datetime | None
    started: datetime | None
    finished: datetime | None
    expires: datetime | None  # when the server deletes the job and its result
    error: str | None

    @classmethod
    def read(cls, job: pb.Job) -> Self:
        created, started, finished, expires = (
            getattr(job, name).ToDatetime(UTC) if job.HasField(name) else None
            for name in ("created", "started", "finished", "expires")
        )
        state = pb.JobState.Name(job.state).removeprefix("JOB_STATE_").lower()
        progress = Progress(job.stage, job.done, job.total)
        times = created, started, finished, expires
        return cls(
            job.id, job.kind, tuple(job.galleries), state, progress, *times, job.error or None
        )


class RemoteJob(Generic[Result]):
    """Get one from a gallery's `start_` methods, or from `Client.job`."""

    def __init__(
        self, connection: Connection, id: str, galleries: Sequence[pb.GalleryRef] = ()
    ) -> None:
        check_name(id, "The job's id")
        self.id = id
        self._connection, self._stub = connection, connection.stub
        self._galleries = galleries  # with their keys, which a restarted server has forgotten

    def status(self) -> JobStatus:
        request = pb.GetJobRequest(job_id=self.id)
        return JobStatus.read(self._connection.ask(self._stub.GetJob, request).job)

    def wait(self, *, progress: Listener | None = None) -> JobStatus:
        """Until it ends, through restarts of the server. Being interrupted does not stop it."""
        with watching(progress):
            while True:
                job = self._connection.retrying(self._watch, timeout=math.inf)
                if job.state == pb.JOB_STATE_WAITING_FOR_KEY:
                    if not self._galleries or self._hand_over_keys().state == "waiting_for_key":
                        raise WrongKeyError(
                            f"Job {self.id} waits for its gallery's key, which the server does not "
                            "have: it restarted, the key was changed, or its key file is away. "
                            "Resume the job with that key."
                        )
                elif job.state not in (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING):
                    return JobStatus.read(job)

    def result(self, *, progress: Listener | None = None) -> Result:
        """Wait, then return or raise what the gallery's method of that kind would."""
        kind = self.wait(progress=progress).kind
        request = pb.GetJobResultRequest(job_id=self.id)
        result: Result = _read_result(
            kind, self._connection.gather(self._stub.GetJobResult, request)
        )
        return result

    def cancel(self) -> JobStatus:
        """It is "done", not "cancelled", if it finished first."""
        request = pb.CancelJobRequest(job_id=self.id)
        return JobStatus.read(self._connection.ask(self._stub.CancelJob, request).job)

    def resume(self, key: Key | None, other_key: Key | None = None) -> JobStatus:
        """Hand a job that is "waiting_for_key" the key of its gallery, and of the other."""
        names = self.status().galleries
        if other_key is not None and len(names) < 2:
            raise InputError(f"Job {self.id} is about one gallery, so it takes one key.")
        self._galleries = [
            pb.GalleryRef(name=name, key=write_key(each))
            for name, each in zip(names, (key, other_key), strict=False)
        ]
        return self._hand_over_keys()

    def delete(self) -> None:
        """Stop it, and erase it and its result."""
        self._delete(None)

    def __repr__(self) -> str:
        return f"<RemoteJob {self.id} at {self._connection.address}>"

    def _watch(self, timeout: float | None) -> pb.Job:
        job, request = pb.Job(), pb.WatchJobRequest(job_id=self.id)
        with closing(self._connection.parts(self._stub.WatchJob, request, timeout)) as changes:
            for change in changes:
                job = change.job
                if job.stage:
                    report(job.stage, job.done, job.total)
        if job.state in (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING):  # the server is stopping
            cancelling.sleep(0.1)
        return job

    def _hand_over_keys(self) -> JobStatus:
        request = pb.ResumeJobRequest(job_id=self.id, galleries=self._galleries)
        return JobStatus.read(self._connection.ask(self._stub.ResumeJob, request).job)

    def _delete(self, timeout: float | None) -> None:
        request = pb.DeleteJobRequest(job_id=self.id, request_id=request_id())
        attempt = partial(self._connection.answer, self._stub.DeleteJob, request)
        self._connection.retrying(attempt, timeout)


def start(connection: Connection, task: pb.Task, *galleries: pb.GalleryRef) -> RemoteJob[Any]:
    request = pb.StartJobRequest(
        gallery=galleries[0],
        other=galleries[1] if galleries[1:] else None,
        task=task,
        request_id=request_id(),
    )

    def attempt(timeout: float | None) -> pb.StartJobResponse:
        with cancelling.shielded():  # or a job might run whose id nobody learnt
            return connection.answer(connection.stub.StartJob, request, timeout)

    return RemoteJob(connection, connection.retrying(attempt).job_id, galleries)


def finish(job: RemoteJob[Result], progress: Listener | None) -> Result:
    """As a plain call: the job stops with its caller, and leaves nothing behind."""
    try:
        return job.result(progress=progress)
    finally:
        with cancelling.shielded(), suppress(FacebitsError):  # it also expires by itself
            job._delete(cancelling.FAREWELL_SECONDS)


def _read_result(kind: str, answer: pb.GetJobResultResponse) -> Any:
    match kind:
        case "cluster":
            return groupings.read_clusters(answer.clusters)
        case "duplicates":
            return groupings.read_duplicates(answer.duplicates)
        case "build_index":
            return answers.read_index(answer.index)
    return answer.checked_faces
