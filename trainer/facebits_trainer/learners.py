"""What is trained: a face network, an auto-encoder, or one on top of the other."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from facebits_core.arrays import Embeddings, Rows
from facebits_embedder.binariser import Binariser
from facebits_trainer import losses, nn4
from facebits_trainer.auto_encoder import AutoEncoder
from facebits_trainer.population import Population
from facebits_trainer.settings import Settings
from facebits_trainer.trained_codes import from_hyperplanes

AUTO_ENCODER = "auto-encoder"

_CROPS_AT_ONCE = 32
_MOST_SHIFT = 4  # pixels


class Learner(nn.Module, ABC):
    """Its faces are crops if it has a network, and otherwise unit embeddings."""

    def __init__(self, network: nn.Sequential | None) -> None:
        super().__init__()
        self.network = network

    @abstractmethod
    def loss(self, faces: NDArray[Any], people: Rows, random: np.random.Generator) -> Tensor: ...

    @abstractmethod
    def scores(self, embeddings: Embeddings) -> NDArray[np.float32]:
        """[faces, faces], by the comparison that it is trained for."""

    @abstractmethod
    def binarisers(self, population: Population, settings: Settings) -> dict[str, Binariser]:
        """What it has learnt, without torch, under the names that the user sees."""

    @torch.no_grad()
    def embed(self, faces: NDArray[Any]) -> Embeddings:
        if self.network is None:
            return faces
        self.eval()
        pieces = (faces[row : row + _CROPS_AT_ONCE] for row in range(0, len(faces), _CROPS_AT_ONCE))
        embedded = [self.network(nn4.as_input(self._tensor(piece))) for piece in pieces]
        return as_array(torch.cat(embedded))

    def _embed_to_learn(self, faces: NDArray[Any], random: np.random.Generator) -> Tensor:
        if self.network is None:
            return self._tensor(faces)
        embeddings: Tensor = self.network(nn4.as_input(self._tensor(_varied(faces, random))))
        return embeddings

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(array, device=next(self.parameters()).device)


class FloatNetwork(Learner):
    """The paper's baseline: the triplet loss on the network's own embeddings."""

    def loss(self, faces: NDArray[Any], people: Rows, random: np.random.Generator) -> Tensor:
        embeddings = self._embed_to_learn(faces, random)
        return losses.triplet(embeddings, embeddings, self._tensor(people))

    def scores(self, embeddings: Embeddings) -> NDArray[np.float32]:
        return embeddings @ embeddings.T

    def binarisers(self, population: Population, settings: Settings) -> dict[str, Binariser]:
        unchanged = np.eye(nn4.DIMENSIONS, dtype=np.float32)
        return {"frame": population.frame(unchanged, settings.bits, settings.seed)}


class PaperRecipe(Learner):
    """The triplet loss on the decoder's output, with codes compared by Hamming distance."""

    def __init__(self, network: nn.Sequential | None, centre: Embeddings, bits: int) -> None:
        """The hyperplanes start through `centre`, since some models' faces fill a narrow cone."""
        super().__init__(network)
        self.auto_encoder = AutoEncoder(len(centre), bits)
        encoder = self.auto_encoder.encoder
        encoder.bias.data.copy_(-encoder.weight.data @ torch.tensor(centre))

    def loss(self, faces: NDArray[Any], people: Rows, random: np.random.Generator) -> Tensor:
        _, decoded = self.auto_encoder(self._embed_to_learn(faces, random))
        return losses.triplet(decoded, decoded, self._tensor(people))

    @torch.no_grad()
    def scores(self, embeddings: Embeddings) -> NDArray[np.float32]:
        bits, _ = self.auto_encoder(self._tensor(embeddings))
        signs = 2 * bits - 1
        return as_array(signs @ signs.T / signs.shape[1])

    def binarisers(self, population: Population, settings: Settings) -> dict[str, Binariser]:
        """As in the paper, the decoder is dropped: its output lies in a space of its own."""
        encoder = self.auto_encoder.encoder
        weights, biases = as_array(encoder.weight).T, as_array(encoder.bias)
        return {AUTO_ENCODER: from_hyperplanes(population, weights, biases)}


def as_array(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.detach().cpu().numpy()


def _varied(crops: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Each crop shifted a little, and half of them mirrored."""
    margin = (_MOST_SHIFT, _MOST_SHIFT)
    padded = np.pad(crops, [(0, 0), margin, margin, (0, 0)], "edge")
    corners = random.integers(2 * _MOST_SHIFT + 1, size=(len(crops), 2))
    directions = random.choice([-1, 1], len(crops))
    return np.stack(
        [
            crop[top : top + nn4.SIDE, left : left + nn4.SIDE][:, ::direction]
            for crop, (top, left), direction in zip(padded, corners, directions, strict=True)
        ]
    )
