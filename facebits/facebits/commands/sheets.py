"""What `cluster` and `duplicates` share: their files, and what they say of missing photos."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from facebits.commands import options
from facebits.commands.output import Exit, count, say
from facebits_core.files import replacing

if TYPE_CHECKING:
    from facebits.sheets.originals import Faults
    from facebits.sheets.page import Sheet
    from facebits_indexer.gallery import Gallery

_MAX_LISTED = 10  # photos

out = click.option(
    "--out",
    type=options.PATH,
    metavar="FILE.csv",
    callback=options.ending_in(".csv"),
    help="Write a CSV file in place of the table.",
)

report = click.option(
    "--report",
    type=options.PATH,
    metavar="FILE.html",
    callback=options.ending_in(".html"),
    help="Write a contact sheet of the faces in place of the table.",
)

photos_in = click.option(
    "--photos-in",
    type=options.PATH,
    metavar="FOLDER",
    help="For a server: use the photos in FOLDER that it names, though `index` never read them.",
)


def opened(stack: ExitStack, path: Path | None) -> BinaryIO | None:
    """Before the work, so that an unwritable place fails at once."""
    return stack.enter_context(replacing(path)) if path else None


def write_sheet(
    file: BinaryIO, sheet: Sheet, galleries: list[Gallery], trusted: Path | None, threads: int
) -> Faults:
    from facebits.sheets import page
    from facebits.sheets.originals import Originals

    return page.write(file, sheet, Originals(galleries, trusted), threads)


def title_of(gallery: Gallery) -> str:
    """Its name alone, since the page may be handed on."""
    return Path(gallery.path).name


def conclude(notes: list[str], files: list[Path | None], faults: Faults) -> None:
    for photo, fault in islice(faults.items(), _MAX_LISTED):
        say(f"Skipped {Path(*photo)}: {fault}")
    if len(faults) > _MAX_LISTED:
        say(f"Skipped {count(len(faults), 'photo')} in all.")
    for note in [*notes, *(f"Wrote {file}." for file in files if file)]:
        say(note)
    if faults:
        click.get_current_context().exit(Exit.PARTLY_DONE)
