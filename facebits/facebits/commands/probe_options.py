"""Arguments and options of the commands that compare faces with a gallery."""

from typing import Any

import click

from facebits.commands.options import SHARE

METHODS = ("exact", "sieve", "ivf", "hnsw")

probes = click.argument("probes", metavar="PROBE...", nargs=-1, required=True)

stored = click.option(
    "--stored",
    is_flag=True,
    help="Each PROBE is the id of a stored face, which is left out of its own answer.",
)

fpir = click.option(
    "--fpir",
    type=SHARE,
    metavar="SHARE",
    help="The share of strangers who may get matched to somebody.  [default: 0.001]",
)

threshold = click.option(
    "--threshold", type=float, metavar="SCORE", help="The least score that passes, instead."
)

radius = click.option(
    "--radius",
    type=click.IntRange(min=0),
    metavar="BITS",
    help="The largest Hamming distance that passes, instead.",
)


def demand(
    name: str, rate: float | None, threshold: float | None, radius: int | None
) -> dict[str, Any]:
    """The one that was given, if any, as a gallery's methods take it."""
    values = {name: rate, "threshold": threshold, "radius": radius}
    given = {option: value for option, value in values.items() if value is not None}
    if len(given) > 1:
        raise click.UsageError(f"Give only one of --{name}, --threshold and --radius.")
    return given
