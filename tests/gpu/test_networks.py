"""Photos and training on the GPU. Without one, the same torch code embeds photos on the CPU."""

import numpy as np
import pytest
import torch

from facebits import FacebitsError, Gallery
from facebits_embedder import face_models
from facebits_embedder.convnets.on_torch import TorchNet
from facebits_embedder.face_models import embed_photos, load_face_model
from tests.photos import both, collins, faceless, file_bytes, hopper


@pytest.fixture
def runs(gpu, monkeypatch):
    """The shape of each batch that torch is given."""
    shapes, run = [], TorchNet.run_batch
    monkeypatch.setattr(face_models, "_loaded", {})
    monkeypatch.setattr(
        TorchNet, "run_batch", lambda net, pixels: shapes.append(pixels.shape) or run(net, pixels)
    )
    return shapes


def test_photos_give_the_faces_that_they_give_on_the_cpu(runs, models):
    small = [file_bytes(photo().resize((200, 220))) for photo in (collins, hopper)]
    photos = [
        *small * 6,
        file_bytes(faceless()),
        b"no photo",
        file_bytes(both().resize((900, 600))),
    ]
    found, expected = (
        list(
            embed_photos(load_face_model("sface", models, device=device), photos, 1, all_faces=True)
        )
        for device in ("cuda", "cpu")
    )
    assert isinstance(found.pop(-2), FacebitsError)
    del expected[-2]
    assert [len(faces.boxes) for faces in found[-3:]] == [1, 0, 2]
    for ours, theirs in zip(found, expected, strict=True):
        assert np.allclose(ours.boxes, theirs.boxes, atol=1)
        assert ((ours.embeddings * theirs.embeddings).sum(axis=1) > 0.97).all()  # floats and 8 bits
    assert max(shape[0] for shape in runs) > 1  # crops went together
    assert max(shape[2] for shape in runs) >= 900  # and the large photo went too


def test_a_gallery_embeds_on_its_device(runs, models, tmp_path):
    with Gallery.create(tmp_path / "people", models=models, device="cpu") as gallery:
        gallery.add("hopper", images=file_bytes(hopper()))
        assert not runs
        with Gallery.open(gallery.path, models=models, device="cuda") as on_gpu:
            on_gpu.add("again", images=file_bytes(hopper()))
        assert runs
        assert gallery.search(stored="again", k=1).distances[0, 0] < 100


def test_a_gpu_that_computes_wrongly_is_refused(runs, models, monkeypatch):
    run = TorchNet.run_batch
    monkeypatch.setattr(TorchNet, "run_batch", lambda *given: [-each for each in run(*given)])
    with pytest.raises(FacebitsError, match="other results"):
        load_face_model("sface", models, device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_training_on_the_gpu_ends_near_training_on_the_cpu(tmp_path):
    from facebits_trainer.settings import Observer
    from facebits_trainer.training import choose_device, train
    from tests.trainer.test_training import SETTINGS, noisy_faces

    errors = [
        train(
            noisy_faces(100), SETTINGS, tmp_path / name, Observer(), choose_device(name, 1)
        ).epoch.error
        for name in ("cuda", "cpu")
    ]
    assert errors[0] == pytest.approx(errors[1], abs=0.05)
