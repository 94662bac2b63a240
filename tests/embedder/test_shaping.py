import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import hadamard

from facebits_embedder.embedder import Embedder
from facebits_embedder.fitting import fit_frame
from facebits_embedder.frame import unit_rows
from tests.people import Crowd

SHAPES = [(128, 1024), (128, 128), (7, 8), (33, 200), (300, 1000), (2048, 64), (40, 4104)]


def vectors_of(frame):
    """[parts, bases, vectors, floats], with zeros where a code has no bit."""
    return frame.limits[..., None] * hadamard(128) * frame.scales[:, :, None].astype(np.float64)


def naive_signs(frame, points):
    """[faces, parts, bases, vectors]"""
    vectors = vectors_of(frame)
    targets = points.reshape(len(points), len(vectors), 128)
    soft = np.zeros((len(points), *frame.scales.shape))
    for step, (aim, sharpness, hold) in enumerate(frame.steps):
        basis = step % vectors.shape[1]
        error = aim * targets - np.einsum("npbv,pbvf->npf", soft, vectors, optimize=True)
        pull = np.einsum("npf,pvf->npv", error, vectors[:, basis])
        soft[:, :, basis] = (sharpness * pull + hold * soft[:, :, basis]).clip(-1, 1)
    return np.sign(soft)


def signs_in(frame, codes):
    signs = np.zeros((len(codes), frame.scales.size // 8, 8))
    signs[:, frame.places] = 2.0 * np.unpackbits(codes[..., None], 2, bitorder="little") - 1
    return signs.reshape(len(codes), *frame.scales.shape)


@pytest.mark.parametrize(("dimensions", "bits"), SHAPES)
def test_the_kernels_agree_with_plain_matrices(dimensions, bits):
    crowd = Crowd(dimensions=dimensions, shared=0.3)
    frame, faces = fit_frame(crowd.strangers(300), bits, seed=0), 3 * crowd.strangers(30)
    points, codes = frame.project(faces), frame.encode(faces)
    expected = unit_rows((unit_rows(faces) - frame.mean) @ frame.axes)
    np.testing.assert_allclose(points, expected, atol=1e-5)

    signs = signs_in(frame, codes)
    assert (np.count_nonzero(signs.reshape(len(faces), -1), axis=1) == bits).all()
    # A rounding error can tip a bit, and that bit then tips others.
    assert (signs == naive_signs(frame, points)).all(axis=(1, 2, 3)).mean() >= 0.8

    decoded = np.einsum("npbv,pbvf->npf", signs, vectors_of(frame)).reshape(len(faces), -1)
    np.testing.assert_allclose(frame.reconstruct(codes), unit_rows(decoded), atol=1e-5)


def test_a_face_at_the_mean_and_any_code_give_finite_rows():
    frame = fit_frame(Crowd().strangers(100), 256, seed=0)
    frame.mean = np.eye(128, dtype=np.float32)[0]
    assert not frame.project(frame.mean[None]).any()
    codes = np.vstack([frame.encode(frame.mean[None]), np.full((1, 32), 255, np.uint8)])
    assert np.isfinite(frame.decode(codes)).all()


def test_a_processor_without_extensions_makes_the_same_codes(tmp_path):
    faces = Crowd().strangers(500)
    script = (
        "import sys, numpy; from facebits_embedder.embedder import Embedder;"
        "faces = numpy.frombuffer(sys.stdin.buffer.read(), 'float32').reshape(-1, 128);"
        "sys.stdout.buffer.write(Embedder.default().encode(faces).tobytes())"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    made = subprocess.check_output(
        [sys.executable, "-c", script], input=faces.tobytes(), env=generic
    )
    assert made == Embedder.default().encode(faces).tobytes()
