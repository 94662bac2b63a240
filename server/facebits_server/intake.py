"""How many messages are asked for at once. Any of them may turn out to be of the largest size."""

import threading
import time
from collections.abc import Hashable

from facebits_core import progress
from facebits_core.errors import BusyError

TOO_MANY = "Too many large messages are arriving at once. Try again soon."
_AT_ONCE = 4  # in a lane
_LONGEST_WAIT = 1  # seconds
_LOOK_EVERY = 0.05  # seconds, at whether a waiting call is still wanted


class Intake:
    """A small message has nearly always come with its call, and so leaves its lane at once."""

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._lanes: dict[Hashable, set[object]] = {}

    def enter(self, lane: Hashable, reader: object) -> None:
        with self._changed:
            waited = 0.0
            while len(self._lanes.get(lane, ())) >= _AT_ONCE:
                if waited > _LONGEST_WAIT:
                    raise BusyError(TOO_MANY)
                since = time.monotonic()
                self._changed.wait(_LOOK_EVERY)
                waited += min(time.monotonic() - since, _LOOK_EVERY)  # a pause is no one's fault
                progress.check()
            self._lanes.setdefault(lane, set()).add(reader)

    def leave(self, lane: Hashable, reader: object) -> None:
        """It may have left already."""
        with self._changed:
            if reader in (readers := self._lanes.get(lane, set())):
                readers.remove(reader)
                if not readers:
                    del self._lanes[lane]
                self._changed.notify()
