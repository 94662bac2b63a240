"""Exporting a gallery, indexing the export, and indexing a file twice."""

import csv
from pathlib import Path

import numpy as np
import pytest

from facebits import Embedder, Gallery, Key
from facebits_core.results import Box, Origin
from facebits_indexer.exchange import pages, pieces
from facebits_server.server import Server
from tests.serving import FREE_PORT

FORMATS = ["parquet", "csv", "jsonl", "npz", "npy", "faiss"]
IDS = ["007", "NA", "=1+1", " -2", "'=x", "'", " a ", 'b,"c";\nd', "\r", "\t@e", "Zoë\u2028", "1e5"]
CODES = np.random.default_rng(0).integers(0, 256, (200, 16), np.uint8)


def whole(path):
    with Gallery.open(path) as gallery:
        ids, info = gallery.ids(), gallery.info()
        settings = gallery.embedder.to_bytes(), info.takes_embeddings, info.key_fingerprint
        return gallery.faces(ids), gallery.protected_codes(ids).tolist(), *settings, info.key_salt


def fill(path, embedder=None, key=None):
    with Gallery.create(path, embedder, key, bits=128) as gallery:
        gallery.add(["gone"], codes=CODES[-1])
        gallery.add(
            IDS,
            codes=CODES[:12],
            subjects=[None] * 6 + IDS[2:8],
            metadata=[{"id": 1, "a": None, "b": [0.1, {"=": "é"}]}, {"metadata": ""}, None] * 4,
            origins=[None] * 11 + [Origin("/photos", "caf\udce9.jpg", Box(1, 2, 3, 4))],
        )
        gallery.remove("gone")


@pytest.fixture(scope="module")
def fitted():
    return Embedder.fit(np.random.default_rng(0).normal(size=(300, 24)), 128, model="mine")


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("kind", ["default", "fitted and keyed"])
def test_indexing_an_export_gives_the_gallery_back(facebits, monkeypatch, fitted, suffix, kind):
    monkeypatch.setattr(pages, "_ROWS_A_PAGE", 5)
    fill("old", *(() if kind == "default" else (fitted, Key(bytes(32), salt="a:b"))))
    assert "Wrote 12 faces" in facebits(f"export old out.{suffix}").stdout
    assert "Note" not in facebits(f"index out.{suffix} new").stderr
    assert whole("new") == whole("old")
    facebits(f"index out.{suffix} old")
    assert facebits("info old --json").records[0]["removed"] == 1
    assert {path.stat().st_mode & 0o077 for path in Path().glob("out.*")} == {0}


def test_a_servers_gallery_goes_in_and_out_alike(facebits, fitted):
    fill("old", fitted, Key.generate())
    facebits("export old out.csv")
    with Server(Path("root"), FREE_PORT) as server:
        assert facebits(f"index out.csv {server.address}/new --json").records[0]["new"] == 12
        assert facebits(f"index out.csv {server.address}/new --json").records[0]["unchanged"] == 12
        facebits(f"export {server.address}/new again.csv")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()


def test_no_cell_of_a_csv_export_starts_like_a_formula(facebits):
    fill("old")
    facebits("export old out.csv")
    with Path("out.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_an_export_goes_only_where_its_codes_mean_the_same(facebits, fitted):
    key = Key.generate()
    key.save("own.key")
    fill("keyed", fitted, key)
    fill("open", fitted)
    fill("other")
    assert key.fingerprint in facebits("export keyed out.csv").stderr
    assert "another embedder" in facebits("index out.csv other", code=1).stderr
    assert "under the key" in facebits("index out.csv open", code=1).stderr
    assert facebits("search keyed out.csv -k 1 --json").records == (
        facebits("export open open.csv") and facebits("search open open.csv -k 1 --json").records
    )
    assert "needs its key" in facebits("export keyed plain.csv --plain", code=1).stderr
    assert not list(Path().glob("*plain*"))
    facebits("export keyed plain.csv --plain --key own.key")
    assert Path("plain.csv").read_bytes() == Path("open.csv").read_bytes()
    Path("out.csv.safetensors").rename("moved.safetensors")
    assert "not beside it" in facebits("index out.csv new", code=1).stderr
    facebits("index out.csv new --embedder moved.safetensors")
    assert whole("new") == whole("keyed")


def test_nothing_is_overwritten_unasked(facebits):
    fill("old")
    Path("out.npz").write_text("floats")
    assert "exists" in facebits("export old out.npz", code=1).stderr
    assert "must end in" in facebits("export old out.jpg", code=1).stderr
    assert Path("out.npz").read_text() == "floats"
    facebits("export old out.npz --replace")
    assert np.load("out.npz")["ids"].tolist() == IDS


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_empty_gallery_can_be_exported(facebits, suffix):
    Gallery.create("empty").close()
    assert "Wrote 0 faces" in facebits(f"export empty out.{suffix}").stdout


@pytest.mark.parametrize("ids", [range(500, 700), [f"{n:03}" for n in range(200)]])
def test_faiss_searches_an_export_as_the_gallery_does(facebits, ids):
    faiss = pytest.importorskip("faiss")
    with Gallery.create("old", bits=128) as gallery:
        gallery.add(list(map(str, ids)), codes=CODES)
        own = gallery.search(codes=CODES ^ 3, k=3)
    facebits("export old out.faiss")
    distances, labels = faiss.read_index_binary("out.faiss").search(CODES ^ 3, 3)
    assert (distances == own.distances).all()
    assert labels[:, 0].tolist() == [int(found[0]) for found in own.ids]


def test_indexing_again_stores_only_what_changed(facebits, monkeypatch):
    monkeypatch.setattr(pieces, "_MAX_ROWS_A_PIECE", 64)
    ids, subjects, codes = list(map(str, range(200))), [""] * 200, CODES.copy()

    def index(rows):
        np.savez("a.npz", ids=ids[:rows], subjects=subjects[:rows], codes=codes[:rows])
        [told] = facebits("index a.npz people --json").records
        return told["new"], told["replaced"], facebits("info people --json").records[0]["removed"]

    assert index(100) == (100, 0, 0)  # as a run that was killed leaves it
    assert index(200) == (100, 0, 0)
    with Gallery.open("people") as gallery:
        gallery.add(["5", "6"], codes=CODES[5:7], subjects=["Ada", "Bo"], metadata=[{"a": 1}] * 2)
    assert index(200) == (0, 0, 2)
    subjects[6], codes[150] = "Cy", CODES[0]
    assert index(200) == (0, 2, 4)
    with Gallery.open("people") as gallery:
        faces = gallery.faces(["5", "6"])
        assert [(face.subject, face.metadata) for face in faces] == [
            ("Ada", {"a": 1}),
            ("Cy", {"a": 1}),
        ]
        assert (gallery.codes(ids) == codes).all()


def test_a_table_goes_in_wherever_embeddings_do(facebits):
    faces = np.random.default_rng(0).normal(size=(300, 24)).round(3).tolist()
    with Path("a.csv").open("w", newline="") as file:
        rows = [[f"{n:03}", f"p{n}", "gate", face] for n, face in enumerate(faces)]
        csv.writer(file).writerows([["id", "subject", "camera", "embedding"], *rows])
    facebits("fit a.csv a.safetensors --bits 128")
    facebits("index a.csv named --embedder a.safetensors")
    facebits("index a.csv fitted --fit --bits 128")
    assert facebits("index a.csv fitted --fit --bits 128 --json").records[0]["unchanged"] == 300
    assert whole("named") == whole("fitted")
    assert whole("named")[0][7].metadata == {"camera": "gate"}
    answer = facebits("identify named a.csv --json").records[7]
    assert (answer["probe"], answer["candidates"][0]["subject"]) == ("007", "p7")
