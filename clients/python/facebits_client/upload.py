"""One atomic add or enrolment, as a stream of messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import grpc

from facebits_client.batches import Batch
from facebits_client.connection import Calling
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
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import write_origin
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_proto.parts import cut_into_stream, message_sizes, text_sizes
from facebits_proto.verdicts import read_conflicts


class Upload:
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
        self._failure: Exception | None = None

    def add(self, calling: Calling, gallery: pb.GalleryRef) -> Added:
        with self._sending(calling) as stub:
            answer = stub.AddFaces(self._requests(gallery, self._runs()))
        return Added(answer.added, answer.replaced)

    def enrol(self, calling: Calling, gallery: pb.GalleryRef, demand: pb.Demand) -> Added:
        adds = self._requests(gallery, self._runs())
        requests = (pb.EnrolFacesRequest(add=add, demand=demand) for add in adds)
        answer = pb.EnrolFacesResponse()
        try:
            with self._sending(calling) as stub:
                for part in stub.EnrolFaces(requests):
                    answer.MergeFrom(part)
        except DuplicateError as error:
            error.conflicts = read_conflicts(answer)
            raise
        return Added(answer.add.added, answer.add.replaced)

    @contextmanager
    def _sending(self, calling: Calling) -> Iterator[GalleryServiceStub]:
        with self._faces.naming_photos(), calling as stub:
            try:
                yield stub
            except grpc.RpcError:
                if self._failure is None:
                    raise
                raise self._failure from None

    def _runs(self) -> list[slice]:
        texts = map(text_sizes, (self._ids, self._subjects, self._metadata))
        return cut_into_stream(self._faces.sizes(), *texts, message_sizes(self._origins))

    def _requests(self, gallery: pb.GalleryRef, runs: list[slice]) -> Iterator[pb.AddFacesRequest]:
        for run in runs:
            request = pb.AddFacesRequest(
                gallery=gallery if run is runs[0] else None,
                ids=self._ids[run],
                subjects=self._subjects[run],
                metadata_json=self._metadata[run],
                origins=self._origins[run],
                commit=run is runs[-1],
            )
            try:
                self._faces.write(run, request.faces)
            except Exception as error:
                # This runs on a thread of gRPC's, which would only log it. Ending without a commit
                # has the server drop the add.
                self._failure = error
                return
            yield request
