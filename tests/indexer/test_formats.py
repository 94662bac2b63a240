"""Every version opens what earlier ones wrote. If this fails, mend the code, never the fixture."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from facebits import Embedder, Gallery, Key
from facebits_indexer.ledger.naming import photo_key
from facebits_indexer.store.folder import FORMAT_VERSION
from tests import oracle
from tests.fixtures.make_gallery import PASSWORD, observed


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures" / f"format-{request.param}"
    return shutil.copytree(fixture, tmp_path / "fixture")


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def gallery(folder):
    with Gallery.open(folder / "gallery", Key.load(folder / "made-up.key")) as gallery:
        yield gallery


def test_it_holds_what_it_held(gallery, expected):
    assert observed(gallery) | {"ledger": gallery.ledger.read().tolist()} == expected["gallery"]
    assert gallery.check() == len(expected["gallery"]["faces"])
    info = gallery.info()
    assert Key.from_password(PASSWORD, info.key_salt).fingerprint == info.key_fingerprint
    assert photo_key("/photos", "000/0.jpg") in gallery.ledger.read()[:, 0].tolist()


def test_its_embedder_makes_the_codes_that_it_made(folder, gallery, expected):
    embeddings, codes = (np.array(expected["probes"][name]) for name in ("embeddings", "codes"))
    for embedder in (Embedder.load(folder / "embedder.safetensors"), gallery.embedder):
        distances = oracle.hamming(embedder.encode(embeddings), codes.astype(np.uint8)).diagonal()
        assert distances.mean() < 1  # processors round differently


def test_it_is_searched_by_its_own_index_files(gallery, expected):
    files = set(gallery.path.glob("*/*.faiss"))
    for method in ("exact", "ivf", "hnsw"):
        found = gallery.identify(embeddings=expected["probes"]["embeddings"], method=method)
        assert found.subjects == [f"Zoë {row // 3}" for row in range(12)]
    assert set(gallery.path.glob("*/*.faiss")) == files


def test_it_can_be_changed_and_its_backup_restored(folder, gallery, expected):
    del expected["gallery"]["ledger"]
    gallery.add("new", embeddings=expected["probes"]["embeddings"][0], subjects="Newcomer")
    gallery.remove("new")
    gallery.purge()
    assert observed(gallery) == expected["gallery"]
    clusters = gallery.cluster()
    label = dict(zip(clusters.ids, clusters.labels.tolist(), strict=True))
    assert label["070/0.jpg"] == label["071/0.jpg"]  # as a user merged them
    assert label["080/0.jpg"] != label["080/1.jpg"]  # and split these
    Gallery.restore(folder / "backup", gallery.path, replace=True)
    assert observed(gallery) == expected["gallery"]
