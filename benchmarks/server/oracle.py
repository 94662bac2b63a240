"""The answers that a gallery may give while faces come and go, worked out apart from facebits.

A face whose add or removal overlaps a call may be in its answer or not. Any other must or must not.
"""

import math
import threading
from dataclasses import dataclass

import faiss
import numpy as np

from benchmarks.server.setting import FACES_A_PERSON, Corpus, subject_of
from facebits_core.results import Candidate

K = 10
_SIEVE_MARGIN = 40  # bits inside the radius, where a miss by the sieve is less than one in 10^9


class WrongAnswerError(Exception):
    pass


@dataclass
class Passing:
    """A face that is added during the run, and when its two writes began and ended."""

    id: str
    subject: str
    code: np.ndarray
    adding: float
    added: float = math.inf
    removing: float = math.inf
    removed: float = math.inf


class Oracle:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._lock = corpus, threading.Lock()
        index = faiss.IndexBinaryFlat(8 * corpus.codes.shape[1])
        index.add(corpus.codes)
        self._distances, self._rows = index.search(corpus.probe_codes, K)
        self._passing: dict[str, Passing] = {}

    def expect(self, faces: list[Passing]) -> None:
        with self._lock:
            self._passing |= {face.id: face for face in faces}

    def check_nearest(self, probe: int, ids: list[str], distances: list[int], span: range) -> None:
        """`span` runs from before the call to after it, in nanoseconds."""
        require(len(set(ids)) == K and distances == sorted(distances), "not k faces in order")
        for id_, distance in zip(ids, distances, strict=True):
            self._check_face(probe, id_, distance, span)
        require(self._sure_within(probe, distances[-1] - 1, span) <= {*ids}, "a face was missed")

    def check_identified(
        self, probe: int, named: str | None, candidates: list[Candidate], passes: bool, span: range
    ) -> None:
        """`passes` is whether the best candidate reaches the threshold."""
        for candidate in candidates:
            subject = self._check_face(probe, candidate.id, candidate.distance, span)
            require(candidate.subject == subject, "a face has another's subject")
        require(named == (candidates[0].subject if passes else None), "the wrong one was named")

    def check_none_nearer(self, probe: int, best: int, radius: int, span: range) -> None:
        within = min(best - 1, radius - _SIEVE_MARGIN)
        require(not self._sure_within(probe, within, span), "a match was missed")

    def _check_face(self, probe: int, id_: str, distance: int, span: range) -> str:
        """Returns its subject."""
        if face := self._passing.get(id_):
            require(face.adding < span.stop and face.removed > span.start, "a face was not there")
            code, subject = face.code, face.subject
        else:
            row = int(id_.removeprefix("face-"))
            code, subject = self._corpus.codes[row], subject_of(row // FACES_A_PERSON) or id_
        require(distance == self._measure(probe, code), "a distance is wrong")
        return subject

    def _sure_within(self, probe: int, radius: int, span: range) -> set[str]:
        with self._lock:
            faces = list(self._passing.values())
        there = [face for face in faces if face.added < span.start and face.removing > span.stop]
        sure = {f"face-{row}" for row in self._rows[probe][self._distances[probe] <= radius]}
        if there:
            near = self._measure(probe, np.stack([face.code for face in there])) <= radius
            sure |= {there[place].id for place in np.flatnonzero(near)}
        return sure

    def _measure(self, probe: int, codes: np.ndarray) -> np.ndarray:
        return np.bitwise_count(codes ^ self._corpus.probe_codes[probe]).sum(axis=-1)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswerError(otherwise)
