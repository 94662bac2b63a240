import numpy as np
import pytest

from facebits import Embedder
from facebits_embedder.frame import unit_rows
from facebits_embedder.trained import Trained
from tests.people import Crowd

CROWD = Crowd(dimensions=32, shared=0.5)
FACES = unit_rows(CROWD.strangers(300))


@pytest.fixture(scope="module")
def trained():
    transform = np.diag(np.linspace(0.5, 2, 32, dtype=np.float32))
    planes = CROWD.directions(1000).T
    decoder = np.vstack([np.linalg.pinv(planes), np.zeros(32, np.float32)])
    biases = np.zeros(1000, np.float32)
    return Trained.rounded(FACES.mean(axis=0), transform, transform @ planes, biases, decoder)


def test_a_code_depends_on_neither_its_batch_nor_the_embedding_length(trained):
    alone = [trained.encode(4 * face[None])[0] for face in FACES]
    assert np.array_equal(trained.encode(FACES), alone)


def test_a_code_decodes_to_its_face(trained):
    codes = trained.encode(FACES)
    assert np.vecdot(trained.decode(codes), FACES).min() > 0.95
    assert np.vecdot(trained.reconstruct(codes), trained.project(FACES)).min() > 0.95


def test_it_comes_back_from_its_file(trained):
    loaded = Embedder.from_bytes(Embedder.of(trained, FACES).to_bytes())
    codes = trained.encode(FACES)
    assert np.array_equal(loaded.encode(FACES), codes)
    assert np.array_equal(loaded.decode(codes), trained.decode(codes))


@pytest.mark.parametrize("name", ["mean", "transform", "encoder", "decoder"])
def test_weights_that_do_not_fit_together_are_refused(trained, name):
    tensors = trained.tensors()
    with pytest.raises(ValueError, match="no auto-encoder"):
        Trained.from_tensors(tensors | {name: tensors[name][1:]})
