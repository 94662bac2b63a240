from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_json, print_table

if TYPE_CHECKING:
    from facebits_core.results import IndexInfo
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@options.as_json
def info(gallery_path: Place, as_json: bool) -> None:
    """Show what a gallery holds."""
    from rich.filesize import decimal

    with gallery_path.open() as gallery:
        facts = gallery.info()
    if as_json:
        print_json([asdict(facts)])
        return
    forms = ["photos"] * bool(facts.model) + ["embeddings"] * facts.takes_embeddings + ["codes"]
    rows: list[tuple[str, str | int]] = [
        ("Faces", facts.faces),
        ("Subjects", facts.subjects),
        ("Awaiting purge", facts.removed),
        ("Code", count(facts.bits, "bit")),
        ("Face model", f"{facts.model or 'unnamed'}, {count(facts.dimensions, 'dimension')}"),
        ("Takes", ", ".join(forms)),
        ("Key", (facts.key_fingerprint or "none") + ", from a password" * bool(facts.key_salt)),
        ("Format", facts.format_version),
        ("On disk", decimal(facts.disk_bytes)),
        *(("Index", describe_index(index)) for index in facts.indexes),
    ]
    print_table(None, rows)


def describe_index(index: IndexInfo) -> str:
    return (
        f"{index.kind} on {count(index.faces, 'face')}: measured recall "
        f"{index.measured_recall:.2%} (asked for {index.target_recall:.2%}) "
        f"at effort {index.effort:,}"
    )
