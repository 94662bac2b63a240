import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.errors import InputError, NotFoundError, StorageError
from facebits_embedder import embedder_file
from facebits_embedder.embedder import Embedder
from tests.people import Crowd

EMBEDDINGS = Crowd(dimensions=24).strangers(100)
EMBEDDER = Embedder.fit(EMBEDDINGS, 40, model="modèle")
BLOB = EMBEDDER.to_bytes()


def test_a_saved_embedder_is_the_same_embedder(tmp_path):
    path = tmp_path / "mine.safetensors"
    path.write_text("an older one")
    EMBEDDER.save(path)
    loaded = Embedder.load(path)
    assert (loaded.model, loaded.calibration) == (EMBEDDER.model, EMBEDDER.calibration)
    np.testing.assert_array_equal(loaded.encode(EMBEDDINGS), EMBEDDER.encode(EMBEDDINGS))
    assert loaded.to_bytes() == BLOB
    assert list(tmp_path.iterdir()) == [path]


@given(st.integers(0, len(BLOB) - 1), st.integers(0, 7))
def test_a_flipped_bit_or_a_cut_is_noticed(position, bit):
    flipped = bytearray(BLOB)
    flipped[position] ^= 1 << bit
    for damaged in (bytes(flipped), BLOB[:position]):
        with pytest.raises(InputError, match="Cannot load the embedder"):
            Embedder.from_bytes(damaged)


@pytest.mark.parametrize("content", [b"hello", safetensors.numpy.save({"weight": np.ones(3)})])
def test_a_foreign_file_is_named(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(InputError, match=r"other: .*not written by Embedder\.save"):
        Embedder.load(tmp_path / "other")


@pytest.mark.parametrize(
    ("fields", "arrays", "message"),
    [
        ({"version": 2}, {}, "format 2.*Upgrade"),
        ({"kind": "quantum"}, {}, "quantum.*Upgrade"),
        ({"model": 7}, {}, "model must be a string"),
        ({"calibration": []}, {}, "incomplete"),
        ({"calibration": [2, 0, 0, 0.5, 0, 0, 0, 1]}, {}, "out of range"),
        ({}, {"mean": np.zeros(3, np.float32)}, "no frame"),
        ({}, {"scales": np.ones((2, 1, 128), np.float32)}, "no frame"),
        ({}, {"steps": np.full((4, 3), np.nan, np.float32)}, "no frame"),
        ({}, {"bits": np.array([136])}, "no frame"),
        ({}, {"bits": np.array([12])}, "multiple of 8"),
    ],
)
def test_a_whole_file_that_cannot_be_used_says_why(fields, arrays, message):
    description, tensors = embedder_file.unpack(BLOB)
    with pytest.raises(InputError, match=message):
        Embedder.from_bytes(embedder_file.pack(description | fields, tensors | arrays))


def test_bad_paths_are_errors_and_leave_nothing(tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    with pytest.raises(NotFoundError):
        Embedder.load(tmp_path / "missing")
    with pytest.raises(InputError, match="cannot read"):
        Embedder.load(folder)
    for path in (folder, tmp_path / "missing" / "file"):
        with pytest.raises(StorageError, match=r"is a folder|cannot be written"):
            EMBEDDER.save(path)
    assert list(tmp_path.iterdir()) == [folder]
