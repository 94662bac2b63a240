"""Duplicates as users get them: from open galleries to one ranked list."""

from operator import attrgetter

import numpy as np

from facebits_core.duplicate_kinds import SAME_PERSON, SAME_PHOTO
from facebits_core.errors import InputError
from facebits_core.results import Duplicate
from facebits_embedder.embedder import Embedder
from facebits_indexer.duplicates import searching
from facebits_indexer.duplicates.sides import Findings, Side, between
from facebits_indexer.handle import Handle
from facebits_indexer.snapshot import Snapshot

_DECIMALS = 4


def find(handle: Handle, other: Handle | None, kinds: list[str], least: float) -> list[Duplicate]:
    if other is None:
        mine = theirs = Side(handle.snapshot(), handle.threads)
    else:
        mine, theirs = _comparable(handle, other)
    if not len(mine.codes) or not len(theirs.codes):
        return []
    if other is None:
        found = searching.within(mine, kinds, least)
    else:
        found = searching.across(mine, theirs, kinds, least)
    if SAME_PHOTO in found and SAME_PERSON in found:
        found[SAME_PERSON] = _news(found[SAME_PERSON], found[SAME_PHOTO], mine, theirs)

    listed = [each for kind in kinds for each in _described(kind, found[kind], mine, theirs)]
    listed.sort(key=attrgetter("confidence"), reverse=True)
    numbers: dict[tuple[str, int], int] = {}
    return [
        Duplicate(each.kind, numbers.setdefault(each[:2], len(numbers) + 1), *each[2:])
        for each in listed
    ]


def _comparable(handle: Handle, other: Handle) -> tuple[Side, Side]:
    """Both galleries' faces, under one key or none."""
    snapshots = first, second = handle.snapshot(), other.snapshot()
    if handle.folder.path.samefile(other.folder.path):
        raise InputError(
            f'Gallery "{first.name}" was given twice. To search within it, leave the other out.'
        )
    _require_one_embedder(first, second)
    if first.store.settings.key_fingerprint == second.store.settings.key_fingerprint:
        return Side(first, handle.threads), Side(second, handle.threads)
    sides = []
    for owner, snapshot in zip((handle, other), snapshots, strict=True):
        sides.append(side := Side(snapshot, handle.threads))
        side.codes = owner.keyring.unprotect(snapshot.generation, side.codes)
    return sides[0], sides[1]


def _require_one_embedder(first: Snapshot, second: Snapshot) -> None:
    """Calibrations may differ: they change no code."""

    def named(embedder: Embedder) -> str:
        return f"{embedder.bits:,} bits of {embedder.model or 'an unnamed model'}"

    one, other = first.generation.embedder, second.generation.embedder
    mine, theirs = one.binariser.tensors(), other.binariser.tensors()
    if named(one) != named(other):
        how = f"{named(one)}, and {named(other)}"
    elif mine.keys() != theirs.keys() or any(not np.array_equal(mine[n], theirs[n]) for n in mine):
        how = f"both make {named(one)}, but they were fitted apart"
    else:
        return
    raise InputError(
        f'Galleries "{first.name}" and "{second.name}" have different embedders ({how}), so their '
        "codes cannot be compared. Index the faces of one again, with the other's embedder."
    )


def _news(people: Findings, copies: Findings, mine: Side, theirs: Side) -> Findings:
    """That copies with no subject show one person goes without saying."""
    left, right = people.faces
    photos = np.full(len(mine.codes), -1)
    photos[copies.faces.left] = copies.groups
    if mine is theirs:
        photos[copies.faces.right] = copies.groups
        copied = (photos[left] >= 0) & (photos[left] == photos[right])
    else:
        copied = photos[left] == right
    kept = ~copied | mine.labelled[left] | theirs.labelled[right]
    return Findings(people.faces.at(kept), people.groups[kept], people.confidences[kept])


def _described(kind: str, findings: Findings, mine: Side, theirs: Side) -> list[Duplicate]:
    left, right = mine.rows[findings.faces.left], theirs.rows[findings.faces.right]
    columns = (
        [kind] * len(left),
        findings.groups.tolist(),
        findings.confidences.round(_DECIMALS).tolist(),
        mine.snapshot.ids_at(left),
        mine.snapshot.subjects_at(left),
        theirs.snapshot.ids_at(right),
        theirs.snapshot.subjects_at(right),
        between(mine.codes, theirs.codes, findings.faces).tolist(),
    )
    return list(map(Duplicate._make, zip(*columns, strict=True)))
