"""ONNX face networks that users bring: their names, and finding them again.

A name holds a hash and no place. So a gallery follows its weights wherever they are moved, and an
embedder from a stranger can make nobody open a path or an address.
"""

import hashlib
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from facebits_core.errors import InputError, NotFoundError, UnavailableError
from facebits_embedder.model_files import download, sha256_of

ALIGNMENTS = ("arcface", "dlib")

_NAME = re.compile(rf"onnx:({'|'.join(ALIGNMENTS)}):([0-9a-f]{{64}})")
_HUB_FILE = re.compile(r"hf://([^/]+/[^/]+)/(.+\.onnx)", re.IGNORECASE)
_MOST_BYTES = 2**31  # protobuf's own limit


class NetworkName(NamedTuple):
    alignment: str
    sha256: str

    @classmethod
    def of(cls, network: bytes, alignment: str) -> Self:
        check_alignment(alignment)
        return cls(alignment, hashlib.sha256(network).hexdigest())

    @classmethod
    def parse(cls, name: str) -> Self | None:
        parts = _NAME.fullmatch(name)
        return None if parts is None else cls(parts[1], parts[2])

    def __str__(self) -> str:
        return f"onnx:{self.alignment}:{self.sha256}"


def check_alignment(alignment: str) -> None:
    if alignment not in ALIGNMENTS:
        raise InputError(f'alignment must be "arcface" or "dlib", not {alignment!r}.')


def fetch_network(place: str) -> bytes:
    """From a file, or from hf://OWNER/REPOSITORY/FILE.onnx."""
    if on_hub := _HUB_FILE.fullmatch(place):
        try:
            return _read(download(on_hub[1], on_hub[2]))
        except UnavailableError as error:
            raise UnavailableError(
                f"{error} Check the name, or download the file yourself and give its path."
            ) from None
    if not os.path.isfile(place):  # noqa: PTH113 (Path's raises in a forbidden folder)
        raise NotFoundError(
            f'There is no face model "{place}". Give sface, dlib, the path of an ONNX file, or '
            "hf://OWNER/REPOSITORY/FILE.onnx."
        )
    return _read(Path(place))


def keep_network(name: NetworkName, network: bytes) -> None:
    """Where the cache cannot be written, `find_network` will ask for a models folder."""
    with suppress(OSError):
        kept = _cache() / f"{name.sha256}.onnx"
        if not kept.is_file() or sha256_of(kept) != name.sha256:
            kept.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
                partial = Path(scratch, "partial")
                partial.write_bytes(network)
                partial.replace(kept)


def find_network(name: NetworkName, folder: Path | None) -> bytes:
    paths = [_cache() / f"{name.sha256}.onnx"]
    if folder is not None:
        with suppress(OSError):
            paths += sorted(path for path in folder.iterdir() if path.suffix.lower() == ".onnx")
    for path in paths:
        with suppress(OSError, UnavailableError):  # another file may still be the one
            if path.is_file() and sha256_of(path) == name.sha256:
                return _read(path)
    raise UnavailableError(
        f"The face model is an ONNX file with the SHA-256 {name.sha256}, which was not found. "
        "Put it in the models folder (--models or FACEBITS_MODELS), with a name ending in .onnx."
    )


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size >= _MOST_BYTES:
            raise InputError(f"{path} is no face model: an ONNX file has under 2 GiB.")
        return path.read_bytes()
    except OSError as error:
        raise UnavailableError(f"{path} cannot be read: {error.strerror}.") from None


def _cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "facebits", "models")
