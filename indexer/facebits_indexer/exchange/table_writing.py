"""An export as a table: id, subject, metadata, origin, the stamp, and the code."""

from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from facebits_core.spreadsheets import NEEDS_APOSTROPHE
from facebits_indexer.exchange.pages import Page, Pages
from facebits_indexer.tables import STAMP

_LABELS = ("id", "subject", "metadata", "origin", STAMP)


def parquet(file: BinaryIO, pages: Pages, codes: bool = True) -> None:
    code = pa.binary(pages.embedder.bits // 8)
    schema = pa.schema([*((name, pa.string()) for name in _LABELS), *[("code", code)] * codes])
    with pq.ParquetWriter(
        file,
        schema,
        use_dictionary=["subject", STAMP],
        compression=dict.fromkeys(_LABELS, "snappy"),
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for page in pages:
            columns = [pa.array(cells, pa.string()) for cells in _labels(page, pages)]
            if codes:
                buffers = [None, pa.py_buffer(page.codes())]
                columns.append(pa.Array.from_buffers(code, len(columns[0]), buffers))
            writer.write_batch(pa.record_batch(columns, schema=schema))


def csv(file: BinaryIO, pages: Pages) -> None:
    schema = pa.schema([(name, pa.string()) for name in (*_LABELS, "code")])
    with pyarrow.csv.CSVWriter(file, schema) as writer:
        for page in pages:
            texts = (pa.array(cells, pa.string()) for cells in _labels(page, pages))
            columns = [*map(_as_plain_text, texts), pa.array(_hexadecimal(page), pa.string())]
            writer.write_batch(pa.record_batch(columns, schema=schema))


def json_lines(file: BinaryIO, pages: Pages) -> None:
    line = msgspec.defstruct(
        "Line", [(name, Any, None) for name in (*_LABELS, "code")], omit_defaults=True
    )
    for page in pages:
        ids, subjects, metadata, *rest = _labels(page, pages)
        objects = [text and msgspec.Raw(text) for text in metadata]
        lines = list(map(line, ids, subjects, objects, *rest, _hexadecimal(page)))
        file.write(msgspec.json.Encoder().encode_lines(lines))


def _labels(page: Page, pages: Pages) -> list[list[Any]]:
    ids = page.ids()
    notes = ([text or None for text in texts] for texts in (page.metadata(), page.origins()))
    return [ids, page.subjects(), *notes, [str(pages.stamp)] * len(ids)]


def _as_plain_text(cells: "pa.Array[Any]") -> "pa.Array[Any]":
    if not pc.any(risky := pc.match_substring_regex(cells, NEEDS_APOSTROPHE)).as_py():
        return cells
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _hexadecimal(page: Page) -> list[str]:
    codes = page.codes()
    return codes.tobytes().hex(" ", codes.shape[1]).split(" ")
