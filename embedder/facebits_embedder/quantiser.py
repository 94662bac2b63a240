"""The classical binarisers of Drozdowski et al. (2018): each float's interval gets a codeword."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Bytes, Codes, Embeddings
from facebits_core.errors import InputError
from facebits_embedder.frame import unit_rows

QUANTISATIONS = ("equal-width", "equal-probable")
# For each encoding, the intervals that a codeword of each width tells apart.
_INTERVALS: dict[str, dict[int, int]] = {
    "boolean": {1: 2},
    "dbr": {width: 2**width for width in range(1, 9)},
    "brgc": {width: 2**width for width in range(1, 9)},
    "lssc": {width: width + 1 for width in range(1, 256)},
    "sparse": {width: width for width in range(2, 257)},
}
SCHEMES = ("median", *_INTERVALS)
_USUAL_INTERVALS = 4  # as in the paper's Table 1
_SAMPLE = 1 << 16  # faces
_BITS_AT_ONCE = 1 << 20


def codewords(encoding: str, width: int) -> Bytes:
    """The bits [intervals, width] of each interval, from the lowest up."""
    interval = np.arange(_INTERVALS[encoding][width])[:, None]
    place = np.arange(width)[::-1]
    match encoding:
        case "lssc":
            return np.array(interval > place, np.uint8)
        case "sparse":
            return np.array(interval == place, np.uint8)
        case "brgc":
            interval ^= interval >> 1
    return np.array(interval >> place & 1, np.uint8)


def _intervals_of(encoding: str, words: Bytes) -> NDArray[np.intp]:
    """The inverse of `codewords` along the last axis. Bits that are no codeword get one too."""
    place = np.arange(words.shape[-1])[::-1]
    match encoding:
        case "lssc":
            return np.asarray(words.sum(axis=-1, dtype=np.intp))
        case "sparse":
            return np.asarray(place[words.argmax(axis=-1)])
        case "brgc":
            words = np.bitwise_xor.accumulate(words, axis=-1)
    return np.asarray(words @ (1 << place))


class Quantiser:
    """A code is its floats' codewords in order, with zeros to fill the last byte."""

    kind: ClassVar[str] = "quantiser"

    def __init__(
        self,
        encoding: str,
        mean: NDArray[np.float32],
        edges: NDArray[np.float32],
        middles: NDArray[np.float32],
    ) -> None:
        self.encoding = encoding
        self.mean = mean  # [dimensions], of unit embeddings
        self.edges = edges  # [dimensions, intervals - 1]; a float on an edge lies below it
        self.middles = middles  # [dimensions, intervals], what each interval decodes to
        self.dimensions: int = len(mean)
        self._width = _width_for(encoding, middles.shape[1])
        self._codewords = codewords(encoding, self._width)
        self.bits: int = _in_whole_bytes(self.dimensions * self._width)
        self._step = max(1, _BITS_AT_ONCE // self.bits)

    @classmethod
    def fit(
        cls, embeddings: Embeddings, scheme: str, bits: int | None, quantisation: str | None
    ) -> Self:
        encoding, quantisation = _settle(scheme, quantisation)
        intervals = _intervals_for(encoding, bits, embeddings.shape[1])
        sample = unit_rows(embeddings[:: -(-len(embeddings) // _SAMPLE)])
        # Both ends, with the edges between them; and midway between those, the middles.
        steps = np.linspace(0, 1, 2 * intervals + 1)
        if quantisation == "equal-width":
            marks = sample.min(axis=0)[:, None] + np.ptp(sample, axis=0)[:, None] * steps
        else:
            marks = np.quantile(sample, steps, axis=0).T
        edges, middles = (np.array(marks[:, at:-1:2], np.float32, order="C") for at in (2, 1))
        # The mean of an interval's floats decodes better, where the sample has any.
        for column, cuts, middle in zip(sample.T, edges, middles, strict=True):
            interval = cuts.searchsorted(column)
            counts = np.bincount(interval, minlength=intervals)
            np.divide(np.bincount(interval, column, intervals), counts, middle, where=counts > 0)
        return cls(encoding, sample.mean(axis=0), edges, middles)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]]) -> Self:
        encoding = tensors["encoding"].tobytes().decode()
        floats = mean, edges, middles = tensors["mean"], tensors["edges"], tensors["middles"]
        if (
            any(each.dtype != np.float32 or not (np.abs(each) <= 1.001).all() for each in floats)
            or (mean.ndim, middles.ndim) != (1, 2)
            or not 0 < len(mean) == len(middles)
            or edges.shape != (len(mean), middles.shape[1] - 1)
            or middles.shape[1] not in _INTERVALS.get(encoding, {}).values()
        ):
            raise ValueError("its encoding and intervals make no quantiser")
        return cls(encoding, mean, edges, middles)

    def tensors(self) -> dict[str, NDArray[Any]]:
        encoding = np.frombuffer(self.encoding.encode(), np.uint8)
        return {
            "encoding": encoding,
            "mean": self.mean,
            "edges": self.edges,
            "middles": self.middles,
        }

    def encode(self, embeddings: Embeddings) -> Codes:
        codes = np.empty((len(embeddings), self.bits // 8), np.uint8)
        for start in range(0, len(embeddings), self._step):
            unit = unit_rows(embeddings[start : start + self._step])
            intervals = np.zeros(unit.shape, np.uint8)
            for edge in self.edges.T:
                intervals += unit > edge
            words = self._codewords.take(intervals, axis=0).reshape(len(unit), -1)
            codes[start : start + self._step] = np.packbits(words, axis=1)
        return codes

    def project(self, embeddings: Embeddings) -> Embeddings:
        return unit_rows(unit_rows(embeddings) - self.mean)

    def reconstruct(self, codes: Codes) -> Embeddings:
        return unit_rows(self._floats(codes) - self.mean)

    def decode(self, codes: Codes) -> Embeddings:
        return unit_rows(self._floats(codes))

    def _floats(self, codes: Codes) -> Embeddings:
        floats = np.empty((len(codes), self.dimensions), np.float32)
        for start in range(0, len(codes), self._step):
            piece = slice(start, start + self._step)
            bits = np.unpackbits(codes[piece], axis=1, count=self.dimensions * self._width)
            intervals = _intervals_of(self.encoding, bits.reshape(-1, self.dimensions, self._width))
            floats[piece] = self.middles[np.arange(self.dimensions), intervals]
        return floats


def _settle(scheme: str, quantisation: str | None) -> tuple[str, str]:
    """The encoding and the quantisation. Median is Boolean with equally probable halves."""
    if scheme not in SCHEMES:
        raise InputError(f"scheme must be one of {', '.join(SCHEMES)}, not {scheme!r}.")
    if quantisation not in (None, *QUANTISATIONS):
        raise InputError(
            f"quantisation must be {' or '.join(QUANTISATIONS)}, not {quantisation!r}."
        )
    if scheme != "median":
        return scheme, quantisation or "equal-width"
    if quantisation == "equal-width":
        raise InputError("The median scheme is equal-probable. Its equal-width twin is boolean.")
    return "boolean", "equal-probable"


def _intervals_for(encoding: str, bits: int | None, dimensions: int) -> int:
    if bits is None:
        return min(_USUAL_INTERVALS, max(_INTERVALS[encoding].values()))
    lengths = {
        _in_whole_bytes(dimensions * width): intervals
        for width, intervals in _INTERVALS[encoding].items()
    }
    if bits not in lengths:
        nearest = sorted(sorted(lengths, key=lambda length: abs(length - bits))[:2])
        raise InputError(
            f"This scheme cannot make {bits:,} bits from {dimensions:,} floats, since each float "
            f"gets a whole codeword. Ask for {' or '.join(map(str, nearest))} bits."
        )
    return lengths[bits]


def _width_for(encoding: str, intervals: int) -> int:
    return next(width for width, each in _INTERVALS[encoding].items() if each == intervals)


def _in_whole_bytes(bits: int) -> int:
    return -(-bits // 8) * 8
