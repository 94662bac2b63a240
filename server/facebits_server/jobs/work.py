"""Doing one job, in this process or in a child.

A child keeps long work off the server's GIL, yields the cores to calls, can be stopped at any
moment, and gives its memory back. It reads its order as one line of JSON on standard input, which
is how keys reach it, and writes a line for each step of progress and one for the outcome.
"""

import json
import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from facebits_core import errors, progress
from facebits_core.errors import FacebitsError
from facebits_core.keys import Key
from facebits_indexer.gallery import Gallery
from facebits_indexer.store.folder import Folder
from facebits_server.jobs import results
from facebits_server.logs import fault_of
from facebits_server.tasks import perform

TICK = 0.1  # seconds between reports of progress, and between looks at whether to stop
_NICENESS = 19
_CHILD = f"""import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)
import {__name__} as work; work.as_child()"""


class Order(NamedTuple):
    job_id: str
    task: bytes
    galleries: Sequence[Path]
    keys: Sequence[Key | None]
    threads: int | None

    def as_line(self) -> bytes:
        secrets = [key and key.secret.hex() for key in self.keys]
        fields = self.job_id, self.task.hex(), list(map(str, self.galleries)), secrets, self.threads
        return json.dumps(fields).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> Self:
        job_id, task, galleries, secrets, threads = json.loads(line)
        keys = [secret and Key(bytes.fromhex(secret)) for secret in secrets]
        return cls(job_id, bytes.fromhex(task), list(map(Path, galleries)), keys, threads)


class ChildFault(Exception):
    """A child failed with no `FacebitsError`."""

    def __init__(self, fields: dict[str, str]) -> None:
        self.fields = fields  # for the log


class ChildInterrupted(Exception):
    """Ctrl-C and service managers signal the child along with the server."""


def here(order: Order) -> None:
    """Perform the task and store its results. A purge that gets in between makes it start over."""
    with ExitStack() as stack:
        galleries = [
            stack.enter_context(Gallery.open(path, key, threads=order.threads))
            for path, key in zip(order.galleries, order.keys, strict=True)
        ]
        while True:
            generations = [Folder(path).generation() for path in order.galleries]
            if results.store(order.job_id, perform(order.task, galleries), generations):
                return


def in_child(order: Order) -> None:
    """As `here`, with the same reports to this thread's watcher, whose check can stop it."""
    with _child(order) as (child, messages):
        while True:
            progress.check()
            if not select.select([messages], [], [], TICK)[0]:
                continue
            if not (line := messages.readline()).endswith(b"\n"):
                if -child.wait() in (signal.SIGINT, signal.SIGTERM):
                    raise ChildInterrupted
                raise ChildFault({"error": f"its process ended with status {child.returncode}"})
            match json.loads(line):
                case ["progress", stage, done, total]:
                    progress.report(stage, done, total)
                case ["refused", kind, message]:
                    raise error_of(kind, message)
                case ["fault", fields]:
                    raise ChildFault(fields)
                case _:
                    return


def error_of(kind: str, message: str) -> FacebitsError:
    error: FacebitsError = getattr(errors, kind, FacebitsError)(message)
    return error


@contextmanager
def _child(order: Order) -> Iterator[tuple["subprocess.Popen[bytes]", IO[bytes]]]:
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _CHILD],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,  # or `select` would miss lines that are already buffered
    ) as child:
        assert child.stdin
        assert child.stdout
        try:
            with suppress(ProcessLookupError, BrokenPipeError):  # it has died already
                os.setpriority(os.PRIO_PROCESS, child.pid, _NICENESS)
                child.stdin.write(order.as_line())
            yield child, child.stdout
        finally:
            child.kill()


def as_child() -> None:
    order = Order.from_line(sys.stdin.buffer.readline())
    threading.Thread(target=_die_with_server, daemon=True).start()
    told_at, told_stage = -math.inf, ""

    def tell(*message: object) -> None:
        os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")

    def tell_progress(step: progress.Progress) -> None:
        nonlocal told_at, told_stage
        if step.stage != told_stage or time.monotonic() > told_at + TICK:
            told_at, told_stage = time.monotonic(), step.stage
            tell("progress", step.stage, int(step.done), int(step.total))

    try:
        with progress.watching(tell_progress):
            here(order)
    except FacebitsError as error:
        tell("refused", type(error).__name__, str(error))
    except Exception as error:
        tell("fault", fault_of(error))
    else:
        tell("done")


def _die_with_server() -> None:
    """The kernel closes the server's end of the pipe however the server ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
