from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_line, replacing

if TYPE_CHECKING:
    from facebits_indexer.ingest.photos import Faces


@click.command()
@click.argument("photos", type=options.PATH)
@click.argument("out", metavar="OUT.npz", type=options.PATH, callback=options.ending_in(".npz"))
@options.subjects
@options.faces
@options.models
@options.threads
def embed(
    photos: Path,
    out: Path,
    subjects: str | None,
    faces: Faces | None,
    models: Path | None,
    threads: int,
) -> None:
    """Save the embeddings of the faces in photos.

    PHOTOS is a folder or one photo. OUT.npz gets the arrays ids and embeddings, with the face
    model, subjects and origins, so that indexing it equals indexing the photos.
    """
    from facebits.commands.reading import Reading
    from facebits_embedder.embedder import DEFAULT_MODEL
    from facebits_indexer.ingest.array_files import write_embeddings

    reading = Reading()
    with replacing(out) as file:
        source = reading.photo_source(photos, DEFAULT_MODEL, models, threads, subjects, faces)
        with reading.batches(source) as batches:
            embedded = list(batches)
        reading.require_faces()
        write_embeddings(file, embedded, DEFAULT_MODEL)
    print_line(
        f"Wrote {count(reading.faces, 'face')} from {count(source.items, 'photo')} to {out}."
    )
    reading.finish()
