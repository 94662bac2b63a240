from collections.abc import Iterator

from google.protobuf.timestamp_pb2 import Timestamp

from facebits_core.errors import InputError
from facebits_proto import pb
from facebits_server import tasks
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, write_of
from facebits_server.jobs.records import Job
from facebits_server.pages import short_page_of


class JobHandlers(Handlers):
    """Starting, stopping and deleting a job need the scope of its task."""

    @needs("read")
    def StartJob(self, request: pb.StartJobRequest, call: Call) -> pb.StartJobResponse:
        galleries = [request.gallery, *[request.other] * request.HasField("other")]
        kind, task = tasks.checked(request.task, len(galleries))
        call.require(tasks.scope_of(task))

        def start() -> pb.StartJobResponse:
            job = self._jobs.start(call, kind, task, galleries, request.request_id)
            return pb.StartJobResponse(job_id=job.id)

        write = write_of(call, request.request_id, request)
        return self._once(call, write, "", start, pb.StartJobResponse)

    @needs("read")
    def ListJobs(self, request: pb.ListJobsRequest, call: Call) -> pb.ListJobsResponse:
        jobs = self._jobs.list(call)
        ids = [job.id for job in jobs]
        run, next_token = short_page_of(ids, request.page_size, request.page_token)
        return pb.ListJobsResponse(jobs=map(_write_job, jobs[run]), next_page_token=next_token)

    @needs("read")
    def GetJob(self, request: pb.GetJobRequest, call: Call) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=_write_job(self._jobs.get(call, request.job_id)))

    @needs("read")
    def WatchJob(self, request: pb.WatchJobRequest, call: Call) -> Iterator[pb.WatchJobResponse]:
        for job in self._jobs.watch(call, request.job_id):
            yield pb.WatchJobResponse(job=_write_job(job))

    @needs("read")
    def GetJobResult(
        self, request: pb.GetJobResultRequest, call: Call
    ) -> Iterator[pb.GetJobResultResponse]:
        return map(pb.GetJobResultResponse.FromString, self._jobs.results(call, request.job_id))

    @needs("read")
    def CancelJob(self, request: pb.CancelJobRequest, call: Call) -> pb.CancelJobResponse:
        self._require_its_scope(call, request.job_id)
        return pb.CancelJobResponse(job=_write_job(self._jobs.cancel(call, request.job_id)))

    @needs("read")
    def ResumeJob(self, request: pb.ResumeJobRequest, call: Call) -> pb.ResumeJobResponse:
        job = self._require_its_scope(call, request.job_id)
        if tuple(gallery.name for gallery in request.galleries) != job.galleries:
            raise InputError(f"Give the galleries of job {job.id}: {', '.join(job.galleries)}.")
        resumed = self._jobs.resume(call, job.id, request.galleries[:])
        return pb.ResumeJobResponse(job=_write_job(resumed))

    @needs("read")
    def DeleteJob(self, request: pb.DeleteJobRequest, call: Call) -> pb.DeleteJobResponse:
        def delete() -> pb.DeleteJobResponse:
            self._require_its_scope(call, request.job_id)
            self._jobs.delete(call, request.job_id)
            return pb.DeleteJobResponse()

        write = write_of(call, request.request_id, request)
        return self._once(call, write, "", delete, pb.DeleteJobResponse)

    def _require_its_scope(self, call: Call, job_id: str) -> Job:
        job = self._jobs.get(call, job_id)
        call.require(tasks.scope_of(job.task))
        return job


def _write_job(job: Job) -> pb.Job:
    return pb.Job(
        id=job.id,
        kind=job.kind,
        galleries=job.galleries,
        state=pb.JobState.Value(f"JOB_STATE_{job.state.upper()}"),
        **job.progress._asdict(),
        created=_write_time(job.created),
        started=_write_time(job.started),
        finished=_write_time(job.finished),
        expires=_write_time(job.expires),
        error=job.error,
        error_kind=job.error_kind,
    )


def _write_time(seconds: float | None) -> Timestamp | None:
    if seconds is None:
        return None
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e3) * 10**6)
