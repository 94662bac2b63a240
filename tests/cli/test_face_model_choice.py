"""The commands and the server with another face model than the default."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from facebits import Client, Embedder, Gallery, dlib_embedder
from facebits_embedder.face_models import describe_network
from facebits_server.server import Server
from tests.networks import sface_as_arcface, thumbnail_network
from tests.photos import blurred, collins, hopper, mirrored, pasted, write_folder
from tests.serving import FREE_PORT


@pytest.fixture(autouse=True)
def photos(facebits, models, monkeypatch, tmp_path):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_folder(Path("known"), {"Eileen/a.jpg": collins(), "Grace/a.jpg": hopper()})
    write_folder(Path("new"), {"grace.jpg": mirrored(hopper())})


def test_an_onnx_file_is_used_like_the_default(facebits, models, data):
    Path("arcface.onnx").write_bytes(sface_as_arcface(models))
    for person in sorted((data / "train_faces").iterdir())[:24]:
        write_folder(Path("known"), {f"{person.name}/a.jpg": min(person.iterdir()).read_bytes()})
    facebits("index known people --subjects folders --model arcface.onnx")
    facebits("embed new new.npz --model arcface.onnx")
    Path("arcface.onnx").unlink()
    answers = facebits("identify people new new.npz --json").records
    assert [answer["subject"] for answer in answers] == ["Grace", "Grace"]
    assert "Added 1 face" in facebits("index new people").stdout

    onnx.save(thumbnail_network(weights=np.eye(192, 128)), "arcface.onnx")
    for model in ("arcface.onnx", "sface"):
        refusal = facebits(f"index new people --model {model}", code=1).stderr
        assert "need a gallery of their own" in refusal


def test_too_few_people_to_fit_on(facebits):
    onnx.save(thumbnail_network(), "mine.onnx")
    assert "--embedder FILE" in facebits("index known people --model mine.onnx", code=1).stderr
    assert not Path("people").exists()


def test_a_network_travels_inside_its_embedder(facebits, models, tmp_path):
    network = sface_as_arcface(models)
    name = describe_network(network, "arcface")
    embedder = replace(Embedder.default(), model=name, network=network)
    embedder.save("trained.safetensors")
    facebits("embed known known.npz --subjects folders --embedder trained.safetensors")
    facebits("index known.npz people --embedder trained.safetensors")
    assert facebits("identify people new --json").records[0]["subject"] == "Grace"
    with Server(tmp_path, FREE_PORT) as server, Client(server.address) as client:
        assert client.gallery("people").identify(images="new/grace.jpg").subjects == ["Grace"]
    assert not Path("cache").exists()


def test_stored_encodings_are_said_to_be_dlibs(facebits):
    np.save("encodings.npy", np.random.default_rng(0).normal(0.1, 0.05, (40, 128)))
    for _ in range(2):
        facebits("index encodings.npy people --model dlib --bits 256")
    with Gallery.open("people") as gallery:
        assert (len(gallery), gallery.embedder.model) == (40, "dlib")
    np.savez("other.npz", embeddings=np.eye(2, 128), model="sface")
    assert "says that sface made it" in facebits("index other.npz g --model dlib", code=1).stderr
    assert "goes with --model" in facebits("index known g --alignment dlib", code=2).stderr


def test_a_handful_of_stored_encodings_needs_no_fitting(facebits):
    random = np.random.default_rng(0)
    mean = dlib_embedder().decode(random.integers(256, size=(50, 128), dtype=np.uint8)).mean(axis=0)
    people = mean + random.normal(0, 0.03, (3, 128))
    np.savez("known.npz", embeddings=people[:2], subjects=["Ada", "Bo"])
    np.save("probes.npy", people + random.normal(0, 0.01, people.shape))
    facebits("index known.npz people --model dlib")
    answers = facebits("identify people probes.npy --json").records
    assert [answer["subject"] for answer in answers] == ["Ada", "Bo", None]


def test_a_poor_face_is_reported_and_gives_its_name_to_nobody(facebits):
    group = pasted((768, 256), (collins(), (0, 0)), (blurred(hopper()), (256, 0)))
    write_folder(Path("group"), {"Grace/a.jpg": group})
    assert "Note: group/Grace/a.jpg: the face of" in facebits("index group library").stderr
    messages = facebits("embed group a.npz --subjects folders --faces all", code=3).stderr
    assert "too blurred" in messages
    assert np.load("a.npz")["subjects"].tolist() == [""]
    assert "too blurred" in facebits("identify library group", code=1).stderr
