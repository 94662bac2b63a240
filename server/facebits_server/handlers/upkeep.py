import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

from facebits_proto import arguments, pb
from facebits_proto.parts import pieces_of
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, once


class UpkeepHandlers(Handlers):
    @needs("admin", frees=True)
    def Backup(self, request: pb.BackupRequest, call: Call) -> Iterator[pb.BackupResponse]:
        with ExitStack() as stack:
            with call.open(request.gallery) as gallery:
                # It has no name, so a server that is killed leaves no faces behind.
                file = stack.enter_context(tempfile.TemporaryFile(dir=gallery.path))
                call.faces = gallery.backup(file)
            size = file.tell()
            file.seek(0)
            for piece in pieces_of(file):
                yield pb.BackupResponse(pieces=[piece], total_bytes=size, faces=call.faces)

    @needs("admin", frees=True)
    def Purge(self, request: pb.PurgeRequest, call: Call) -> pb.PurgeResponse:
        with call.open(request.gallery) as gallery:
            gallery.purge()
        return pb.PurgeResponse()

    @needs("admin", frees=True)
    @once
    def RotateKey(self, request: pb.RotateKeyRequest, call: Call) -> pb.RotateKeyResponse:
        with call.open(request.gallery) as gallery:
            gallery.rotate_key(arguments.read_rotation(request))
        return pb.RotateKeyResponse()

    @needs("admin", frees=True)
    @once
    def DropIndex(self, request: pb.DropIndexRequest, call: Call) -> pb.DropIndexResponse:
        with call.open(request.gallery) as gallery:
            gallery.drop_index(request.kind)
        return pb.DropIndexResponse()
