"""Tables as Markdown, in which a user's names stay text."""

import re
from collections.abc import Iterable

from facebits_trainer.evaluation.tables import Table

# An underscore inside a word, as in D_sys, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")


def render_markdown(tables: Iterable[Table]) -> bytes:
    parts = []
    for table in tables:
        rule = ["---" if at < table.labels else "--:" for at in range(len(table.headings))]
        headings, *rows = (map(_text, row) for row in (table.headings, *table.rows))
        lines = [f"| {' | '.join(cells)} |" for cells in (headings, rule, *rows)]
        parts += [f"### {_text(table.title)}", _text(table.note), "\n".join(lines)]
    return ("\n\n".join(parts) + "\n").encode(errors="backslashreplace")


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
