from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options, protocols
from facebits.commands.output import print_json, print_line, progress
from facebits_core.errors import InputError
from facebits_core.files import replacing

if TYPE_CHECKING:
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.reading import Reading
    from facebits_embedder.embedder import Embedder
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
@protocols.pairs
@protocols.groups
@options.aligned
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
@options.model
@options.alignment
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
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Measure embedders on labelled faces, beside the floats.

    SOURCE is a folder with one folder of photos a person, or a file with embeddings and
    subjects. Use people whom the embedders were not made from.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.reading import Reading
    from facebits_trainer.evaluation import evaluating
    from facebits_trainer.evaluation.plan import make_plan
    from facebits_trainer.evaluation.tables import all_tables, summary

    embedders, reading = _embedders(named, lengths, model), Reading()
    files = protocols.ProtocolFiles(pairs, groups, reading)
    with ExitStack() as outputs:
        json_file, html_file = (
            outputs.enter_context(replacing(path)) if path else None for path in (out, report)
        )
        choice = ModelChoice(model, alignment, models)
        faces = _read_faces(source, embedders, aligned, choice, threads, reading)
        if faces.model is None and not named:
            raise InputError(
                f"{source} does not say which face model made it. If it was SFace, add --model "
                "sface. Otherwise make an embedder with facebits fit, and add --embedder FILE."
            )
        if not named and faces.model != model:  # only now is the model known
            embedders = _embedders(named, lengths, faces.model)
        plan = make_plan(faces, files.pairs_among(faces), files.members_among(faces), sample, seed)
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
        print_line(summary(evaluation))
        protocols.print_tables(all_tables(evaluation))
    reading.finish()


def _embedders(
    named: tuple[str, ...], lengths: tuple[int, ...], model: str | None
) -> dict[str, Embedder]:
    from facebits_embedder.embedder import Embedder
    from facebits_embedder.face_models import DLIB_MODEL, dlib_embedder

    if model == DLIB_MODEL and not named and not lengths:
        return {DLIB_MODEL: dlib_embedder()}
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
    choice: ModelChoice,
    threads: int,
    reading: Reading,
) -> Labelled:
    from facebits_embedder.face_models import FaceModel
    from facebits_trainer.evaluation.evaluating import require_fitting
    from facebits_trainer.labelled import read_labelled

    def face_model() -> FaceModel:
        known = next((each for each in embedders.values() if each.model), None)
        if known is None and choice.model is None:
            raise InputError(
                f"{source} holds photos, but the embedder does not say which face model it is "
                "for. Name that with --model, or give its embeddings in a .npz file."
            )
        model = choice.load(known)
        for name, embedder in embedders.items():  # now, since embedding may take hours
            require_fitting(str(source), model.dimensions, model.name, name, embedder)
        return model

    return read_labelled(
        source,
        face_model,
        threads,
        aligned=aligned,
        watch=reading.batches,
        array_source=choice.array_source,
    )
