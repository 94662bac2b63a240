"""Results go to standard output; progress and messages go to standard error."""

import codecs
import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from itertools import repeat
from operator import add
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import click
from rich.cells import cell_len

from facebits_core.progress import Listener, Progress
from facebits_core.spreadsheets import NEEDS_APOSTROPHE

if TYPE_CHECKING:
    from facebits_core.results import Candidate

Cell: TypeAlias = str | int

CANDIDATE_HEADINGS = ("Candidate", "Score", "Chance", "Distance", "Face")

_RISKY = re.compile(NEEDS_APOSTROPHE)
# Control characters, line separators, direction overrides, and bytes that were never Unicode.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    FAILED = 1
    PARTLY_DONE = 3  # 2 is click's, for wrong usage
    REFUSED = 4  # a verification did not match, or an enrolment met a duplicate
    INTERRUPTED = 130  # as shells report SIGINT and SIGPIPE
    PIPE_CLOSED = 141


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(confidence: float) -> str:
    """Never 100%, which no estimate deserves."""
    return f"{min(confidence, 0.999):.1%}"


def say(message: str) -> None:
    """Write one line to standard error, above any progress bar."""
    print(printable(message), file=sys.stderr, flush=True)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_json(records: Iterable[object]) -> None:
    sys.stdout.writelines(json.dumps(record) + "\n" for record in records)
    sys.stdout.flush()


def print_table(headings: Sequence[str] | None, rows: Sequence[Sequence[Cell]]) -> None:
    """One line a row, however long, so that an id can be copied whole. Numbers go to the right.

    Rich's tables would fold or cut long cells, and take seconds over thousands of rows.
    """
    columns = zip(*([headings, *rows] if headings else rows), strict=True)
    padded = (_padded(cells, bool(headings) and int in map(type, cells)) for cells in columns)
    lines = [f"{'  '.join(cells).rstrip()}\n" for cells in zip(*padded, strict=True)]
    if headings:
        click.secho(lines.pop(0).rstrip(), bold=True)
    click.echo("".join(lines), nl=False)


def write_csv(file: BinaryIO, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(headings)
    writer.writerows(map(_as_plain_cell, row) for row in rows)


def _as_plain_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _RISKY.match(cell) else cell


def cells_of(candidate: "Candidate") -> list[Cell]:
    subject, id_, distance, score, chance = candidate
    return [subject, f"{score:.4f}", f"{chance:.2g}", distance, id_]


def _padded(column: Sequence[Cell], to_the_right: bool) -> Iterator[str]:
    cells = [f"{cell:,}" if isinstance(cell, int) else cell for cell in column]
    whole = "".join(cells)
    if _UNPRINTABLE.search(whole):
        cells = list(map(printable, cells))
    if whole.isascii():
        return map(str.rjust if to_the_right else str.ljust, cells, repeat(max(map(len, cells))))
    widths = list(map(cell_len, cells))
    widest = max(widths)
    paddings = [" " * (widest - width) for width in widths]
    return map(add, paddings, cells) if to_the_right else map(add, cells, paddings)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a bar while on a terminal, and yield the function that moves it on.

    With no total the bar only pulses.
    """
    if not sys.stderr.isatty():
        yield lambda steps: None
        return

    from rich import progress as bars
    from rich.console import Console

    columns = [bars.TextColumn(label, markup=False), bars.BarColumn()]
    if total is None:
        columns += [bars.TimeElapsedColumn()]
    else:
        columns += [bars.MofNCompleteColumn(), bars.TimeRemainingColumn()]
    console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with bars.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def watched() -> Iterator[Listener]:
    """Yield a listener that shows each stage of some long work as a bar."""
    with ExitStack() as bar:
        shown, advance = Progress("", 0, 0), None

        def show(now: Progress) -> None:
            nonlocal shown, advance
            if advance is None or (now.stage, now.total) != (shown.stage, shown.total):
                bar.close()
                label = now.stage[:1].upper() + now.stage[1:]
                advance = bar.enter_context(progress(label, now.total or None))
                shown = now._replace(done=0)
            advance(now.done - shown.done)
            shown = now

        yield show
