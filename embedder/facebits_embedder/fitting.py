"""Learning a frame and its calibration from unlabelled embeddings."""

import numpy as np

from facebits_core.arrays import Embeddings
from facebits_embedder.calibration import Calibration
from facebits_embedder.frame import Frame, unit_rows


def fit_frame(embeddings: Embeddings, bits: int, seed: int) -> tuple[Frame, Calibration]:
    sample = embeddings[np.random.default_rng(seed).permutation(len(embeddings))[:4096]]
    frame = Frame.draw(unit_rows(sample).mean(axis=0), bits, seed)
    codes = frame.encode(sample)
    shares = np.bitwise_count(codes[1:] ^ codes[:-1]).sum(axis=1) / bits
    return frame, Calibration(0.5, float(shares.std()), 1.3, 0.0)
