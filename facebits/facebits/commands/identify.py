from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_json, print_table, say
from facebits_core.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from facebits.commands.reading import Reading
    from facebits_core.keys import Key
    from facebits_core.results import Identification
    from facebits_indexer.gallery import Gallery
    from facebits_indexer.ingest.batches import Source


@click.command()
@options.gallery
@click.argument("probes", metavar="PROBE...", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--fpir",
    type=options.SHARE,
    metavar="SHARE",
    help="The share of strangers who may get matched to somebody.  [default: 0.001]",
)
@click.option(
    "--threshold",
    type=click.IntRange(min=0),
    metavar="BITS",
    help="The largest Hamming distance that passes, in place of --fpir.",
)
@click.option(
    "-k",
    type=click.IntRange(min=1),
    metavar="N",
    help="Candidates a probe.  [default: 1, or 5 with --json]",
)
@click.option(
    "--method",
    type=click.Choice(["auto", "exact", "sieve", "ivf", "hnsw"]),
    default="auto",
    help="How to search.",
)
@options.key
@options.models
@options.threads
@options.as_json
def identify(
    gallery_path: Path,
    probes: tuple[Path, ...],
    fpir: float | None,
    threshold: int | None,
    k: int | None,
    method: str,
    key: Key | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Say who each probe shows, or that it is nobody.

    A PROBE is a photo, a folder of photos, or a .npy or .npz file of embeddings or codes.
    A photo gives its main face.
    """
    from facebits.commands.reading import Reading
    from facebits_indexer.gallery import Gallery

    if fpir is not None and threshold is not None:
        raise click.UsageError("Give --fpir or --threshold, not both.")
    reading = Reading()
    rows: list[list[str | int]] = []
    named = 0
    with Gallery.open(gallery_path, key, threads=threads) as gallery:
        for source in _sources(probes, gallery, reading, models, threads):
            with reading.batches(source) as batches:
                for batch in (batch for batch in batches if batch.ids):
                    result = gallery.identify(
                        codes=batch.codes(gallery.embedder),
                        fpir=0.001 if fpir is None else fpir,
                        threshold=threshold,
                        k=k or (5 if as_json else 1),
                        method=method,
                    )
                    named += len(batch.ids) - result.subjects.count(None)
                    if as_json:
                        print_json(_records(batch.ids, result))
                    else:
                        rows += _rows(batch.ids, result)
    reading.require_faces()
    if not as_json:
        print_table(["Probe", "Subject", "Candidate", "Distance", "Face"], rows)
        passing = f"Distances up to {result.threshold:,} pass" if result.threshold >= 0 else ""
        say(f"Named {named:,} of {count(reading.faces, 'probe')}. {passing or 'None can pass'}.")
    reading.finish()


def _sources(
    probes: tuple[Path, ...], gallery: Gallery, reading: Reading, models: Path | None, threads: int
) -> Iterator[Source]:
    """Photos that follow each other make one source, so that they share the threads."""
    from facebits_embedder.face_models import face_model_of
    from facebits_indexer.ingest.adding import require_compatible
    from facebits_indexer.ingest.array_files import ArraySource, is_array_file
    from facebits_indexer.ingest.photo_files import PhotoFile, as_text
    from facebits_indexer.ingest.photos import PhotoSource

    for are_arrays, paths in groupby(probes, is_array_file):
        photos: list[PhotoFile] = []
        for path in paths:
            try:
                if are_arrays:
                    source = ArraySource(path)
                    require_compatible(source, gallery)
                    yield source
                else:
                    found = reading.photo_files(path)
                    photos += (photo._replace(path=as_text(photo.file)) for photo in found)
            except (InputError, NotFoundError) as error:
                if len(probes) == 1:
                    raise
                reading.skip(str(error))
        if photos:
            if gallery.embedder.model is None:
                raise InputError(
                    f'Gallery "{gallery.path}" was made for an unnamed face model, so it takes no '
                    "photos. Give embeddings from that model, as .npy or .npz."
                )
            model = face_model_of(gallery.embedder, models)
            yield PhotoSource("the probes", photos, model, threads, faces="main")


def _records(probes: list[str], result: Identification) -> Iterator[dict[str, object]]:
    for probe, subject, candidates in zip(probes, result.subjects, result.candidates, strict=True):
        yield {
            "probe": probe,
            "subject": subject,
            "candidates": [candidate._asdict() for candidate in candidates],
            "threshold": result.threshold,
        }


def _rows(probes: list[str], result: Identification) -> Iterator[list[str | int]]:
    for probe, subject, candidates in zip(probes, result.subjects, result.candidates, strict=True):
        answer = [probe, "(nobody)" if subject is None else subject]
        if not candidates:
            yield [*answer, "", "", ""]
        for candidate in candidates:
            yield [*answer, candidate.subject, candidate.distance, candidate.id]
            answer = ["", ""]
