"""The kernels against plain NumPy, and the two networks against OpenCV."""

import os
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import ImageEnhance, ImageFilter

from facebits_embedder.convnets import layers
from facebits_embedder.convnets.layers import ConvNet, Levels
from facebits_embedder.convnets.weights import Convolution, read_convolutions
from facebits_embedder.face_models import load_face_model
from facebits_embedder.model_files import SFACE, YUNET
from facebits_embedder.onnx_network import OnnxNetwork
from facebits_embedder.yunet_network import YuNetNetwork
from tests.photos import both, collins, hopper


def random_layer(random, outputs, inputs, stride=1):
    weights = random.normal(0, inputs**-0.5, (outputs, inputs))
    gain, bias, slope = random.uniform((0.5, -1, -0.5), (1.5, 1, 1), (outputs, 3)).T
    moments = np.array([bias, gain])
    return Convolution(*map(np.float32, (weights, gain, bias, slope)), stride, np.float32(moments))


def windows(x, stride):
    """[height, width, channels] to [height, width, channels, 9]."""
    padded = np.pad(x, [(1, 1), (1, 1), (0, 0)])
    found = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))[::stride, ::stride]
    return found.reshape(*found.shape[:3], 9)


def finish(sums, layer):
    x = sums * layer.gain + layer.bias
    return np.where(x < 0, x * layer.slope, x)


def naive_stem(x, layer):
    found = windows(x, layer.stride)
    return finish(found.reshape(*found.shape[:2], 27) @ layer.weights.T, layer)


def naive_unit(x, mixing, filtering):
    mixed = finish(x @ mixing.weights.T, mixing)
    return finish((windows(mixed, filtering.stride) * filtering.weights).sum(axis=3), filtering)


def by_pixel(planes):
    return planes.transpose(1, 2, 0, 3).reshape(*planes.shape[1:3], -1)


@pytest.mark.parametrize(("height", "width"), [(8, 8), (10, 14), (2, 22), (70, 250), (130, 102)])
@pytest.mark.parametrize("stride", [1, 2])
def test_float_layers_give_the_plain_sums(height, width, stride):
    random = np.random.default_rng(width)
    first = random_layer(random, 32, 27, stride)
    mixing, filtering = random_layer(random, 32, 32), random_layer(random, 32, 9)
    unit = layers.filtering(filtering, layers.float_mixer(mixing))
    steps = [layers.stem(first, 1 / 64), unit, layers.POOL.between(0, 1), unit.between(1, 1)]
    network = ConvNet([*steps, layers.ADD_DOUBLED.between(1, 0)], centre=100)
    pixels = random.integers(256, size=(stride * height - 1, stride * width - 3, 3), dtype="u1")

    x = np.pad((pixels - 100.0) / 64, [(0, 1), (0, 3), (0, 0)])
    large = naive_unit(naive_stem(x, first), mixing, filtering)
    pooled = large.reshape(height // 2, 2, width // 2, 2, -1).max(axis=(1, 3))
    wanted = large + naive_unit(pooled, mixing, filtering).repeat(2, 0).repeat(2, 1)
    found = network.run(pixels, stride * height, stride * width)[0]
    np.testing.assert_allclose(by_pixel(found), wanted, atol=1e-4)


def eight_bit_network(side, channels):
    """Its output, and what floats would give."""
    random = np.random.default_rng(side)
    first, last = random_layer(random, 16, 27), random_layer(random, 32, 16 * (side // 2) ** 2)
    mixings = [random_layer(random, channels, 16), random_layer(random, 16, channels)]
    filterings = [random_layer(random, channels, 9, stride=2), random_layer(random, 16, 9)]
    levels = list(map(Levels.of, filterings))
    mixers = [layers.float_mixer(mixings[0]), layers.level_mixer(mixings[1], levels[0])]
    steps = [*map(layers.filtering, filterings, mixers, levels)]
    steps = [layers.stem(first, 1 / 74), *steps, layers.dense(last, levels[1], side // 2)]
    pixels = random.integers(256, size=(side, side, 3), dtype="u1")

    x = naive_stem((pixels - 127.5) / 74, first)
    for unit in zip(mixings, filterings, strict=True):
        x = naive_unit(x, *unit)
    wanted = finish(last.weights @ x.transpose(2, 0, 1).ravel(), last)
    return ConvNet(steps, centre=127.5).run(pixels, side, side)[0].ravel(), wanted


@pytest.mark.parametrize(("side", "channels"), [(8, 32), (14, 128), (10, 144), (22, 512)])
def test_eight_bit_layers_stay_near_the_plain_sums(side, channels):
    found, wanted = eight_bit_network(side, channels)
    assert np.linalg.norm(found - wanted) < 0.05 * np.linalg.norm(wanted)


def test_a_processor_without_avx2_gives_the_same():
    script = (
        "from tests.embedder.test_convnets import eight_bit_network\n"
        "print(*eight_bit_network(22, 512)[0])"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)
    here, _ = eight_bit_network(22, 512)
    np.testing.assert_allclose(np.array(printed.split(), float), here, atol=0.01)


def test_a_picture_larger_than_its_map_is_refused():
    network = ConvNet([layers.stem(random_layer(np.random.default_rng(0), 16, 27))])
    with pytest.raises(ValueError, match="larger"):
        network.run(np.zeros((8, 9, 3), np.uint8), 8, 8)


@pytest.mark.parametrize("size", [(768, 256), (500, 167), (1001, 333)])
def test_yunet_finds_what_opencv_finds(models, size):
    pixels = np.asarray(both().resize(size))
    detector = cv2.FaceDetectorYN.create(str(models / YUNET.name), "", size, 0.6)
    _, wanted = detector.detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    faces = YuNetNetwork((models / YUNET.name).read_bytes()).faces(pixels, 0.6)
    found = [
        [*face.corners[0], *np.ptp(face.corners, axis=0), *face.landmarks.flat, face.confidence]
        for face in faces
    ]
    assert len(found) == 2
    np.testing.assert_allclose(found, wanted, atol=0.01)


def test_sface_in_eight_bits_stays_near_opencvs_floats(models):
    ours = load_face_model("sface", models).network
    theirs = OnnxNetwork((models / SFACE.name).read_bytes())
    for face in (collins().crop((62, 50, 188, 190)), hopper().crop((60, 40, 200, 180))):
        plain = face.resize((112, 112))
        harsh = ImageEnhance.Contrast(plain.filter(ImageFilter.SHARPEN)).enhance(1.5)
        for image, least in ((plain, 0.99), (harsh, 0.97), (plain.point(lambda x: x // 4), 0.98)):
            assert ours.embed(np.asarray(image)) @ theirs.embed(np.asarray(image)) > least


def test_full_precision_weights_are_read_alike(models):
    model = onnx.load(models / YUNET.name)
    published = read_convolutions(model.SerializeToString())
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "Relu")]
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    tensors = []
    for number, (node, layer) in enumerate(zip(convolutions, published, strict=True)):
        node.input[1:] = f"weights{number}", f"bias{number}"
        tensors += map(numpy_helper.from_array, (layer.weights, layer.bias), node.input[1:])
    plain = onnx.helper.make_model(onnx.helper.make_graph(nodes, "plain", [], [], tensors))
    np.testing.assert_equal(read_convolutions(plain.SerializeToString()), published)
