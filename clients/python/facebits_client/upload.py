"""One atomic add or enrolment, as a stream of messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import grpc

from facebits_client.batches import Batch
from facebits_client.connection import Connection, request_id
from facebits_core.errors import DuplicateError
from facebits_core.inputs import (
    Metadata,
    Names,
    Subjects,
    as_metadata,
    as_origins,
    as_paired_names,
    as_subjects,
    require_count,
)
from facebits_core.results import Added, Origin
from facebits_proto import pb
from facebits_proto.arguments import write_origin
from facebits_proto.parts import cut_into_stream, message_sizes, text_sizes
from facebits_proto.verdicts import read_conflicts


class Upload:
    """A `head` is what only the first message says."""

    def __init__(
        self,
        ids: Names,
        faces: Batch,
        subjects: Subjects | None,
        metadata: Metadata | None,
        origins: Iterable[Origin | None] | None,
    ) -> None:
        self._ids = as_paired_names(ids, "ids")
        count = len(self._ids)
        require_count(faces.rows, "faces", count)
        self._faces = faces
        # A column that was not given is empty.
        self._subjects = [] if subjects is None else [s or "" for s in as_subjects(subjects, count)]
        self._metadata = [] if metadata is None else as_metadata(metadata, count)
        self._origins = [] if origins is None else [*map(write_origin, as_origins(origins, count))]
        self._request_id = request_id()
        self._failure: Exception | None = None

    def add(self, connection: Connection, head: pb.AddFacesRequest) -> Added:
        runs = self._runs()

        def attempt(timeout: float | None) -> pb.AddFacesResponse:
            requests = self._requests(head, runs)
            with self._own_failure_first():
                return connection.answer(connection.stub.AddFaces, requests, timeout)

        with self._faces.naming_photos():
            return _read_added(connection.retrying(attempt))

    def enrol(self, connection: Connection, head: pb.AddFacesRequest, demand: pb.Demand) -> Added:
        runs, answer = self._runs(), pb.EnrolFacesResponse()

        def attempt(timeout: float | None) -> None:
            answer.Clear()
            adds = self._requests(head, runs)
            requests = (pb.EnrolFacesRequest(add=add, demand=demand) for add in adds)
            with self._own_failure_first():
                for part in connection.parts(connection.stub.EnrolFaces, requests, timeout):
                    answer.MergeFrom(part)

        try:
            with self._faces.naming_photos():
                connection.retrying(attempt)
        except DuplicateError as error:
            error.conflicts = read_conflicts(answer)
            raise
        return _read_added(answer.add)

    @contextmanager
    def _own_failure_first(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError:
            if self._failure is None:
                raise
            raise self._failure from None

    def _runs(self) -> list[slice]:
        texts = map(text_sizes, (self._ids, self._subjects, self._metadata))
        return cut_into_stream(self._faces.sizes(), *texts, message_sizes(self._origins))

    def _requests(
        self, head: pb.AddFacesRequest, runs: list[slice]
    ) -> Iterator[pb.AddFacesRequest]:
        for run in runs:
            request = pb.AddFacesRequest(
                ids=self._ids[run],
                subjects=self._subjects[run],
                metadata_json=self._metadata[run],
                origins=self._origins[run],
                commit=run is runs[-1],
            )
            if run is runs[0]:
                request.MergeFrom(head)
                request.request_id = self._request_id
            try:
                self._faces.write(run, request.faces)
            except Exception as error:
                # This runs on a thread of gRPC's, which would only log it. Ending without a commit
                # has the server drop the add.
                self._failure = error
                return
            yield request


def _read_added(answer: pb.AddFacesResponse) -> Added:
    return Added(answer.added, answer.replaced)
