"""The shortcuts of large adds, each in the case that it must not get wrong."""

import numpy as np
import pytest

import facebits
from facebits import Embedder, Gallery
from facebits_core.errors import InputError
from facebits_indexer.exchange import pieces

CODES = np.random.default_rng(0).integers(0, 256, (5000, 16), np.uint8)
IDS = [f"face {n}" for n in range(5000)]


@pytest.fixture
def gallery(tmp_path):
    with Gallery.create(tmp_path / "people", Embedder.default(128), threads=2) as gallery:
        yield gallery


@pytest.mark.parametrize("purged", [False, True])
def test_an_id_that_another_writer_adds_meanwhile_is_replaced(
    gallery, tmp_path, monkeypatch, purged
):
    monkeypatch.setattr(pieces, "_MAX_ROWS_A_PIECE", 10)
    np.savez(tmp_path / "a.npz", ids=IDS[:30], codes=CODES[:30])

    def interfere(now):
        if now.done == 10 and IDS[25] not in gallery:
            gallery.add(IDS[25], codes=CODES[-1])
            if purged:  # which leaves as many rows as the run has stored
                gallery.remove(IDS[0])
                gallery.purge()

    assert facebits.index(tmp_path / "a.npz", gallery, progress=interfere).replaced == 1
    assert gallery.ids() == IDS[purged:30]


def test_a_run_that_was_stopped_carries_on(gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "_MAX_ROWS_A_PIECE", 1000)
    np.savez(tmp_path / "a.npz", ids=IDS, codes=CODES)

    def stop(now):
        if now.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        facebits.index(tmp_path / "a.npz", gallery, progress=stop)
    done = facebits.index(tmp_path / "a.npz", gallery)
    assert (done.new, done.replaced, done.unchanged) == (4000, 0, 1000)
    assert (gallery.codes(IDS) == CODES).all()


def test_one_repeat_among_many_ids_is_found(gallery):
    with pytest.raises(InputError, match="'face 77' is given more than once"):
        gallery.add([*IDS[:-1], IDS[77]], codes=CODES)


def test_many_embeddings_get_the_codes_that_each_would_alone(gallery):
    embeddings = np.random.default_rng(0).normal(size=(5000, 128))
    gallery.add(IDS, embeddings=embeddings)
    assert (gallery.codes(IDS) == gallery.embedder.encode(embeddings)).all()
    embeddings[4500] = 0
    with pytest.raises(InputError, match=r"embeddings\[4500\]"):
        gallery.add(IDS, embeddings=embeddings)
