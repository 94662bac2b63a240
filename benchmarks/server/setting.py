"""The gallery, the server and the callers that every part uses."""

import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from facebits import Client, Embedder, Gallery, Key
from facebits.synthetic import Population

FACES_A_PERSON = 4
PROBES = 1024
KEY = Key(bytes(32))


class Corpus:
    """Made-up people, every other one with a subject. Half of the probes are strangers."""

    def __init__(self, faces: int, work: Path, threads: int) -> None:
        self.faces, self.threads, self.folder = faces, threads, work / str(faces)
        self.root = self.folder / "root"
        self.people = np.arange(faces) // FACES_A_PERSON
        self.population = Population(faces // FACES_A_PERSON + PROBES)
        self.probed = np.arange(PROBES) + np.arange(PROBES) % 2 * (faces // FACES_A_PERSON)
        self.probes = self.population.faces(self.probed)
        if not (self.folder / "codes.npy").exists():
            self._build()
        self.embedder = Embedder.load(self.folder / "embedder.safetensors")
        self.codes = np.load(self.folder / "codes.npy", mmap_mode="r")
        self.probe_codes = self.embedder.encode(self.probes)

    def ids(self) -> list[str]:
        return [f"face-{row}" for row in range(self.faces)]

    def subjects(self) -> list[str | None]:
        return [subject_of(person) for person in self.people.tolist()]

    @contextmanager
    def copy(self, name: str) -> Iterator[str]:
        """A gallery that may be changed."""
        shutil.rmtree(self.root / name, ignore_errors=True)
        shutil.copytree(self.root / "people", self.root / name)
        try:
            yield name
        finally:
            shutil.rmtree(self.root / name)

    def _build(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        embeddings = self.population.faces(self.people)
        embedder = Embedder.fit(embeddings[:20_000])
        codes, ids, subjects = embedder.encode(embeddings), self.ids(), self.subjects()
        for name, key in ("people", None), ("keyed", KEY):
            with Gallery.create(self.root / name, embedder, key) as gallery:
                gallery.add(ids, codes=codes, subjects=subjects)
                gallery.identify(embeddings=self.probes[0])  # which stores the survey
        embedder.save(self.folder / "embedder.safetensors")
        np.save(self.folder / "codes.npy", codes)


def subject_of(person: int) -> str | None:
    return f"person-{person}" if person % 4 < 2 else None


class Served(NamedTuple):
    address: str
    process: psutil.Process


@contextmanager
def started(*command: object) -> Iterator[Served]:
    """A server that prints its address at the end of its first line."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Served(server.stdout.readline().split()[-1], psutil.Process(server.pid))
        finally:
            server.terminate()


@contextmanager
def serving(root: Path, threads: int) -> Iterator[tuple[Client, Served]]:
    """Its client does not retry, so that no refusal is hidden."""
    command = Path(sys.executable), "-m", "facebits", "serve", root, "--log-level", "warning"
    with (
        started(*command, "--listen", "127.0.0.1:0", "--threads", threads) as served,
        Client(served.address, retry_seconds=0) as client,
    ):
        yield client, served


class Latencies(NamedTuple):
    seconds: np.ndarray  # of each call
    took: float  # all of them

    @property
    def rate(self) -> float:
        return len(self.seconds) / self.took

    def ms(self, percentile: float) -> float:
        return 1000 * float(np.percentile(self.seconds, percentile))

    def plus(self, more: "Latencies") -> "Latencies":
        return Latencies(np.concatenate([self.seconds, more.seconds]), self.took + more.took)


def calling(
    call: Callable[[int], object], callers: int, seconds: float, pause: float = 0
) -> Latencies:
    """Each caller is a thread that makes a call, with a probe's number, when its last is done."""
    ready = threading.Barrier(callers)

    def caller(number: int) -> list[float]:
        ready.wait()
        times, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            call((37 * number + len(times)) % PROBES)
            times.append(time.perf_counter() - start)
            if pause:
                time.sleep(pause)
        return times

    start = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        times = np.concatenate(list(pool.map(caller, range(callers))))
    return Latencies(times, time.perf_counter() - start)


@contextmanager
def sampling_memory(process: psutil.Process, every: float) -> Iterator[list[float]]:
    """Yields a list that fills with the process's megabytes, less the files that it maps."""

    def megabytes() -> float:
        memory = process.memory_info()
        return (memory.rss - memory.shared) / 1e6

    samples, done = [megabytes()], threading.Event()

    def sample() -> None:
        while not done.wait(every):
            samples.append(megabytes())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()
