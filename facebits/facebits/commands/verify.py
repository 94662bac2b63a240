from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options, probe_options
from facebits.commands.output import (
    CANDIDATE_HEADINGS,
    Cell,
    Exit,
    cells_of,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@click.argument("claim", metavar="SUBJECT")
@probe_options.probes
@click.option("--id", "by_id", is_flag=True, help="SUBJECT is the id of one stored face.")
@click.option(
    "--fmr",
    type=options.SHARE,
    metavar="SHARE",
    help="The share of other people who may pass as SUBJECT.  [default: 0.001]",
)
@probe_options.threshold
@probe_options.radius
@options.key
@options.models
@options.device
@options.threads
@options.as_json
def verify(
    gallery_path: Place,
    claim: str,
    probes: tuple[str, ...],
    by_id: bool,
    fmr: float | None,
    threshold: float | None,
    radius: int | None,
    key: Key | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Say whether each probe shows SUBJECT.

    A PROBE is as for `identify`. The exit code is 0 only if every probe matches, and 4 if one does
    not.
    """
    from facebits.commands.probes import ProbeReading

    settings = probe_options.demand("fmr", fmr, threshold, radius)
    settings["ids" if by_id else "subjects"] = claim
    rows: list[list[Cell]] = []
    all_match = True
    with gallery_path.open(key, threads=threads) as gallery:
        reading = ProbeReading(gallery, models, threads)
        for names, faces in reading.probes(probes):
            result = gallery.verify(**faces, **settings)
            all_match &= bool(result)
            answers = zip(names, result.matches, result.candidates, result.thresholds, strict=True)
            if as_json:
                print_json(
                    {
                        "probe": probe,
                        "match": match,
                        "candidate": candidate._asdict(),
                        "threshold": least,
                        "rescored": result.rescored,
                    }
                    for probe, match, candidate, least in answers
                )
            else:
                rows += ([p, "yes" if match else "no", *cells_of(c)] for p, match, c, _ in answers)
    if not as_json:
        print_table(["Probe", "Match", *CANDIDATE_HEADINGS], rows)
    if not all_match:
        click.get_current_context().exit(Exit.REFUSED)
    reading.finish()
