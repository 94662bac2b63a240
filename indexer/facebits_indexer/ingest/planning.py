"""Deciding from the ledger which of a source's photos need work."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Flags
from facebits_core.ledger import COLUMNS, Entries, Keys
from facebits_core.progress import report
from facebits_embedder.parallel import map_ahead
from facebits_indexer.ingest.listing import Listed, Listing, Page, metadata_digest, subject_digest
from facebits_indexer.ingest.photos import Faces
from facebits_indexer.ledger import entries as columns
from facebits_indexer.ledger.entries import ALL_FACES, FAILED, GAVE_FACES, Entry, places
from facebits_indexer.ledger.files import content_of
from facebits_indexer.ledger.naming import full_path


class Wishes(NamedTuple):
    folder_subjects: bool = False
    faces: Faces | None = None
    prune: bool = False
    retry: bool = False  # read again the photos that failed or gave no face
    again: bool = False  # read every photo again, as if no face had been removed


class Task(NamedTuple):
    photo: Listed
    before: Entry  # all 0 if it is new
    all_faces: bool = False


class Plan:
    """The photos to read and to relabel. The others cost a look at their size and times."""

    def __init__(self, listing: Listing, ledger: Entries, wishes: Wishes) -> None:
        self.listing, self.wishes = listing, wishes
        self.to_read: list[Task] = []
        self.to_relabel: list[Task] = []
        self.unchanged = self.failed = 0  # `failed` are among the unchanged
        blind = int(np.count_nonzero(ledger[:, columns.KEY] == 0))
        self._ledger = np.vstack([ledger, np.zeros((1, COLUMNS), np.uint64)])  # row -1: no entry
        self._blind_stamps = ledger[:blind, columns.STAMP].copy()
        self._keys = ledger[:, columns.KEY].copy()
        self._unlisted = ledger[:, columns.SOURCE] == listing.source

        listed = 0
        for page in listing.pages():
            self._sort_out(page)
            listed += len(page.keys)
            report("Looking for changes", listed)

    def vanished(self) -> list[Entry]:
        """The photos that this source gave faces of, and no longer lists."""
        entries = self._ledger[:-1][self._unlisted]
        return list(map(Entry._make, entries[_flag(entries, GAVE_FACES)].tolist()))

    def blind(self) -> list[Entry]:
        """The photos whose faces were all removed and purged."""
        entries = self._ledger[: len(self._blind_stamps)]
        return list(map(Entry._make, entries[_flag(entries, GAVE_FACES)].tolist()))

    def spare_touched(self, threads: int) -> Iterator[Entry]:
        """Take out the photos whose bytes have not changed, and yield their new entries."""
        suspects = [task for task in self.to_read if self._may_be_touched(task)]
        contents = map_ahead(lambda task: self.content_of(task.photo), suspects, threads)
        spared = set()
        for done, ((photo, before, _), content) in enumerate(zip(suspects, contents, strict=True)):
            report("Comparing photos", done, len(suspects))
            if content == before.content:
                spared.add(photo.key)
                self.unchanged += 1
                self.failed += before.has(FAILED)
                entry = before._replace(stamp=photo.stamp)
                self.check_labels(photo, entry)
                yield entry
        self.to_read = [task for task in self.to_read if task.photo.key not in spared]

    def check_labels(self, photo: Listed, entry: Entry) -> None:
        if entry.key and relabelled(photo, entry) != entry:
            self.to_relabel.append(Task(photo, entry))

    def file_of(self, photo: Listed) -> str:
        return full_path(self.listing.root, photo.path)

    def content_of(self, photo: Listed) -> int:
        return content_of(self.file_of(photo), chosen=photo.id is not None)

    def _sort_out(self, page: Page) -> None:
        keys, stamps, _, subjects, metadata, ids = page
        stamp = np.array(stamps, np.uint64)
        rows = places(np.array(keys, np.uint64), self._keys)
        self._unlisted[rows[rows >= 0]] = False
        unknown = np.flatnonzero(rows < 0)
        rows[unknown] = places(stamp[unknown], self._blind_stamps)
        entries = self._ledger[rows]

        read = (entries[:, columns.STAMP] != stamp) | (stamp == 0) | self.wishes.again
        if self.wishes.retry:
            read |= _flag(entries, FAILED) | ~_flag(entries, GAVE_FACES)
        if self.wishes.faces == "all":
            read |= ~_flag(entries, ALL_FACES) & np.array([id_ is None for id_ in ids])
        self.unchanged += int(np.count_nonzero(~read))
        self.failed += int(np.count_nonzero(~read & _flag(entries, FAILED)))

        digests = {subject: subject_digest(subject) for subject in set(subjects)}
        relabel = _differs(list(map(digests.__getitem__, subjects)), entries[:, columns.SUBJECT])
        if metadata[0] is not None:
            relabel |= _differs(list(map(metadata_digest, metadata)), entries[:, columns.METADATA])
        for row in np.flatnonzero(read | relabel).tolist():
            photo, before = (
                page.photo(row),
                _NEW if rows[row] < 0 else Entry(*entries[row].tolist()),
            )
            if read[row]:
                self.to_read.append(Task(photo, before, self._gives_all(photo, before)))
            else:
                self.check_labels(photo, before)

    def _gives_all(self, photo: Listed, before: Entry) -> bool:
        """A photo keeps giving the faces that it gave, unless all are asked for."""
        if photo.id is not None:
            return False
        if before.has(GAVE_FACES) and self.wishes.faces != "all":
            return before.has(ALL_FACES)
        return self.wishes.faces == "all" if self.wishes.faces else not photo.subject

    def _may_be_touched(self, task: Task) -> bool:
        before, wishes = task.before, self.wishes
        wanted_anyway = (
            wishes.again
            or (wishes.retry and (before.has(FAILED) or not before.has(GAVE_FACES)))
            or (task.all_faces and not before.has(ALL_FACES))
        )
        return bool(before.content) and not wanted_anyway


_NEW = Entry()


def relabelled(photo: Listed, entry: Entry) -> Entry:
    """The entry once what the source says has been applied."""
    return entry._replace(
        subject=subject_digest(photo.subject) or entry.subject,
        metadata=metadata_digest(photo.metadata) or entry.metadata,
    )


def _flag(entries: Entries, flag: int) -> Flags:
    flags: Flags = entries[:, columns.STATE] & flag != 0
    return flags


def _differs(digests: list[int], recorded: Keys) -> Flags:
    stated = np.array(digests, np.uint64)
    differs: Flags = (stated != 0) & (stated != recorded)
    return differs
