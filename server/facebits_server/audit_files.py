"""The audit record on disk: a file of JSON lines for each day, which only grows."""

import json
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from facebits_core.errors import StorageError
from facebits_core.files import private
from facebits_indexer.store.folder import Folder
from facebits_server.logs import timestamp

AUDIT_FOLDER = ".audit"


def append_events(root: Path, events: Iterable[Mapping[str, object]], *, sync: bool) -> None:
    """In one write, so that the lines of several processes do not mix."""
    lines = "".join(json.dumps(event) + "\n" for event in events)
    path = root / AUDIT_FOLDER / _file_name(time.time())
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        with open(path, "ab", opener=private) as file:
            for made in (path.parent, path):
                Folder(root).hand_over(made)
            file.write(lines.encode())
            file.flush()
            if sync:
                os.fsync(file.fileno())
    except OSError as error:
        raise StorageError(
            f"The audit record {path} cannot be written: {error.strerror}."
        ) from None


def delete_older_than(root: Path, days: int) -> None:
    oldest = _file_name(max(time.time() - days * 86_400, 0))
    for path in (root / AUDIT_FOLDER).glob("????-??-??.jsonl"):
        if path.name < oldest:
            path.unlink(missing_ok=True)


def _file_name(seconds: float) -> str:
    return f"{timestamp(seconds)[:10]}.jsonl"
