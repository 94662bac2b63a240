"""Mixed load for a long time: searches, writes, a purge and clustering jobs, all checked."""

import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.server.oracle import K, Oracle, Passing, WrongAnswerError, require
from benchmarks.server.setting import PROBES, Corpus, sampling_memory, serving
from facebits import FacebitsError
from facebits.commands.output import print_table
from facebits_indexer.cluster_scores import pairwise_f

_READERS = 16
_WRITES = 0.1  # of the calls
_KEPT = 50  # adds that each writer leaves in before it removes the oldest
_MAX_GROWTH = 1.05  # of memory, from the second fifth of the run to the last
_LEAST_F = 0.7  # the subjects alone give 0.67


class _Traffic:
    def __init__(self, corpus: Corpus, gallery) -> None:
        self.corpus, self.gallery, self.oracle = corpus, gallery, Oracle(corpus)
        self.done, self._has_clustered = threading.Event(), False
        self.calls: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self._numbers, self._lock = itertools.count(), threading.Lock()

    def repeat(self, step: Callable, rate: float, seed: int) -> None:
        """`step` returns what it did. Pauses are random, so that calls sometimes come together."""
        random = np.random.default_rng(seed)
        while not self.done.wait(random.exponential(1 / rate)):
            self.attempt(partial(step, random))

    def attempt(self, step: Callable[[], str]) -> None:
        try:
            self.calls[step()] += 1
        except (FacebitsError, WrongAnswerError) as error:
            self.faults[f"{type(error).__name__}: {error}"] += 1

    def read(self, random: np.random.Generator) -> str:
        probes = random.integers(PROBES, size=32 if random.random() < 0.02 else 1)
        ask = random.choice([self._search, self._identify_codes, self._identify_embeddings])
        return f"{ask(probes)}, {len(probes)} at once"

    def write(self, mine: deque[list[Passing]], random: np.random.Generator) -> str:
        if len(mine) > _KEPT:
            faces = mine.popleft()
            _stamp(faces, "removing")
            removed = self.gallery.remove([face.id for face in faces])
            _stamp(faces, "removed")
            require(removed == len(faces), "a face was lost")
            return "remove"
        # New faces of people who are being searched for, so that they change the answers.
        probes = random.integers(PROBES, size=8)
        with self._lock:
            embeddings = self.corpus.population.faces(self.corpus.probed[probes])
        names = [f"new-{next(self._numbers)}" for _ in probes]
        codes, now = self.corpus.embedder.encode(embeddings), time.monotonic_ns()
        faces = [Passing(n, f"of-{n}", code, now) for n, code in zip(names, codes, strict=True)]
        self.oracle.expect(faces)
        self.gallery.add(names, embeddings=embeddings, subjects=[face.subject for face in faces])
        _stamp(faces, "added")
        mine.append(faces)
        self._search(probes[:1])  # which must see the write
        return "add, then search"

    def cluster(self) -> str:
        job = self.gallery.start_cluster()
        while job.status().finished is None:
            time.sleep(1)
            if self.done.is_set() and self._has_clustered:
                job.delete()
                return "clustering job, cancelled at the end"
        self._has_clustered = True
        groups = job.result()
        job.delete()
        old = [place for place, id_ in enumerate(groups.ids) if id_.startswith("face-")]
        require([groups.ids[place] for place in old] == self.corpus.ids(), "not each face once")
        f = pairwise_f(groups.labels[old], self.corpus.people)
        require(f >= _LEAST_F, f"clusters have a pairwise F of {f:.3f}")
        return f"clustering job, pairwise F {f:.2f}"

    def purge(self) -> str:
        self.gallery.purge()
        return "purge"

    def maintain(self, pause: float) -> None:
        while not self.done.is_set():
            self.attempt(self.cluster)
            self.attempt(self.purge)
            self.done.wait(pause)

    def _search(self, probes: np.ndarray) -> str:
        found, span = _timed(self.gallery.search, codes=self.corpus.probe_codes[probes], k=K)
        for probe, ids, distances in zip(probes, found.ids, found.distances, strict=True):
            self.oracle.check_nearest(probe, ids, distances.tolist(), span)
        return "search"

    def _identify_codes(self, probes: np.ndarray) -> str:
        who, span = _timed(self.gallery.identify, codes=self.corpus.probe_codes[probes])
        for probe, named, best in zip(probes, who.subjects, who.candidates, strict=True):
            self.oracle.check_identified(probe, named, best, best[0].distance <= who.radius, span)
            self.oracle.check_none_nearer(probe, best[0].distance, who.radius, span)
        return "identify codes"

    def _identify_embeddings(self, probes: np.ndarray) -> str:
        who, span = _timed(self.gallery.identify, embeddings=self.corpus.probes[probes])
        for probe, named, best in zip(probes, who.subjects, who.candidates, strict=True):
            self.oracle.check_identified(probe, named, best, best[0].score >= who.threshold, span)
        return "identify embeddings"


def measure(corpus: Corpus, minutes: float, rate: float) -> None:
    """It goes on past its time if no clustering job has ended by then."""
    with corpus.copy("soaked") as name, serving(corpus.root, corpus.threads) as (client, server):
        traffic = _Traffic(corpus, client.gallery(name))
        steps = [(traffic.read, rate * (1 - _WRITES) / _READERS)] * _READERS
        steps += [(partial(traffic.write, deque()), rate * _WRITES / 2) for _ in range(2)]
        with ThreadPoolExecutor(len(steps) + 1) as pool:
            work = [pool.submit(traffic.repeat, *step, seed) for seed, step in enumerate(steps)]
            work.append(pool.submit(traffic.maintain, 60 * minutes / 10))
            try:
                with sampling_memory(server.process, 0.5) as memory:
                    time.sleep(60 * minutes)
            finally:
                traffic.done.set()
        for each in work:
            each.result()

    print_table(["Calls", "Count"], [[what, f"{n:,}"] for what, n in sorted(traffic.calls.items())])
    fifths = [float(np.median(part)) for part in np.array_split(memory, 5)]
    print("The server's median megabytes, by fifths of the run:", *map(round, fifths))
    print(f"Its peak: {max(memory):,.0f}. Errors and wrong answers: {dict(traffic.faults) or 0}")
    if traffic.faults or fifths[-1] > _MAX_GROWTH * fifths[1]:
        raise SystemExit("The soak failed.")


def _timed(call: Callable, **arguments: object) -> tuple[object, range]:
    start = time.monotonic_ns()
    answer = call(**arguments)
    return answer, range(start, time.monotonic_ns())


def _stamp(faces: list[Passing], event: str) -> None:
    for face in faces:
        setattr(face, event, time.monotonic_ns())
