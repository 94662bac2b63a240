from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options, probe_options
from facebits.commands.output import (
    CANDIDATE_HEADINGS,
    Exit,
    cells_of,
    count,
    print_json,
    print_line,
    print_table,
    say,
)
from facebits_core.errors import DuplicateError

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command()
@click.argument("source_path", metavar="SOURCE", type=options.PATH)
@options.gallery
@click.option("--as", "name", metavar="SUBJECT", help="Whom all of SOURCE shows.")
@options.subjects
@probe_options.fpir
@probe_options.threshold
@probe_options.radius
@options.key
@options.models
@options.device
@options.threads
@options.ray
@options.as_json
def enrol(
    source_path: Path,
    gallery_path: Place,
    name: str | None,
    subjects: str | None,
    fpir: float | None,
    threshold: float | None,
    radius: int | None,
    key: Key | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Add faces, unless one is there as another subject.

    SOURCE is as for `index`, and a photo gives its main face. If any face is a duplicate, they are
    all listed, nothing is stored, and the exit code is 4.
    """
    from facebits.commands.reading import Reading
    from facebits_embedder.face_models import face_model_of
    from facebits_indexer.ingest.array_files import ArraySource, is_array_file
    from facebits_indexer.ingest.batches import Source
    from facebits_indexer.ingest.enrolling import enrol_batches

    if subjects and (name is not None or is_array_file(source_path)):
        raise click.UsageError("--subjects is for photos, and takes the place of --as.")
    demand, reading = probe_options.demand("fpir", fpir, threshold, radius), Reading()
    with gallery_path.open(key, threads=threads) as gallery:
        load_model = partial(face_model_of, gallery.embedder, models)
        source: Source = (
            ArraySource(source_path)
            if is_array_file(source_path)
            else reading.photo_source(source_path, load_model, threads, subjects, "main")
        )
        with reading.batches(source) as batches:
            read = [batch for batch in batches if batch.ids]
        reading.require_faces()
        try:
            added = enrol_batches(gallery, source, read, name, demand)
        except DuplicateError as error:
            if as_json:
                print_json({"id": id_, "match": match._asdict()} for id_, match in error.conflicts)
            else:
                rows = [[id_, *cells_of(match)] for id_, match in error.conflicts]
                print_table(["Duplicate", *CANDIDATE_HEADINGS], rows)
            say(str(error))
            click.get_current_context().exit(Exit.REFUSED)
    if as_json:
        print_json([{"new": added.new, "replaced": added.replaced, "skipped": reading.skipped}])
    else:
        print_line(f"Enrolled {count(added.new, 'face')} and replaced {added.replaced:,}.")
    reading.finish()
