"""What a search for duplicates takes from a gallery, and what it gives back."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Flags, Rows
from facebits_embedder.calibration import bulk_of
from facebits_indexer import texts
from facebits_indexer.census import false_match_rates
from facebits_indexer.duplicates.links import Floats, Links
from facebits_indexer.scales import hamming_scale
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT

_RANDOM_PAIRS = 1 << 13
_PRIOR_SUBJECTS = 30  # the embedder's calibration weighs as much as this many
_PAIRS_AT_ONCE = 1 << 14


class Findings(NamedTuple):
    """Of one kind, surest first."""

    faces: Links
    groups: Rows
    confidences: Floats


class Side:
    """A gallery's live faces, numbered in the order stored."""

    def __init__(self, snapshot: Snapshot, threads: int) -> None:
        self.snapshot, self.threads = snapshot, threads
        self.rows = snapshot.live_rows()
        self.codes = snapshot.codes_at(self.rows)
        self.bits = snapshot.store.settings.bits
        numbers = _subject_numbers(snapshot, self.rows)
        self.labelled: Flags = numbers != NO_SUBJECT
        own = np.where(self.labelled, numbers, -1 - self.rows)
        _, firsts, subjects = np.unique(own, return_index=True, return_inverse=True)
        # Numbered by their first faces. A face with none is its own.
        self.subjects: Rows = np.argsort(np.argsort(firsts))[subjects]
        self.firsts: Rows = np.sort(firsts)

    @cached_property
    def false_match_rates(self) -> Floats:
        scale = hamming_scale(self.snapshot.generation.embedder)
        return false_match_rates(self.snapshot, scale, self.threads)

    @cached_property
    def strangers(self) -> tuple[float, float]:
        """The median distance between two subjects' faces and its spread, in bits."""
        prior = self.snapshot.generation.embedder.calibration.hamming
        known = np.array([prior.centre, prior.spread])
        people = self.firsts[self.labelled[self.firsts]]  # the others may all be one person
        if (count := len(people)) > 1:
            random = np.random.default_rng(0)
            left = random.integers(count, size=_RANDOM_PAIRS)
            right = (left + random.integers(1, count, _RANDOM_PAIRS)) % count
            distances = between(self.codes, self.codes, Links(people[left], people[right]))
            distances = distances[distances > prior.centre * self.bits / 2]  # surely not strangers
            trust = count**2 / (count**2 + _PRIOR_SUBJECTS**2) * len(distances) / _RANDOM_PAIRS
            if trust:
                own = bulk_of(np.bincount(distances, minlength=self.bits + 1))
                known += trust * (own - known)
        return known[0] * self.bits, known[1] * self.bits


def between(codes: Codes, others: Codes, links: Links) -> Rows:
    """The distances from codes[left] to others[right]."""
    distances = np.empty(len(links.left), np.int64)
    for start in range(0, len(distances), _PAIRS_AT_ONCE):
        piece = slice(start, start + _PAIRS_AT_ONCE)
        differing = codes[links.left[piece]] ^ others[links.right[piece]]
        distances[piece] = np.bitwise_count(differing).sum(axis=1, dtype=np.int32)
    return distances


def _subject_numbers(snapshot: Snapshot, rows: Rows) -> Rows:
    """A face with no subject belongs to the subject that is named as its id, if there is one."""
    numbers = snapshot.subject_numbers().astype(np.int64)
    named = np.unique(numbers[rows])
    if len(named) > 1 and named[0] == NO_SUBJECT:
        known = snapshot.moment.counts.subject_names
        namesakes = snapshot.find(
            texts.pack(snapshot.generation.subject_names.take(named[1:], known))
        )
        own = (namesakes >= 0) & (numbers[namesakes] == NO_SUBJECT)
        numbers[namesakes[own]] = named[1:][own]
    return numbers[rows]
