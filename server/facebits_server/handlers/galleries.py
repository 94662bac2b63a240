from collections.abc import Iterator
from dataclasses import asdict
from io import BytesIO

from facebits_embedder.embedder import Embedder
from facebits_proto import answers, arguments, pb
from facebits_proto.parts import pieces_of
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, once
from facebits_server.pages import short_page_of


class GalleryHandlers(Handlers):
    @needs("admin")
    @once
    def CreateGallery(
        self, request: pb.CreateGalleryRequest, call: Call
    ) -> pb.CreateGalleryResponse:
        embedder = Embedder.from_bytes(request.embedder) if request.HasField("embedder") else None
        secret, label = request.gallery.key, request.key_label
        withheld = request.HasField("key_label") and not secret
        key = (
            arguments.read_label(label) if withheld else arguments.read_labelled_key(secret, label)
        )
        bits = request.bits if request.HasField("bits") else None
        call.create(request.gallery.name, embedder, key, bits)
        return pb.CreateGalleryResponse()

    @needs("read")
    def ListGalleries(
        self, request: pb.ListGalleriesRequest, call: Call
    ) -> pb.ListGalleriesResponse:
        names = call.names()
        run, next_token = short_page_of(names, request.page_size, request.page_token)
        return pb.ListGalleriesResponse(names=names[run], next_page_token=next_token)

    @needs("read")
    def GetInfo(self, request: pb.GetInfoRequest, call: Call) -> pb.GetInfoResponse:
        with call.open(request.gallery) as gallery:
            return answers.write_info(gallery.info())

    @needs("read")
    def GetEmbedder(
        self, request: pb.GetEmbedderRequest, call: Call
    ) -> Iterator[pb.GetEmbedderResponse]:
        with call.open(request.gallery) as gallery:
            file = BytesIO(gallery.embedder.to_bytes())
        return (pb.GetEmbedderResponse(pieces=[piece]) for piece in pieces_of(file))

    @needs("admin", frees=True)
    @once
    def DeleteGallery(
        self, request: pb.DeleteGalleryRequest, call: Call
    ) -> pb.DeleteGalleryResponse:
        call.delete(request.gallery.name)
        return pb.DeleteGalleryResponse()

    @needs("read")
    def GetUsage(self, request: pb.GetUsageRequest, call: Call) -> pb.GetUsageResponse:
        usage, quotas = call.tenant.usage(), call.tenant.record.quotas
        return pb.GetUsageResponse(
            **usage._asdict(),
            **{f"max_{name}": most for name, most in asdict(quotas).items()},
            scope=call.token.scope,
        )
