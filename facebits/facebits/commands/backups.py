from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_line, watched

if TYPE_CHECKING:
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@click.argument("file", type=options.PATH)
def backup(gallery_path: Place, file: Path) -> None:
    """Write a gallery to one FILE, while it stays in use.

    The file holds no removed face, and no key. An earlier backup of that name is replaced.
    """
    with gallery_path.open() as gallery, watched() as listener:
        faces = gallery.backup(file, progress=listener)
    print_line(f"Backed up {count(faces, 'face')} to {file}.")


@click.command()
@click.argument("file", type=options.PATH)
@click.argument("folder", metavar="GALLERY", type=options.PLACE)
@click.option("--replace", is_flag=True, help="Discard the gallery that is there.")
def restore(file: Path, folder: Place, replace: bool) -> None:
    """Make a gallery from a backup FILE.

    A server that has the gallery open answers from the restored one at once.
    """
    from facebits_indexer.gallery import Gallery

    with watched() as listener:
        faces = Gallery.restore(file, folder, replace=replace, progress=listener)
    print_line(f"Restored {count(faces, 'face')} to {folder}.")


@click.command()
@options.gallery
def check(gallery_path: Place) -> None:
    """Read all of a gallery, or of a backup, and fail if it is damaged."""
    from facebits_indexer.gallery import Gallery

    with watched() as listener:
        if (file := Path(str(gallery_path))).is_file():
            faces = Gallery.check_backup(file, progress=listener)
        else:
            with gallery_path.open() as gallery:
                faces = gallery.check(progress=listener)
    print_line(f"{gallery_path} is sound, and holds {count(faces, 'face')}.")
