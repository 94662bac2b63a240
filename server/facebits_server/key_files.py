"""A tenant's key, from a file outside the root."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from facebits_core.errors import FacebitsError, InputError
from facebits_core.keys import Key

_REREAD_SECONDS = 1  # so that taking the file away takes the key away
_log = logging.getLogger("facebits.server")


def read_key_file(path: Path, root: Path) -> Key:
    places = path.parent.resolve(), path.resolve()  # of a link, and of what it leads to
    if any(place.is_relative_to(root.resolve()) for place in places):
        raise InputError(
            f"{path} is inside {root}, so a copy of the galleries would hold their key. Keep it "
            "elsewhere."
        )
    return Key.load(path)


class KeyFiles:
    def __init__(self, root: Path, paths: dict[str, str], refresh: Callable[[], object]) -> None:
        """`refresh` brings `paths` up to date."""
        self.paths = paths  # by fingerprint
        self._root, self._refresh = root, refresh
        self._read: dict[str, tuple[float, Key | None]] = {}

    def set_paths(self, paths: dict[str, str]) -> None:
        self.paths, self._read = paths, {}

    def key(self, fingerprint: str | None) -> Key | None:
        """None if it is not the tenant's, or if its file no longer holds it."""
        if fingerprint is None or (path := self.paths.get(fingerprint)) is None:
            return None
        good_until, key = self._read.get(fingerprint, (float("-inf"), None))
        if time.monotonic() > good_until:
            key = self._reread(fingerprint, Path(path))
            self._read[fingerprint] = time.monotonic() + _REREAD_SECONDS, key
        return key

    def latest(self, fingerprint: str) -> Key | None:
        """Also a key that the tenant was given since the call began."""
        if fingerprint not in self.paths:
            self._refresh()
        return self.key(fingerprint)

    def _reread(self, fingerprint: str, path: Path) -> Key | None:
        try:
            key = read_key_file(path, self._root)
        except FacebitsError as error:
            _log.error("A tenant's key file cannot be used", extra={"reason": str(error)})
            return None
        if key.fingerprint != fingerprint:
            _log.error("A tenant's key file holds another key", extra={"path": str(path)})
            return None
        return key
