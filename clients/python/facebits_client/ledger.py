"""A remote gallery's ledger. `facebits_core.ledger.Ledger` documents the methods."""

import numpy as np

from facebits_client.connection import Connection, request_id
from facebits_core.ledger import Entries, Keys, as_entries, as_keys
from facebits_core.results import Face
from facebits_proto import answers, pb
from facebits_proto.arrays import pack, row_sizes, stack
from facebits_proto.parts import cut_into_calls


class RemoteLedger:
    def __init__(self, connection: Connection, gallery: pb.GalleryRef) -> None:
        self._connection, self._stub, self._gallery = connection, connection.stub, gallery

    def read(self) -> Entries:
        request = pb.ReadLedgerRequest(gallery=self._gallery)
        blocks = self._connection.gather(self._stub.ReadLedger, request).blocks
        return stack(blocks, np.uint64, "entries")

    def write(self, entries: Entries) -> None:
        entries = as_entries(entries)
        for run in cut_into_calls(row_sizes(entries)):
            request = pb.WriteLedgerRequest(gallery=self._gallery, request_id=request_id())
            pack(entries[run], request.entries)
            self._connection.ask(self._stub.WriteLedger, request)

    def faces(self, keys: Keys) -> list[Face]:
        keys, faces = np.unique(as_keys(keys)), []
        for run in cut_into_calls(row_sizes(keys)):
            request = pb.GetLedgerFacesRequest(gallery=self._gallery)
            pack(keys[run], request.photos)
            answer = self._connection.gather(self._stub.GetLedgerFaces, request)
            faces += answers.read_faces(answer.faces)
        return faces
