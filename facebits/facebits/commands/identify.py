from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facebits.commands import options, probe_options
from facebits.commands.output import (
    CANDIDATE_HEADINGS,
    Cell,
    cells_of,
    count,
    print_json,
    print_table,
    say,
)

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_core.results import Candidate, Identification
    from facebits_indexer.places import Place

# Two photos of one person mostly score lower: re-scored, and by Hamming distance.
_COPY_SCORES = {True: 0.83, False: 0.65}


@click.command()
@options.gallery
@probe_options.probes
@probe_options.fpir
@probe_options.threshold
@probe_options.radius
@click.option(
    "-k",
    type=click.IntRange(min=1),
    metavar="N",
    help="Candidates a probe.  [default: 1, or 5 with --json]",
)
@click.option(
    "--method",
    type=click.Choice(["auto", *probe_options.METHODS]),
    default="auto",
    help="How to search.",
)
@probe_options.stored
@click.option(
    "--faces",
    type=click.Choice(["main", "all"]),
    help="Which faces a photo gives.  [default: main, or all with --annotate]",
)
@click.option(
    "--annotate",
    type=options.PATH,
    metavar="FOLDER",
    help="Draw each photo's boxes and names into FOLDER/NAME.faces.jpg.",
)
@options.key
@options.models
@options.device
@options.threads
@options.ray
@options.as_json
def identify(
    gallery_path: Place,
    probes: tuple[str, ...],
    fpir: float | None,
    threshold: float | None,
    radius: int | None,
    k: int | None,
    method: str,
    stored: bool,
    faces: str | None,
    annotate: Path | None,
    key: Key | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Say who each probe shows, or that it is nobody.

    A PROBE is a photo, a folder of photos, or a file of embeddings or codes.
    """
    from facebits.commands.groups import identify_groups
    from facebits.commands.probes import ProbeReading

    all_faces = faces == "all" or annotate is not None
    if all_faces and (stored or faces == "main"):
        raise click.UsageError("--faces all and --annotate are for every face of photos.")
    settings = probe_options.demand("fpir", fpir, threshold, radius)
    settings |= {"k": k or (5 if as_json else 1), "method": method}
    rows: list[list[Cell]] = []
    named = 0
    with gallery_path.open(key, models=models, threads=threads) as gallery:
        reading = ProbeReading(gallery, models, threads)
        answers: Iterator[tuple[list[str], Identification]]
        if all_faces:
            ask = partial(gallery.identify_group, annotate=annotate is not None, **settings)
            answers = identify_groups(ask, reading, probes, annotate, threads)
        else:
            batches = reading.probes(probes, stored=stored)
            answers = ((names, gallery.identify(**given, **settings)) for names, given in batches)
        for names, result in answers:
            named += len(result.subjects) - result.subjects.count(None)
            if as_json:
                print_json(_records(names, result))
            else:
                rows += _rows(names, result)
    if (
        threshold is None
        and radius is None
        and _COPY_SCORES[result.rescored] < result.threshold <= 1
    ):
        say(
            "Note: at this false-alarm rate, only near copies of a stored face can pass. If many "
            "faces without a subject show one person, give them that subject."
        )
    if not as_json:
        print_table(["Probe", *["Box"] * all_faces, "Subject", *CANDIDATE_HEADINGS], rows)
        passing = f"Scores from {result.threshold:.4f} pass" if result.threshold <= 1 else ""
        say(f"Named {named:,} of {count(reading.faces, 'probe')}. {passing or 'None can pass'}.")
    reading.finish()


def _answers(
    probes: list[str], result: Identification
) -> Iterator[tuple[dict[str, Any], list[Candidate]]]:
    from facebits_core.results import GroupPhoto

    for place, probe in enumerate(probes):
        usable = place < len(result.subjects)
        answer: dict[str, Any] = {"probe": probe}
        if isinstance(result, GroupPhoto):
            box, reason = (
                (result.boxes[place], None)
                if usable
                else result.turned_away[place - len(result.boxes)]
            )
            answer |= {"box": box._asdict(), "turned_away": reason}
        answer["subject"] = result.subjects[place] if usable else None
        yield answer, result.candidates[place] if usable else []


def _records(probes: list[str], result: Identification) -> Iterator[dict[str, object]]:
    for answer, candidates in _answers(probes, result):
        yield answer | {
            "candidates": [candidate._asdict() for candidate in candidates],
            "threshold": result.threshold,
            "rescored": result.rescored,
        }


def _rows(probes: list[str], result: Identification) -> Iterator[list[Cell]]:
    for answer, candidates in _answers(probes, result):
        box = ["{width}x{height}+{x}+{y}".format_map(answer["box"])] if "box" in answer else []
        unnamed = "(turned away)" if answer.get("turned_away") else "(nobody)"
        cells = [answer["probe"], *box, answer["subject"] or unnamed]
        if not candidates:
            yield [*cells, *[""] * len(CANDIDATE_HEADINGS)]
        for candidate in candidates:
            yield [*cells, *cells_of(candidate)]
            cells = [""] * len(cells)
