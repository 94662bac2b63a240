"""The whole job on synthetic people, through a real server and client, and how it went."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facebits.synthetic import Population
from facebits_client.client import Client
from facebits_embedder.embedder import Embedder
from facebits_indexer.cluster_scores import bcubed_f, pairwise_f
from facebits_server.server import Server

FACES_A_PERSON = 4  # on average
PROBES = 2000  # of known people, and as many of strangers
FPIR = 0.01  # the default of 0.001 would take ten times the strangers to measure
_FITTED_ON = 5000  # faces of as many people, who are neither in the gallery nor probes
_SINGLE_CALLS = 50


@dataclass(frozen=True)
class Report:
    faces: int
    people: int
    bits: int
    index_seconds: float
    probes_of_each_kind: int
    fpir_asked: float
    threshold: float
    rank_1: float  # share of known people's probes whose first candidate is right
    named_rightly: float  # share of them that also passed the threshold
    named_wrongly: float
    strangers_matched: float
    probes_per_second: float
    single_probe_seconds: float  # median
    clusters: int
    pairwise_f: float
    bcubed_f: float
    cluster_seconds: float


def demonstrate(
    faces: int, threads: int, stage: Callable[[str], AbstractContextManager[object]]
) -> Report:
    """`stage` is entered around each step, with its description."""
    seconds: dict[str, float] = {}

    @contextmanager
    def step(name: str, description: str) -> Iterator[None]:
        with stage(description):
            start = time.perf_counter()
            yield
            seconds[name] = time.perf_counter() - start

    with step("make", f"Making {faces:,} synthetic embeddings, and fitting an embedder"):
        random = np.random.default_rng(0)
        people = max(1, faces // FACES_A_PERSON)
        population = Population(people + PROBES + _FITTED_ON)
        owners = np.concatenate([np.arange(people), random.integers(people, size=faces - people)])
        known = random.integers(people, size=PROBES)
        stored = population.faces(owners)
        probes = population.faces(np.concatenate([known, people + np.arange(PROBES)]))
        embedder = Embedder.fit(population.faces(people + PROBES + np.arange(_FITTED_ON)))
        names = np.array([f"person-{person}" for person in range(people)], object)
        ids = [f"face-{face}" for face in range(faces)]

    with (
        tempfile.TemporaryDirectory(prefix="facebits-demo-") as root,
        Server(Path(root), "127.0.0.1:0", threads=threads) as server,
        Client(server.address) as client,
    ):
        gallery = client.create_gallery("demo", embedder)
        with step("index", f"Indexing them through the server at {server.address}"):
            gallery.add(ids, embeddings=stored, subjects=names[owners])
        with step("warm", "Loading the search kernels (the first run compiles them)"):
            gallery.identify(embeddings=probes[:100], fpir=FPIR)
        with step("identify", f"Identifying {PROBES:,} known people and {PROBES:,} strangers"):
            result = gallery.identify(embeddings=probes, fpir=FPIR)
        # Only an exact search is sure to list a nearest person who did not pass the threshold.
        nearest = gallery.identify(embeddings=probes[:PROBES], k=1, method="exact").candidates
        single_seconds = []
        for probe in probes[:_SINGLE_CALLS]:
            start = time.perf_counter()
            gallery.identify(embeddings=probe, fpir=FPIR)
            single_seconds.append(time.perf_counter() - start)
        with step("cluster", "Clustering, without looking at the names"):
            groups = gallery.cluster()

    named = np.array(result.subjects, object)
    matched = np.array([subject is not None for subject in result.subjects])
    first = np.array([candidates[0].subject for candidates in nearest], object)
    right = named[:PROBES] == names[known]
    owner_of = dict(zip(ids, owners.tolist(), strict=True))
    truth = [owner_of[face] for face in groups.ids]
    return Report(
        faces=faces,
        people=people,
        bits=embedder.bits,
        index_seconds=seconds["index"],
        probes_of_each_kind=PROBES,
        fpir_asked=FPIR,
        threshold=result.threshold,
        rank_1=float(np.mean(first == names[known])),
        named_rightly=float(right.mean()),
        named_wrongly=float(np.mean(matched[:PROBES] & ~right)),
        strangers_matched=float(matched[PROBES:].mean()),
        probes_per_second=len(probes) / seconds["identify"],
        single_probe_seconds=statistics.median(single_seconds),
        clusters=len(np.unique(groups.labels)),
        pairwise_f=pairwise_f(groups.labels, truth),
        bcubed_f=bcubed_f(groups.labels, truth),
        cluster_seconds=seconds["cluster"],
    )
