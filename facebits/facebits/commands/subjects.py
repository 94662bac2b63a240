from __future__ import annotations

from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.housekeeping import report_removal
from facebits.commands.output import count, print_json, print_line, print_table

if TYPE_CHECKING:
    from facebits_indexer.places import Place

_subjects = click.argument("names", metavar="SUBJECT...", nargs=-1, required=True)


@click.group()
def subjects() -> None:
    """List, rename, merge and remove subjects.

    A face with no subject is its own, named by its id. Former names stay in the gallery's files
    until `purge`.
    """


@subjects.command("list")
@options.gallery
@options.as_json
def list_subjects(gallery_path: Place, as_json: bool) -> None:
    """List the subjects by name, and count their faces."""

    with gallery_path.open() as gallery:
        counts = gallery.subjects().items()
    if as_json:
        print_json({"subject": name, "faces": faces} for name, faces in counts)
    else:
        print_table(["Faces", "Subject"], [(faces, name) for name, faces in counts])


@subjects.command()
@options.gallery
@click.argument("subject")
@click.argument("new_name")
def rename(gallery_path: Place, subject: str, new_name: str) -> None:
    """Give a subject a name that no other has."""

    with gallery_path.open() as gallery:
        faces = gallery.rename_subject(subject, new_name)
    print_line(f"Gave {count(faces, 'face')} the subject {new_name}.")


@subjects.command()
@options.gallery
@_subjects
@click.option("--into", metavar="SUBJECT", required=True, help="The subject that stays.")
def merge(gallery_path: Place, names: tuple[str, ...], into: str) -> None:
    """Give the faces of some subjects to another."""

    with gallery_path.open() as gallery:
        faces = gallery.merge_subjects(names, into=into)
    print_line(f"Gave {count(faces, 'face')} the subject {into}.")


@subjects.command()
@options.gallery
@_subjects
def remove(gallery_path: Place, names: tuple[str, ...]) -> None:
    """Remove every face of some subjects."""
    from facebits_core.filters import Filter

    with gallery_path.open() as gallery:
        faces = gallery.faces(gallery.ids(among=Filter(subjects=names)))
        known = {face.subject or face.id for face in faces}
        removed = gallery.remove_subjects(names)
    report_removal(removed, [name for name in names if name not in known], "such subject")
