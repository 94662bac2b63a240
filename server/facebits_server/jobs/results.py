"""A job's results on disk.

They name faces, so they lie in the gallery's generation, which a purge in any process deletes.
Results that name faces of several galleries are split into one share for each, all but one of them
random, whose XOR they are: deleting any one share erases them.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import reduce
from pathlib import Path

import numpy as np

from facebits_core.errors import FacebitsError, NotFoundError, StateError, StorageError
from facebits_core.files import replacing
from facebits_indexer.store.folder import Folder

_HEAD = struct.Struct("<II")  # of a part: its bytes, and their CRC-32
_END = b"the end."  # in the place of a head


def store(job_id: str, parts: Iterable[bytes], generations: Sequence[Path]) -> bool:
    """False if one of those generations was replaced since the parts were made from it."""
    content = b"".join(_HEAD.pack(len(part), zlib.crc32(part)) + part for part in parts) + _END
    first, *others = dict.fromkeys(generations)
    shares = {other: os.urandom(len(content)) for other in others}
    shares[first] = reduce(_xor, shares.values(), content)
    for generation, share in shares.items():
        folder = Folder(generation.parent)
        with folder.locked():
            if folder.generation() != generation:
                return False
            with replacing(_file(generation, job_id)) as file:
                file.write(share)
    return True


def read(job_id: str, galleries: Sequence[Path]) -> Iterator[bytes]:
    with ExitStack() as stack:
        try:
            generations = dict.fromkeys(Folder(gallery).generation() for gallery in galleries)
            shares = [stack.enter_context(_file(at, job_id).open("rb")) for at in generations]
        except (FileNotFoundError, NotFoundError, StorageError):  # also if a gallery is gone
            raise StateError(
                f"The results of job {job_id} are erased: a gallery that they name was purged, "
                "given a new key, restored or deleted. Start the job again."
            ) from None

        def take(size: int) -> bytes:
            return reduce(_xor, [share.read(size) for share in shares])

        while True:
            try:
                if (head := take(_HEAD.size)) == _END:
                    return
                size, checksum = _HEAD.unpack(head)
                intact = zlib.crc32(part := take(size)) == checksum
            except (struct.error, ValueError):  # a share is cut short
                intact = False
            if not intact:
                raise StorageError(f"The results of job {job_id} are damaged. Start it again.")
            yield part


def erase(job_id: str, galleries: Iterable[Path]) -> None:
    for gallery in galleries:
        with suppress(FacebitsError, FileNotFoundError):  # they went with the gallery, or a purge
            _file(Folder(gallery).generation(), job_id).unlink()


def _file(generation: Path, job_id: str) -> Path:
    return generation / f"job-{job_id}.result"


def _xor(left: bytes, right: bytes) -> bytes:
    return (np.frombuffer(left, np.uint8) ^ np.frombuffer(right, np.uint8)).tobytes()
