"""Each method of the schema, as a call to a gallery."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

from google.protobuf.message import Message
from grpc import ServicerContext as Context

from facebits_core.errors import DuplicateError
from facebits_core.results import Added
from facebits_embedder.embedder import Embedder
from facebits_indexer.gallery import Gallery
from facebits_proto import answers, arguments, verdicts
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import as_argument, read_batch, read_demand, read_filter, read_key
from facebits_proto.gallery_pb2_grpc import GalleryServiceServicer
from facebits_server.galleries import Galleries
from facebits_server.ingest import gather


class GalleryService(GalleryServiceServicer):
    """Streamed answers are computed first, so a slow reader holds no gallery open."""

    def __init__(self, galleries: Galleries) -> None:
        self._galleries = galleries

    def CreateGallery(
        self, request: pb.CreateGalleryRequest, context: Context
    ) -> pb.CreateGalleryResponse:
        embedder = Embedder.from_bytes(request.embedder) if request.HasField("embedder") else None
        secret, label = request.gallery.key, request.key_label
        withheld = request.HasField("key_label") and not secret
        key = (
            arguments.read_label(label) if withheld else arguments.read_labelled_key(secret, label)
        )
        bits = request.bits if request.HasField("bits") else None
        self._galleries.create(request.gallery.name, embedder, key, bits)
        return pb.CreateGalleryResponse()

    def ListGalleries(
        self, request: pb.ListGalleriesRequest, context: Context
    ) -> pb.ListGalleriesResponse:
        return pb.ListGalleriesResponse(names=self._galleries.names())

    def GetInfo(self, request: pb.GetInfoRequest, context: Context) -> pb.GetInfoResponse:
        with self._open(request.gallery) as gallery:
            return answers.write_info(gallery.info())

    def AddFaces(
        self, request_iterator: Iterator[pb.AddFacesRequest], context: Context
    ) -> pb.AddFacesResponse:
        first = next(request_iterator, pb.AddFacesRequest())
        with self._open(first.gallery) as gallery:
            return _write_added(gallery.add(**gather(chain([first], request_iterator))))

    def EnrolFaces(
        self, request_iterator: Iterator[pb.EnrolFacesRequest], context: Context
    ) -> Iterator[pb.EnrolFacesResponse]:
        first = next(request_iterator, pb.EnrolFacesRequest())
        try:
            with self._open(first.add.gallery) as gallery:
                faces = gather(request.add for request in chain([first], request_iterator))
                added = gallery.enrol(**faces, **read_demand(first.demand))
        except DuplicateError as error:
            yield from verdicts.write_conflicts(error.conflicts)
            raise
        yield pb.EnrolFacesResponse(add=_write_added(added))

    def RemoveFaces(
        self, request: pb.RemoveFacesRequest, context: Context
    ) -> pb.RemoveFacesResponse:
        with self._open(request.gallery) as gallery:
            return pb.RemoveFacesResponse(removed=gallery.remove(request.ids[:]))

    def CountFaces(self, request: pb.CountFacesRequest, context: Context) -> pb.CountFacesResponse:
        with self._open(request.gallery) as gallery:
            return pb.CountFacesResponse(faces=len(gallery))

    def HasFace(self, request: pb.HasFaceRequest, context: Context) -> pb.HasFaceResponse:
        with self._open(request.gallery) as gallery:
            return pb.HasFaceResponse(stored=request.id in gallery)

    def ListIds(self, request: pb.ListIdsRequest, context: Context) -> Iterator[pb.ListIdsResponse]:
        with self._open(request.gallery) as gallery:
            return answers.write_ids(gallery.ids(among=read_filter(request.among)))

    def GetFaces(
        self, request: pb.GetFacesRequest, context: Context
    ) -> Iterator[pb.GetFacesResponse]:
        with self._open(request.gallery) as gallery:
            return answers.write_faces(gallery.faces(request.ids[:]))

    def GetCodes(
        self, request: pb.GetCodesRequest, context: Context
    ) -> Iterator[pb.GetCodesResponse]:
        with self._open(request.gallery) as gallery:
            read = gallery.protected_codes if request.protected else gallery.codes
            return answers.write_codes(read(request.ids[:]))

    def ListSubjects(
        self, request: pb.ListSubjectsRequest, context: Context
    ) -> Iterator[pb.ListSubjectsResponse]:
        with self._open(request.gallery) as gallery:
            return answers.write_subjects(gallery.subjects())

    def RenameSubject(
        self, request: pb.RenameSubjectRequest, context: Context
    ) -> pb.RenameSubjectResponse:
        with self._open(request.gallery) as gallery:
            faces = gallery.rename_subject(request.subject, request.new_name)
        return pb.RenameSubjectResponse(faces=faces)

    def MergeSubjects(
        self, request: pb.MergeSubjectsRequest, context: Context
    ) -> pb.MergeSubjectsResponse:
        with self._open(request.gallery) as gallery:
            faces = gallery.merge_subjects(request.subjects[:], into=request.into)
        return pb.MergeSubjectsResponse(faces=faces)

    def RemoveSubjects(
        self, request: pb.RemoveSubjectsRequest, context: Context
    ) -> pb.RemoveSubjectsResponse:
        with self._open(request.gallery) as gallery:
            return pb.RemoveSubjectsResponse(faces=gallery.remove_subjects(request.subjects[:]))

    def Search(self, request: pb.SearchRequest, context: Context) -> Iterator[pb.SearchResponse]:
        with self._open(request.gallery) as gallery:
            found = gallery.search(**_query(request), **_given(request, "k"))
        return answers.write_neighbours(found)

    def RangeSearch(
        self, request: pb.RangeSearchRequest, context: Context
    ) -> Iterator[pb.RangeSearchResponse]:
        with self._open(request.gallery) as gallery:
            found = gallery.range_search(**_query(request), radius=request.radius)
        return answers.write_matches(found)

    def Identify(
        self, request: pb.IdentifyRequest, context: Context
    ) -> Iterator[pb.IdentifyResponse]:
        with self._open(request.gallery) as gallery:
            demand = read_demand(request.demand)
            result = gallery.identify(**_query(request), **demand, **_given(request, "k"))
        parts = verdicts.write_identification(result)
        return (pb.IdentifyResponse(identification=part) for part in parts)

    def IdentifyGroup(
        self, request: pb.IdentifyGroupRequest, context: Context
    ) -> Iterator[pb.IdentifyGroupResponse]:
        with self._open(request.gallery) as gallery:
            photo = gallery.identify_group(
                arguments.read_photo(request.image),
                among=read_filter(request.among),
                annotate=request.annotate,
                **read_demand(request.demand),
                **_given(request, "k", "method"),
            )
        return verdicts.write_group(photo)

    def Verify(self, request: pb.VerifyRequest, context: Context) -> Iterator[pb.VerifyResponse]:
        claims = {kind: of.names[:] for kind, of in _given(request, "subjects", "ids").items()}
        with self._open(request.gallery) as gallery:
            probes = as_argument(read_batch(request.probes))
            result = gallery.verify(**claims, **probes, **read_demand(request.demand, "fmr"))
        return verdicts.write_verification(result)

    def Cluster(self, request: pb.ClusterRequest, context: Context) -> Iterator[pb.ClusterResponse]:
        with self._open(request.gallery) as gallery:
            return answers.write_clusters(gallery.cluster())

    def BuildIndex(self, request: pb.BuildIndexRequest, context: Context) -> pb.BuildIndexResponse:
        with self._open(request.gallery) as gallery:
            index = gallery.build_index(request.kind, **_given(request, "recall"))
        return pb.BuildIndexResponse(index=answers.write_index(index))

    def DropIndex(self, request: pb.DropIndexRequest, context: Context) -> pb.DropIndexResponse:
        with self._open(request.gallery) as gallery:
            gallery.drop_index(request.kind)
        return pb.DropIndexResponse()

    def Purge(self, request: pb.PurgeRequest, context: Context) -> pb.PurgeResponse:
        with self._open(request.gallery) as gallery:
            gallery.purge()
        return pb.PurgeResponse()

    def RotateKey(self, request: pb.RotateKeyRequest, context: Context) -> pb.RotateKeyResponse:
        with self._open(request.gallery) as gallery:
            gallery.rotate_key(arguments.read_rotation(request))
        return pb.RotateKeyResponse()

    def _open(self, reference: pb.GalleryRef) -> AbstractContextManager[Gallery]:
        return self._galleries.open(reference.name, read_key(reference.key))


def _write_added(added: Added) -> pb.AddFacesResponse:
    return pb.AddFacesResponse(added=added.new, replaced=added.replaced)


def _query(
    request: pb.SearchRequest | pb.RangeSearchRequest | pb.IdentifyRequest,
) -> dict[str, Any]:
    probes = as_argument(read_batch(request.probes, may_be_stored=True))
    return probes | _given(request, "method") | {"among": read_filter(request.among)}


def _given(request: Message, *names: str) -> dict[str, Any]:
    """The optional fields that are set, which leaves every default to `Gallery`."""
    return {name: getattr(request, name) for name in names if request.HasField(name)}
