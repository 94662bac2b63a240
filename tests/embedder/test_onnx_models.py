"""ArcFace-style ONNX files as face models."""

import hashlib
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import external_data_helper, helper

from facebits import Embedder, load_face_model
from facebits_core.errors import InputError, NotFoundError, UnavailableError
from facebits_embedder import face_models
from facebits_embedder.face_models import describe_network, face_model_of
from facebits_embedder.model_files import SFACE, YUNET
from facebits_embedder.onnx_network import OnnxNetwork
from tests.networks import sface_as_arcface, thumbnail_network
from tests.photos import hopper

SCALING = [("Sub", 127.5), ("Div", 127.5)]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def embedder():
    return Embedder.fit(np.random.default_rng(0).normal(size=(60, 64)), 64)


@pytest.mark.parametrize(
    ("shape", "first"),
    [
        (("n", 3, 112, 112), []),
        ((1, 3, 96, 96), []),
        ((4, 3, 112, 112), []),
        (("n", 3, "h", "w"), []),
        (("n", 112, 112, 3), []),
        ((1, 3, 112, 112), SCALING),
        ((1, 112, 112, 3), [("Mul", 1 / 127.5), ("Add", -1)]),
        ((1, 3, 112, 112), [("Mul", 127.5), ("Add", 127.5), *SCALING]),
    ],
)
def test_every_layout_and_scaling_gives_the_same_sums(shape, first):
    network = OnnxNetwork(thumbnail_network(shape, first=first).SerializeToString())
    crop = np.asarray(hopper().resize((network.side,) * 2))
    blocks = crop.reshape(8, -1, 8, network.side // 8, 3).mean(axis=(1, 3)) / 127.5 - 1
    wanted = blocks.transpose(2, 0, 1).ravel() @ np.random.default_rng(0).normal(size=(192, 64))
    assert network.embed(crop) == pytest.approx(wanted / np.linalg.norm(wanted), abs=1e-4)


def test_a_real_network_in_arcfaces_convention(models, tmp_path):
    (tmp_path / "arcface.onnx").write_bytes(sface_as_arcface(models))
    [ours] = load_face_model(tmp_path / "arcface.onnx", models).embed(np.asarray(hopper()))
    [default] = load_face_model("sface", models).embed(np.asarray(hopper()))
    assert ours @ default > 0.99


def changed(change):
    model = thumbnail_network()
    change(model.graph)
    return model.SerializeToString()


def with_second_input(graph):
    graph.input.append(helper.make_tensor_value_info("weights", onnx.TensorProto.FLOAT, (192, 64)))
    del graph.initializer[:]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "holds no network"),
        (b"version https://git-lfs.github.com/spec/v1", "not an ONNX file"),
        (thumbnail_network().SerializeToString()[:9000], "cut short"),
        (thumbnail_network((1, 1, 112, 112)).SerializeToString(), r"input is \[1, 1, 112, 112\]"),
        (thumbnail_network((1, 3, 112, 96)).SerializeToString(), "square"),
        (thumbnail_network(weights=np.ones((192, 2))).SerializeToString(), r"output is \[1, 2\]"),
        (thumbnail_network(weights=np.zeros((192, 64))).SerializeToString(), "zero vector"),
        (changed(with_second_input), "takes 2 inputs"),
        (changed(lambda graph: setattr(graph.node[0], "op_type", "Nonsense")), "cannot run it"),
        (
            changed(lambda graph: external_data_helper.set_external_data(*graph.initializer, "w")),
            "other files",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_face_model(tmp_path, cache, content, words):
    (tmp_path / "x.onnx").write_bytes(content)
    with pytest.raises(InputError, match=rf"x\.onnx is no ArcFace-style face model: .*{words}"):
        load_face_model(tmp_path / "x.onnx")
    assert not cache.exists()


def test_a_detector_is_no_face_model(models):
    with pytest.raises(InputError, match="no ArcFace-style face model"):
        load_face_model(models / YUNET.name, models)


@pytest.mark.parametrize("name", ["arcface", "gone.onnx", "hf://owner/repository", "."])
def test_an_unknown_name_lists_the_choices(name):
    with pytest.raises(NotFoundError, match=r"Give sface, dlib, .* hf://"):
        load_face_model(name)


def test_the_name_pins_the_weights_and_finds_them_again(models, tmp_path, cache, embedder):
    def later():
        face_models._loaded.clear()
        return face_model_of(replace(embedder, model=name), folder)

    folder, file = tmp_path / "models", tmp_path / "mine.onnx"
    folder.mkdir()
    for needed in (YUNET, SFACE):
        (folder / needed.name).symlink_to(models / needed.name)
    onnx.save(thumbnail_network(), file)
    name = load_face_model(file, folder).name
    assert name == f"onnx:arcface:{hashlib.sha256(file.read_bytes()).hexdigest()}"

    file.rename(tmp_path / "moved.onnx")
    assert later().name == name
    [kept] = cache.rglob("*.onnx")
    onnx.save(thumbnail_network(seed=1), kept)
    shutil.copy(kept, folder / "mine.onnx")
    with pytest.raises(UnavailableError, match=f"{name[-64:]}.*--models"):
        later()
    shutil.copy(tmp_path / "moved.onnx", folder / "renamed.ONNX")
    assert later().name == name


def test_an_embedder_never_names_a_path(models, tmp_path, embedder):
    onnx.save(thumbnail_network(), tmp_path / "mine.onnx")
    with pytest.raises(InputError, match="no known face model"):
        face_model_of(replace(embedder, model=str(tmp_path / "mine.onnx")), models)


def test_an_embedder_must_fit_the_model_that_it_names(models, embedder):
    with pytest.raises(InputError, match="64 floats, but names sface, which gives 128"):
        face_model_of(replace(embedder, model="sface"), models)
    name = describe_network(b"another network", "arcface")
    network = thumbnail_network().SerializeToString()
    with pytest.raises(InputError, match="not the one that it names"):
        face_model_of(replace(embedder, model=name, network=network), models)
