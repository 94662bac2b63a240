import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.errors import InputError, LimitError
from facebits_embedder.embedder import Embedder
from facebits_embedder.frame import unit_rows
from tests.people import Crowd


def cosines(left, right):
    return (unit_rows(left) * unit_rows(right)).sum(axis=1)


def test_a_face_does_not_depend_on_its_batch_layout_or_length():
    embedder, embeddings = Embedder.default(), Crowd().strangers(1100)
    for work in (embedder.encode, embedder.project):
        together = work(embeddings)
        np.testing.assert_array_equal(np.vstack([work(one) for one in embeddings]), together)
        np.testing.assert_array_equal(work(np.asfortranarray(embeddings, np.float64)), together)
        np.testing.assert_array_equal(work(embeddings * 2.0**40), together)
    codes = embedder.encode(embeddings)
    np.testing.assert_array_equal(embedder.reconstruct(codes[7]), embedder.reconstruct(codes)[7:8])


@pytest.mark.parametrize(
    ("bits", "expected"),
    [(128, "c6c2e315c7da6c01"), (1024, "10d41e39b0ca16f2"), (4096, "1ae13a1b401d20d4")],
)
def test_the_default_codes_never_change(bits, expected):
    embeddings = (np.arange(4 * 128).reshape(4, 128) ** 2 % 251 - 125).astype(np.float32)
    digest = hashlib.sha256(Embedder.default(bits).encode(embeddings).tobytes()).hexdigest()
    assert digest[:16] == expected


@given(st.integers(16, 512))
def test_the_default_has_every_length(width):
    embeddings = Crowd().strangers(20)
    embedder = Embedder.default(8 * width)
    assert (embedder.bits, embedder.dimensions, embedder.model) == (8 * width, 128, "sface")
    codes = embedder.encode(embeddings)
    assert codes.shape == (20, width)
    assert cosines(embedder.decode(codes), embeddings).mean() > 1 - 0.3 * 16 / width


def test_distance_measures_the_angle_over_any_slice():
    photos = Crowd(alike=0.55).photos(np.arange(2000) // 2)
    embedder = Embedder.default()
    points, codes = embedder.project(photos), embedder.encode(photos)
    angles = np.arccos(cosines(points[::2], points[1::2])) / np.pi
    differing = np.unpackbits(codes[::2] ^ codes[1::2], axis=1)
    assert np.abs(differing.mean(axis=1) - angles).max() < 0.06
    assert np.ptp(differing.reshape(-1, 16, 64).mean(axis=(0, 2))) < 0.01


@pytest.mark.parametrize(
    ("dimensions", "bits", "least"),
    [
        (128, 128, 0.78),
        (128, 200, 0.88),
        (128, 1024, 0.993),
        (128, 16_384, 0.995),
        (3, 64, 0.99),
        (200, 1000, 0.98),
        (512, 1024, 0.94),
    ],
)
@pytest.mark.parametrize("shared", [0, 0.8])
def test_decoding_comes_back_near_the_embedding(dimensions, bits, least, shared):
    embeddings = Crowd(dimensions=dimensions, shared=shared).strangers(300)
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
