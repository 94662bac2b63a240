"""A gallery on a server. `facebits.Gallery` documents the methods."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import chain
from typing import Self

from numpy.typing import ArrayLike

from facebits_client.batches import Batch
from facebits_client.connection import Connection
from facebits_client.upload import Upload
from facebits_core.arrays import Codes
from facebits_core.errors import StateError
from facebits_core.filters import Filter
from facebits_core.inputs import (
    Metadata,
    Names,
    Photos,
    Subjects,
    as_k,
    as_names,
    as_share,
    as_whole,
    check_name,
)
from facebits_core.keys import Key
from facebits_core.results import (
    Added,
    Clusters,
    Face,
    GalleryInfo,
    Identification,
    IndexInfo,
    Matches,
    Neighbours,
    Origin,
)
from facebits_proto import answers
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import write_filter, write_key
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_proto.parts import cut_into_calls, join, text_sizes

_FARTHEST = 2**63 - 1  # the schema's largest distance, and as good as any larger one


class RemoteGallery:
    """Get one from a `Client`. The key is sent with every call, and the server does not keep it."""

    def __init__(self, connection: Connection, name: str, key: Key | None) -> None:
        self.name = name
        self._connection = connection
        self._reference = reference(name, key)
        self._closed = False

    def add(
        self,
        ids: Names,
        *,
        images: Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        subjects: Subjects | None = None,
        metadata: Metadata | None = None,
        origins: Iterable[Origin | None] | None = None,
    ) -> Added:
        faces = Batch(images, embeddings, codes)
        upload = Upload(ids, faces, subjects, metadata, origins)
        with faces.naming_photos(), self._calling() as stub:
            return upload.send(stub, self._reference)

    def remove(self, ids: Names) -> int:
        with self._calling() as stub:
            return sum(
                stub.RemoveFaces(pb.RemoveFacesRequest(gallery=self._reference, ids=some)).removed
                for some in _in_calls(ids)
            )

    def search(
        self,
        *,
        images: Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        k: int = 10,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Neighbours:
        probes = Batch(images, embeddings, codes)
        query = pb.SearchRequest(
            gallery=self._reference, k=as_k(k), method=str(method), among=write_filter(among)
        )
        with probes.naming_photos(), self._calling() as stub:
            return answers.read_neighbours(join(probes.ask(stub.Search, query)))

    def range_search(
        self,
        *,
        images: Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        radius: int,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Matches:
        probes = Batch(images, embeddings, codes)
        query = pb.RangeSearchRequest(
            gallery=self._reference,
            radius=_as_distance(radius, "radius"),
            method=str(method),
            among=write_filter(among),
        )
        with probes.naming_photos(), self._calling() as stub:
            return answers.read_matches(join(probes.ask(stub.RangeSearch, query)))

    def identify(
        self,
        *,
        images: Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        fpir: float = 0.001,
        threshold: int | None = None,
        k: int = 5,
        method: str = "auto",
        among: Filter | None = None,
    ) -> Identification:
        probes = Batch(images, embeddings, codes)
        query = pb.IdentifyRequest(
            gallery=self._reference,
            fpir=as_share(fpir, "fpir"),
            threshold=None if threshold is None else _as_distance(threshold, "threshold"),
            k=as_k(k),
            method=str(method),
            among=write_filter(among),
        )
        with probes.naming_photos(), self._calling() as stub:
            return answers.read_identification(join(probes.ask(stub.Identify, query)))

    def cluster(self) -> Clusters:
        request = pb.ClusterRequest(gallery=self._reference)
        with self._calling() as stub:
            return answers.read_clusters(join(stub.Cluster(request)))

    def ids(self) -> list[str]:
        with self._calling() as stub:
            return join(stub.ListIds(pb.ListIdsRequest(gallery=self._reference))).ids[:]

    def faces(self, ids: Names) -> list[Face]:
        requests = (pb.GetFacesRequest(gallery=self._reference, ids=s) for s in _in_calls(ids))
        with self._calling() as stub:
            return answers.read_faces(join(chain.from_iterable(map(stub.GetFaces, requests))))

    def codes(self, ids: Names) -> Codes:
        return self._codes(ids, protected=False)

    def protected_codes(self, ids: Names) -> Codes:
        return self._codes(ids, protected=True)

    def build_index(self, kind: str, *, recall: float = 0.99) -> IndexInfo:
        request = pb.BuildIndexRequest(
            gallery=self._reference, kind=str(kind), recall=as_share(recall, "recall")
        )
        with self._calling() as stub:
            return answers.read_index(stub.BuildIndex(request).index)

    def drop_index(self, kind: str) -> None:
        with self._calling() as stub:
            stub.DropIndex(pb.DropIndexRequest(gallery=self._reference, kind=str(kind)))

    def purge(self) -> None:
        with self._calling() as stub:
            stub.Purge(pb.PurgeRequest(gallery=self._reference))

    def rotate_key(self, key: Key | None) -> None:
        with self._calling() as stub:
            stub.RotateKey(pb.RotateKeyRequest(gallery=self._reference, new_key=write_key(key)))
        self._reference = reference(self.name, key)

    def info(self) -> GalleryInfo:
        with self._calling() as stub:
            return answers.read_info(stub.GetInfo(pb.GetInfoRequest(gallery=self._reference)))

    def close(self) -> None:
        """Ends this handle; the client stays open."""
        self._closed = True

    def __len__(self) -> int:
        with self._calling() as stub:
            return stub.CountFaces(pb.CountFacesRequest(gallery=self._reference)).faces

    def __contains__(self, id: str) -> bool:
        request = pb.HasFaceRequest(gallery=self._reference, id=as_names([id], "ids")[0])
        with self._calling() as stub:
            return stub.HasFace(request).stored

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<RemoteGallery {self.name!r} at {self._connection.address}>"

    def _codes(self, ids: Names, protected: bool) -> Codes:
        requests = (
            pb.GetCodesRequest(gallery=self._reference, ids=some, protected=protected)
            for some in _in_calls(ids)
        )
        with self._calling() as stub:
            return answers.read_codes(join(chain.from_iterable(map(stub.GetCodes, requests))))

    def _calling(self) -> AbstractContextManager[GalleryServiceStub]:
        if self._closed:
            raise StateError(f'Gallery "{self.name}" is closed. Open it again.')
        return self._connection.calling()


def reference(name: str, key: Key | None) -> pb.GalleryRef:
    check_name(name, "The gallery's name")
    return pb.GalleryRef(name=name, key=write_key(key))


def _in_calls(ids: Names) -> list[list[str]]:
    checked = as_names(ids, "ids")
    return [checked[run] for run in cut_into_calls(text_sizes(checked))]


def _as_distance(value: int, what: str) -> int:
    return min(as_whole(value, what, 0), _FARTHEST)
