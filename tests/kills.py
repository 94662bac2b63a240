"""`python -m tests.kills KILLS`: kill -9 a writer at random moments, and look at what is left.

Each kill is aimed at one kind of change: by the clock, or at one of its operations on files, which
take too little time for the clock to find. Half the time this process has the gallery open
throughout, as a server would. It is always the next to write.
"""

import os
import select
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import nullcontext
from itertools import accumulate, count, product
from pathlib import Path

from facebits import Gallery
from tests.changes import KINDS, History


def main(kills, folder):
    history = History(folder / "gallery", folder / "backup", seed=0)
    now, spans = history.first, dict.fromkeys(product(KINDS, ["operations"]), 30)
    for kind in ["index", *KINDS]:  # also loads the kernels, so that no child has to
        change, start = history.draw(kind), time.perf_counter()
        history.make(change, now)
        now, spans[kind, "seconds"] = history.after(change, now), time.perf_counter() - start
    history.contents()

    killed, landed = Counter(), Counter()
    while killed.total() < kills:
        kind = min(KINDS, key=killed.__getitem__)
        plan = [history.draw(each) for each in ("add", "remove", kind)]
        states = list(
            accumulate(plan, lambda state, change: history.after(change, state), initial=now)
        )
        with Gallery.open(history.path) if history.random.integers(2) else nullcontext():
            before = _layout(history.path)
            unit = history.random.choice(["seconds", "operations"]).item()
            finished = _kill(
                history, plan, states, history.random.uniform(0, spans[kind, unit]), unit
            )
            spans[kind, unit] *= 0.8 if finished else 1.1  # aim at the whole of it, end included
            own = history.draw("add")
            history.make(own, states[-1] if history.key() == states[-1].key else states[-2])
        allowed = [history.after(own, state) for state in states[-1 if finished else -2 :]]
        now = history.contents()
        assert now in allowed, f"A killed {kind} left neither the old contents nor the new."
        left = _layout(history.path)
        _search_indexes(history.path, now)
        if not finished:
            killed[kind] += 1
            landed[kind] += now != allowed[0] or left != before
    for kind in KINDS:
        print(f"{kind}: {killed[kind]} kills, {landed[kind]} of them after it took effect")
    print(f"{killed.total()} kills lost nothing.")


def _kill(history, plan, states, after, unit):
    """Kill a writer that far into the plan's last change. True if it had finished by then."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with Gallery.open(history.path):  # so that the time goes to changes, not to opening
                for change, state in zip(plan, states, strict=False):
                    if change is plan[-1] and unit == "operations":
                        _die_after(after)
                    history.make(change, state)
                    os.write(writing, b".")
            signal.pause()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb", 0) as acknowledgements:
        for _ in plan[:-1]:
            assert acknowledgements.read(1)
        if unit == "seconds":
            time.sleep(after)
        else:
            select.select([acknowledgements], [], [])
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        return bool(acknowledgements.read(1))


def _die_after(operations):
    done, this = count(1), os.getpid()

    def watch(event, _):
        on_files = event.startswith(("open", "os.", "fcntl.")) and event != "os.kill"
        if on_files and next(done) > operations:
            os.kill(this, signal.SIGKILL)

    sys.addaudithook(watch)


def _layout(path):
    [generation] = path.glob("generation-*")
    with Gallery.open(path) as gallery:
        return generation, gallery.info().indexes


def _search_indexes(path, now):
    with Gallery.open(path, now.key, threads=1) as gallery:
        for index in gallery.info().indexes:
            id_ = next(iter(now.faces))
            found = gallery.search(codes=gallery.codes(id_), k=20, method=index.kind)
            assert len(found.ids[0]) == 20
            for name, distance in zip(found.ids[0], found.distances[0], strict=True):
                a, b = (int.from_bytes(now.faces[each][0]) for each in (name, id_))
                assert (a ^ b).bit_count() == distance


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]), Path(scratch))
