"""What a contact sheet shows of clusters, and of duplicates."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from facebits.commands.output import count, percent
from facebits.sheets.members import Members, faces_of
from facebits.sheets.page import Card, Sheet, Tile
from facebits_core import limits
from facebits_core.arrays import Rows
from facebits_core.duplicate_kinds import SAME_PHOTO
from facebits_core.results import Duplicate

if TYPE_CHECKING:
    from facebits_indexer.gallery import Gallery

_MIN_TILES = 4  # of a card; with fewer, it shows too little to judge by


def of_clusters(title: str, notes: list[str], members: Members) -> Sheet:
    sizes = members.sizes
    doubts = np.add.reduceat(members.doubtful, members.starts[:-1]) if len(sizes) else sizes
    ranked = np.lexsort((-doubts, -sizes))
    shown = _shares(sizes[ranked])
    cards = []
    for place, tiles in zip(ranked.tolist(), shown.tolist(), strict=False):
        rows = np.arange(members.starts[place], members.starts[place + 1])
        rows = rows[np.lexsort((members.fits[rows], ~members.doubtful[rows]))]
        cluster = int(members.clusters[rows[0]])
        name, size, doubtful = members.names.get(cluster), len(rows), int(doubts[place])
        note = [f"#{cluster}"] * bool(name) + [count(size, "face")] * (size > 1)
        note += [f"{doubtful:,} doubtful"] * bool(doubtful)
        mixed = any(members.subjects[row] not in (None, name) for row in rows[:doubtful])
        doubt = round(2 + mixed - float(members.fits[rows[0]]), 3) if doubtful else 0
        chosen = [_member(members, row, name) for row in _both_ends(rows, tiles)]
        cards.append(Card(name or f"#{cluster}", " · ".join(note), size, doubt, chosen))
    notes = [*notes, *_left_out(sizes, shown, "smallest clusters")]
    return Sheet(title, notes, "Largest first", "doubtful", cards)


def of_duplicates(
    title: str, notes: list[str], found: list[Duplicate], galleries: list[Gallery]
) -> Sheet:
    # A face is its gallery's number and its id. Each group's flagged faces come first.
    groups: dict[int, list[Duplicate]] = defaultdict(list)
    for each in found:
        groups[each.group].append(each)
    theirs = len(galleries) - 1
    faces = [
        list(dict.fromkeys([*((0, e.id) for e in rows), *((theirs, e.other_id) for e in rows)]))
        for rows in groups.values()
    ]
    sizes = np.array(list(map(len, faces)), np.int64)
    shown = _shares(sizes)
    chosen = [
        [group[row] for row in _both_ends(np.arange(len(group)), tiles)]
        for group, tiles in zip(faces, shown.tolist(), strict=False)
    ]
    known = {
        (side, face.id): face
        for side, owner in enumerate(galleries)
        for face in faces_of(owner, [n for group in chosen for s, n in group if s == side])
    }
    cards = []
    for rows, group, size in zip(groups.values(), chosen, sizes.tolist(), strict=False):
        first, flagged = rows[0], {(0, each.id) for each in rows}
        tiles = []
        for key in filter(known.__contains__, group):
            face = known[key]
            caption = face.id if first.kind == SAME_PHOTO else face.subject or face.id
            tiles.append(Tile(face.id, face.subject, caption, key in flagged, face.origin))
        least = min(each.confidence for each in rows)
        cards.append(Card(first.kind, percent(least), size, round(1 - least, 4), tiles))
    notes = [*notes, *_left_out(sizes, shown, "least sure groups")]
    return Sheet(title, notes, "Surest first", "", cards)


def _member(members: Members, row: int, name: str | None) -> Tile:
    fit, subject = float(members.fits[row]), members.subjects[row]
    caption = "" if np.isnan(fit) else f"fit {fit:.2f}"
    if subject and subject != name:
        caption = subject
    return Tile(
        members.ids[row], subject, caption, bool(members.doubtful[row]), members.origins[row]
    )


def _shares(sizes: Rows) -> Rows:
    """How many tiles each card gets. The largest give up theirs first, and then the last cards."""
    room = limits.MAX_SHEET_FACES
    low, high = _MIN_TILES, max(_MIN_TILES, room)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if sizes.clip(max=middle).sum() <= room else (low, middle - 1)
    shares: Rows = sizes.clip(max=low)
    return shares[shares.cumsum() <= room]


def _both_ends(rows: Rows, tiles: int) -> list[int]:
    """The first, which are in doubt, and a few of the last to compare them with."""
    last = max(1, tiles // 4)
    chosen: list[int] = np.append(rows[: tiles - last], rows[-last:]).tolist()
    return chosen


def _left_out(sizes: Rows, shown: Rows, which: str) -> list[str]:
    if shown.sum() == sizes.sum():
        return []
    note = f"This page has room for {shown.sum():,} of the {sizes.sum():,} faces"
    note += f", so a card shows {shown.max(initial=0):,} at most"
    if len(shown) < len(sizes):
        note += f", and the {len(sizes) - len(shown):,} {which} are left out"
    return [f"{note}. --out lists them all."]
