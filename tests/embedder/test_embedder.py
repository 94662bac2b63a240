import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.errors import InputError, LimitError
from facebits_embedder.embedder import Embedder
from facebits_embedder.frame import unit_rows
from tests.oracle import hamming
from tests.people import Crowd


def cosines(left, right):
    return (unit_rows(left) * unit_rows(right)).sum(axis=1)


@pytest.mark.parametrize(("dimensions", "bits"), [(128, 1024), (7, 8), (33, 200), (2048, 64)])
def test_codes_are_the_signs_that_exact_arithmetic_gives(dimensions, bits):
    embeddings = Crowd(dimensions=dimensions, shared=0.3).strangers(300)
    embedder = Embedder.fit(embeddings, bits)
    frame = embedder.binariser
    whole = np.rint(unit_rows(unit_rows(embeddings) - frame.mean) * 4096).astype(np.int64)
    rows = frame.rows.astype(np.int64)
    assert (np.abs(whole) @ np.abs(rows).T).max() < 2**24
    np.testing.assert_array_equal(embedder.encode(embeddings), np.packbits(whole @ rows.T > 0, 1))


def test_a_code_does_not_depend_on_its_batch_layout_or_length():
    embedder, embeddings = Embedder.default(), Crowd().strangers(700)
    codes = embedder.encode(embeddings)
    np.testing.assert_array_equal(np.vstack([embedder.encode(one) for one in embeddings]), codes)
    np.testing.assert_array_equal(embedder.encode(np.asfortranarray(embeddings, np.float64)), codes)
    np.testing.assert_array_equal(embedder.encode(embeddings * 2.0**40), codes)


def test_the_default_codes_never_change():
    embeddings = (np.arange(4 * 128).reshape(4, 128) ** 2 % 251 - 125).astype(np.float32)
    digest = hashlib.sha256(Embedder.default(4096).encode(embeddings).tobytes()).hexdigest()
    assert digest[:16] == "b8a222e4824b8011"


@given(st.integers(16, 512))
def test_a_shorter_default_is_the_start_of_the_longest(width):
    embeddings = Crowd().strangers(3)
    embedder = Embedder.default(8 * width)
    assert (embedder.bits, embedder.dimensions, embedder.model) == (8 * width, 128, "sface")
    longest = Embedder.default(4096).encode(embeddings)
    np.testing.assert_array_equal(embedder.encode(embeddings), longest[:, :width])


def test_distance_measures_the_angle():
    photos = Crowd().photos(np.arange(400) // 2)
    embedder = Embedder.fit(photos, 2048)
    centred, codes = unit_rows(photos) - embedder.binariser.mean, embedder.encode(photos)
    angles = np.arccos(cosines(centred[::2], centred[1::2]))
    assert np.abs(hamming(codes[::2], codes[1::2]).diagonal() / 2048 - angles / np.pi).max() < 0.04


@pytest.mark.parametrize(("bits", "least"), [(128, 0.75), (200, 0.8), (1024, 0.96)])
@pytest.mark.parametrize("shared", [0, 0.8])
def test_decoding_comes_back_near_the_embedding(bits, least, shared):
    embeddings = Crowd(shared=shared).strangers(300)
    embedder = Embedder.fit(embeddings, bits)
    decoded = embedder.decode(embedder.encode(embeddings))
    np.testing.assert_allclose(np.linalg.norm(decoded, axis=1), 1, atol=1e-4)
    assert cosines(decoded, embeddings).mean() > least


def test_no_faces_give_no_codes():
    embedder = Embedder.default()
    assert embedder.encode([]).shape == (0, 128)
    assert embedder.decode(np.empty((0, 128), np.uint8)).shape == (0, 128)


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        (np.ones((2, 512)), r"512 columns.*128 \(sface\)"),
        (np.zeros((1, 128)), "zero vector"),
        (np.full((1, 128), np.nan), "NaN"),
        (np.ones((1, 128), np.uint8), "floats"),
    ],
)
def test_bad_embeddings_are_refused(embeddings, message):
    with pytest.raises(InputError, match=message):
        Embedder.default().encode(embeddings)


def test_codes_of_another_length_are_not_decoded():
    with pytest.raises(InputError, match=r"256 bits.*1,024"):
        Embedder.default().decode(np.zeros((1, 32), np.uint8))


@pytest.mark.parametrize("bits", [0, 120, 1001, 4104, 1024.0, "1024"])
def test_the_default_refuses_other_lengths(bits):
    with pytest.raises(InputError, match="bits"):
        Embedder.default(bits)


def test_a_length_past_the_limit_names_it():
    with pytest.raises(LimitError, match="FACEBITS_MAX_BITS"):
        Embedder.fit(Crowd().strangers(50), 16_392)
