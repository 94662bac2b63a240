import numpy as np
import pytest

from facebits_core.errors import InputError
from facebits_embedder.calibration import Strangers
from facebits_embedder.embedder import Embedder
from tests.oracle import hamming
from tests.people import Crowd


@pytest.mark.parametrize("dimensions", [2, 16, 128, 513])
def test_a_few_hundred_random_vectors_are_enough(dimensions):
    vectors = np.random.default_rng(0).standard_normal((200, dimensions))
    embedder = Embedder.fit(vectors, 72, model="mine")
    assert (embedder.dimensions, embedder.model) == (dimensions, "mine")
    assert embedder.encode(vectors).shape == (200, 9)


@pytest.mark.parametrize("off_centre", [0, 20])
def test_bits_go_to_the_few_directions_that_a_wide_model_uses(off_centre):
    random = np.random.default_rng(0)
    centre, *mixing = np.linalg.qr(random.standard_normal((300, 51))).Q.T
    embeddings = random.standard_normal((900, 50)) @ mixing + off_centre * centre
    embedder, faces = Embedder.fit(embeddings[:800], 384), embeddings[800:]
    points, rebuilt = embedder.project(faces), embedder.reconstruct(embedder.encode(faces))
    assert np.vecdot(points, rebuilt).mean() > 0.98


def test_the_seed_alone_decides():
    embeddings = Crowd().strangers(100)
    first, again, other = (Embedder.fit(embeddings, seed=seed).to_bytes() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "owners",
    [np.arange(1000), np.arange(1500) // 10, np.r_[np.zeros(1200, int), np.arange(300)]],
    ids=["one photo each", "ten each", "mostly one person"],
)
@pytest.mark.parametrize("shared", [0, 0.85])
def test_new_strangers_get_balanced_bits_and_the_promised_chance(owners, shared):
    crowd = Crowd(shared=shared)
    embedder = Embedder.fit(crowd.photos(owners), 256)
    codes = embedder.encode(crowd.strangers(1000))
    assert np.abs(np.unpackbits(codes, axis=1).mean(axis=0) - 0.5).max() < 0.15
    near = hamming(codes[:500], codes[500:]) <= embedder.calibration.hamming.distance_for(
        0.001, 256
    )
    assert 0.0003 < near.mean() < 0.002


@pytest.mark.parametrize(
    "embeddings",
    [
        np.empty((0, 128)),
        Crowd().strangers(5),
        Crowd().strangers(1).repeat(300, axis=0),
        Crowd().photos(np.arange(400) % 2),
        Crowd(shared=0.85).photos(np.arange(400) % 10),
    ],
    ids=["none", "five faces", "copies", "two people", "ten people, off centre"],
)
def test_too_few_people_are_refused(embeddings):
    with pytest.raises(InputError, match="too few different people"):
        Embedder.fit(embeddings)


@pytest.mark.parametrize("people", [1, 5])
def test_many_real_photos_of_few_people_are_refused(lfw, people):
    names, photos = np.unique(lfw["subjects"], return_counts=True)
    famous = np.isin(lfw["subjects"], names[np.argsort(-photos)[:people]])
    with pytest.raises(InputError, match="too few different people"):
        Embedder.fit(lfw["embeddings"][famous], model="sface")


def test_independent_bits_have_binomial_chances():
    chances = np.exp(-Strangers(0.5, 0.0, 0.0).rarities(8))
    np.testing.assert_allclose(chances, np.cumsum([1, 8, 28, 56, 70, 56, 28, 8, 1]) / 256, 1e-6)
