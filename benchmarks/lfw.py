"""Open-set identification and clustering of the LFW photos, through the command line and gRPC.

    python benchmarks/lfw.py LFW_FOLDER [--people N]

The gallery is the first photo of everyone with two or more. Mated probes are their next five
photos at most, and strangers are the people with one photo.
"""

import csv
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

import click
import numpy as np

from facebits import Client
from facebits_core.results import Identification
from facebits_indexer.cluster_scores import bcubed_f, pairwise_f

FACEBITS = [sys.executable, "-m", "facebits"]
RANK_ONE_TARGET = 0.973
MAX_REFUSED = 0.001  # of the photos, as too poor to recognise
FPIRS = (0.001, 0.01, 0.1)
PHOTOS_OVER_GRPC = 300

Answer = dict[str, Any]  # one line of `facebits identify --json`


def facebits(*arguments: object) -> str:
    """Exit code 3 is let through: a skipped photo counts against the figures below."""
    ran = subprocess.run([*FACEBITS, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    if ran.returncode not in (0, 3):
        raise click.ClickException(f"facebits {arguments[0]} ended with {ran.returncode}.")
    return ran.stdout


def identify(gallery: Path, probes: Path, fpir: float) -> dict[str, Answer]:
    """Answers by `person/photo`."""
    lines = facebits("identify", gallery, probes, "--fpir", fpir, "--json").splitlines()
    return {"/".join(PurePath(each["probe"]).parts[-2:]): each for each in map(json.loads, lines)}


def person(photo: str) -> str:
    return photo.partition("/")[0]


def copy(lfw: Path, photos: list[str], folder: Path) -> Path:
    for photo in photos:
        (folder / person(photo)).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(lfw / photo, folder / photo)
    return folder


@contextmanager
def timed(what: str, photos: int) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    print(f"{what}: {photos:,} photos in {seconds:.1f} s, {photos / seconds:.0f} a second")


@contextmanager
def served(root: Path) -> Iterator[str]:
    command = [*FACEBITS, "serve", str(root), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not server.stdout or not (announcement := server.stdout.readline()):
                raise click.ClickException("facebits serve did not start.")
            yield announcement.split()[-1]
        finally:
            server.terminate()


def agreeing(probes: list[str], result: Identification, answers: dict[str, Answer]) -> int:
    """How many probes got the same subject, candidates and distances as on the command line."""
    return sum(
        subject == answers[probe]["subject"]
        and [each._asdict() for each in candidates] == answers[probe]["candidates"]
        for probe, subject, candidates in zip(
            probes, result.subjects, result.candidates, strict=True
        )
    )


def measure_identification(lfw: Path, people: list[list[str]], embedded: Path) -> bool:
    enrolled = [photos[0] for photos in people if len(photos) > 1]
    mated = [photo for photos in people for photo in photos[1:6]]
    strangers = [photos[0] for photos in people if len(photos) == 1]
    if not mated or not strangers:
        raise click.UsageError("These people give no mated probe or no stranger; take more.")
    print(f"{len(enrolled):,} enrolled, {len(mated):,} mated probes, {len(strangers):,} strangers")
    enrolment = copy(lfw, enrolled, embedded.with_name("enrolment"))
    probes = copy(lfw, mated, embedded.with_name("probes"))
    gallery = embedded.with_name("root") / "lfw"

    with timed("index", len(enrolled)):
        facebits("index", enrolment, gallery, "--subjects", "folders", "--embedder", "default")
    with timed("identify", len(mated)):
        answers = identify(gallery, probes, FPIRS[0])
    best = {probe: answer["candidates"][0]["subject"] for probe, answer in answers.items()}
    rank_one = sum(best.get(probe) == person(probe) for probe in mated) / len(mated)
    print(f"rank-1: {rank_one:.2%} (target {RANK_ONE_TARGET:.1%})")

    for fpir in FPIRS:
        found = identify(gallery, embedded, fpir)
        named = {probe: answer["subject"] for probe, answer in found.items()}
        missed = sum(named.get(probe) != person(probe) for probe in mated)
        alarms = sum(named.get(probe) is not None for probe in strangers)
        print(
            f"asked for FPIR {fpir:.1%}: threshold {next(iter(found.values()))['threshold']}, "
            f"FPIR {alarms / len(strangers):.2%} ({alarms:,}), FNIR {missed / len(mated):.2%}"
        )
    return same_over_grpc(lfw, gallery, embedded, answers) and rank_one >= RANK_ONE_TARGET


def same_over_grpc(lfw: Path, gallery: Path, embedded: Path, answers: dict[str, Answer]) -> bool:
    arrays = np.load(embedded)
    wanted = np.isin(arrays["ids"], list(answers))
    probes, embeddings = arrays["ids"][wanted].tolist(), arrays["embeddings"][wanted]
    some = random.Random(0).sample(probes, min(PHOTOS_OVER_GRPC, len(probes)))
    with served(gallery.parent) as address, Client(address) as client:
        remote = client.gallery(gallery.name)
        from_embeddings = remote.identify(embeddings=embeddings, fpir=FPIRS[0])
        images = [(lfw / probe).read_bytes() for probe in some]
        from_photos = remote.identify(images=images, fpir=FPIRS[0])
    same = agreeing(probes, from_embeddings, answers), agreeing(some, from_photos, answers)
    print(
        f"the same answer over gRPC: {same[0]:,} of {len(answers):,} embeddings, "
        f"{same[1]:,} of {len(some):,} photos"
    )
    return same == (len(answers), len(some))


def measure_clustering(people: list[list[str]], embedded: Path) -> bool:
    """Only main faces have a known person. The gallery is told no subjects."""
    photos, scratch = sum(map(len, people)), embedded.parent
    with timed("index embeddings", photos):
        facebits("index", embedded, scratch / "unlabelled")
    with timed("cluster", photos):
        facebits("cluster", scratch / "unlabelled", "--out", scratch / "clusters.csv")
    with (scratch / "clusters.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    labels, truth = [row["cluster"] for row in rows], [person(row["id"]) for row in rows]
    print(
        f"{len(rows):,} faces of {len(people):,} people in {len(set(labels)):,} clusters: "
        f"pairwise F {pairwise_f(labels, truth):.2%}, BCubed F {bcubed_f(labels, truth):.2%}"
    )
    return len(rows) >= (1 - MAX_REFUSED) * photos


@click.command()
@click.argument("lfw", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--people", type=click.IntRange(min=1), help="Use a seeded sample of this many.")
def main(lfw: Path, people: int | None) -> None:
    """LFW holds one folder a person. The exit code is 1 if a target or a check is missed."""
    folders = sorted(folder for folder in lfw.iterdir() if folder.is_dir())
    if people:
        folders = sorted(random.Random(0).sample(folders, min(people, len(folders))))
    photos = [
        sorted(f"{folder.name}/{photo.name}" for photo in folder.glob("*.jpg"))
        for folder in folders
    ]
    with tempfile.TemporaryDirectory() as scratch:
        everyone, embedded = list(chain.from_iterable(photos)), Path(scratch, "everyone.npz")
        folder = copy(lfw, everyone, Path(scratch, "everyone"))
        with timed("embed", len(everyone)):
            facebits("embed", folder, embedded, "--faces", "main")
        identified = measure_identification(lfw, photos, embedded)
        clustered = measure_clustering(photos, embedded)
    sys.exit(0 if identified and clustered else 1)


if __name__ == "__main__":
    main()
