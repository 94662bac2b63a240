import threading
import time

import pytest

from facebits import Gallery
from facebits_core import progress
from tests.serving import numbered, random_codes


@pytest.fixture
def root(tmp_path):
    """It holds the gallery "people", of four faces."""
    with Gallery.create(tmp_path / "root" / "people") as gallery:
        gallery.add(numbered(4), codes=random_codes(4))
    return tmp_path / "root"


class Stall:
    """Keeps a method of `Gallery` busy in the server, until it is stopped or let go."""

    def __init__(self, monkeypatch, name):
        self.begun, self.stopped, self.go = (threading.Event() for _ in range(3))
        method = getattr(Gallery, name)

        def stalled(*given, **named):
            self.begun.set()
            try:
                while not self.go.is_set():
                    progress.report("Stalling", 1, 2)
                    time.sleep(0.005)
            except BaseException:
                self.stopped.set()
                raise
            return method(*given, **named)

        monkeypatch.setattr(Gallery, name, stalled)


@pytest.fixture
def stall(monkeypatch):
    return lambda name: Stall(monkeypatch, name)
