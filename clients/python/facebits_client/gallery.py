"""A gallery on a server. `facebits.Gallery` documents the methods."""

from collections.abc import Iterable
from itertools import chain
from typing import Self

from numpy.typing import ArrayLike

from facebits_client.batches import Batch
from facebits_client.connection import Calling, Connection
from facebits_client.upload import Upload
from facebits_core import inputs
from facebits_core.arrays import Codes
from facebits_core.errors import StateError
from facebits_core.filters import Filter
from facebits_core.forms import Embedded, claims, given, given_photo
from facebits_core.inputs import as_demand, as_k, as_names, as_share, as_whole, check_name
from facebits_core.keys import Key, KeyChange, Protected
from facebits_core.results import (
    Added,
    Clusters,
    Face,
    GalleryInfo,
    GroupPhoto,
    Identification,
    IndexInfo,
    Matches,
    Neighbours,
    Origin,
    Verification,
)
from facebits_proto import answers, verdicts
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import (
    write_demand,
    write_filter,
    write_key,
    write_radius,
    write_rotation,
)
from facebits_proto.parts import cut_into_calls, join, text_sizes


class RemoteGallery:
    """Get one from a `Client`. The key is sent with every call, and the server does not keep it."""

    def __init__(self, connection: Connection, name: str, key: Key | None) -> None:
        self.name = name
        self._connection = connection
        self._reference = reference(name, key)
        self._closed = False

    def add(
        self,
        ids: inputs.Names,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        subjects: inputs.Subjects | None = None,
        metadata: inputs.Metadata | None = None,
        origins: Iterable[Origin | None] | None = None,
    ) -> Added:
        faces = Batch(given(images, embeddings, codes, protected))
        return Upload(ids, faces, subjects, metadata, origins).add(self._calling(), self._reference)

    def enrol(
        self,
        ids: inputs.Names,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        subjects: inputs.Subjects | None = None,
        metadata: inputs.Metadata | None = None,
        origins: Iterable[Origin | None] | None = None,
        fpir: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
    ) -> Added:
        demand = write_demand(as_demand(fpir, threshold, radius))
        faces = Batch(given(images, embeddings, codes, protected))
        upload = Upload(ids, faces, subjects, metadata, origins)
        return upload.enrol(self._calling(), self._reference, demand)

    def remove(self, ids: inputs.Names) -> int:
        with self._calling() as stub:
            return sum(
                stub.RemoveFaces(pb.RemoveFacesRequest(gallery=self._reference, ids=some)).removed
                for some in _in_calls(ids)
            )

    def search(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        stored: inputs.Names | None = None,
        k: int = 10,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Neighbours:
        probes = Batch(given(images, embeddings, codes, protected, stored))
        query = pb.SearchRequest(
            gallery=self._reference, k=as_k(k), method=str(method), among=write_filter(among)
        )
        with probes.naming_photos(), self._calling() as stub:
            return answers.read_neighbours(join(probes.ask(stub.Search, query)))

    def range_search(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        stored: inputs.Names | None = None,
        radius: int,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Matches:
        probes = Batch(given(images, embeddings, codes, protected, stored))
        query = pb.RangeSearchRequest(
            gallery=self._reference,
            radius=write_radius(as_whole(radius, "radius", 0)),
            method=str(method),
            among=write_filter(among),
        )
        with probes.naming_photos(), self._calling() as stub:
            return answers.read_matches(join(probes.ask(stub.RangeSearch, query)))

    def identify(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        stored: inputs.Names | None = None,
        fpir: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
        k: int = 5,
        method: str = "auto",
        among: Filter | None = None,
    ) -> Identification:
        probes = Batch(given(images, embeddings, codes, protected, stored))
        query = pb.IdentifyRequest(
            gallery=self._reference,
            demand=write_demand(as_demand(fpir, threshold, radius)),
            k=as_k(k),
            method=str(method),
            among=write_filter(among),
        )
        with probes.naming_photos(), self._calling() as stub:
            answer = join(probes.ask(stub.Identify, query))
        return verdicts.read_identification(answer.identification)

    def identify_group(
        self,
        image: inputs.Photo,
        *,
        fpir: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
        k: int = 5,
        method: str = "auto",
        among: Filter | None = None,
        annotate: bool = False,
    ) -> GroupPhoto:
        photo = Batch(given_photo(image))
        request = pb.IdentifyGroupRequest(
            gallery=self._reference,
            demand=write_demand(as_demand(fpir, threshold, radius)),
            k=as_k(k),
            method=str(method),
            among=write_filter(among),
            annotate=bool(annotate),
        )
        photo.write_photo(request.image)
        with photo.naming_photos(), self._calling() as stub:
            return verdicts.read_group(join(stub.IdentifyGroup(request)))

    def verify(
        self,
        subjects: inputs.Names | None = None,
        *,
        ids: inputs.Names | None = None,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        fmr: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
    ) -> Verification:
        demand = write_demand(as_demand(fmr, threshold, radius, "fmr"))
        probes = Batch(given(images, embeddings, codes, protected))
        claimed = claims(subjects, ids, len(probes.rows))
        query = pb.VerifyRequest(gallery=self._reference, demand=demand)
        with probes.naming_photos(), self._calling() as stub:
            return verdicts.read_verification(join(probes.ask(stub.Verify, query, claimed)))

    def cluster(self) -> Clusters:
        request = pb.ClusterRequest(gallery=self._reference)
        with self._calling() as stub:
            return answers.read_clusters(join(stub.Cluster(request)))

    def subjects(self) -> dict[str, int]:
        request = pb.ListSubjectsRequest(gallery=self._reference)
        with self._calling() as stub:
            return answers.read_subjects(join(stub.ListSubjects(request)))

    def rename_subject(self, subject: str, new_name: str) -> int:
        check_name(subject, "subject")
        check_name(new_name, "new_name")
        request = pb.RenameSubjectRequest(
            gallery=self._reference, subject=subject, new_name=new_name
        )
        with self._calling() as stub:
            return stub.RenameSubject(request).faces

    def merge_subjects(self, subjects: inputs.Names, *, into: str) -> int:
        check_name(into, "into")
        listed = as_names(subjects, "subjects")
        request = pb.MergeSubjectsRequest(gallery=self._reference, subjects=listed, into=into)
        with self._calling() as stub:
            return stub.MergeSubjects(request).faces

    def remove_subjects(self, subjects: inputs.Names) -> int:
        listed = as_names(subjects, "subjects")
        request = pb.RemoveSubjectsRequest(gallery=self._reference, subjects=listed)
        with self._calling() as stub:
            return stub.RemoveSubjects(request).faces

    def ids(self, *, among: Filter | None = None) -> list[str]:
        request = pb.ListIdsRequest(gallery=self._reference, among=write_filter(among))
        with self._calling() as stub:
            return join(stub.ListIds(request)).ids[:]

    def faces(self, ids: inputs.Names) -> list[Face]:
        requests = (pb.GetFacesRequest(gallery=self._reference, ids=s) for s in _in_calls(ids))
        with self._calling() as stub:
            return answers.read_faces(join(chain.from_iterable(map(stub.GetFaces, requests))))

    def codes(self, ids: inputs.Names) -> Codes:
        return self._codes(ids, protected=False)

    def protected_codes(self, ids: inputs.Names) -> Codes:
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

    def rotate_key(self, key: Key | KeyChange | None) -> None:
        with self._calling() as stub:
            stub.RotateKey(write_rotation(key, self._reference))
        self._reference = reference(self.name, None if isinstance(key, KeyChange) else key)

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

    def _codes(self, ids: inputs.Names, protected: bool) -> Codes:
        requests = (
            pb.GetCodesRequest(gallery=self._reference, ids=some, protected=protected)
            for some in _in_calls(ids)
        )
        with self._calling() as stub:
            return answers.read_codes(join(chain.from_iterable(map(stub.GetCodes, requests))))

    def _calling(self) -> Calling:
        if self._closed:
            raise StateError(f'Gallery "{self.name}" is closed. Open it again.')
        return self._connection.calling()


def reference(name: str, key: Key | None) -> pb.GalleryRef:
    check_name(name, "The gallery's name")
    return pb.GalleryRef(name=name, key=write_key(key))


def _in_calls(ids: inputs.Names) -> list[list[str]]:
    checked = as_names(ids, "ids")
    return [checked[run] for run in cut_into_calls(text_sizes(checked))]
