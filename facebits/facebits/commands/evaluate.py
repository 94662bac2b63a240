from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import (
    count,
    print_json,
    print_line,
    print_table,
    progress,
    replacing,
    say,
)
from facebits_core.errors import InputError

if TYPE_CHECKING:
    from facebits.commands.reading import Reading
    from facebits_embedder.embedder import Embedder
    from facebits_trainer.evaluation.evaluating import Evaluation
    from facebits_trainer.labelled import Labelled


@click.command()
@click.argument("source", type=options.PATH)
@click.option(
    "--embedder",
    "named",
    multiple=True,
    metavar="default|FILE",
    help="An embedder to measure; repeat it to compare several.  [default: default]",
)
@click.option(
    "--bits",
    "lengths",
    type=int,
    multiple=True,
    metavar="N",
    help="A length of the default embedder to measure; may be repeated.  [default: 1024]",
)
@click.option(
    "--pairs",
    type=options.PATH,
    metavar="FILE",
    help="LFW's pairs.txt, or a file like it.  [default: balanced pairs are drawn]",
)
@click.option(
    "--groups",
    type=options.PATH,
    metavar="FILE.csv",
    help="Columns subject, and group, set (development or evaluation) or both.",
)
@click.option("--aligned", is_flag=True, help="The photos are aligned crops already.")
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE.json",
    callback=options.ending_in(".json"),
    help="Write every figure and curve.",
)
@click.option(
    "--report",
    type=options.PATH,
    metavar="FILE.html",
    callback=options.ending_in(".html"),
    help="Write a page with the tables and plots.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=100),
    default=40_000,
    metavar="N",
    help="Of a larger set, use this many faces.",
)
@click.option(
    "--key-trials",
    type=click.IntRange(0, 10_000_000),
    default=250_000,
    metavar="N",
    help="Pairs of each kind for the analysis of keys; 0 leaves it out.",
)
@click.option(
    "--block",
    type=click.IntRange(1, 1 << 14),
    default=1,
    metavar="BITS",
    help="The block size of the two-part shuffle in that analysis.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="For all draws.")
@options.models
@options.threads
@options.as_json
def evaluate(
    source: Path,
    named: tuple[str, ...],
    lengths: tuple[int, ...],
    pairs: Path | None,
    groups: Path | None,
    aligned: bool,
    out: Path | None,
    report: Path | None,
    sample: int,
    key_trials: int,
    block: int,
    seed: int,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Measure embedders on labelled faces, beside the floats.

    SOURCE is a folder with one folder of photos a person, or a .npz file with embeddings and
    subjects. Use people whom the embedders were not made from.
    """
    from facebits.commands.reading import Reading
    from facebits_trainer.evaluation import evaluating
    from facebits_trainer.evaluation.plan import make_plan
    from facebits_trainer.evaluation.protocol_files import locate_pairs, read_groups, read_pairs

    embedders, reading = _embedders(named, lengths), Reading()
    named_pairs = read_pairs(pairs) if pairs else None
    members = read_groups(groups) if groups else None
    with ExitStack() as outputs:
        json_file, html_file = (
            outputs.enter_context(replacing(path)) if path else None for path in (out, report)
        )
        faces = _read_faces(source, embedders, aligned, models, threads, reading)
        if faces.model is None and not named:
            raise InputError(
                f"{source} does not say which face model made it. If it was SFace, add --embedder "
                "default. Otherwise make an embedder with facebits fit, and add --embedder FILE."
            )
        located = None
        if named_pairs is not None:
            located, missing = locate_pairs(named_pairs, faces.ids.tolist())
            for photo in missing:
                reading.skip(f"the pairs with {photo}: it is not among the faces.")
        if groups and members:
            _compare_subjects(groups, set(members), faces)
        plan = make_plan(faces, located, members, sample, seed)
        with progress("Measuring embedders", len(embedders)) as advance:
            evaluation = evaluating.evaluate(plan, embedders, key_trials, block, advance)
        if json_file:
            json_file.write(json.dumps(asdict(evaluation), allow_nan=False).encode() + b"\n")
        if html_file:
            from facebits_trainer.evaluation.report import render_report

            html_file.write(render_report(evaluation))
    if as_json:
        print_json([asdict(evaluation)])
    else:
        _print_tables(evaluation)
    reading.finish()


def _embedders(named: tuple[str, ...], lengths: tuple[int, ...]) -> dict[str, Embedder]:
    from facebits_embedder.embedder import Embedder

    if lengths and named and "default" not in named:
        raise click.UsageError("--bits is for the default embedder. Add --embedder default.")
    embedders: dict[str, Embedder] = {}
    for name in named or ["default"]:
        if name == "default":
            defaults = map(Embedder.default, lengths) if lengths else [Embedder.default()]
            embedders |= {f"default-{each.bits}": each for each in defaults}
        else:
            embedders[name] = Embedder.load(name)
    if len(made_for := {each.model for each in embedders.values() if each.model}) > 1:
        raise InputError(
            f"The embedders are for different face models ({', '.join(sorted(made_for))}). "
            "Evaluate each model's in a run of their own."
        )
    return embedders


def _read_faces(
    source: Path,
    embedders: dict[str, Embedder],
    aligned: bool,
    models: Path | None,
    threads: int,
    reading: Reading,
) -> Labelled:
    from facebits_embedder.face_models import FaceModel, face_model_of
    from facebits_trainer.labelled import read_labelled

    def face_model() -> FaceModel:
        for embedder in embedders.values():
            if embedder.model:
                return face_model_of(embedder, models)
        raise InputError(
            f"{source} holds photos, but the embedder does not say which face model it is for. "
            "Give that model's embeddings of them in a .npz file."
        )

    return read_labelled(source, face_model, threads, aligned=aligned, watch=reading.batches)


def _compare_subjects(groups: Path, listed: set[str], faces: Labelled) -> None:
    present = set(faces.subjects.tolist())
    if not listed & present:
        raise InputError(
            f'{groups} lists none of the subjects of {faces.name}: it has "{min(listed)}", and '
            f'they are like "{min(present)}". Spell them alike.'
        )
    for others, fault in (
        (listed - present, f"that {faces.name} lacks"),
        (present - listed, "missing, and so in no group"),
    ):
        if others:
            say(
                f'Note: {groups}: {count(len(others), "subject")} {fault}, such as "{min(others)}".'
            )


def _print_tables(evaluation: Evaluation) -> None:
    from facebits_trainer.evaluation.tables import code_tables, key_tables, rate_tables, summary

    print_line(summary(evaluation))
    for table in rate_tables(evaluation) + code_tables(evaluation) + key_tables(evaluation):
        print_line()
        print_line(f"{table.title}. {table.note}")
        print_table(table.headings, table.rows)
