from pathlib import Path

import click

from facebits.commands import options
from facebits.commands.output import count, print_line
from facebits_core.files import replacing

_SAMPLE = 1 << 16  # rows


@click.command()
@click.argument("source_path", metavar="SOURCE", type=options.PATH)
@click.argument(
    "out", metavar="OUT.safetensors", type=options.PATH, callback=options.ending_in(".safetensors")
)
@click.option(
    "--scheme",
    type=click.Choice(
        ["frame", "boolean", "median", "dbr", "brgc", "lssc", "sparse"], case_sensitive=False
    ),
    default="frame",
    help="The frame is by far the most accurate; the others are the classical schemes.",
)
@click.option(
    "--quantisation",
    type=click.Choice(["equal-width", "equal-probable"], case_sensitive=False),
    help="How a classical scheme cuts each float's range.  [default: equal-width]",
)
@click.option(
    "--bits",
    type=int,
    metavar="N",
    help="The code length.  [default: 1024 for the frame, else four intervals a float]",
)
@click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Picks the frame.  [default: 0]"
)
@options.replace
@options.model
@options.alignment
@options.models
@options.threads
def fit(
    source_path: Path,
    out: Path,
    scheme: str,
    quantisation: str | None,
    bits: int | None,
    seed: int | None,
    replace: bool,
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
) -> None:
    """Fit an embedder in seconds, with no labels.

    SOURCE is a table or a NumPy file of embeddings, or a folder of photos, of many people.
    Use the result with index --embedder OUT.
    """
    import numpy as np

    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.reading import Reading
    from facebits_core.errors import InputError
    from facebits_embedder.embedder import Embedder
    from facebits_indexer.ingest.array_files import is_array_file
    from facebits_indexer.ingest.batches import Source

    if scheme == "frame" and quantisation:
        raise click.UsageError("--quantisation is for the classical schemes. Give --scheme too.")
    if scheme != "frame" and seed is not None:
        raise click.UsageError("--seed is for the frame. A classical scheme draws nothing.")
    if source_path.is_file() and not is_array_file(source_path):
        raise InputError(
            f"{source_path}: give a table or a NumPy file of embeddings, or a folder of photos."
        )
    options.protect_embedder(out, replace)
    reading, choice = Reading(), ModelChoice(model, alignment, models)
    with replacing(out) as file:
        source: Source = (
            choice.array_source(source_path, threads)
            if is_array_file(source_path)
            else reading.photo_source(source_path, choice.load, threads, None, None)
        )
        if source.holds_codes:
            raise InputError(
                f"{source.name} holds codes. Give the float embeddings that made them."
            )
        step = -(-source.items // _SAMPLE)
        with reading.batches(source) as batches:
            sample = np.concatenate([batch.values[::step].copy() for batch in batches])
        reading.require_faces()
        if scheme == "frame":
            length = 1024 if bits is None else bits
            embedder = Embedder.fit(sample, length, model=source.model, seed=seed or 0)
        else:
            embedder = Embedder.classical(
                sample, scheme, bits, quantisation=quantisation, model=source.model
            )
        file.write(embedder.to_bytes())
    print_line(f"Wrote {out}: {embedder.bits:,} bits, fitted on {count(reading.faces, 'face')}.")
    reading.finish()
