"""Embeddings and codes in tables and FAISS files, in the forms that other programs give them."""

import base64
import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from facebits_core.errors import InputError
from facebits_indexer.exchange import pieces
from facebits_indexer.ingest.array_files import ArraySource, is_array_file, is_manifest
from facebits_indexer.tables import lines

IDS = ["007", "NA", "x"]
FLOATS = np.random.default_rng(0).normal(size=(3, 16)).round(3).astype(np.float32)
CODES = np.random.default_rng(0).integers(0, 256, (300, 16), np.uint8)


def write(path, columns, delimiter=","):
    rows = list(zip(*columns.values(), strict=True))
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows))
    else:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([columns, *rows])
    return path


def read(path):
    batches = list(ArraySource(path, threads=2).batches())
    skipped = [f"{item}: {why}" for each in batches for item, why, skip in each.remarks if skip]
    ids = [id_ for batch in batches for id_ in batch.ids]
    return ids, np.concatenate([batch.values for batch in batches]).tolist(), skipped


def spread(pattern, table, spell=lambda number: number):
    return {pattern.format(n): list(map(spell, cells)) for n, cells in enumerate(table.T.tolist())}


EMBEDDINGS = {
    "lists": {"Embedding": FLOATS.tolist()},
    "NumPy's text": {"vector": list(map(str, FLOATS))},
    "decimal commas in a cell": {"embedding": [str(row).replace(".", ",") for row in FLOATS]},
    "columns": spread("{}", FLOATS),
    "sorted as text": dict(sorted(spread("emb_{}", FLOATS).items())),
    "decimal commas": spread("e{}", FLOATS, lambda number: str(number).replace(".", ",")),
    "beside a postcode": {"code": ["AB12"] * 3, "embedding": FLOATS.tolist()},
}
SPELLED = {
    "hexadecimal": {"code": [code.tobytes().hex().upper() for code in CODES[:3]]},
    "PostgreSQL": {"code": ["\\x" + code.tobytes().hex() for code in CODES[:3]]},
    "base64": {"codes": [base64.b64encode(code).decode() for code in CODES[:3]]},
    "a text of bits": {"code": ["".join(map(str, np.unpackbits(code))) for code in CODES[:3]]},
    "a list of bytes": {"code": CODES[:3].tolist()},
    "a list of bits": {"code": np.unpackbits(CODES[:3], axis=1).tolist()},
    "a column a byte": spread("byte{}", CODES[:3]),
}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("form", [*EMBEDDINGS, *SPELLED])
def test_every_form_gives_the_same_faces(tmp_path, suffix, form):
    path = write(tmp_path / f"a{suffix}", {"id": IDS} | (EMBEDDINGS | SPELLED)[form])
    assert read(path) == (IDS, (FLOATS if form in EMBEDDINGS else CODES[:3]).tolist(), [])


@pytest.mark.parametrize(
    "cells",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(FLOATS),
        pa.array(FLOATS.tolist(), pa.large_list(pa.float64())),
        pa.array(list(FLOATS.astype(np.float16)), pa.list_(pa.float16(), 16)),
    ],
    ids=["tensor", "large list", "half floats"],
)
def test_parquets_own_kinds_of_vector(tmp_path, cells):
    _, values, _ = read(write(tmp_path / "a.parquet", {"embedding": cells}))
    assert np.array(values) == pytest.approx(FLOATS, abs=0.002)


@pytest.mark.parametrize(
    ("first", "ids"),
    [({}, None), ({"": [0, 1, 5]}, None), ({"": IDS}, IDS), ({"": list("abc"), "id": IDS}, IDS)],
)
def test_pandas_index_is_the_id_only_where_it_holds_names(tmp_path, first, ids):
    path = write(tmp_path / "a.csv", first | EMBEDDINGS["columns"])
    assert read(path) == (ids or ["a.csv:0", "a.csv:1", "a.csv:2"], FLOATS.tolist(), [])


@pytest.mark.parametrize("ids", [None, IDS, ["1", "2", "3"]])
def test_numbers_need_no_header(tmp_path, ids):
    np.savetxt(tmp_path / "a.csv", np.c_[ids, FLOATS] if ids else FLOATS, "%s", ";")
    assert read(tmp_path / "a.csv")[:2] == (
        ids or [f"a.csv:{n}" for n in range(3)],
        FLOATS.tolist(),
    )


@pytest.mark.parametrize("column", [0, 5])
def test_a_spoilt_first_row_of_numbers_is_not_taken_for_a_title(tmp_path, column):
    cells = FLOATS.astype(str)
    cells[0, column] = "n/a"
    np.savetxt(tmp_path / "a.csv", cells, "%s", ",")
    ids, values, [skipped] = read(tmp_path / "a.csv")
    assert (ids, values) == (["a.csv:1", "a.csv:2"], FLOATS[1:].tolist())
    assert "line 1" in skipped


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(
    ("name", "bad", "words"),
    [
        ("embedding", [0.5] * 15, "its embedding has 15 numbers, not 16"),
        ("embedding", None, "its embedding is missing"),
        ("embedding", [0.5] * 15 + ["n/a"], "'n/a', which is no number"),
        ("embedding", [1e300] * 16, "a huge value"),
        ("code", "zz" * 16, "its code is not hexadecimal"),
        ("code", "ab", "its code has 1 bytes, not 16"),
        ("code", 17, "its code "),
        ("id", "", "its id is empty"),
        ("id", "007", "an earlier row has the same id"),
        ("note", "x" * 20_000, "FACEBITS_MAX_METADATA_BYTES"),
        ("face_model", "dlib", "but the first row's 'sface'"),
    ],
    ids=range(11),
)
def test_a_bad_row_is_listed_and_costs_only_itself(tmp_path, suffix, name, bad, words):
    values = SPELLED["hexadecimal"] if name == "code" else {"embedding": FLOATS.tolist()}
    columns = {"id": IDS, "note": ["a"] * 3, "face_model": ["sface"] * 3} | values
    columns[name] = [columns[name][0], bad, columns[name][2]]
    ids, kept, [skipped] = read(write(tmp_path / f"a{suffix}", columns))
    assert (ids, kept) == (["007", "x"], (CODES if name == "code" else FLOATS)[[0, 2]].tolist())
    assert f"line {2 + (suffix == '.csv')}" in skipped
    assert words in skipped


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"id": IDS}, "embedding or code"),
        ({"embedding": []}, "has no rows"),
        ({"embedding": [None] * 3, "id": IDS}, "is missing"),
        (spread("{}", CODES), "only whole numbers"),
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_table_of_no_faces_is_refused(tmp_path, suffix, columns, words):
    with pytest.raises(InputError, match=words):
        ArraySource(write(tmp_path / f"a{suffix}", columns))


@pytest.mark.parametrize("label", ["Total", "GRAND TOTAL:", "Average"])
def test_a_total_under_columns_of_numbers_is_no_face(tmp_path, label):
    numbers = spread("e{}", np.vstack([FLOATS, FLOATS.sum(axis=0)]))
    ids, values, [skipped] = read(write(tmp_path / "a.csv", {"id": [*IDS, label]} | numbers))
    assert (ids, values) == (IDS, FLOATS.tolist())
    assert "it is a total of other rows" in skipped


def test_a_manifest_is_told_from_a_table_of_faces(tmp_path):
    points = spread("x{}", FLOATS) | spread("y{}", FLOATS)
    manifest = write(tmp_path / "a.csv", {"Path": IDS, "code": ["E1", "E2", "E3"], **points})
    faces = write(tmp_path / "b.csv", {"path": IDS, **EMBEDDINGS["lists"]})
    assert (is_manifest(manifest), is_array_file(manifest)) == (True, False)
    assert (is_manifest(faces), is_array_file(faces)) == (False, True)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_and_their_names_stay_in_step_over_pieces(tmp_path, monkeypatch, name, order):
    monkeypatch.setattr(pieces, "_MAX_ROWS_A_PIECE", 37)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 200)
    ids, codes = [f"face {n}" for n in range(300)], np.asarray(CODES, order=order)
    np.savez_compressed(tmp_path / "a.npz", ids=ids, codes=codes)
    np.save(tmp_path / "a.npy", codes)
    write(tmp_path / "a.npy.csv", {"id": ids})
    assert read(tmp_path / name) == (ids, CODES.tolist(), [])


def test_names_beside_an_array_must_be_as_many(tmp_path):
    np.save(tmp_path / "a.npy", CODES)
    write(tmp_path / "a.npy.jsonl", {"id": IDS})
    with pytest.raises(InputError, match=r"300 faces, but .* has 3\."):
        ArraySource(tmp_path / "a.npy")


def test_a_flipped_bit_in_an_archive_is_found_before_any_row_is_given(tmp_path):
    np.savez(tmp_path / "a.npz", codes=np.tile(CODES, (9, 1)))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[-1000] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        ArraySource(tmp_path / "a.npz")


@pytest.fixture
def faiss():
    return pytest.importorskip("faiss")


@pytest.mark.parametrize("kind", ["BFlat", "BIVF4", "BHNSW8", "BHash2x8"])
@pytest.mark.parametrize("labelled", ["not", "IndexBinaryIDMap", "IndexBinaryIDMap2"])
def test_a_faiss_index_gives_its_codes_under_its_labels(tmp_path, faiss, kind, labelled):
    index, labels = faiss.index_binary_factory(128, kind), 2**40 - 3 * np.arange(300)
    index.train(CODES)
    if labelled == "not":
        index.add(CODES)
        ids = [f"a.faiss:{row}" for row in range(300)]
    else:
        index = getattr(faiss, labelled)(index)
        index.add_with_ids(CODES, labels)
        ids = list(map(str, labels))
    faiss.write_index_binary(index, str(tmp_path / "a.faiss"))
    assert read(tmp_path / "a.faiss") == (ids, CODES.tolist(), [])


def test_an_ivf_index_keeps_its_own_labels_after_removals(tmp_path, faiss):
    index = faiss.index_binary_factory(128, "BIVF4")
    index.train(CODES)
    index.add(CODES)
    index.remove_ids(np.arange(10))
    faiss.write_index_binary(index, str(tmp_path / "a.index"))
    assert read(tmp_path / "a.index") == (list(map(str, range(10, 300))), CODES[10:].tolist(), [])


@pytest.mark.parametrize("kind", ["BFlat", "BIVF4"])
def test_a_faiss_file_that_is_cut_short_or_holds_floats_is_refused(tmp_path, faiss, kind):
    index, path = faiss.index_binary_factory(128, kind), tmp_path / "a.faiss"
    index.train(CODES)
    index.add(CODES)
    whole = faiss.serialize_index_binary(index).tobytes()
    for size in (2, 20, 30, 500, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            ArraySource(path)
    faiss.write_index(faiss.IndexFlatL2(8), str(path))
    with pytest.raises(InputError, match="one of floats"):
        ArraySource(path)
