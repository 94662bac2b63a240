from collections.abc import Iterator

import numpy as np

from facebits_proto import answers, pb
from facebits_proto.arrays import blocks_of, unpack
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, once


class LedgerHandlers(Handlers):
    @needs("read")
    def ReadLedger(
        self, request: pb.ReadLedgerRequest, call: Call
    ) -> Iterator[pb.ReadLedgerResponse]:
        with call.open(request.gallery) as gallery:
            return blocks_of(gallery.ledger.read(), pb.ReadLedgerResponse)

    @needs("write")
    @once
    def WriteLedger(self, request: pb.WriteLedgerRequest, call: Call) -> pb.WriteLedgerResponse:
        with call.open(request.gallery) as gallery:
            gallery.ledger.write(unpack(request.entries, np.uint64, 2, "entries"))
        return pb.WriteLedgerResponse()

    @needs("read")
    def GetLedgerFaces(
        self, request: pb.GetLedgerFacesRequest, call: Call
    ) -> Iterator[pb.GetLedgerFacesResponse]:
        with call.open(request.gallery) as gallery:
            faces = gallery.ledger.faces(unpack(request.photos, np.uint64, 1, "photos"))
        call.faces = len(faces)
        return (pb.GetLedgerFacesResponse(faces=some) for some in answers.write_faces(faces))
