from __future__ import annotations

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options, passwords, sheets
from facebits.commands.output import (
    count,
    percent,
    print_json,
    print_line,
    print_table,
    watched,
    write_csv,
)
from facebits_core import duplicate_kinds as kinds_of
from facebits_core.progress import watching

if TYPE_CHECKING:
    from facebits.sheets.originals import Faults
    from facebits_core.keys import Key
    from facebits_core.results import Duplicate
    from facebits_indexer.places import Place

_HEADINGS = {
    kinds_of.SAME_PHOTO: "The same photo twice",
    kinds_of.SAME_PERSON: "One person under two subjects",
    kinds_of.WRONG_SUBJECT: "Faces that belong to another subject",
    kinds_of.TWO_PEOPLE: "Faces that are not their subject's person",
}
_HEADINGS_ACROSS = {
    kinds_of.SAME_PHOTO: "Photos in both galleries",
    kinds_of.SAME_PERSON: "People in both galleries",
}
_MANY = 20  # matches of faces with no subject, which suggest a photo library


@click.command()
@options.gallery
@click.argument("other_path", metavar="[OTHER]", type=options.PLACE, required=False)
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(kinds_of.KINDS),
    multiple=True,
    help="Look for this alone. It may be given several times.  [default: all]",
)
@click.option(
    "--confidence",
    type=options.SHARE,
    default=kinds_of.CONFIDENCE,
    metavar="P",
    help="List what is right with at least this chance.",
)
@sheets.out
@sheets.report
@sheets.photos_in
@options.key
@click.option("--other-key", type=options.PATH, metavar="FILE", help="OTHER's key.")
@click.option(
    "--other-password",
    is_flag=True,
    help="Make OTHER's key from a password: FACEBITS_OTHER_PASSWORD, or else asked for.",
)
@options.device
@options.threads
@options.ray
@options.as_json
def duplicates(
    gallery_path: Place,
    other_path: Place | None,
    kinds: tuple[str, ...],
    confidence: float,
    out: Path | None,
    report: Path | None,
    photos_in: Path | None,
    key: Key | None,
    other_key: Path | None,
    other_password: bool,
    threads: int,
    as_json: bool,
) -> None:
    """List photos and people that are there twice, and subjects that are two people.

    With OTHER, list the photos and people that are in both galleries. Keys are needed only if
    theirs differ. The surest findings come first, and nothing is changed.
    """
    from facebits_core.results import Duplicate

    if other_path is not None and type(other_path) is not type(gallery_path):
        raise click.UsageError("Give two folders, or two galleries on one server.")
    second_key = _key_of(other_path, other_key, other_password)
    faults: Faults = {}
    with ExitStack() as stack:
        table_file, sheet_file = sheets.opened(stack, out), sheets.opened(stack, report)
        galleries = [stack.enter_context(gallery_path.open(key, threads=threads))]
        if other_path is not None:
            galleries.append(stack.enter_context(other_path.open(second_key, threads=threads)))
        listener = stack.enter_context(watched())
        stack.enter_context(watching(listener))

        found = galleries[0].duplicates(
            *galleries[1:], kinds=kinds or None, confidence=confidence, progress=listener
        )
        notes = _summary(found, confidence, across=other_path is not None)
        if table_file:
            write_csv(table_file, Duplicate._fields, found)
        if sheet_file:
            from facebits.sheets.cards import of_duplicates

            names = " and ".join(map(sheets.title_of, galleries))
            sheet = of_duplicates(f"Duplicates in {names}", notes, found, galleries)
            faults = sheets.write_sheet(sheet_file, sheet, galleries, photos_in, threads)

    if as_json:
        print_json(each._asdict() for each in found)
    elif not (out or report):
        _print_tables(found, _HEADINGS if other_path is None else _HEADINGS_ACROSS)
    sheets.conclude(notes, [out, report], faults)


def _key_of(other: Place | None, file: Path | None, password: bool) -> Key | None:
    from facebits_core.keys import Key

    if file and password:
        raise click.UsageError("Give --other-key or --other-password, not both.")
    if other is None and (file or password):
        raise click.UsageError("--other-key and --other-password need a second gallery.")
    if other is not None and password:
        return passwords.key_of(other, False, "FACEBITS_OTHER_PASSWORD", f"Password of {other}")
    return Key.load(file) if file else None


def _summary(found: list[Duplicate], confidence: float, across: bool) -> list[str]:
    if not found:
        return [f"Found nothing with a confidence of {confidence:g} or more."]
    counts = Counter(each.kind for each in found)
    kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds_of.KINDS if counts[kind])
    notes = [f"{count(len(found), 'finding')}: {kinds}."]
    nameless = sum(each.kind == kinds_of.SAME_PERSON and not each.subject for each in found)
    if nameless >= _MANY and not across:
        notes.append(
            "A face with no subject counts as a subject of its own. For a photo library, add "
            "--kind same-photo, or group it with `facebits cluster`."
        )
    return notes


def _print_tables(found: list[Duplicate], headings: dict[str, str]) -> None:
    gap = False
    for kind, heading in headings.items():
        rows = [
            (
                e.group,
                percent(e.confidence),
                e.id,
                e.subject or "",
                e.other_id,
                e.other_subject or "",
            )
            for e in found
            if e.kind == kind
        ]
        if rows:
            if gap:
                print_line()
            print_line(f"{heading} ({kind})")
            print_table(
                ["Group", "Confidence", "Face", "Subject", "Other face", "Its subject"], rows
            )
            gap = True
