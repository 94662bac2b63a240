"""A gallery on a server. `facebits.Gallery` documents the methods."""

from collections.abc import Iterable
from functools import partial
from typing import BinaryIO, Self

import grpc
import numpy as np
from numpy.typing import ArrayLike

from facebits_client import jobs
from facebits_client.batches import Batch, Query
from facebits_client.channels import StrPath
from facebits_client.connection import Connection, request_id
from facebits_client.download import download
from facebits_client.jobs import RemoteJob
from facebits_client.ledger import RemoteLedger
from facebits_client.upload import Upload
from facebits_core import inputs, limits
from facebits_core.arrays import Codes
from facebits_core.duplicate_kinds import CONFIDENCE, as_kinds
from facebits_core.errors import InputError, StateError
from facebits_core.filters import Filter
from facebits_core.forms import Claims, Embedded, claims, given, given_photo
from facebits_core.grouping import MIN_FACES, as_cluster_id, as_cluster_ids, as_grouping
from facebits_core.inputs import as_demand, as_k, as_names, as_share, as_whole, check_name
from facebits_core.keys import Key, KeyChange, Protected
from facebits_core.ledger import Ledger
from facebits_core.progress import Listener, watching
from facebits_core.results import (
    Added,
    Clusters,
    Duplicate,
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
from facebits_proto import answers, brief, groupings, pb, verdicts
from facebits_proto.arguments import (
    write_demand,
    write_filter,
    write_key,
    write_radius,
    write_rotation,
)
from facebits_proto.arrays import stack
from facebits_proto.parts import Part, cut_into_calls, join, text_sizes

_LAST_CLUSTER = 2**63 - 1  # the largest in the schema, and as unknown as any larger one

_BRIEF = brief.MAX_BYTES // (4 * limits.MAX_NAME_BYTES)  # faces in an answer, whatever their names


class RemoteGallery:
    """Get one from a `Client`. The key is sent with every call, and the server does not keep it."""

    def __init__(self, connection: Connection, name: str, key: Key | None) -> None:
        self.name, self.path = name, f"{connection.address}/{name}"
        self._connection, self._stub = connection, connection.stub
        self._reference = reference(name, key)
        self._closed = False

    @property
    def ledger(self) -> Ledger:
        return RemoteLedger(self._open(), self._reference)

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
        replace: bool = True,
    ) -> Added:
        faces = Batch(given(images, embeddings, codes, protected))
        upload = Upload(ids, faces, subjects, metadata, origins)
        return upload.add(
            self._open(), pb.AddFacesRequest(gallery=self._reference, only_new=not replace)
        )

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
        return upload.enrol(self._open(), pb.AddFacesRequest(gallery=self._reference), demand)

    def remove(self, ids: inputs.Names) -> int:
        requests = (
            pb.RemoveFacesRequest(gallery=self._reference, ids=some, request_id=request_id())
            for some in _in_calls(ids)
        )
        return sum(self._open().ask(self._stub.RemoveFaces, each).removed for each in requests)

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
        return answers.read_neighbours(self._probe(self._stub.Search, probes, query))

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
        return answers.read_matches(self._probe(self._stub.RangeSearch, probes, query))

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
        answer = self._probe(self._stub.Identify, probes, query)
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
        with photo.naming_photos():
            return verdicts.read_group(self._open().gather(self._stub.IdentifyGroup, request))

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
        return verdicts.read_verification(self._probe(self._stub.Verify, probes, query, claimed))

    def cluster(
        self,
        *,
        method: str = "auto",
        looseness: float = 0.0,
        radius: int | None = None,
        min_faces: int = MIN_FACES,
        new_only: bool = False,
        ignore_subjects: bool = False,
        progress: Listener | None = None,
    ) -> Clusters:
        job = self.start_cluster(
            method=method,
            looseness=looseness,
            radius=radius,
            min_faces=min_faces,
            new_only=new_only,
            ignore_subjects=ignore_subjects,
        )
        return jobs.finish(job, progress)

    def start_cluster(
        self,
        *,
        method: str = "auto",
        looseness: float = 0.0,
        radius: int | None = None,
        min_faces: int = MIN_FACES,
        new_only: bool = False,
        ignore_subjects: bool = False,
    ) -> RemoteJob[Clusters]:
        how = as_grouping(method, looseness, radius, min_faces, new_only, ignore_subjects)
        if how.radius is not None:
            how = how._replace(radius=write_radius(how.radius))
        task = pb.ClusterTask(**how._asdict())
        return jobs.start(self._open(), pb.Task(cluster=task), self._reference)

    def clusters(self) -> Clusters:
        request = pb.GetClustersRequest(gallery=self._reference)
        return groupings.read_clusters(
            self._open().gather(self._stub.GetClusters, request).clusters
        )

    def name_cluster(self, cluster: int, subject: str | None) -> int:
        cluster, [subject] = as_cluster_id(cluster, "cluster"), inputs.as_subjects([subject], 1)
        request = pb.NameClusterRequest(
            gallery=self._reference,
            cluster=min(cluster, _LAST_CLUSTER),
            subject=subject or "",
            request_id=request_id(),
        )
        return self._open().ask(self._stub.NameCluster, request).faces

    def merge_clusters(self, clusters: int | Iterable[int], *, into: int) -> int:
        request = pb.MergeClustersRequest(
            gallery=self._reference,
            clusters=[min(each, _LAST_CLUSTER) for each in as_cluster_ids(clusters, "clusters")],
            into=min(as_cluster_id(into, "into"), _LAST_CLUSTER),
            request_id=request_id(),
        )
        return self._open().ask(self._stub.MergeClusters, request).faces

    def split_cluster(self, ids: inputs.Names) -> int:
        request = pb.SplitClusterRequest(
            gallery=self._reference, ids=as_names(ids, "ids"), request_id=request_id()
        )
        return self._open().ask(self._stub.SplitCluster, request).cluster

    def duplicates(
        self,
        other: "RemoteGallery | None" = None,
        *,
        kinds: str | Iterable[str] | None = None,
        confidence: float = CONFIDENCE,
        progress: Listener | None = None,
    ) -> list[Duplicate]:
        job = self.start_duplicates(other, kinds=kinds, confidence=confidence)
        return jobs.finish(job, progress)

    def start_duplicates(
        self,
        other: "RemoteGallery | None" = None,
        *,
        kinds: str | Iterable[str] | None = None,
        confidence: float = CONFIDENCE,
    ) -> RemoteJob[list[Duplicate]]:
        task = pb.DuplicatesTask(
            kinds=as_kinds(kinds, across=other is not None),
            confidence=as_share(confidence, "confidence"),
        )
        if other is None:
            return jobs.start(self._open(), pb.Task(duplicates=task), self._reference)
        # With another address or token, its name could stand for another gallery here.
        if not isinstance(other, RemoteGallery) or not other._open().is_like(self._connection):
            raise InputError("other must be a gallery on the same server, with the same token.")
        return jobs.start(self._open(), pb.Task(duplicates=task), self._reference, other._reference)

    def subjects(self) -> dict[str, int]:
        request = pb.ListSubjectsRequest(gallery=self._reference)
        return answers.read_subjects(self._open().gather(self._stub.ListSubjects, request))

    def rename_subject(self, subject: str, new_name: str) -> int:
        check_name(subject, "subject")
        check_name(new_name, "new_name")
        request = pb.RenameSubjectRequest(
            gallery=self._reference, subject=subject, new_name=new_name, request_id=request_id()
        )
        return self._open().ask(self._stub.RenameSubject, request).faces

    def merge_subjects(self, subjects: inputs.Names, *, into: str) -> int:
        check_name(into, "into")
        listed = as_names(subjects, "subjects")
        request = pb.MergeSubjectsRequest(
            gallery=self._reference, subjects=listed, into=into, request_id=request_id()
        )
        return self._open().ask(self._stub.MergeSubjects, request).faces

    def remove_subjects(self, subjects: inputs.Names) -> int:
        listed = as_names(subjects, "subjects")
        request = pb.RemoveSubjectsRequest(
            gallery=self._reference, subjects=listed, request_id=request_id()
        )
        return self._open().ask(self._stub.RemoveSubjects, request).faces

    def ids(self, *, among: Filter | None = None) -> list[str]:
        request = pb.ListIdsRequest(gallery=self._reference, among=write_filter(among))
        return self._open().gather(self._stub.ListIds, request).ids[:]

    def faces(self, ids: inputs.Names) -> list[Face]:
        requests = (pb.GetFacesRequest(gallery=self._reference, ids=s) for s in _in_calls(ids))
        gather = partial(self._open().gather, self._stub.GetFaces)
        return answers.read_faces(join(map(gather, requests)).faces)

    def codes(self, ids: inputs.Names) -> Codes:
        return self._codes(ids, protected=False)

    def protected_codes(self, ids: inputs.Names) -> Codes:
        return self._codes(ids, protected=True)

    def build_index(
        self, kind: str, *, recall: float = 0.99, progress: Listener | None = None
    ) -> IndexInfo:
        return jobs.finish(self.start_build_index(kind, recall=recall), progress)

    def start_build_index(self, kind: str, *, recall: float = 0.99) -> RemoteJob[IndexInfo]:
        task = pb.BuildIndexTask(kind=str(kind), recall=as_share(recall, "recall"))
        return jobs.start(self._open(), pb.Task(build_index=task), self._reference)

    def drop_index(self, kind: str) -> None:
        request = pb.DropIndexRequest(
            gallery=self._reference, kind=str(kind), request_id=request_id()
        )
        self._open().ask(self._stub.DropIndex, request)

    def check(self, *, progress: Listener | None = None) -> int:
        return jobs.finish(self.start_check(), progress)

    def start_check(self) -> RemoteJob[int]:
        return jobs.start(self._open(), pb.Task(check=pb.CheckTask()), self._reference)

    def backup(self, to: StrPath | BinaryIO, *, progress: Listener | None = None) -> int:
        with watching(progress):
            return download(self._open(), self._reference, inputs.as_destination(to))

    def purge(self) -> None:
        self._open().ask(self._stub.Purge, pb.PurgeRequest(gallery=self._reference))

    def rotate_key(self, key: Key | KeyChange | None) -> None:
        request = write_rotation(key, self._reference)
        request.request_id = request_id()
        self._open().ask(self._stub.RotateKey, request)
        self._reference = reference(self.name, None if isinstance(key, KeyChange) else key)

    def info(self) -> GalleryInfo:
        request = pb.GetInfoRequest(gallery=self._reference)
        return answers.read_info(self._open().ask(self._stub.GetInfo, request))

    def embedder_bytes(self) -> bytes:
        """What `Embedder.from_bytes` takes."""
        request = pb.GetEmbedderRequest(gallery=self._reference)
        return b"".join(self._open().gather(self._stub.GetEmbedder, request).pieces)

    def close(self) -> None:
        """Ends this handle; the client stays open."""
        self._closed = True

    def __len__(self) -> int:
        request = pb.CountFacesRequest(gallery=self._reference)
        return self._open().ask(self._stub.CountFaces, request).faces

    def __contains__(self, id: str) -> bool:
        request = pb.HasFaceRequest(gallery=self._reference, id=as_names([id], "ids")[0])
        return self._open().ask(self._stub.HasFace, request).stored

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
        gather = partial(self._open().gather, self._stub.GetCodes)
        return stack(join(map(gather, requests)).blocks, np.uint8, "codes")

    def _probe(
        self,
        method: "grpc.UnaryStreamMultiCallable[Query, Part]",
        probes: Batch,
        query: Query,
        claimed: Claims | None = None,
    ) -> Part:
        connection, each = self._open(), 1 if claimed else getattr(query, "k", 0)
        is_brief = 0 < len(probes.rows) * each <= _BRIEF  # a search by radius has no bound
        gather = connection.gather_brief if is_brief else connection.gather
        with probes.naming_photos():
            return join(probes.ask(partial(gather, method), query, claimed))

    def _open(self) -> Connection:
        if self._closed:
            raise StateError(f'Gallery "{self.name}" is closed. Open it again.')
        return self._connection


def reference(name: str, key: Key | None) -> pb.GalleryRef:
    check_name(name, "The gallery's name")
    return pb.GalleryRef(name=name, key=write_key(key))


def _in_calls(ids: inputs.Names) -> list[list[str]]:
    checked = as_names(ids, "ids")
    return [checked[run] for run in cut_into_calls(text_sizes(checked))]
