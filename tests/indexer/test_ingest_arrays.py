import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.errors import InputError, NotFoundError
from facebits_indexer.exchange import pieces
from facebits_indexer.ingest.array_files import ArraySource

FLOATS = np.random.default_rng(0).normal(size=(4, 16)).astype(np.float32)


def saved(folder, **arrays):
    np.savez(folder / "faces.npz", **arrays)
    return ArraySource(folder / "faces.npz")


@pytest.mark.parametrize(
    "stored",
    [FLOATS.astype(kind) for kind in ("<f2", "<f4", ">f4", "<f8")] + [np.asfortranarray(FLOATS)],
)
def test_any_floats_are_embeddings(tmp_path, stored):
    np.save(tmp_path / "faces.npy", stored)
    [batch] = ArraySource(tmp_path / "faces.npy").batches()
    assert batch.ids == [f"faces.npy:{row}" for row in range(4)]
    assert batch.values == pytest.approx(FLOATS, abs=0.01)


def test_one_vector_of_bytes_is_one_code(tmp_path):
    np.save(tmp_path / "one.npy", np.arange(16, dtype=np.uint8))
    source = ArraySource(tmp_path / "one.npy")
    assert (source.holds_codes, source.items, source.columns) == (True, 1, 16)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (["007", "NA", "Zoë", " x "], ["007", "NA", "Zoë", " x "]),
        ([7, 8, 9, 10], ["7", "8", "9", "10"]),
        ([b"a", "ë".encode(), b"c", b"d"], ["a", "ë", "c", "d"]),
        ([["a"], ["b"], ["c"], ["d"]], ["a", "b", "c", "d"]),
    ],
)
def test_names_stay_as_saved(tmp_path, stored, expected):
    [batch] = saved(tmp_path, embeddings=FLOATS, ids=stored, subjects=stored).batches()
    assert list(batch.ids) == batch.subjects == expected


def test_arrays_that_are_not_read_are_pointed_out(tmp_path):
    [batch] = saved(tmp_path, embeddings=FLOATS, labels=[1, 2, 3, 4]).batches()
    [remark] = batch.remarks
    assert "labels" in remark.reason
    assert not remark.skipped


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "b", "c", "d", "e", "", "x" * 1025]),
            st.sampled_from(["someone", "", "y" * 1025]),
            st.sampled_from([1.0, 2.0, 0.0, np.nan, np.inf]),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_a_bad_row_costs_only_itself(tmp_path_factory, rows):
    expected = {}
    for name, subject, value in rows:
        if len(name) == 1 and len(subject) < 1025 and value in (1, 2):
            expected.setdefault(name, (subject or None, value))

    ids, subjects, values = zip(*rows, strict=True)
    folder = tmp_path_factory.getbasetemp()
    source = saved(folder, ids=ids, subjects=subjects, embeddings=np.outer(values, np.ones(8)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "_MAX_ROWS_A_PIECE", 5)
        batches = list(source.batches())
    kept = [
        (name, (subject, value))
        for batch in batches
        for name, subject, value in zip(batch.ids, batch.subjects, batch.values[:, 0], strict=True)
    ]
    assert kept == list(expected.items())
    assert sum(len(batch.remarks) for batch in batches) == len(rows) - len(expected)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"vectors": FLOATS}, 'named "embeddings"'),
        ({"embeddings": FLOATS, "codes": FLOATS}, 'named "embeddings"'),
        ({"embeddings": FLOATS.astype(np.int32)}, "must be floats, not int32"),
        ({"codes": FLOATS}, "must be uint8"),
        ({"embeddings": FLOATS[None]}, "one row a face"),
        ({"embeddings": FLOATS[:0]}, "one row a face"),
        ({"embeddings": FLOATS, "ids": ["a"]}, "4 faces but 1 ids"),
        ({"embeddings": FLOATS, "subjects": FLOATS[:, 0]}, "strings or whole numbers"),
        ({"embeddings": FLOATS, "ids": np.array(list("abcd"), object)}, "dtype=str"),
        ({"embeddings": FLOATS, "model": 3}, "one string"),
        ({"embeddings": FLOATS, "sources": ["/"], "paths": ["a"], "boxes": [1]}, "one row a face"),
    ],
)
def test_a_fault_of_the_whole_file_names_the_file(tmp_path, arrays, words):
    with pytest.raises(InputError, match=rf"faces\.npz: .*{words}"):
        saved(tmp_path, **arrays)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_file_cut_short_anywhere_is_refused(tmp_path, save):
    path = tmp_path / "faces.npz"
    with path.open("wb") as file:
        save(file, FLOATS)
    whole = path.read_bytes()
    for size in range(0, len(whole), 13):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            ArraySource(path)


def test_a_missing_file(tmp_path):
    with pytest.raises(NotFoundError, match="no such file"):
        ArraySource(tmp_path / "gone.npy")
