"""Work that the server repeats in the background."""

import logging
import threading
import time
from collections.abc import Callable

from facebits_server.logs import fault_of

_log = logging.getLogger("facebits.server")


class Chores:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def every(self, seconds: float, *chores: Callable[[], object]) -> None:
        """At once, and then from start to start, on a thread of their own."""

        def repeat() -> None:
            due = time.monotonic()
            while not self.stopping.wait(max(due - time.monotonic(), 0)):
                due = time.monotonic() + seconds
                for chore in chores:
                    try:
                        chore()
                    except Exception as error:  # the next round must still come
                        _log.error("A chore failed", extra=fault_of(error))

        self._threads.append(threading.Thread(target=repeat, name="facebits-chores"))
        self._threads[-1].start()

    def stop(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join()
