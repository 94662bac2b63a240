from bisect import bisect_left
from itertools import product

import numpy as np
import pytest

from facebits_core.errors import InputError
from facebits_embedder.embedder import Embedder
from facebits_embedder.frame import unit_rows
from facebits_embedder.quantiser import QUANTISATIONS, Quantiser, codewords
from facebits_indexer.gallery import Gallery
from tests.people import Crowd

# Table 1 of Drozdowski et al. (2018).
TABLE_1 = {
    "boolean": ["0", "1"],
    "dbr": ["00", "01", "10", "11"],
    "brgc": ["00", "01", "11", "10"],
    "lssc": ["000", "001", "011", "111"],
    "sparse": ["0001", "0010", "0100", "1000"],
}


@pytest.mark.parametrize(("scheme", "quantisation"), list(product(TABLE_1, QUANTISATIONS)))
def test_a_code_is_the_papers_codeword_for_each_floats_interval(scheme, quantisation):
    crowd, words = Crowd(dimensions=5, shared=0.3), TABLE_1[scheme]
    sample, faces = unit_rows(crowd.strangers(100)), unit_rows(crowd.strangers(200))
    edges = [
        np.linspace(column.min(), column.max(), len(words) + 1)[1:-1]
        if quantisation == "equal-width"
        else np.sort(column).reshape(len(words), -1)[:, [0, -1]].ravel()[1:-1].reshape(-1, 2)
        for column in sample.T
    ]
    quantiser = Quantiser.fit(3 * sample, scheme, None, quantisation)
    if quantisation == "equal-probable":  # any edge between two equal runs of floats will do
        low, high = np.moveaxis(edges, 2, 0)
        assert ((low < quantiser.edges) & (quantiser.edges < high)).all()
        edges = quantiser.edges
    for face, code in zip(faces, quantiser.encode(7 * faces), strict=True):
        expected = "".join(words[bisect_left(*each)] for each in zip(edges, face, strict=True))
        assert "".join(map(str, np.unpackbits(code))) == expected.ljust(quantiser.bits, "0")


def test_longer_codewords_keep_their_defining_property():
    def distances(words):
        return (words[:, None] != words).sum(axis=2)

    assert (np.packbits(codewords("dbr", 8)) == np.arange(256)).all()
    gray = codewords("brgc", 8)
    assert (np.diagonal(distances(gray), 1) == 1).all()
    assert (gray[::-1, 1:] == gray[:, 1:]).all()
    assert (distances(codewords("lssc", 8)) == abs(np.arange(9)[:, None] - np.arange(9))).all()
    assert (distances(codewords("sparse", 8)) == 2 - 2 * np.eye(8)).all()


@pytest.mark.parametrize(
    ("scheme", "intervals"), [("dbr", 256), ("brgc", 256), ("lssc", 9), ("sparse", 8)]
)
def test_1024_bits_have_the_intervals_of_hmani_and_decode_into_them(scheme, intervals):
    faces = Crowd().strangers(300)
    quantiser = Quantiser.fit(faces, scheme, 1024, None)
    assert quantiser.middles.shape == (128, intervals)
    codes = quantiser.encode(faces)
    assert np.vecdot(quantiser.project(faces), quantiser.reconstruct(codes)).min() > 0.95
    assert np.vecdot(unit_rows(faces), quantiser.decode(codes)).min() > 0.95
    noise = np.random.default_rng(0).integers(0, 256, (9, 128), np.uint8)
    assert np.linalg.norm(quantiser.reconstruct(noise), axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("scheme", "quantisation"), [("median", None), *product(TABLE_1, QUANTISATIONS)]
)
def test_each_scheme_serves_a_gallery(scheme, quantisation, tmp_path):
    crowd = Crowd(alike=0.85, shared=0.5)
    embedder = Embedder.classical(crowd.strangers(300), scheme, quantisation=quantisation)
    enrolled, probes = np.split(crowd.photos(np.arange(120) % 60), 2)
    names = [str(person) for person in range(50)]
    with Gallery.create(tmp_path / "gallery", embedder) as gallery:
        gallery.add(names, embeddings=enrolled[:50])
    with Gallery.open(tmp_path / "gallery") as gallery:
        assert gallery.embedder.to_bytes() == embedder.to_bytes()
        assert gallery.identify(embeddings=probes).subjects == names + [None] * 10
        assert gallery.identify(codes=embedder.encode(probes)).subjects == names + [None] * 10


@pytest.mark.parametrize(
    ("faces", "arguments", "message"),
    [
        (50, {"scheme": "gray"}, "one of median, boolean"),
        (50, {"scheme": "dbr", "quantisation": "even"}, "equal-width or equal-probable"),
        (50, {"scheme": "median", "quantisation": "equal-width"}, "twin is boolean"),
        (50, {"scheme": "lssc", "bits": 344}, "Ask for 256 or 384 bits"),
        (50, {"scheme": "boolean", "bits": 1024}, "Ask for 128 bits"),
        (50, {"scheme": "dbr", "bits": 256.0}, "whole number"),
        (0, {"scheme": "dbr"}, "too few different people"),
    ],
)
def test_a_fit_that_cannot_work_says_why(faces, arguments, message):
    with pytest.raises(InputError, match=message):
        Embedder.classical(Crowd().strangers(50)[:faces], **arguments)


@pytest.mark.parametrize(
    "damage",
    [
        {"encoding": np.frombuffer(b"gray", np.uint8)},
        {"encoding": np.frombuffer(b"boolean", np.uint8)},
        {"edges": np.zeros((7, 3), np.float32)},
        {"mean": np.full(8, np.nan, np.float32)},
    ],
)
def test_tensors_that_do_not_fit_together_are_refused(damage):
    tensors = Quantiser.fit(Crowd(dimensions=8).strangers(50), "lssc", None, None).tensors()
    with pytest.raises(ValueError, match="no quantiser"):
        Quantiser.from_tensors(tensors | damage)
