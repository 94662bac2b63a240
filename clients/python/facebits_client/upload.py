"""One atomic add, as a stream of messages."""

from collections.abc import Iterable, Iterator

import grpc

from facebits_client.batches import Batch
from facebits_core.inputs import (
    Metadata,
    Names,
    Subjects,
    as_metadata,
    as_names,
    as_origins,
    as_subjects,
    require_count,
)
from facebits_core.results import Added, Origin
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import write_origin
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_proto.parts import cut_into_stream, message_sizes, text_sizes


class Upload:
    def __init__(
        self,
        ids: Names,
        faces: Batch,
        subjects: Subjects | None,
        metadata: Metadata | None,
        origins: Iterable[Origin | None] | None,
    ) -> None:
        self._ids = as_names(ids, "ids")
        count = len(self._ids)
        require_count(faces.rows, "faces", count)
        self._faces = faces
        # A column that was not given is empty.
        self._subjects = [] if subjects is None else [s or "" for s in as_subjects(subjects, count)]
        self._metadata = [] if metadata is None else as_metadata(metadata, count)
        self._origins = [] if origins is None else [*map(write_origin, as_origins(origins, count))]
        self._failure: Exception | None = None

    def send(self, stub: GalleryServiceStub, gallery: pb.GalleryRef) -> Added:
        requests = self._requests(gallery, self._runs())
        try:
            added = stub.AddFaces(requests)
        except grpc.RpcError:
            if self._failure is None:
                raise
            raise self._failure from None
        return Added(added.added, added.replaced)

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
