"""SFace, a MobileNet from aligned crops to embeddings, with its heavy layers in eight bits."""

from dataclasses import replace

import numpy as np

from facebits_core.arrays import Embeddings
from facebits_embedder.alignment import CROP_SIDE
from facebits_embedder.convnets.layers import Filter, Levels, Mixer, Stem
from facebits_embedder.convnets.simd import LANES
from facebits_embedder.convnets.weights import read_convolutions
from facebits_embedder.decoding import Pixels

_LAST_PIXELS = 7 * 7


class SFace:
    side = CROP_SIDE
    dimensions = 128

    def __init__(self, content: bytes) -> None:
        stem, *body, dense = read_convolutions(content)
        levels = [Levels.of(layer) for layer in body[::2]]
        self._stem = Stem.of(stem, centre=127.5, scale=1 / 128)
        self._filters = list(map(Filter.of, body[::2], levels))
        self._mixers = [None, *map(Mixer.of_levels, body[1::2], levels)]

        # The dense layer mixes the last map as if it were a single pixel.
        by_cell = dense.weights.reshape(self.dimensions, -1, LANES, _LAST_PIXELS).swapaxes(2, 3)
        cells = (np.tile(each.reshape(-1, LANES), _LAST_PIXELS).ravel() for each in levels[-1])
        dense = replace(dense, weights=by_cell.reshape(self.dimensions, -1))
        self._dense = Mixer.of_levels(dense, Levels(*cells))

    def embed(self, crop: Pixels) -> Embeddings:
        features = self._stem.run(crop, self.side, self.side)
        for layer, mixer in zip(self._filters, self._mixers, strict=True):
            features = layer.run(features, mixer)
        embedding = self._dense.run(features.reshape(-1, 1, 1, LANES)).view(np.float32).ravel()
        return embedding / np.linalg.norm(embedding)
