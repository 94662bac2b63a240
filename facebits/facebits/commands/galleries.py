from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from facebits.commands import options, servers
from facebits.commands.output import Cell, count, print_json, print_line, print_table, printable

if TYPE_CHECKING:
    from facebits_client.client import Client
    from facebits_indexer.places import Place


@click.group()
def galleries() -> None:
    """List and delete the galleries of a server, at HOST:PORT."""


@galleries.command("list")
@servers.server
@options.as_json
def list_galleries(client: Client, as_json: bool) -> None:
    """Print the galleries' names, one a line."""
    names = client.galleries()
    if as_json:
        print_json({"name": name} for name in names)
    else:
        print_table(None, [[name] for name in names])


@galleries.command()
@servers.server
@options.as_json
def usage(client: Client, as_json: bool) -> None:
    """Show what they take up, and the quotas."""
    used = client.usage()
    if as_json:
        print_json([asdict(used)])
        return
    rows: list[tuple[str, Cell, int | None]] = [
        ("Faces", used.faces, used.max_faces),
        ("Galleries", used.galleries, used.max_galleries),
        ("Bytes on disk", used.disk_bytes, used.max_disk_bytes),
    ]
    cells = [(what, now, "none" if most is None else most) for what, now, most in rows]
    if used.max_calls_a_second is not None:
        cells.append(("Calls a second", "", f"{used.max_calls_a_second:,g}"))
    print_table(["", "Used", "Quota"], cells)


@galleries.command()
@options.gallery
@click.option("--yes", is_flag=True, help="Do not ask.")
def delete(gallery_path: Place, yes: bool) -> None:
    """Erase the gallery HOST:PORT/NAME, with its jobs."""
    place = servers.on_server(gallery_path)
    if not yes:
        faces = count(len(place.client.gallery(place.name)), "face")
        click.confirm(printable(f"Erase {place} and its {faces}?"), abort=True, err=True)
    place.client.delete_gallery(place.name)
    print_line(f"Erased {place}.")
