import csv
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import facebits_trainer
from facebits import Client, Embedder
from facebits.commands.training_output import Commentary
from facebits_core import limits
from facebits_trainer.onnx_network import from_onnx
from tests.people import Crowd
from tests.photos import collins, hopper, write_folder
from tests.serving import serve_command

QUICKLY = "--bits 128 --epochs 1"


def save_faces(path, owners, **more):
    owners = np.array(owners)
    arrays = {
        "embeddings": Crowd().photos(owners),
        "ids": [f"p{owner}/{row}.jpg" for row, owner in enumerate(owners)],
        "subjects": [f"p{owner}" for owner in owners],
    }
    np.savez(path, **arrays | more)


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, torch's threads spin while they wait for each other."""
    monkeypatch.setattr(limits, "THREADS", 1)


@pytest.fixture
def faces(facebits):
    save_faces("faces.npz", np.arange(50).repeat(4))


@pytest.fixture
def crops(facebits):
    """Two of each of 40 people, who are blotches of colour."""
    random = np.random.default_rng(0)
    blotches = random.integers(200, size=(40, 1, 4, 4, 3)) + random.integers(
        56, size=(40, 2, 4, 4, 3)
    )
    photos = {
        f"p{person}/{photo}.jpg": Image.fromarray(blotches[person, photo].astype("u1")).resize(
            (96, 96)
        )
        for person, photo in np.ndindex(40, 2)
    }
    write_folder(Path("crops"), photos)


@pytest.mark.parametrize(("recipe", "bits"), [("best", 128), ("full", 136), ("paper", 4096)])
def test_a_trained_embedder_identifies_new_people(facebits, faces, recipe, bits):
    trained = facebits(f"train faces.npz e.safetensors --recipe {recipe} --bits {bits} --epochs 2")
    assert "validating on 80 faces of 20 people" in trained.stderr
    assert "Epoch 2/2" in trained.stderr
    assert f"{bits:,} bits" in trained.stdout
    assert sorted(path.name for path in Path().iterdir()) == ["e.safetensors", "faces.npz"]

    new = Crowd(seed=1, alike=0.85).photos(np.tile(np.arange(30), 2))
    np.savez("staff.npz", embeddings=new[:20], subjects=np.arange(20))
    np.save("probes.npy", new[30:])
    facebits("index staff.npz staff --embedder e.safetensors")
    named = [record["subject"] for record in facebits("identify staff probes.npy --json").records]
    assert named == [*map(str, range(20)), *[None] * 10]


def test_the_seed_decides_the_file_across_an_interruption(facebits, faces, monkeypatch):
    def interrupt(self, epoch):
        if epoch.number == 1:
            signal.raise_signal(signal.SIGINT)

    line = "train faces.npz {}.safetensors --bits 128 --epochs 3 --seed {}".format
    facebits(line("whole", 0))
    facebits(line("other", 1))
    with monkeypatch.context() as patch:
        patch.setattr(Commentary, "validated", interrupt)
        assert "resume from broken.checkpoint" in facebits(line("broken", 0), code=130).stderr
    assert "Resuming from broken.checkpoint, past epoch 1" in facebits(line("broken", 0)).stderr
    whole, broken, other = (
        Path(f"{n}.safetensors").read_bytes() for n in ("whole", "broken", "other")
    )
    assert whole == broken != other


def test_a_network_is_built_on_and_serves_photos(facebits, crops, models, monkeypatch):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    line = f"train crops {{}}.safetensors --aligned {QUICKLY} --approach {{}}".format
    facebits(line("net", "network"))
    facebits(line("frozen", "frozen --from net.safetensors --recipe paper"))
    facebits(line("tuned", "fine-tune --from net.safetensors --learning-rate 0.00001"))
    net, frozen, tuned = (Embedder.load(f"{n}.safetensors") for n in ("net", "frozen", "tuned"))
    assert (frozen.model, frozen.network) == (net.model, net.network)
    before, after = (from_onnx(each.network).linear.weight for each in (net, tuned))
    torch.testing.assert_close(after, before, atol=2e-5, rtol=0)

    write_folder(Path("known"), {"Eileen/1.jpg": collins(), "Grace/1.jpg": hopper()})
    facebits("index known root/people --subjects folders --embedder tuned.safetensors")
    Path("tuned.safetensors").unlink()
    write_folder(
        Path("without"), {f"{name}.py": b"raise ImportError" for name in ("torch", "onnx")}
    )
    monkeypatch.setenv("PYTHONPATH", "without")
    with serve_command("root") as (_, address), Client(address) as client:
        found = client.gallery("people").search(images=["known/Grace/1.jpg"], k=2)
    assert found.ids[0][0] == "Grace/1.jpg"
    assert found.distances[0][0] == 0 < found.distances[0][1]


@pytest.mark.parametrize(
    ("owners", "cause"),
    [
        ([0] * 50, "all its faces are of one person"),
        (range(100), "nobody in it has two faces"),
        ([*range(100), 0, 1, 2], "only 3 of its 100 people have two faces"),
    ],
)
def test_data_that_cannot_work_is_refused(facebits, owners, cause):
    save_faces("faces.npz", owners)
    assert cause in facebits("train faces.npz e.safetensors", code=1).stderr
    assert [path.name for path in Path().iterdir()] == ["faces.npz"]


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("faces.npz e.safetensors --bits 129", 2, "no multiple of 8"),
        ("faces.npz e.safetensors --approach fine-tune", 2, "needs --from"),
        ("faces.npz e.safetensors --approach network --recipe full", 2, "is for --approach frozen"),
        ("faces.npz e.safetensors --approach network", 1, "a network learns from photos"),
        ("faces.npz e.safetensors --approach fine-tune --from sface.safetensors", 1, "no network"),
        ("faces.npz e.safetensors --model dlib --from sface.safetensors", 2, "settles the face"),
        ("dlib.npz e.safetensors --from sface.safetensors", 1, "another face model"),
        ("faces.npz e.safetensors --only dlib.npz", 1, "none of the faces that --only lists"),
        ("faces.npz sface.safetensors", 1, "Add --replace"),
        ("faces.npz nowhere/e.safetensors", 1, "cannot be written"),
        ("unlabelled.npy e.safetensors", 1, "does not say who each face is"),
        ("same.npz e.safetensors", 1, "same embedding"),
    ],
)
def test_a_mistake_is_named(facebits, faces, line, code, cause):
    Embedder.default().save("sface.safetensors")
    save_faces("dlib.npz", [77, 77], model="dlib")
    save_faces("same.npz", np.arange(50).repeat(2), embeddings=np.ones((100, 128)))
    np.save("unlabelled.npy", Crowd().strangers(50))
    assert cause in facebits(f"train {line}", code=code).stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named(facebits, faces):
    assert "--device cpu" in facebits("train faces.npz e.safetensors --device cuda", code=1).stderr


def test_without_torch_the_extra_is_named(facebits, faces, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "facebits_trainer.training", raising=False)
    monkeypatch.delattr(facebits_trainer, "training", raising=False)
    assert 'pip install ".[train]"' in facebits("train faces.npz e.safetensors", code=1).stderr


def test_cleaning_lists_what_went_and_feeds_training(facebits):
    owners = [*np.arange(45).repeat(4), 100, 101]
    subjects = [*(f"p{owner}" for owner in owners[:-2]), "p0", '=HYPERLINK("é")']
    save_faces("faces.npz", owners, subjects=subjects, model="sface")
    shown = facebits("clean faces.npz clean.npz")
    assert "in no cluster of its label" in shown.stdout
    assert "180 faces in 45 labels. Dropped 2 faces and 1 label." in shown.stderr
    facebits("clean faces.npz clean.npz --dropped dropped.csv")
    assert list(csv.reader(Path("dropped.csv").read_text("utf-8").splitlines())) == [
        ["id", "subject", "reason"],
        ["p100/180.jpg", "p0", "in no cluster of its label"],
        ["p101/181.jpg", '\'=HYPERLINK("é")', "its label has under three faces"],
    ]
    facebits(f"train clean.npz a.safetensors {QUICKLY}")
    facebits(f"train faces.npz b.safetensors --only clean.npz {QUICKLY}")
    assert Embedder.load("a.safetensors").model == "sface"
    assert Path("a.safetensors").read_bytes() == Path("b.safetensors").read_bytes()


def test_only_the_listed_photos_are_trained_on(facebits, crops):
    np.savez("clean.npz", embeddings=np.eye(2), ids=["p3/0.jpg", "p3/1.jpg"])
    line = "train crops e.safetensors --aligned --approach network --only clean.npz"
    assert "of one person" in facebits(line, code=1).stderr


def test_cleaning_loses_nothing(facebits):
    save_faces("faces.npz", range(30))
    assert "OUT is SOURCE" in facebits("clean faces.npz ./faces.npz", code=2).stderr
    refused = facebits("clean faces.npz clean.npz --dropped dropped.csv", code=1)
    assert "Nothing of faces.npz would be left" in refused.stderr
    assert [path.name for path in Path().iterdir()] == ["faces.npz"]
