from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_json, print_line, say, watched

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.ingest.photos import Faces
    from facebits_indexer.ingest.tally import Tally
    from facebits_indexer.places import Place

_COUNTS = ("new", "replaced", "removed", "relabelled", "unchanged")


@click.command()
@click.argument("source_path", metavar="SOURCE", type=options.PATH)
@options.gallery
@options.subjects
@options.faces
@click.option("--prune", is_flag=True, help="Remove the faces of photos that have left SOURCE.")
@click.option("--retry", is_flag=True, help="Read again the photos that failed or gave no face.")
@click.option("--again", is_flag=True, help="Read every photo again. Removed faces come back.")
@click.option("--verbose", "-v", is_flag=True, help="List every file that is no photo.")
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
@options.device
@options.threads
@options.ray
@options.as_json
def index(
    source_path: Path,
    gallery_path: Place,
    subjects: str | None,
    faces: Faces | None,
    prune: bool,
    retry: bool,
    again: bool,
    verbose: bool,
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

    SOURCE is a folder of photos, one photo, a manifest (a table with the columns path and subject),
    or a file of embeddings or codes, for which --model says what made them. A bad photo or row is
    listed and skipped. Run again, it does only what is new or changed.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.reading import Reading
    from facebits_core.progress import watching
    from facebits_core.ray_address import as_ray_address
    from facebits_indexer.ingest import indexing
    from facebits_indexer.ingest.array_files import is_array_file
    from facebits_indexer.ingest.destination import Destination
    from facebits_indexer.ingest.planning import Wishes
    from facebits_indexer.ingest.tally import Tally

    if fit and embedder:
        raise click.UsageError("Give --embedder or --fit, not both.")
    wishes = Wishes(subjects is not None, faces, prune, retry, again)
    if fault := indexing.misuse(source_path, wishes):
        raise click.UsageError(fault)
    reading, choice, ray = Reading(), ModelChoice(model, alignment, models), as_ray_address(None)
    tally, are_rows = Tally(listener=reading.show), is_array_file(source_path)
    with Destination(gallery_path, key, threads, embedder, fit, bits) as target:
        try:
            with watched() as listener, watching(listener):
                if are_rows:
                    indexing.index_rows(choice.array_source(source_path, threads), target, tally)
                else:
                    plan = indexing.plan_photos(source_path, target.gallery, wishes, tally, verbose)
                    load_model = partial(choice.load, target.embedder)
                    indexing.index_photos(
                        plan, target, load_model, threads, ray, tally, bool(model)
                    )
        except BaseException:
            if stored := tally.new + tally.replaced:
                say(f"Stopped after storing {count(stored, 'face')}. Run it again to carry on.")
            raise
        held = len(target.gallery or ())
        reading.faces = sum(getattr(tally, name) for name in _COUNTS)
        reading.require_faces()
    if as_json:
        counts = {name: getattr(tally, name) for name in _COUNTS}
        print_json([{**counts, "skipped": reading.skipped, "faces": held}])
    else:
        unit = "row" if are_rows else "photo"
        print_line(f"{_summary(tally, unit)} {gallery_path} holds {count(held, 'face')}.")
    reading.finish()


def _summary(tally: Tally, unit: str) -> str:
    others = {"relabelled": tally.relabelled, "removed": tally.removed}
    more = "".join(f", {verb} {faces:,}" for verb, faces in others.items() if faces)
    rest = f" Left {count(tally.unchanged, unit)} unchanged." if tally.unchanged else ""
    return f"Added {count(tally.new, 'face')} and replaced {tally.replaced:,}{more}.{rest}"
