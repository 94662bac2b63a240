from __future__ import annotations

from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_json, print_line, print_table, say

if TYPE_CHECKING:
    from facebits_indexer.places import Place

_CLUSTER = click.IntRange(min=0)


@click.group()
def clusters() -> None:
    """List, name, merge and split stored clusters.

    `facebits cluster` makes them. What you decide here holds in every later run.
    """


@clusters.command("list")
@options.gallery
@click.argument("wanted", metavar="[CLUSTER]...", nargs=-1, type=_CLUSTER)
@options.as_json
def list_clusters(gallery_path: Place, wanted: tuple[int, ...], as_json: bool) -> None:
    """List the clusters, the largest first, or the faces of those given, the least sure first."""
    import numpy as np

    from facebits_core.errors import NotFoundError

    with gallery_path.open() as gallery:
        found, faces = gallery.clusters(), len(gallery)
    order = np.lexsort((found.fits, found.labels))
    labels, firsts, sizes = np.unique(found.labels[order], return_index=True, return_counts=True)
    if wanted:
        for unknown in set(wanted).difference(labels.tolist()):
            raise NotFoundError(f"{gallery_path} has no cluster {unknown}.")
        order = order[np.isin(found.labels[order], wanted)]
        fits = [None if np.isnan(fit) else round(fit, 4) for fit in found.fits[order].tolist()]
        members = zip(found.labels[order].tolist(), order.tolist(), fits, strict=True)
        records = [
            {"cluster": label, "name": found.names.get(label), "fit": fit, "id": found.ids[row]}
            for label, row, fit in members
        ]
    else:
        largest = np.argsort(-sizes, kind="stable")
        columns = labels[largest], sizes[largest], order[firsts + sizes - 1][largest]
        records = [
            {"cluster": label, "size": size, "name": found.names.get(label), "id": found.ids[row]}
            for label, size, row in np.transpose(columns).tolist()
        ]
    if as_json:
        print_json(records)
    elif records:
        headings = ["Name", "Fit", "Face"] if wanted else ["Size", "Name", "Most typical face"]
        print_table(["Cluster", *headings], [list(map(_cell, row.values())) for row in records])
    if (new := faces - len(found.ids)) > 0:
        say(f"{count(new, 'face')} in no cluster yet. Run `facebits cluster`.")


def _cell(value: object) -> str | int:
    if isinstance(value, float):
        return f"{value:.2f}"
    return value if isinstance(value, int | str) else ""


@clusters.command()
@options.gallery
@click.argument("cluster", type=_CLUSTER)
@click.argument("subject", required=False)
@click.option("--clear", is_flag=True, help="Take its name away.")
def name(gallery_path: Place, cluster: int, subject: str | None, clear: bool) -> None:
    """Make a cluster a subject that `identify` returns.

    Faces that join it later get the name too. If another cluster has the name, the two merge.
    """
    if clear == (subject is not None):
        raise click.UsageError("Give a SUBJECT or --clear.")
    with gallery_path.open() as gallery:
        faces = count(gallery.name_cluster(cluster, subject), "face")
    print_line(
        f"Left {faces} with no subject." if clear else f"Gave {faces} the subject {subject}."
    )


@clusters.command()
@options.gallery
@click.argument("moving", metavar="CLUSTER...", nargs=-1, required=True, type=_CLUSTER)
@click.option("--into", type=_CLUSTER, metavar="CLUSTER", required=True, help="The one that stays.")
def merge(gallery_path: Place, moving: tuple[int, ...], into: int) -> None:
    """Make several clusters one, for good."""
    with gallery_path.open() as gallery:
        faces = gallery.merge_clusters(moving, into=into)
    print_line(f"Moved {count(faces, 'face')} into cluster {into}.")


@clusters.command()
@options.gallery
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def split(gallery_path: Place, ids: tuple[str, ...]) -> None:
    """Move faces out of their cluster, for good, into a new one with no name."""
    with gallery_path.open() as gallery:
        cluster = gallery.split_cluster(ids)
    print_line(f"Moved {count(len(set(ids)), 'face')} into the new cluster {cluster}.")
