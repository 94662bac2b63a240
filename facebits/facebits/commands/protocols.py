"""What `evaluate` and `papers` share: the files that say what to compare, and printing tables."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_line, print_table, say
from facebits_core.errors import InputError

if TYPE_CHECKING:
    from facebits.commands.reading import Reading
    from facebits_trainer.evaluation.protocol_files import Member
    from facebits_trainer.evaluation.protocols import Pairs
    from facebits_trainer.evaluation.tables import Table
    from facebits_trainer.labelled import Labelled

pairs = click.option(
    "--pairs",
    type=options.PATH,
    metavar="FILE",
    help="LFW's pairs.txt, or a file like it.  [default: balanced pairs are drawn]",
)

groups = click.option(
    "--groups",
    type=options.PATH,
    metavar="FILE.csv",
    help="Columns subject, and group, set (development or evaluation) or both.",
)


class ProtocolFiles:
    """Reads them at once, so that a fault in one shows before any photo is embedded."""

    def __init__(self, pairs: Path | None, groups: Path | None, reading: Reading) -> None:
        from facebits_trainer.evaluation.protocol_files import read_groups, read_pairs

        self._pairs = read_pairs(pairs) if pairs else None
        self._members = read_groups(groups) if groups else None
        self._groups, self._reading = groups, reading

    def pairs_among(self, faces: Labelled) -> Pairs | None:
        from facebits_trainer.evaluation.protocol_files import locate_pairs

        if self._pairs is None:
            return None
        located, missing = locate_pairs(self._pairs, faces.ids.tolist())
        for photo in missing:
            self._reading.skip(f"the pairs with {photo}: it is not a face of {faces.name}.")
        return located

    def members_among(self, faces: Labelled) -> dict[str, Member] | None:
        if self._members is None:
            return None
        listed, present = set(self._members), set(faces.subjects.tolist())
        if not listed & present:
            raise InputError(
                f"{self._groups} lists none of the subjects of {faces.name}: it has "
                f'"{min(listed)}", and they are like "{min(present)}". Spell them alike.'
            )
        for others, fault in (
            (listed - present, f"that {faces.name} lacks"),
            (present - listed, "missing, and so in no group"),
        ):
            if others:
                number = count(len(others), "subject")
                say(f'Note: {self._groups}: {number} {fault}, such as "{min(others)}".')
        return self._members


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        print_line()
        print_line(f"{table.title}. {table.note}")
        print_table(table.headings, table.rows)
