"""What is known of a job, and the file in its gallery's folder that keeps it across restarts."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from facebits_core.files import replacing
from facebits_core.progress import Progress
from facebits_indexer.store.folder import Folder

State: TypeAlias = Literal["queued", "running", "waiting_for_key", "done", "failed", "cancelled"]

NOT_BEGUN = Progress("", 0, 0)
_FOLDER = "jobs"
_log = logging.getLogger("facebits.server")


@dataclass(frozen=True, slots=True)
class Job:
    """All of it goes to disk and outlasts a purge, so it holds no key and nothing of a face."""

    id: str
    kind: str
    galleries: tuple[str, ...]  # by name; the job lives in the first
    task: bytes
    request: str  # a digest of the id of the request that started it, if that had one
    keyed: tuple[bool, ...]  # for each gallery, whether the job was given its key
    faces: int  # in its galleries, when it was asked for
    disk_bytes: int  # that it is expected to write
    created: float  # Unix seconds, as are the next three
    started: float | None = None
    finished: float | None = None
    expires: float | None = None
    state: State = "queued"
    progress: Progress = NOT_BEGUN
    crashes: int = 0  # how often the server died while it ran
    error_kind: str = ""  # a class of `facebits_core.errors`
    error: str = ""


def place_of(gallery: Path, job_id: str) -> Path:
    """It never makes the gallery's own folder, which may just have been deleted."""
    with Folder(gallery).explained():
        (gallery / _FOLDER).mkdir(0o700, exist_ok=True)
    return gallery / _FOLDER / f"{job_id}.json"


def save(job: Job, place: Path) -> None:
    fields = asdict(job) | {"task": job.task.hex()}
    with replacing(place) as file:
        file.write(json.dumps(fields).encode())


def load_all(galleries: Path) -> Iterator[tuple[Job, Path]]:
    """The jobs of the galleries in a folder, with their places."""
    for place in galleries.glob(f"*/{_FOLDER}/*.json"):
        try:
            fields = json.loads(place.read_bytes())
            fields["task"] = bytes.fromhex(fields["task"])
            fields["progress"] = Progress(*fields["progress"])
            fields["keyed"] = tuple(fields["keyed"])
            # The gallery may have been renamed while the server was down.
            fields["galleries"] = (place.parents[1].name, *fields["galleries"][1:])
            yield Job(**fields), place
        except (OSError, ValueError, LookupError, TypeError):
            _log.error("Skipping a damaged record of a job", extra={"path": str(place)})
