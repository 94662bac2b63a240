from __future__ import annotations

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from facebits.commands import options
from facebits.commands.output import (
    count,
    print_json,
    print_table,
    progress,
    say,
    write_csv,
)
from facebits_core.files import replacing

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.gallery import Gallery
    from facebits_indexer.places import Place


class Member(NamedTuple):
    id: str
    cluster: int
    size: int
    subject: str | None
    photo: str | None


@click.command()
@options.gallery
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE.csv",
    callback=options.ending_in(".csv"),
    help="Write a CSV file in place of the table.",
)
@options.key
@options.threads
@options.as_json
def cluster(
    gallery_path: Place, out: Path | None, key: Key | None, threads: int, as_json: bool
) -> None:
    """Group a gallery's faces by person.

    Every face is listed once. Cluster 0 is the largest, and a loner is a cluster of its own.
    """

    with replacing(out) if out else nullcontext() as file:
        with gallery_path.open(key, threads=threads) as gallery, progress("Clustering"):
            members = _members(gallery)
        if file:
            write_csv(file, Member._fields, members)
    if as_json:
        print_json(member._asdict() for member in members)
    elif members and not out:
        rows = [(each.cluster, each.size, each.id, each.subject or "") for each in members]
        print_table(["Cluster", "Size", "Face", "Subject"], rows)
    clusters = len({member.cluster for member in members})
    loners = sum(member.size == 1 for member in members)
    say(
        f"{count(len(members), 'face')} in {count(clusters, 'cluster')}, "
        f"{loners:,} of them alone.{f' Wrote {out}.' if out else ''}"
    )


def _members(gallery: Gallery) -> list[Member]:
    groups = gallery.cluster()
    labels = groups.labels.tolist()
    sizes = Counter(labels)
    members = [
        Member(
            id=face.id,
            cluster=label,
            size=sizes[label],
            subject=face.subject,
            photo=str(Path(face.origin.source, face.origin.path)) if face.origin else None,
        )
        for face, label in zip(gallery.faces(groups.ids), labels, strict=True)
    ]
    return sorted(members, key=lambda member: (member.cluster, member.id))
