"""Beyond the paper: labels shape the space in which faces are compared, and codes keep to it."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from facebits_core.arrays import Embeddings, Rows
from facebits_embedder.binariser import Binariser
from facebits_embedder.trained import Trained
from facebits_trainer import losses
from facebits_trainer.auto_encoder import AutoEncoder
from facebits_trainer.learners import AUTO_ENCODER, Learner, as_array
from facebits_trainer.population import Population
from facebits_trainer.settings import Settings

LEARNED_FRAME = "frame, learned space"

_SYNTHETIC = 64  # vectors a batch; the distance loss pairs them with as many real ones
_DISTANCE_WEIGHT = 0.3
_RESTRAINT = 1000  # people: with many more, labels may move the space far from the face model's


class FullRecipe(Learner):
    """Starts as an orthogonal frame on centred embeddings, with its transpose for a decoder."""

    def __init__(self, population: Population, settings: Settings) -> None:
        super().__init__(None)
        self._population = population
        self._on_floats = settings.recipe == "best"
        dimensions, bits = len(population.mean), settings.bits
        self.change = nn.Parameter(torch.zeros(dimensions, dimensions))  # from the identity
        self.auto_encoder = AutoEncoder(dimensions, bits)
        size = min(bits, dimensions)
        blocks = torch.linalg.qr(torch.randn(-(-bits // size), dimensions, size)).Q
        frame = blocks.mT.reshape(-1, dimensions)[:bits]
        self.auto_encoder.encoder.weight.data.copy_(frame * math.sqrt(dimensions))
        self.auto_encoder.decoder.weight.data.copy_(frame.T)
        for layer in (self.auto_encoder.encoder, self.auto_encoder.decoder):
            nn.init.zeros_(layer.bias).requires_grad_(False)  # so that bits stay balanced

    def loss(self, faces: NDArray[Any], people: Rows, random: np.random.Generator) -> Tensor:
        synthetic = self._population.synthetic(_SYNTHETIC, random)
        points = self._project(np.vstack([faces - self._population.mean, synthetic]))
        # Fidelity must not move the space, or it would shrink to what few bits can hold.
        targets = points.detach()
        bits, decoded = self.auto_encoder(targets)
        real, paired = slice(len(faces)), slice(-2 * _SYNTHETIC, None)
        length, dimensions = bits.shape[1], len(self.change)
        # Both errors of fidelity fall as 1 / length.
        fidelity = length * (
            losses.reconstruction(decoded, targets) / dimensions
            + _DISTANCE_WEIGHT * losses.distance_preservation(2 * bits[paired] - 1, targets[paired])
        )
        restraint = _RESTRAINT / self._population.weights.sum() / dimensions
        loss: Tensor = (
            losses.triplet(points[real], points[real], self._tensor(people))
            + restraint * self.change.square().sum()
            + fidelity
            + losses.orthogonality(self.auto_encoder.encoder.weight)
        )
        return loss

    @torch.no_grad()
    def scores(self, embeddings: Embeddings) -> NDArray[np.float32]:
        points = self._project(embeddings - self._population.mean)
        return as_array(points @ (points if self._on_floats else self.auto_encoder(points)[1]).T)

    def binarisers(self, population: Population, settings: Settings) -> dict[str, Binariser]:
        transform = np.eye(len(self.change), dtype=np.float32) + as_array(self.change)
        encoder, decoder = self.auto_encoder.encoder, self.auto_encoder.decoder
        trained = Trained.rounded(
            population.mean,
            transform,
            transform @ as_array(encoder.weight).T,
            as_array(encoder.bias),
            np.vstack([as_array(decoder.weight).T, as_array(decoder.bias)]),
        )
        if settings.recipe == "full":
            return {AUTO_ENCODER: trained}
        frame = population.frame(transform, settings.bits, settings.seed)
        return {LEARNED_FRAME: frame, AUTO_ENCODER: trained}

    def _project(self, offsets: Embeddings) -> Tensor:
        rows = self._tensor(offsets)
        return functional.normalize(rows + rows @ self.change)
