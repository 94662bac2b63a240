"""The table reader, on files as spreadsheets, pandas and people write them."""

import csv
import datetime
import decimal
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facebits_core.errors import InputError, NotFoundError
from facebits_indexer.tables import lines, open_table

CLEAN = "id,subject,site\n007,Zoë,x\nNA,,\n1e5,null,0.50\n"
READ = [
    (("007", "Zoë"), {"site": "x"}),
    (("NA", None), None),
    (("1e5", "null"), {"site": "0.50"}),
]


def rows_of(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(open_table(path, ("id",)).rows("id", "subject"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",Zoë", ', "Zoë"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace("NA,,", "NA"),
        CLEAN.replace("id,subject", "ID,Subject"),
        "sep=;\nStaff, by id;;\n;;\n" + CLEAN.replace(",", ";"),
        ",id,subject,site\n0,007,Zoë,x\n1,NA,,\n2,1e5,null,0.50\n",
        "Unnamed: 0,id,subject,site\n0,007,Zoë,x\n1,NA,,\n2,1e5,null,0.50\n",
    ],
    ids=range(15),
)
def test_csv_reads_alike_however_it_was_saved(tmp_path, text):
    assert [row[1:] for row in rows_of(tmp_path / "a.CSV", text)] == [(*row, None) for row in READ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(*[st.text('ab,;"\né', min_size=1, max_size=5).filter(str.strip)] * 2)),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(12, 80),
)
def test_blocks_may_end_anywhere(tmp_path_factory, rows, quoting, block):
    text, starts = io.StringIO("id,subject\n"), []
    text.read()
    for row in rows:
        starts.append(1 + text.getvalue().count("\n"))
        csv.writer(text, quoting=quoting).writerow(row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", block)
        read = rows_of(tmp_path_factory.getbasetemp() / "blocks.csv", text.getvalue())
    assert [row.cells for row in read] == [tuple(map(str.strip, row)) for row in rows]
    assert [int(row.where.split()[-1]) for row in read] == starts


@pytest.mark.parametrize(
    ("name", "line", "words"),
    [
        ("a.csv", b"b,Smith, John", "more cells"),
        ("a.csv", b'b,"open', "quote is left open"),
        ("a.csv", "b,René".encode("latin-1"), "CSV UTF-8"),
        ("a.jsonl", b'{"id": "b"', "one JSON object"),
        ("a.jsonl", b"[1]", "one JSON object"),
        ("a.jsonl", b'{"id": "\xff"}', "one JSON object"),
        ("a.jsonl", b'{"id": 1.5}', "neither text nor a whole number"),
    ],
)
@pytest.mark.parametrize("last", [False, True])
def test_a_bad_line_costs_only_itself(tmp_path, name, line, words, last):
    good = [b"id,subject\na,x", b"c,y"] if name == "a.csv" else [b'\n{"id": "a"}', b'{"id": "c"}']
    rows = rows_of(tmp_path / name, b"\n".join([*good, line] if last else [good[0], line, good[1]]))
    assert [row.cells[0] for row in rows if not row.fault] == ["a", "c"]
    [bad] = (row for row in rows if row.fault)
    assert bad.where.endswith(f"{name}, line {3 + last}")
    assert words in bad.fault


def test_json_keeps_its_types_and_keys_may_differ(tmp_path):
    records = [
        {"id": "2024-01-01", "n": 1, "metadata": {"deep": {"a": None}, "big": 2**70}},
        {"id": 7, "Subject": 3.0, "n": "one", "tags": [1, "a"], "gone": None},
    ]
    rows = rows_of(tmp_path / "a.jsonl", "\r\n".join(map(json.dumps, records)))
    assert [row[1:3] for row in rows] == [
        (("2024-01-01", None), {"n": 1, "deep": {"a": None}, "big": 2**70}),
        (("7", "3"), {"n": "one", "tags": [1, "a"]}),
    ]


def test_parquet_cells_become_what_json_can_hold(tmp_path):
    columns = {
        "id": pa.array([2**60, 8]),
        "subject": pa.array(["007", None], pa.large_string()).dictionary_encode(),
        "day": [datetime.date(2024, 3, 5), None],
        "price": [decimal.Decimal("1.10"), None],
        "score": [0.5, float("nan")],
        "metadata": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
        "__index_level_0__": [4, 9],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=1)
    assert [row[1:3] for row in rows_of(tmp_path / "a.parquet")] == [
        ((str(2**60), "007"), {"day": "2024-03-05", "price": "1.10", "score": 0.5, "a": 1}),
        (("8", None), None),
    ]


def test_an_index_that_pandas_only_describes_is_a_column(tmp_path):
    index = {"kind": "range", "name": "id", "start": 5, "stop": 9, "step": 2}
    described = {"pandas": json.dumps({"index_columns": [index]})}
    pq.write_table(pa.table({"subject": ["a", "b"]}, metadata=described), tmp_path / "a.parquet")
    assert [row.cells for row in rows_of(tmp_path / "a.parquet")] == [("5", "a"), ("7", "b")]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "name,site\na,b", "must name the columns.*: id"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.csv", "id,Site,site\na,b,c", "2 columns named 'site'"),
        ("a.jsonl", "\n", "is empty"),
        ("a.jsonl", '[\n{"id": "a"},\n{"id": "b"}\n]', "line 1: each line must be one JSON object"),
        ("a.parquet", CLEAN, "damaged, or of another format"),
        ("a.parquet", "", "damaged, or of another format"),
    ],
)
def test_a_fault_of_the_whole_file_is_named(tmp_path, name, content, words):
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        rows_of(tmp_path / name, content)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_missing_file(tmp_path, name):
    with pytest.raises(NotFoundError, match="no such file"):
        rows_of(tmp_path / name)
