"""The galleries in a server's root folder, by name."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from facebits_core.errors import FacebitsError, InputError
from facebits_core.keys import Key, KeyLabel
from facebits_embedder.embedder import Embedder
from facebits_indexer.gallery import Gallery, is_gallery

_NAME = re.compile(r"(?!\.)[^/\\\x00-\x1f\x7f\ud800-\udfff]+")
_MAX_NAME_BYTES = 200  # file systems allow 255
_KEPT_LOADED = 64


class Galleries:
    """Every call gets a handle of its own, so that a key lives no longer than its call."""

    def __init__(self, root: Path, models: Path | None, threads: int | None) -> None:
        self.root = root
        self._models = models
        self._threads = threads
        # Keyless handles, least recently used first. They keep the state that handles share loaded.
        self._loaded: dict[Path, Gallery] = {}
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        paths = self.root.iterdir()
        return sorted(path.name for path in paths if _is_name(path.name) and is_gallery(path))

    def create(
        self, name: str, embedder: Embedder | None, key: Key | KeyLabel | None, bits: int | None
    ) -> None:
        Gallery.create(self._path(name), embedder, key, bits=bits).close()

    @contextmanager
    def open(self, name: str, key: Key | None) -> Iterator[Gallery]:
        path = self._path(name)
        with ExitStack() as stack:
            try:
                opened = Gallery.open(path, key, models=self._models, threads=self._threads)
                yield stack.enter_context(opened)
            finally:
                self._keep_loaded(path)

    def close(self) -> None:
        self._loaded.clear()

    def _keep_loaded(self, path: Path) -> None:
        with self._lock:
            kept = self._loaded.get(path)
        try:
            kept = Gallery.open(path) if kept is None else kept
            len(kept)  # after a purge, this moves it to the new files and lets go of the old
        except FacebitsError:  # the gallery is gone or damaged
            kept = None
        with self._lock:
            self._loaded.pop(path, None)
            if kept is not None:
                self._loaded[path] = kept
            if len(self._loaded) > _KEPT_LOADED:
                del self._loaded[next(iter(self._loaded))]

    def _path(self, name: str) -> Path:
        if not _is_name(name):
            raise InputError(
                f"{name[:_MAX_NAME_BYTES]!r} cannot name a gallery. A name has 1 to "
                f"{_MAX_NAME_BYTES} bytes, no slash or control character, and no leading dot."
            )
        return self.root / name


def _is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and len(name.encode()) <= _MAX_NAME_BYTES
