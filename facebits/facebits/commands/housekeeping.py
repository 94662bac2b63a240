from __future__ import annotations

from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.info import describe_index
from facebits.commands.output import Exit, count, print_line, progress, say, watched

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def remove(gallery_path: Place, ids: tuple[str, ...]) -> None:
    """Remove faces by id.

    No search finds them again, but they stay in the gallery's files until `purge`.
    """
    with gallery_path.open() as gallery:
        unknown = [name for name in ids if name not in gallery]
        removed = gallery.remove(ids)
    report_removal(removed, unknown, "face of this id")


def report_removal(faces: int, unknown: list[str], what: str) -> None:
    for name in unknown:
        say(f"Skipped {name}: the gallery holds no {what}.")
    print_line(f"Removed {count(faces, 'face')}.")
    if unknown:
        click.get_current_context().exit(Exit.PARTLY_DONE if faces else Exit.FAILED)


@click.command()
@options.gallery
def purge(gallery_path: Place) -> None:
    """Erase removed faces and former names from disk."""
    with gallery_path.open() as gallery, progress("Purging"):
        removed = gallery.info().removed
        gallery.purge()
    print_line(f"Erased {count(removed, 'face')}.")


@click.command("build-index")
@options.gallery
@options.index_kind
@options.recall
@click.option("--drop", is_flag=True, help="Delete the index instead.")
@options.key
@options.device
@options.threads
def build_index(
    gallery_path: Place, kind: str, recall: float, drop: bool, key: Key | None, threads: int
) -> None:
    """Build an approximate index, for `identify --method`."""
    with gallery_path.open(key, threads=threads) as gallery:
        if drop:
            gallery.drop_index(kind)
            print_line(f"{gallery_path} has no {kind} index now.")
            return
        with watched() as listener:
            built = gallery.build_index(kind, recall=recall, progress=listener)
    print_line(f"Built {describe_index(built)}.")
