from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_json, print_line, say

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.ingest.adding import Tally
    from facebits_indexer.ingest.photos import Faces
    from facebits_indexer.places import Place


@click.command()
@click.argument("source_path", metavar="SOURCE", type=options.PATH)
@options.gallery
@options.subjects
@options.faces
@click.option(
    "--embedder",
    metavar="default|FILE",
    help="What turns embeddings into codes. The default one is for SFace.",
)
@click.option("--fit", is_flag=True, help="Fit a new gallery's embedder on SOURCE itself.")
@click.option("--bits", type=int, metavar="N", help="A new gallery's code length.  [default: 1024]")
@options.key_of_new_gallery
@options.model
@options.alignment
@options.models
@options.threads
@options.as_json
def index(
    source_path: Path,
    gallery_path: Place,
    subjects: str | None,
    faces: Faces | None,
    embedder: str | None,
    fit: bool,
    bits: int | None,
    key: Key | None,
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Add faces to a gallery, creating it if need be.

    SOURCE is a folder of photos, one photo, or a .npy or .npz file of embeddings or codes.
    A bad photo or row is listed and skipped. An id that the gallery holds is replaced.
    For an array file, --model says which face model made its embeddings.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.reading import Reading
    from facebits_indexer.ingest.adding import Tally, add_batches
    from facebits_indexer.ingest.array_files import is_array_file
    from facebits_indexer.ingest.batches import Source
    from facebits_indexer.ingest.destination import Destination

    if fit and embedder:
        raise click.UsageError("Give --embedder or --fit, not both.")
    if is_array_file(source_path) and (subjects or faces):
        raise click.UsageError(
            "--subjects and --faces are for photos. A .npz file brings its own array of subjects."
        )
    reading, tally = Reading(), Tally()
    choice = ModelChoice(model, alignment, models)
    with Destination(gallery_path, key, threads, embedder, fit, bits) as destination:
        source: Source = (
            choice.array_source(source_path)
            if is_array_file(source_path)
            else reading.photo_source(
                source_path, lambda: choice.load(destination.embedder), threads, subjects, faces
            )
        )
        try:
            with reading.batches(source) as batches:
                gallery, unread = destination.prepare(source, batches)
                add_batches(gallery, source, unread, tally)
        except BaseException:
            if stored := tally.new + tally.replaced:
                say(f"Stopped after storing {count(stored, 'face')}. Running it again is safe.")
            raise
        reading.require_faces()
        _report(tally, reading.skipped, len(gallery), gallery_path, as_json)
    reading.finish()


def _report(tally: Tally, skipped: int, faces: int, gallery_path: Place, as_json: bool) -> None:
    if tally.lengthened:
        say(
            f"Note: {count(tally.lengthened, 'id')} got the source folder in front, "
            "because faces from elsewhere have the same relative path."
        )
    if tally.unlabelled:
        say(
            f"Note: {count(tally.unlabelled, 'face')} lost their subject. "
            "To name them after their folders, index them again with --subjects folders."
        )
    if as_json:
        changes = {"new": tally.new, "replaced": tally.replaced, "removed": tally.removed}
        print_json([{**changes, "skipped": skipped, "faces": faces}])
        return
    removed = f", removed {tally.removed:,} that the photos no longer give" if tally.removed else ""
    print_line(
        f"Added {count(tally.new, 'face')} and replaced {tally.replaced:,}{removed}. "
        f"{gallery_path} holds {count(faces, 'face')}."
    )
