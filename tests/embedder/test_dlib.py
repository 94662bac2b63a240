"""dlib's ResNet, and the front end of Hmani et al."""

import sys

import numpy as np
import pytest

from facebits import Gallery, dlib_embedder
from facebits_core.errors import InputError, PhotoError, UnavailableError
from facebits_embedder import model_files
from facebits_embedder.alignment import OPENFACE_TEMPLATE, align_as_openface
from facebits_embedder.face_models import aligned_crops, load_face_model
from tests.photos import blurred, collins, hopper, mirrored


@pytest.fixture(scope="module")
def dlib(models):
    module = pytest.importorskip("dlib", reason='the "dlib" extra is not installed')
    if not (models / model_files.DLIB_RESNET.name).exists():
        pytest.skip(f"{models} lacks dlib's files; `python -m tests.fetch_models` fetches them")
    return module


def test_embeddings_are_those_of_face_recognition(dlib, models):
    """These are the calls that `face_recognition.face_encodings` makes."""
    detect = dlib.get_frontal_face_detector()
    points = dlib.shape_predictor(str(models / model_files.DLIB_5_POINTS.name))
    network = dlib.face_recognition_model_v1(str(models / model_files.DLIB_RESNET.name))
    photos = [np.array(collins()), np.array(hopper())]
    theirs = [network.compute_face_descriptor(p, points(p, detect(p, 1)[0]), 1) for p in photos]
    ours = load_face_model("dlib", models).embed(photos)
    assert np.linalg.norm(ours - np.array(theirs), axis=1).max() < 0.15
    assert np.linalg.norm(ours[0] - ours[1]) > 0.6


def test_a_stored_encoding_is_found_from_a_photo(dlib, models, tmp_path):
    stored = load_face_model("dlib", models).embed(np.asarray(hopper()))
    with Gallery.create(tmp_path / "people", dlib_embedder(), models=models) as gallery:
        gallery.add("Grace", embeddings=stored)
        probes = [np.asarray(mirrored(hopper())), np.asarray(collins())]
        assert gallery.identify(images=probes).subjects == ["Grace", None]
        with pytest.raises(PhotoError, match="too blurred"):
            gallery.identify(images=np.asarray(blurred(hopper())))


def test_the_papers_front_end_undoes_a_turn(dlib, models):
    photos = [np.asarray(image) for image in (hopper(), hopper().rotate(15), collins())]
    crops = np.array(list(aligned_crops(photos, "dlib", 96, models, 1)))
    likeness = np.corrcoef(crops.reshape(3, 96 * 96 * 3))[0]
    assert likeness[1] > 0.85 > likeness[2]


def test_three_landmarks_land_on_openfaces_template():
    landmarks = np.array([[150.0, 140], [400, 180], [260, 300]])
    y, x = np.mgrid[:512, :512]
    pixels = np.dstack([x // 2, y // 2, 0 * x]).astype(np.uint8)  # a colour tells its place
    columns, rows = (OPENFACE_TEMPLATE * 96).round().astype(int).T
    places = 2.0 * align_as_openface(pixels, landmarks, 96)[rows, columns, :2]
    assert places == pytest.approx(landmarks, abs=4)


def test_missing_files_are_named_with_their_addresses(dlib, monkeypatch):
    monkeypatch.delenv("FACEBITS_MODELS", raising=False)
    with pytest.raises(UnavailableError, match=r"dlib\.net/files/shape_predictor_5.*--models"):
        load_face_model("dlib")


def test_the_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "dlib", None)
    monkeypatch.delitem(sys.modules, "facebits_embedder.dlib_models", raising=False)
    with pytest.raises(UnavailableError, match=r'pip install "\.\[dlib\]"'):
        load_face_model("dlib", tmp_path)


def test_a_built_in_model_keeps_its_alignment():
    with pytest.raises(InputError, match="alignment of its own"):
        load_face_model("sface", alignment="dlib")
