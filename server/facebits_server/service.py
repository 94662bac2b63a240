"""Each method of the schema, as a call to a gallery."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

from google.protobuf.message import Message
from grpc import ServicerContext as Context

from facebits_embedder.embedder import Embedder
from facebits_indexer.gallery import Gallery
from facebits_proto import answers
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import read_batch, read_filter, read_key
from facebits_proto.gallery_pb2_grpc import GalleryServiceServicer
from facebits_server.galleries import Galleries
from facebits_server.ingest import add_stream


class GalleryService(GalleryServiceServicer):
    """Streamed answers are computed first, so a slow reader holds no gallery open."""

    def __init__(self, galleries: Galleries) -> None:
        self._galleries = galleries

    def CreateGallery(
        self, request: pb.CreateGalleryRequest, context: Context
    ) -> pb.CreateGalleryResponse:
        embedder = Embedder.from_bytes(request.embedder) if request.HasField("embedder") else None
        self._galleries.create(request.gallery.name, embedder, read_key(request.gallery.key))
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
            added = add_stream(gallery, chain([first], request_iterator))
        return pb.AddFacesResponse(added=added.new, replaced=added.replaced)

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
            return answers.write_ids(gallery.ids())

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
            result = gallery.identify(
                **_query(request), **_given(request, "fpir", "threshold", "k")
            )
        return answers.write_identification(result)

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
            gallery.rotate_key(read_key(request.new_key))
        return pb.RotateKeyResponse()

    def _open(self, reference: pb.GalleryRef) -> AbstractContextManager[Gallery]:
        return self._galleries.open(reference.name, read_key(reference.key))


def _query(
    request: pb.SearchRequest | pb.RangeSearchRequest | pb.IdentifyRequest,
) -> dict[str, Any]:
    probes = read_batch(request.probes)._asdict()
    return probes | _given(request, "method") | {"among": read_filter(request.among)}


def _given(request: Message, *names: str) -> dict[str, Any]:
    """The optional fields that are set, which leaves every default to `Gallery`."""
    return {name: getattr(request, name) for name in names if request.HasField(name)}
