"""SFace, a MobileNet from aligned crops to embeddings, with its heavy layers in eight bits."""

import numpy as np

from facebits_core.arrays import Embeddings
from facebits_embedder.alignment import CROP_SIDE
from facebits_embedder.convnets.layers import ConvNet, Levels, dense, filtering, level_mixer, stem
from facebits_embedder.convnets.weights import read_convolutions
from facebits_embedder.decoding import Pixels
from facebits_embedder.lockstep import Stages

CENTRE, SCALE = 127.5, 1 / 128  # of its pixels


class SFace:
    side = CROP_SIDE
    dimensions = 128

    def __init__(self, content: bytes) -> None:
        first, *body, last = read_convolutions(content)
        levels = [Levels.of(layer) for layer in body[::2]]
        mixers = [None, *map(level_mixer, body[1::2], levels)]
        steps = [
            stem(first, SCALE),
            *map(filtering, body[::2], mixers, levels),
            dense(last, levels[-1], side=7),
        ]
        self._network = ConvNet(steps, CENTRE)

    def embed(self, crop: Pixels) -> Embeddings:
        embedding: Embeddings = self._network.run(crop, self.side, self.side)[0].ravel()
        return embedding / np.linalg.norm(embedding)

    def in_stages(self, crop: Pixels) -> Stages[Embeddings]:
        yield
        embedding = self.embed(crop)
        yield
        return embedding
