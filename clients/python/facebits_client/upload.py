"""One atomic add or enrolment, as a stream of messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc

from facebits_client.batches import Batch
from facebits_client.connection import Connection, request_id
from facebits_core.errors import DuplicateError, InputError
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
from facebits_proto.parts import Sizes, cut_into_stream, message_sizes, text_sizes
from facebits_proto.verdicts import read_conflicts

_BLOCK = 32_768  # faces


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
        listed = ids if type(ids) is list else as_paired_names(ids, "ids")
        self._count = count = len(listed)
        self._ids = _column(listed, count, lambda some, _: as_paired_names(some, "ids"))
        require_count(faces.rows, "faces", count)
        self._faces = faces
        self._subjects = _column(subjects, count, _subject_texts)
        self._metadata = _column(metadata, count, as_metadata)
        self._origins = [] if origins is None else [*map(write_origin, as_origins(origins, count))]
        self._request_id = request_id()
        self._failure: Exception | None = None

    def add(self, connection: Connection, head: pb.AddFacesRequest) -> Added:
        sizes = self._faces.sizes()

        def attempt(timeout: float | None) -> pb.AddFacesResponse:
            requests = self._requests(head, sizes)
            with self._own_failure_first():
                return connection.answer(connection.stub.AddFaces, requests, timeout)

        with self._faces.naming_photos():
            return _read_added(connection.retrying(attempt))

    def enrol(self, connection: Connection, head: pb.AddFacesRequest, demand: pb.Demand) -> Added:
        sizes, answer = self._faces.sizes(), pb.EnrolFacesResponse()

        def attempt(timeout: float | None) -> None:
            answer.Clear()
            adds = self._requests(head, sizes)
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

    def _requests(self, head: pb.AddFacesRequest, sizes: Sizes) -> Iterator[pb.AddFacesRequest]:
        try:
            for start in range(0, max(self._count, 1), _BLOCK):
                yield from self._of_block(slice(start, start + _BLOCK), head, sizes)
        except Exception as error:
            # This runs on a thread of gRPC's, which would only log it. Ending without a commit has
            # the server drop the add.
            self._failure = error

    def _of_block(
        self, block: slice, head: pb.AddFacesRequest, sizes: Sizes
    ) -> Iterator[pb.AddFacesRequest]:
        ids, subjects, metadata = self._ids(block), self._subjects(block), self._metadata(block)
        origins, texts = self._origins[block], map(text_sizes, (ids, subjects, metadata))
        for run in cut_into_stream(sizes[block], *texts, message_sizes(origins)):
            rows = slice(block.start + run.start, block.start + run.stop)
            request = pb.AddFacesRequest(
                ids=ids[run],
                subjects=subjects[run],
                metadata_json=metadata[run],
                origins=origins[run],
                commit=rows.stop == self._count,
            )
            if not rows.start:
                request.MergeFrom(head)
                request.request_id = self._request_id
            self._faces.write(rows, request.faces)
            yield request


def _column(
    values: Any, count: int, as_texts: Callable[[Any, int], list[str]]
) -> Callable[[slice], list[str]]:
    """A long list is checked a block at a time, while the server takes in the block before."""
    if values is None:
        return lambda _: []
    if type(values) is not list or not _BLOCK < len(values) == count:
        return as_texts(values, count).__getitem__

    def of_block(block: slice) -> list[str]:
        with suppress(InputError):
            return as_texts(some := values[block], len(some))
        return as_texts(values, count)[block]  # which names the fault by its place among all

    return of_block


def _subject_texts(subjects: Subjects, count: int) -> list[str]:
    return [subject or "" for subject in as_subjects(subjects, count)]


def _read_added(answer: pb.AddFacesResponse) -> Added:
    return Added(answer.added, answer.replaced)
