from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options, probe_options
from facebits.commands.output import Cell, print_json, print_table

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@probe_options.probes
@click.option("-k", type=click.IntRange(min=1), metavar="N", help="Faces a probe.  [default: 10]")
@click.option(
    "--radius",
    type=click.IntRange(min=0),
    metavar="BITS",
    help="List every face within this Hamming distance, in place of -k.",
)
@click.option(
    "--method", type=click.Choice(probe_options.METHODS), default="exact", help="How to search."
)
@probe_options.stored
@options.key
@options.models
@options.device
@options.threads
@options.ray
@options.as_json
def search(
    gallery_path: Place,
    probes: tuple[str, ...],
    k: int | None,
    radius: int | None,
    method: str,
    stored: bool,
    key: Key | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """List each probe's nearest faces, whoever they show.

    A PROBE is as for `identify`.
    """
    from facebits.commands.probes import ProbeReading

    if k is not None and radius is not None:
        raise click.UsageError("Give -k or --radius, not both.")
    rows: list[list[Cell]] = []
    with gallery_path.open(key, threads=threads) as gallery:
        reading = ProbeReading(gallery, models, threads)
        for names, faces in reading.probes(probes, stored=stored):
            found = (
                gallery.search(**faces, k=k or 10, method=method)
                if radius is None
                else gallery.range_search(**faces, radius=radius, method=method)
            )
            answers = zip(names, found.ids, (row.tolist() for row in found.distances), strict=True)
            if as_json:
                print_json({"probe": p, "ids": ids, "distances": far} for p, ids, far in answers)
                continue
            for probe, ids, distances in answers:
                hits = list(zip(distances, ids, strict=True)) or [("", "(none)")]
                rows += (["" if place else probe, *hit] for place, hit in enumerate(hits))
    if not as_json:
        print_table(["Probe", "Distance", "Face"], rows)
    reading.finish()
