"""`facebits demo`."""

import signal
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import print_json, print_line, print_table, progress, say

if TYPE_CHECKING:
    from facebits.demonstration import Report


@click.command()
@click.option(
    "--faces",
    type=click.IntRange(100, 2_000_000),  # the most that fit one add, under its default limit
    default=100_000,
    metavar="N",
    help="How many faces to index.",
)
@options.threads
@options.as_json
def demo(faces: int, threads: int, as_json: bool) -> None:
    """Index, identify and cluster synthetic people.

    It all goes through a real server and client. Nothing is downloaded, and nothing is kept.
    """
    from facebits.demonstration import demonstrate

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up, as on Ctrl-C
    report = demonstrate(faces, threads, _stage)
    if as_json:
        print_json([{"synthetic": True, "threads": threads, **asdict(report)}])
    else:
        _print(report)


def _stage(description: str) -> AbstractContextManager[object]:
    say(f"{description}...")
    return progress("")


def _print(report: "Report") -> None:
    print_line(f"Measured on {report.faces:,} synthetic faces of {report.people:,} made-up people:")
    print_line()
    indexed = report.faces / report.index_seconds
    rows = [
        ("Index", "speed", f"{indexed:,.0f} faces/s, as codes of {report.bits} bits"),
        ("Identify", "right person first", f"{report.rank_1:.1%} of known people"),
        ("", "named rightly", f"{report.named_rightly:.1%}"),
        ("", "named wrongly", f"{report.named_wrongly:.1%}"),
        (
            "",
            "strangers matched",
            f"{report.strangers_matched:.1%}, having asked for {report.fpir_asked:.0%}",
        ),
        ("", "speed in a batch", f"{report.probes_per_second:,.0f} probes/s"),
        ("", "one probe alone", f"{1000 * report.single_probe_seconds:.1f} ms"),
        ("Cluster", "groups", f"{report.clusters:,}"),
        ("", "pairwise F", f"{report.pairwise_f:.1%}"),
        ("", "BCubed F", f"{report.bcubed_f:.1%}"),
        ("", "time", f"{report.cluster_seconds:.1f} s"),
    ]
    print_table(None, rows)
    print_line()
    print_line("Real faces will give other figures. For photos, see `facebits index --help`.")
