from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_line
from facebits_core.files import replacing

if TYPE_CHECKING:
    from facebits_indexer.ingest.photos import Faces


@click.command()
@click.argument("photos", type=options.PATH)
@click.argument("out", metavar="OUT.npz", type=options.PATH, callback=options.ending_in(".npz"))
@options.subjects
@options.faces
@click.option(
    "--embedder",
    type=options.PATH,
    metavar="FILE",
    help="Use this embedder's face model, such as a network that was trained with it.",
)
@options.model
@options.alignment
@options.models
@options.device
@options.threads
def embed(
    photos: Path,
    out: Path,
    subjects: str | None,
    faces: Faces | None,
    embedder: Path | None,
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
) -> None:
    """Save the embeddings of the faces in photos.

    PHOTOS is a folder or one photo. OUT.npz gets the arrays ids and embeddings, with the face
    model, subjects and origins, so that indexing it equals indexing the photos.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.reading import Reading
    from facebits_embedder.embedder import Embedder
    from facebits_embedder.face_models import face_model_of
    from facebits_indexer.ingest.array_files import write_embeddings

    if model and embedder:
        raise click.UsageError("Give --model or --embedder, not both.")
    reading, choice = Reading(), ModelChoice(model, alignment, models)
    load_model = (
        partial(face_model_of, Embedder.load(embedder), models) if embedder else choice.load
    )
    with replacing(out) as file:
        source = reading.photo_source(photos, load_model, threads, subjects, faces)
        with reading.batches(source) as batches:
            embedded = list(batches)
        reading.require_faces()
        write_embeddings(file, embedded, source.model)
    print_line(
        f"Wrote {count(reading.faces, 'face')} from {count(source.items, 'photo')} to {out}."
    )
    reading.finish()
