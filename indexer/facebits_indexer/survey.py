"""Treats some of a gallery's own subjects as strangers, and finds who would be taken for them.

This is the costly part of finding a threshold. It needs no key, and the store keeps a large one.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Flags, Rows
from facebits_core.errors import StorageError
from facebits_indexer.scan import Ask
from facebits_indexer.scan.planes import LANES, blocks_for, lane_mask
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT
from facebits_indexer.store.folder import Folder

_BITS_COMPARED = 1 << 40  # at most, which bounds the time whatever the gallery's size
_MIN_PROBES, _MAX_PROBES = 512, 4096
_NEIGHBOURS = 4  # by Hamming distance; the nearest re-scored face is mostly one of these
_BITS_OF_NEIGHBOURS = 4096  # at least, since short codes rank less well
_MAX_HELD_OUT = 1 / 8  # of the faces, at once
_WORTH_KEEPING = 1 << 36  # bits compared


class Checkpoint(NamedTuple):
    """An earlier moment of a generation."""

    rows: int
    removed: int


class Survey(NamedTuple):
    faces: int
    subjects: int  # a face with no subject counts as one
    searched: float  # the faces that a probe was compared with, on average
    probes: Rows  # one face each of some subjects
    neighbours: Rows  # [probes, n]: the nearest faces of other subjects; n may be 0


def survey_at(snapshot: Snapshot, checkpoint: Checkpoint, threads: int) -> Survey:
    store = snapshot.store
    with store.reading() as txn:
        kept = store.fact(txn, "survey")
    if kept and Checkpoint(*kept["checkpoint"]) == checkpoint:
        faces, subjects, searched = kept["sizes"]
        probes, neighbours = np.array(kept["probes"]), np.array(kept["neighbours"])
        return Survey(faces, subjects, searched, probes, neighbours)

    live = np.ones(snapshot.rows, bool)
    live[snapshot.removed_rows()[: checkpoint.removed]] = False
    survey = _take(snapshot, live[: checkpoint.rows], threads)
    if len(survey.probes) * survey.searched * store.settings.bits >= _WORTH_KEEPING:
        fact = {
            "checkpoint": checkpoint,
            "sizes": survey[:3],
            "probes": survey.probes.tolist(),
            "neighbours": survey.neighbours.tolist(),
        }
        # A search neither waits for a writer nor fails for want of room.
        folder = Folder(store.folder.parent)
        with suppress(StorageError), folder.locked(wait=False), store.writing() as txn:
            store.put_fact(txn, "survey", fact)
    return survey


def _take(snapshot: Snapshot, live: Flags, threads: int) -> Survey:
    numbers, bits = snapshot.subject_numbers()[: len(live)], snapshot.store.settings.bits
    names = snapshot.moment.counts.subject_names
    present = np.zeros(names + 1, bool)  # NO_SUBJECT lands on the spare last place
    present[numbers[live]] = True
    faces = int(np.count_nonzero(live))
    subjects = int(np.count_nonzero(present[:-1]) + np.count_nonzero(live & (numbers < 0)))

    wanted = int(np.clip(_BITS_COMPARED // bits // max(faces, 1), _MIN_PROBES, _MAX_PROBES))
    probes = _one_face_each(numbers, live, wanted)
    blocks_apart = max(1, round(wanted * faces * bits / _BITS_COMPARED))
    blocks = np.arange(blocks_for(len(live))) % blocks_apart == 0
    searchable = live & blocks.repeat(LANES)[: len(live)]

    def without(held: Rows) -> Flags:
        gone = np.zeros(names + 1, bool)
        gone[numbers[held]] = True
        gone[NO_SUBJECT] = False
        flags: Flags = searchable & ~gone[numbers]
        flags[held] = False
        return flags

    everyone = without(probes)
    share = 1 - int(np.count_nonzero(everyone)) / max(1, int(np.count_nonzero(searchable)))
    turns = np.array_split(probes, max(1, min(len(probes), math.ceil(share / _MAX_HELD_OUT))))
    masks = [everyone] if len(turns) == 1 else [without(held) for held in turns]
    sizes = [int(np.count_nonzero(flags)) for flags in masks]
    count = min(max(_NEIGHBOURS, _BITS_OF_NEIGHBOURS // max(bits, 128)), *sizes)
    neighbours = [
        snapshot.scan(snapshot.codes_at(held), Ask(count, bits), threads, lane_mask(flags)).rows
        if count
        else held[:0]
        for held, flags in zip(turns, masks, strict=True)
    ]
    table = np.concatenate(neighbours).reshape(len(probes), count)
    return Survey(faces, subjects, float(np.mean(sizes)), probes, table)


def _one_face_each(numbers: NDArray[np.int32], live: Flags, wanted: int) -> Rows:
    """In random order."""
    random = np.random.default_rng(0)
    rows = np.flatnonzero(live)
    rows = random.choice(rows, min(len(rows), 16 * wanted), replace=False)
    owners = np.where(numbers[rows] == NO_SUBJECT, -1 - rows, numbers[rows])
    firsts = np.sort(np.unique(owners, return_index=True)[1])
    chosen: Rows = rows[random.permutation(firsts)[:wanted]]
    return chosen
