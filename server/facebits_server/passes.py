"""Letting calls with few probes share one pass over a gallery.

A call that finds no pass under way makes its own at once. Those that arrive meanwhile, and ask the
same of the same gallery under the same key, wait for it to end and then go together. So nobody
waits for company, and the passes grow with the load.
"""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from facebits_core import hosting, progress
from facebits_core.errors import FacebitsError
from facebits_core.forms import Given
from facebits_core.inputs import as_embeddings
from facebits_core.results import Identification, Matches, Neighbours
from facebits_indexer import operations
from facebits_proto import pb
from facebits_proto.arguments import as_argument
from facebits_server.admission import GoneError
from facebits_server.calls import Call

Answer = TypeVar("Answer")

_FEW = 16  # probes; more fill a pass well enough by themselves


class _Question(NamedTuple, Generic[Answer]):
    method: str  # of `Gallery`
    part: Callable[[Answer, slice], Answer]  # the answer for some of the probes


_SEARCH = _Question[Neighbours](
    "search", lambda found, some: Neighbours(found.ids[some], found.distances[some])
)
_RANGE_SEARCH = _Question[Matches](
    "range_search", lambda found, some: Matches(found.ids[some], found.distances[some])
)
_IDENTIFY = _Question[Identification](
    "identify",
    lambda who, some: replace(who, subjects=who.subjects[some], candidates=who.candidates[some]),
)


class _Rider:
    """It wakes with an answer, or to lead the next pass, or with neither, to go alone."""

    __slots__ = ("answer", "asleep", "call", "leads", "rows")

    def __init__(self, call: Call, rows: Any) -> None:
        self.call, self.rows = call, rows
        self.answer: Any = None
        self.leads = False
        self.asleep = threading.Lock()
        self.asleep.acquire()


class Passes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, list[_Rider]] = {}  # has a line while its pass is under way
        self.passes = self.riders = 0

    def search(self, call: Call, gallery: pb.GalleryRef, faces: Given, **how: Any) -> Neighbours:
        return self._answer(_SEARCH, call, gallery, faces, how)

    def range_search(self, call: Call, gallery: pb.GalleryRef, faces: Given, **how: Any) -> Matches:
        return self._answer(_RANGE_SEARCH, call, gallery, faces, how)

    def identify(
        self, call: Call, gallery: pb.GalleryRef, faces: Given, **how: Any
    ) -> Identification:
        return self._answer(_IDENTIFY, call, gallery, faces, how)

    def _answer(
        self,
        question: _Question[Answer],
        call: Call,
        reference: pb.GalleryRef,
        faces: Given,
        how: dict[str, Any],
    ) -> Answer:
        def ask(rows: Any) -> Answer:
            with call.open(reference) as gallery:
                probes = as_argument(faces._replace(rows=rows))
                answer: Answer = getattr(gallery, question.method)(**probes, **how)
            return answer

        call.faces = len(faces.rows)
        if faces.form == "images" and call.faces:
            # On the call's own thread, where a bad photo is nobody else's loss.
            with call.open(reference) as gallery:
                faces = operations.embedded(gallery._handle, faces)
        if call.faces > _FEW:
            with hosting.turn("batch", call.faces):
                return ask(faces.rows)
        if faces.form == "stored" or not call.faces:  # how many answers each gets depends on all
            return ask(faces.rows)

        # Whatever could make one call's answer differ from another's, besides its probes.
        line = (
            (call.tenant.id, call.note(reference.name), reference.key),
            (faces.form, faces.model, faces.fingerprint, faces.rows.shape[1]),
            (question.method, *how.items()),
        )
        if line in self._waiting and faces.form == "embeddings":
            as_embeddings(faces.rows)  # or a bad probe would spoil the pass for the others
        me = _Rider(call, faces.rows)
        if riders := self._join(line, me):
            self._lead(line, riders, ask, question.part)
        if me.answer is None:
            progress.check()
            return ask(me.rows)
        answer: Answer = me.answer
        return answer

    def _join(self, line: Hashable, me: _Rider) -> list[_Rider]:
        """The riders, if it falls to this call to make a pass."""
        with self._lock:
            if line not in self._waiting:
                self._waiting[line] = []
                return [me]
            self._waiting[line].append(me)
        me.asleep.acquire()
        if not me.leads:
            return []
        with self._lock:  # only now, for the sake of those who came while this thread woke
            riders, self._waiting[line] = [me, *self._waiting[line]], []
        return riders

    def _lead(
        self,
        line: Hashable,
        riders: list[_Rider],
        ask: Callable[[Any], Answer],
        part: Callable[[Answer, slice], Answer],
    ) -> None:
        """The first rider is this call."""
        try:
            if len(riders) == 1:
                riders[0].answer = ask(riders[0].rows)
            else:
                _share(riders, ask, part)
        finally:
            with self._lock:
                self.passes, self.riders = self.passes + 1, self.riders + len(riders)
                if waiting := self._waiting[line]:
                    waiting[0].leads = True
                    waiting.pop(0).asleep.release()
                else:
                    del self._waiting[line]
            for rider in riders[1:]:
                rider.asleep.release()


def _share(
    riders: list[_Rider], ask: Callable[[Any], Answer], part: Callable[[Answer, slice], Answer]
) -> None:
    """If the pass fails nobody has an answer, and each finds out alone whether it was to blame."""
    there = [rider for rider in riders if rider.call.context.is_active()]

    def check() -> None:
        if not any(rider.call.context.is_active() for rider in there):
            raise GoneError

    with suppress(FacebitsError, GoneError), progress.watching(check=check):
        check()
        whole = ask(np.concatenate([rider.rows for rider in there]))
        spans = pairwise(accumulate((len(rider.rows) for rider in there), initial=0))
        for rider, span in zip(there, spans, strict=True):
            rider.answer = part(whole, slice(*span))
