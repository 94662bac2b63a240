"""Reading the files that say what to compare: LFW's pairs, and a table of groups and sets."""

import re
from collections.abc import Iterable
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from facebits_core.errors import InputError, LimitError
from facebits_indexer.tables import DELIMITERS, Header, open_table, readable
from facebits_trainer.evaluation.protocols import FOLDS, Pairs, even_folds

SETS = ("development", "evaluation")
MAX_GROUPS = 100
_SET_NAMES = {"dev": SETS[0], "eval": SETS[1]} | {name: name for name in SETS}
_GROUPS = Header(
    lambda row: "subject" in row and ("group" in row or "set" in row),
    "subject, and group, set or both",
)
_EXTENSION = re.compile(r"\.[A-Za-z]+$")


class NamedPair(NamedTuple):
    stored: str  # a photo's name, such as Ada_Lovelace_0001
    probe: str
    mated: bool
    fold: int


class Member(NamedTuple):
    group: str | None
    set: str | None  # one of SETS


def read_pairs(path: Path) -> list[NamedPair]:
    """A header `FOLDS PAIRS`, or `PAIRS` alone; then each fold's mated and non-mated pairs."""
    rows = [(number, cells) for number, line in _lines(path) if (cells := _cells(line))]
    rows = list(dropwhile(lambda row: not _is_pairs_header(row[1]), rows))  # any title
    if not rows:
        raise InputError(
            f"{path} does not start like LFW's pairs.txt, with the number of folds and the "
            "number of pairs of each kind in a fold, such as: 10 300"
        )
    folds, each = map(int, ["1", *rows[0][1]][-2:])
    if len(rows) - 1 != 2 * folds * each:
        raise InputError(
            f"{path}: its first line promises {2 * folds * each:,} pairs, but {len(rows) - 1:,} "
            "follow. Correct that line, or restore the file."
        )
    pairs = []
    for position, (number, cells) in enumerate(rows[1:]):
        fold, place = divmod(position, 2 * each)
        mated = place < each
        full = [*cells[:2], cells[0], *cells[2:]] if mated else cells
        if len(full) != 4 or not all(map(_is_number, full[1::2])) or mated != (full[0] == full[2]):
            form = "NAME NUMBER NUMBER" if mated else "NAME NUMBER OTHER_NAME NUMBER"
            raise InputError(f"{path}, line {number}: a pair of the form {form} belongs here.")
        stored, probe = (f"{full[at]}_{int(full[at + 1]):04d}" for at in (0, 2))
        pairs.append(NamedPair(stored, probe, mated, fold))
    return pairs


def locate_pairs(named: list[NamedPair], ids: Iterable[str]) -> tuple[Pairs, list[str]]:
    """The pairs whose photos are both among the faces, and the photos that are not."""
    rows: dict[str, list[int]] = {}
    for row, face in enumerate(ids):
        rows.setdefault(_EXTENSION.sub("", face.rpartition("/")[2]), []).append(row)
    photos = sorted({photo for pair in named for photo in pair[:2]})
    if twice := [photo for photo in photos if len(rows.get(photo, ())) > 1]:
        raise InputError(f"The pairs name {twice[0]}, and several faces have that name. Keep one.")
    missing = [photo for photo in photos if photo not in rows]
    kept = [pair for pair in named if pair.stored in rows and pair.probe in rows]
    if 2 * len(kept) < len(named):
        raise InputError(
            f"{len(missing):,} of the {len(photos):,} photos that the pairs name are not among "
            f"the faces, such as {missing[0]}. Files must be named as in LFW: NAME/NAME_0001.jpg."
        )
    table = [(*rows[pair.stored], *rows[pair.probe], pair.mated, pair.fold) for pair in kept]
    stored, probes, same, folds = np.array(table, np.int64).reshape(-1, 4).T
    mated = same.astype(bool)
    if min(mated.sum(), (~mated).sum()) < FOLDS:
        raise InputError(f"The pairs are too few: at least {FOLDS} of each kind are needed.")
    if min(len(np.unique(folds[kind])) for kind in (mated, ~mated)) < 2:
        folds = even_folds(mated)
    return Pairs(stored, probes, mated, folds), missing


def read_groups(path: Path) -> dict[str, Member]:
    """By subject, from a table with the columns subject and group, set or both."""
    table = open_table(path, _GROUPS)
    if not _GROUPS.accepts(table.columns):
        raise InputError(f"{path} needs the columns {_GROUPS.wanted}.")
    members: dict[str, Member] = {}
    spellings: dict[str, str] = {}  # "Male" and "male" are one group
    for where, (subject, group, set_name), _, fault in table.rows("subject", "group", "set"):
        if fault or not subject:
            raise InputError(f"{where}: {fault or 'give a subject.'}")
        group = group and spellings.setdefault(normalize("NFKC", group).casefold(), group)
        member = Member(group, _SET_NAMES.get((set_name or "").lower()))
        if table.has("set") and member.set is None:
            raise InputError(f"{where}: set must be {' or '.join(SETS)}.")
        if members.setdefault(subject, member) != member:
            raise InputError(f"{where}: an earlier row gives this subject another group or set.")
    if not members:
        raise InputError(f"{path} lists no subject.")
    if len({member.group for member in members.values()} - {None}) > MAX_GROUPS:
        raise LimitError(f"{path} has more than {MAX_GROUPS} groups. Merge some of them.")
    return members


def _cells(line: str) -> list[str]:
    """Of a pairs file, whose names may hold spaces unless those are all that parts its cells."""
    delimiter = next((each for each in DELIMITERS if each in line), None)
    return [text for cell in line.split(delimiter) if (text := cell.strip().strip('"'))]


def _is_pairs_header(cells: list[str]) -> bool:
    return len(cells) <= 2 and all(map(_is_number, cells))


def _is_number(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 10


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        with readable(path), path.open(encoding="utf-8-sig") as file:
            return list(enumerate(file, 1))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
