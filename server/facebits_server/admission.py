"""Which calls are let in, what memory they may hold, and stopping those that nobody waits for."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from facebits_core import limits
from facebits_core.errors import BusyError, LimitError
from facebits_core.hosting import Heavy, hosted_by
from facebits_core.progress import watching
from facebits_server.calls import Call
from facebits_server.intake import Intake
from facebits_server.settings import Settings
from facebits_server.turns import Turns

_MIB = 1 << 20
_ALWAYS_GRANTED = _MIB  # bytes a call, so that large calls cannot crowd out small ones
# Of a message: as it came, parsed, as Python's objects, and as it is checked and worked on. The
# messages of an add are let go one by one.
_COPIES, _COPIES_OF_AN_ADD = 8, 4
_FEW_CALLS = 4
_ADDS = "AddFaces", "EnrolFaces"


class GoneError(Exception):
    """The call was cancelled, or is past its deadline."""


class Visit:
    """A call that has been let in."""

    __slots__ = ("_admission", "_lane", "call", "held", "reading", "ticks")

    def __init__(self, call: Call, admission: "Admission") -> None:
        self.call, self._admission = call, admission
        self._lane = call.tenant.id, call.method in _ADDS
        self.held = 0  # bytes
        self.reading = False
        self.ticks: int | None = None  # of the watchdog, since it began to wait for its client

    def read(self, messages: Iterator[bytes]) -> Iterator[bytes]:
        received, is_add = 0, self.call.method in _ADDS
        while True:
            self._admission.intake.enter(self._lane, self)
            try:
                self.reading, self.ticks = True, 0
                message = next(messages, None)
            finally:
                self.reading, self.ticks = False, None
                self.make_way()
            if message is None:
                return
            received += len(message)
            if received > limits.MAX_ADD_BYTES and is_add:
                raise LimitError(
                    f"One add may send {limits.MAX_ADD_BYTES:,} bytes (FACEBITS_MAX_ADD_BYTES on "
                    "the server). Add the faces in several calls."
                )
            self._hold(len(message) * (_COPIES_OF_AN_ADD if is_add else _COPIES))
            yield message

    def make_way(self) -> None:
        """Let another call's message be asked for."""
        self._admission.intake.leave(self._lane, self)

    def send(self, messages: Iterable[bytes]) -> Iterator[bytes]:
        for message in messages:
            self.ticks = 0
            yield message
            self.ticks = None

    def check(self) -> None:
        if not self.call.context.is_active():
            raise GoneError

    def claim(self, size: int) -> None:
        """A write answers little, and must not be called busy once it may have changed things."""
        if self.call.scope == "read":
            self._hold(size)

    def _hold(self, size: int) -> None:
        if self.held + size > _ALWAYS_GRANTED:
            self._admission.grant(self, size)
        else:
            self.held += size

    def turn(self, work: Heavy, faces: int) -> AbstractContextManager[None]:
        """No call waits behind another tenant's, or behind one that is many times its size."""
        return self._admission.turns.taking((self.call.tenant.id, work, faces.bit_length() // 3))


class Admission:
    def __init__(self, settings: Settings, threads: int | None) -> None:
        self.visits: dict[Visit, None] = {}  # oldest first
        self.memory = settings.call_memory * _MIB
        self.let_go = 0  # bytes, by all the large calls that have ended
        self.intake = Intake()
        self.turns = Turns(max(2, threads or limits.THREADS))
        self._max_calls, self._lock = settings.max_calls, threading.Lock()
        self._calls: Counter[str] = Counter()  # by tenant
        self._large: set[Visit] = set()

    @contextmanager
    def admit(self, call: Call) -> Iterator[Visit]:
        """The last quarter of the places is kept for tenants with only a few calls under way."""
        visit, tenant = Visit(call, self), call.tenant.id
        with self._lock:
            free = self._max_calls - len(self.visits)
            if free <= (0 if self._calls[tenant] < _FEW_CALLS else self._max_calls // 4):
                raise BusyError("The server has too many calls under way. Try again soon.")
            self.visits[visit] = None
            self._calls[tenant] += 1
        try:
            with watching(check=visit.check), hosted_by(visit):
                yield visit
        finally:
            with self._lock:
                del self.visits[visit]
                if visit in self._large:
                    self._large.remove(visit)
                    self.let_go += visit.held
                self._calls[tenant] -= 1
                if not self._calls[tenant]:
                    del self._calls[tenant]

    def grant(self, visit: Visit, size: int) -> None:
        """The largest call is not counted, so one can always finish, however much it needs."""
        with self._lock:
            held = [visit.held + size, *(other.held for other in self._large - {visit})]
            if sum(held) - max(held) > self.memory:
                raise BusyError("The server has no memory to spare for this call. Try again soon.")
            visit.held += size
            self._large.add(visit)

    def held(self) -> int:
        with self._lock:
            return sum(visit.held for visit in self.visits)
