"""The embedder: what turns one face model's embeddings into codes, and back."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from facebits_core import limits
from facebits_core.arrays import Codes, Embeddings
from facebits_core.errors import InputError, LimitError, NotFoundError
from facebits_core.files import replacing
from facebits_core.inputs import as_codes, as_embeddings, as_path, as_whole, check_name
from facebits_embedder import embedder_file
from facebits_embedder.binariser import Binariser
from facebits_embedder.calibration import Calibration
from facebits_embedder.fitting import calibrate, fit_frame, require_people
from facebits_embedder.frame import Frame
from facebits_embedder.quantiser import Quantiser
from facebits_embedder.space import Space
from facebits_embedder.trained import Trained

DEFAULT_MODEL = "sface"
DEFAULT_FILE = Path(__file__).with_name("default.safetensors")
# One person's photos look like a crowd under a model that is far from centred, so only a known
# model tells them apart. SFace's mean is 0.2 to 0.3 long for a crowd, and 0.6 or more for one.
_ONE_PERSON_MEAN = 0.55
_NETWORK = "facebits.network"

_KINDS: dict[str, type[Binariser]] = {each.kind: each for each in (Frame, Quantiser, Trained)}


@dataclass(frozen=True, eq=False, repr=False)
class Embedder:
    """Make one with `default`, `fit` or `load`. Codes of two embedders cannot be compared."""

    binariser: Binariser
    calibration: Calibration
    model: str | None  # the face model whose embeddings it takes, where that is known
    network: bytes | None = None  # that model as ONNX, where it travels with the embedder

    @classmethod
    def default(cls, bits: int = 1024) -> Self:
        """The shipped embedder for SFace. Codes of different lengths are unrelated."""
        description, tensors = embedder_file.unpack(DEFAULT_FILE.read_bytes())
        lengths = description["calibrated_bits"]
        bits = as_bits(bits)
        if not lengths[0] <= bits <= lengths[-1]:
            raise InputError(
                f"The default embedder has {lengths[0]} to {lengths[-1]:,} bits, not {bits:,}. "
                "Embedder.fit makes other lengths."
            )
        numbers = [float(np.interp(bits, lengths, column)) for column in tensors["calibrations"].T]
        space = Space(*(tensors[name] for name in Space._fields))
        frame = Frame.over(space, bits, tensors["signs"])
        return cls(frame, Calibration.from_numbers(numbers), DEFAULT_MODEL)

    @classmethod
    def fit(
        cls, embeddings: ArrayLike, bits: int = 1024, *, model: str | None = None, seed: int = 0
    ) -> Self:
        """Learn from unlabelled embeddings of many people; `model` names what made them."""
        if model is not None:
            check_name(model, "model")
        bits, seed = as_bits(bits), as_whole(seed, "seed", 0)
        table = as_embeddings(embeddings)
        frame = fit_frame(table, bits, seed)
        if model == DEFAULT_MODEL and np.linalg.norm(frame.mean) > _ONE_PERSON_MEAN:
            require_people(1, len(table))
        return cls.of(frame, table, model=model)

    @classmethod
    def classical(
        cls,
        embeddings: ArrayLike,
        scheme: str,
        bits: int | None = None,
        *,
        quantisation: str | None = None,
        model: str | None = None,
    ) -> Self:
        """Like `fit`, by a scheme of Drozdowski et al.; without `bits`, four intervals a float."""
        if model is not None:
            check_name(model, "model")
        table = as_embeddings(embeddings)
        require_people(len(table), len(table))
        length = None if bits is None else as_bits(bits)
        quantiser = Quantiser.fit(table, scheme, length, quantisation)
        as_bits(quantiser.bits)
        return cls.of(quantiser, table, model=model)

    @classmethod
    def of(
        cls,
        binariser: Binariser,
        embeddings: Embeddings,
        subjects: ArrayLike | None = None,
        *,
        model: str | None = None,
        network: bytes | None = None,
    ) -> Self:
        """Calibrate a binariser, at best on people whom it has not seen."""
        return cls(binariser, calibrate(binariser, embeddings, subjects), model, network)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            blob = as_path(path, "path").read_bytes()
        except FileNotFoundError:
            raise NotFoundError(f"{path}: there is no such embedder file.") from None
        except OSError as error:
            raise InputError(f"{path}: cannot read the embedder: {error.strerror}.") from None
        try:
            return cls.from_bytes(blob)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        try:
            description, tensors = embedder_file.unpack(blob)
            kind, model = description["kind"], description["model"]
            if kind not in _KINDS:
                raise ValueError(
                    f"this facebits does not know its kind, {kind!r}. Upgrade facebits"
                )
            if model is not None:
                check_name(model, "its model")
            network = tensors.pop(_NETWORK).tobytes() if _NETWORK in tensors else None
            binariser = _KINDS[kind].from_tensors(tensors)
            as_bits(binariser.bits)
            calibration = Calibration.from_numbers(description["calibration"])
            return cls(binariser, calibration, model, network)
        except (KeyError, TypeError):
            reason = "it is incomplete, or was not written by Embedder.save"
        except ValueError as error:
            reason = str(error).rstrip(".")
        raise InputError(f"Cannot load the embedder: {reason}.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replace the file whole or not at all: codes are worthless without their embedder."""
        with replacing(as_path(path, "path")) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        description = {
            "kind": self.binariser.kind,
            "model": self.model,
            "calibration": self.calibration.numbers(),
        }
        tensors = self.binariser.tensors()
        if self.network is not None:
            tensors = tensors | {_NETWORK: np.frombuffer(self.network, np.uint8)}
        return embedder_file.pack(description, tensors)

    @property
    def bits(self) -> int:
        return self.binariser.bits

    @property
    def dimensions(self) -> int:
        return self.binariser.dimensions

    def encode(self, embeddings: ArrayLike) -> Codes:
        """uint8[faces, bits // 8]. An embedding's length does not matter, only its direction."""
        return self.binariser.encode(self._as_embeddings(embeddings))

    def decode(self, codes: ArrayLike) -> Embeddings:
        """The unit embedding that each plain code stands for, approximately."""
        return self.binariser.decode(self._as_codes(codes))

    def project(self, embeddings: ArrayLike) -> Embeddings:
        """Probes as unit rows, whose dot products with `reconstruct` are re-scored scores."""
        return self.binariser.project(self._as_embeddings(embeddings))

    def reconstruct(self, codes: ArrayLike) -> Embeddings:
        """What `project` gave for the faces behind these plain codes, approximately."""
        return self.binariser.reconstruct(self._as_codes(codes))

    def __repr__(self) -> str:
        return (
            f"<Embedder {self.binariser.kind}: {self.dimensions} floats of "
            f"{self.model or 'an unnamed model'} to {self.bits} bits>"
        )

    def _as_embeddings(self, embeddings: ArrayLike) -> Embeddings:
        table = as_embeddings(embeddings)
        if len(table) and table.shape[1] != self.dimensions:
            raise InputError(
                f"The embeddings have {table.shape[1]:,} columns, but the embedder was made for "
                f"{self.dimensions:,}{f' ({self.model})' if self.model else ''}. "
                "Fit an embedder for them, and index them into a new gallery."
            )
        return table.reshape(-1, self.dimensions)

    def _as_codes(self, codes: ArrayLike) -> Codes:
        table = as_codes(codes)
        if len(table) and table.shape[1] != self.bits // 8:
            raise InputError(
                f"The codes have {8 * table.shape[1]:,} bits, but the embedder makes "
                f"{self.bits:,}. Decode them with the embedder that made them."
            )
        return table.reshape(-1, self.bits // 8)


def as_bits(bits: object) -> int:
    whole = as_whole(bits, "bits", 8)
    if whole % 8:
        raise InputError(f"bits must be a multiple of 8, not {whole:,}.")
    if whole > limits.MAX_BITS:
        raise LimitError(
            f"bits is {whole:,}; the limit is {limits.MAX_BITS:,} (FACEBITS_MAX_BITS)."
        )
    return whole
