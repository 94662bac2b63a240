"""Taking turns at heavy work, which only gets slower and larger if much of it runs at once."""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from facebits_core import progress
from facebits_core.errors import BusyError

_LONGEST_WAIT = 2  # seconds; once one has waited half of that, newcomers are turned away at once
_LOOK_EVERY = 0.05  # seconds, at whether a waiting call is still wanted
_BEHIND = "The server is behind with calls like this one. Try again soon."


class _Place:
    def __init__(self) -> None:
        self.since, self.due = time.monotonic(), threading.Event()


class Turns:
    """In each line the first few are at work, and the rest wait in the order of their coming."""

    def __init__(self, at_once: int) -> None:
        self._at_once, self._lock = at_once, threading.Lock()
        self._lines: dict[Hashable, list[_Place]] = {}

    @contextmanager
    def taking(self, name: Hashable) -> Iterator[None]:
        me = _Place()
        with self._lock:
            line = self._lines.setdefault(name, [])
            first_waiting = line[self._at_once] if len(line) > self._at_once else me
            if me.since - first_waiting.since > _LONGEST_WAIT / 2:
                raise BusyError(_BEHIND)
            line.append(me)
            if len(line) <= self._at_once:
                me.due.set()
        try:
            while not me.due.wait(_LOOK_EVERY):
                progress.check()
                if time.monotonic() - me.since > _LONGEST_WAIT:
                    raise BusyError(_BEHIND)
            progress.check()
            yield
        finally:
            with self._lock:
                line.remove(me)
                if len(line) >= self._at_once:
                    line[self._at_once - 1].due.set()
                if not line:
                    del self._lines[name]
