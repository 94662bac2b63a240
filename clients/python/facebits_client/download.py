"""A backup, from a stream into a file."""

from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from facebits_client.connection import Connection
from facebits_core.backup_files import replacing_backup
from facebits_core.errors import UnavailableError
from facebits_core.progress import report
from facebits_proto import pb


def download(connection: Connection, gallery: pb.GalleryRef, to: Path | BinaryIO) -> int:
    """How many faces it holds."""
    request, written = pb.BackupRequest(gallery=gallery), 0

    def attempt(timeout: float | None) -> int:
        nonlocal written
        if written and not isinstance(to, Path):  # what a stream was given cannot be taken back
            raise UnavailableError(f"The backup from {connection.address} broke off. Start again.")
        written, part = 0, pb.BackupResponse()
        with replacing_backup(to) if isinstance(to, Path) else nullcontext(to) as file:
            for part in connection.parts(connection.stub.Backup, request, timeout):
                for piece in part.pieces:
                    file.write(piece)
                    written += len(piece)
                report("Downloading the backup", written, part.total_bytes)
        return part.faces

    return connection.retrying(attempt)
