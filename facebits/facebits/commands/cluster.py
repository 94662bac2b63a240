from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facebits.commands import options, sheets
from facebits.commands.output import count, print_json, print_table, watched, write_csv
from facebits_core.grouping import METHODS, MIN_FACES
from facebits_core.progress import Listener, watching

if TYPE_CHECKING:
    from facebits.sheets.members import Members
    from facebits.sheets.originals import Faults
    from facebits_core.keys import Key
    from facebits_core.results import Clusters
    from facebits_indexer.gallery import Gallery
    from facebits_indexer.places import Place

_COLUMNS = ("id", "cluster", "size", "name", "subject", "fit", "doubtful", "photo")
_GLANCE = 100  # faces, which mostly show at once that not all have a subject
_MAX_FACES_TWICE = 50_000  # a larger gallery is not grouped a second time, just to be scored


@click.command()
@options.gallery
@sheets.out
@sheets.report
@sheets.photos_in
@click.option(
    "--folders",
    type=options.PATH,
    metavar="OUT",
    help="Make a folder a person in OUT, with links to the photos. No original is moved.",
)
@click.option("--copy", is_flag=True, help="Fill --folders with copies in place of links.")
@click.option(
    "--looseness",
    type=click.FloatRange(-1, 1),
    default=0.0,
    help="Above 0 joins more faces, and below 0 fewer.",
)
@click.option("--new-only", is_flag=True, help="Place only the faces that are in no cluster yet.")
@click.option(
    "--ignore-subjects/--keep-subjects",
    default=None,
    help="Go by the faces alone, and store nothing.  "
    "[default: only if every face has a subject and no clusters are stored]",
)
@click.option("--method", type=click.Choice(METHODS), default=METHODS[0], help="How to group.")
@click.option(
    "--radius",
    type=click.IntRange(min=0),
    metavar="BITS",
    help="For dbscan: the Hamming distance of neighbours.  [default: from the gallery]",
)
@click.option(
    "--min-faces",
    type=click.IntRange(min=1),
    default=MIN_FACES,
    metavar="N",
    help="For dbscan: the faces within the radius of one that starts a cluster, itself included.",
)
@options.key
@options.device
@options.threads
@options.ray
@options.as_json
def cluster(
    gallery_path: Place,
    out: Path | None,
    report: Path | None,
    photos_in: Path | None,
    folders: Path | None,
    copy: bool,
    looseness: float,
    new_only: bool,
    ignore_subjects: bool | None,
    method: str,
    radius: int | None,
    min_faces: int,
    key: Key | None,
    threads: int,
    as_json: bool,
) -> None:
    """Group a gallery's faces by person, and store the clusters.

    Every face is listed once, and a loner is a cluster of its own. A cluster keeps its number in
    later runs. `facebits clusters` names, merges and splits them.
    """
    _check_options(copy and not folders, method, radius, min_faces, looseness)
    if new_only and ignore_subjects:
        raise click.UsageError("Give --new-only or --ignore-subjects, not both.")
    from facebits.sheets.members import Members

    faults: Faults = {}
    with ExitStack() as stack:
        table_file, sheet_file = sheets.opened(stack, out), sheets.opened(stack, report)
        if folders:
            from facebits.sheets.folders import Folders

            sorter = Folders(folders, copy)
        gallery = stack.enter_context(gallery_path.open(key, threads=threads))
        listener = stack.enter_context(watched())
        stack.enter_context(watching(listener))

        notes = []
        if ignore_subjects is None and not new_only and _is_all_labelled(gallery):
            ignore_subjects = True
            notes.append(
                "Every face has a subject, so they were grouped by face alone and nothing was "
                "stored. With --keep-subjects, each subject is a cluster."
            )
        group = _grouping(gallery, method, looseness, radius, min_faces, listener)
        clusters = group(new_only=new_only, ignore_subjects=bool(ignore_subjects))
        members = Members.of(gallery, clusters)
        blind = None if ignore_subjects else partial(group, ignore_subjects=True)
        notes = [_summary(members), *notes, *([] if new_only else _scores(members, blind))]
        if not clusters.rescored and key is None and gallery.info().key_fingerprint:
            notes.append("With the gallery's key, grouping is a little more accurate.")

        if table_file:
            write_csv(table_file, _COLUMNS, _rows(members, for_json=False))
        if sheet_file:
            from facebits.sheets.cards import of_clusters

            sheet = of_clusters(f"People in {sheets.title_of(gallery)}", notes, members)
            faults |= sheets.write_sheet(sheet_file, sheet, [gallery], photos_in, threads)
        if folders:
            done = sorter.fill(members, gallery, photos_in)
            faults |= done.faults
            notes.append(
                f"{folders} holds {count(done.photos, 'photo')} in {count(done.folders, 'folder')}"
                f"{', as links' * (not copy)}."
            )

    if as_json:
        print_json(dict(zip(_COLUMNS, row, strict=True)) for row in _rows(members, for_json=True))
    elif members.ids and not (out or report or folders):
        _print_table(members)
    sheets.conclude(notes, [out, report], faults)


def _check_options(
    stray_copy: bool, method: str, radius: int | None, min_faces: int, looseness: float
) -> None:
    if stray_copy:
        raise click.UsageError("--copy needs --folders OUT.")
    if method != "dbscan" and (radius is not None or min_faces != MIN_FACES):
        raise click.UsageError("--radius and --min-faces need --method dbscan. Try --looseness.")
    if radius is not None and looseness:
        raise click.UsageError("Give --radius or --looseness, not both.")


def _grouping(
    gallery: Gallery,
    method: str,
    looseness: float,
    radius: int | None,
    min_faces: int,
    listener: Listener,
) -> Callable[..., Clusters]:
    how: dict[str, Any] = {"method": method, "looseness": looseness, "radius": radius}
    return partial(gallery.cluster, **how, min_faces=min_faces, progress=listener)


def _is_all_labelled(gallery: Gallery) -> bool:
    """And never clustered, so that the subjects are not names which a user gave to clusters."""
    from facebits.sheets.members import faces_of
    from facebits_core.filters import Filter

    def have_subjects(ids: list[str]) -> bool:
        return all(face.subject for face in faces_of(gallery, ids))

    if not (some := gallery.ids()[:_GLANCE]) or not have_subjects(some):
        return False
    # A face with no subject is listed among the subjects by its id.
    namesakes = gallery.ids(among=Filter(ids=list(gallery.subjects())))
    return have_subjects(namesakes) and not gallery.clusters().ids


def _summary(members: Members) -> str:
    sizes = members.sizes
    return (
        f"{count(len(members.ids), 'face')} in {count(len(sizes), 'cluster')}: "
        f"{(sizes == 1).sum():,} alone, {members.doubtful.sum():,} doubtful."
    )


def _scores(members: Members, blind: Callable[[], Clusters] | None) -> list[str]:
    """Stored clusters follow the subjects, so only a `blind` grouping can be scored by them."""
    from facebits_indexer.cluster_scores import bcubed_f, pairwise_f

    numbers: dict[str, int] = {}
    truth = {
        name: numbers.setdefault(subject, len(numbers))
        for name, subject in zip(members.ids, members.subjects, strict=True)
        if subject
    }
    if len(truth) < 2:
        return []
    if blind is None:
        ids, labels = members.ids, members.clusters
    elif len(members.ids) > _MAX_FACES_TWICE:
        return ["To score the grouping against the subjects, add --ignore-subjects."]
    else:
        clusters = blind()
        ids, labels = clusters.ids, clusters.labels
    rows = [row for row, name in enumerate(ids) if name in truth]
    people = [truth[ids[row]] for row in rows]
    return [
        f"Pairwise F {100 * pairwise_f(labels[rows], people):.2f} and BCubed F "
        f"{100 * bcubed_f(labels[rows], people):.2f}, on the {len(rows):,} faces that have a "
        f"subject{', in a second grouping that ignored subjects' if blind else ''}."
    ]


def _rows(members: Members, for_json: bool) -> Iterator[tuple[Any, ...]]:
    from facebits_indexer.ledger.naming import as_text, full_path

    clusters, sizes = members.clusters.tolist(), members.sizes
    fits = members.fits.astype(float).round(4).astype(object)
    fits[(sizes == 1).repeat(sizes)] = None
    photos = (origin and full_path(origin.source, origin.path) for origin in members.origins)
    return zip(
        members.ids,
        clusters,
        sizes.repeat(sizes).tolist(),
        map(members.names.get, clusters),
        members.subjects,
        fits.tolist(),
        members.doubtful.tolist(),
        photos if for_json else (photo and as_text(photo) for photo in photos),
        strict=True,
    )


def _print_table(members: Members) -> None:
    # A subject is shown only where it says more than the cluster's name.
    rows = [
        (
            cluster,
            size,
            name or "",
            id_,
            "" if fit is None else f"{fit:.2f}",
            "" if not doubtful else "doubtful" if subject in (None, name) else f"is {subject}",
        )
        for id_, cluster, size, name, subject, fit, doubtful, _ in _rows(members, for_json=True)
    ]
    print_table(["Cluster", "Size", "Name", "Face", "Fit", "Note"], rows)
