"""Reading all of a gallery to find damage, which searches would notice only where they look."""

from contextlib import closing

import numpy as np

from facebits_core.errors import StorageError
from facebits_core.progress import report
from facebits_indexer import indexes
from facebits_indexer.clusters.membership import Membership
from facebits_indexer.indexes.files import is_damaged
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT, Explained
from facebits_indexer.store.folder import Folder
from facebits_indexer.store.records import DamageError, Meter


def check(folder: Folder, snapshot: Snapshot) -> int:
    """Count the faces, or raise a StorageError that names the damage. It takes no lock."""
    folder.generation()
    store = snapshot.store
    store.check_pages(thorough=True)
    store.check_lengths()
    meter = Meter("Checking", store.file.size())
    with closing(store.records()) as records:
        for _, _, value in records:
            meter.advance(len(value))
    with Explained(store):
        _check_references(snapshot)
    Membership.of(snapshot)
    for kind, entry in indexes.entries(snapshot).items():
        report(f"Checking the {kind} index")
        with folder.explained():
            damaged = is_damaged(store.folder / entry.file, entry.checksum)
        if damaged:
            raise StorageError(
                f"The {kind} index of {folder.path} is damaged. No face is lost: build it again."
            )
    return snapshot.faces


def _check_references(snapshot: Snapshot) -> None:
    names = snapshot.moment.counts.subject_names
    numbers = snapshot.subject_numbers()
    if not ((numbers >= NO_SUBJECT) & (numbers < names)).all():
        raise DamageError("a face has a subject that is not stored")
    if np.count_nonzero(snapshot.live_flags()) != snapshot.faces:
        raise DamageError("a face is listed twice as removed")
