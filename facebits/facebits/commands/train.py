from __future__ import annotations

import tempfile
from dataclasses import replace as changed
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.extras import needing_train_extra
from facebits.commands.output import say
from facebits_core.errors import StorageError

if TYPE_CHECKING:
    from facebits_trainer.settings import Approach, Recipe


@click.command()
@click.argument("source", type=options.PATH)
@click.argument(
    "out", metavar="OUT.safetensors", type=options.PATH, callback=options.ending_in(".safetensors")
)
@click.option(
    "--approach",
    type=click.Choice(["frozen", "fine-tune", "end-to-end", "network"]),
    default="frozen",
    help="frozen: an auto-encoder on a face model's embeddings. fine-tune: with the network of "
    "--from. end-to-end: with a new nn4.small2. network: nn4.small2 alone, for --from.",
)
@click.option(
    "--recipe",
    type=click.Choice(["best", "full", "paper"]),
    help="For frozen. paper: the triplet loss alone. full: with losses that keep distances. "
    "best: full, or a simpler embedder if that does better.  [default: best]",
)
@click.option(
    "--from",
    "pretrained",
    type=options.PATH,
    metavar="FILE",
    help="An embedder whose face network to build on.",
)
@click.option(
    "--only",
    type=options.PATH,
    metavar="FILE.npz",
    help="Use just the faces that this file has, as clean wrote it.",
)
@options.aligned
@click.option(
    "--bits", type=click.IntRange(128, 4096), default=1024, metavar="N", help="The code length."
)
@click.option(
    "--epochs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Passes over the faces.  [default: 30, or fewer for frozen on a large set]",
)
@click.option(
    "--batch-size",
    type=click.IntRange(8, 4096),
    metavar="N",
    help="Faces a step.  [default: 256 for frozen, else 48]",
)
@click.option(
    "--learning-rate",
    type=options.SHARE,
    metavar="RATE",
    help="Adam's, at its peak.  [default: 0.0003 for fine-tune, else 0.001]",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="For all draws."
)
@options.device
@options.replace
@options.model
@options.alignment
@options.models
@options.threads
def train(
    source: Path,
    out: Path,
    approach: Approach,
    recipe: Recipe | None,
    pretrained: Path | None,
    only: Path | None,
    aligned: bool,
    bits: int,
    epochs: int | None,
    batch_size: int | None,
    learning_rate: float | None,
    seed: int,
    replace: bool,
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
) -> None:
    """Train an embedder on labelled faces.

    SOURCE is a folder with one folder of photos a person, or a file with embeddings and
    subjects. Some people are held out to validate on. If a run stops, repeat its command to
    resume it. Use the result with index --embedder OUT.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.training_input import TrainingInput
    from facebits.commands.training_output import Commentary, print_result
    from facebits_trainer.settings import Settings

    if bits % 8:
        raise click.BadParameter(f"{bits} is no multiple of 8.", param_hint="--bits")
    if approach != "frozen" and recipe not in (None, "paper"):
        raise click.UsageError(f"--recipe {recipe} is for --approach frozen.")
    choice = ModelChoice(model, alignment, models)
    given = TrainingInput(source, approach, choice, pretrained, only, aligned, threads)
    _require_place(out, replace)
    with needing_train_extra("facebits fit makes an embedder without it."):
        from facebits_trainer import training

    hardware = training.choose_device(None, threads)
    data = given.read()
    usual = Settings.usual(approach, len(data.subjects))
    settings = changed(
        usual,
        recipe=recipe or usual.recipe,
        bits=bits,
        epochs=epochs or usual.epochs,
        batch_size=batch_size or usual.batch_size,
        learning_rate=learning_rate or usual.learning_rate,
        seed=seed,
    )
    checkpoint = out.with_suffix(".checkpoint")
    try:
        commentary = Commentary(settings.epochs, hardware.type, checkpoint)
        result = training.train(data, settings, checkpoint, commentary, hardware)
    except KeyboardInterrupt:
        if checkpoint.exists():
            say(f"Repeat the command to resume from {checkpoint}.")
        raise
    result.embedder.save(out)
    checkpoint.unlink()
    print_result(result, out)
    given.reading.finish()


def _require_place(out: Path, replace: bool) -> None:
    """Fail before the work, and leave no file for a killed run to strand."""
    if out.is_dir():
        raise StorageError(f"{out} is a folder. Name a file to write.")
    options.protect_embedder(out, replace)
    try:
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise StorageError(f"{out}: cannot be written: {error.strerror}.") from None
