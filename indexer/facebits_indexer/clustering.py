"""Grouping faces by person, from Hamming distances alone."""

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes
from facebits_embedder.calibration import Calibration


def cluster_codes(codes: Codes, calibration: Calibration, threads: int) -> NDArray[np.int64]:
    from scipy.sparse import coo_array, csgraph

    from facebits_indexer.scan import nearest_among

    if not len(codes):
        return np.empty(0, np.int64)
    rows, distances = nearest_among(codes, codes, 20, threads)
    near = distances <= calibration.distance_for(0.01 / len(codes), 8 * codes.shape[1])
    edges = (np.ones(near.sum()), (np.nonzero(near)[0], rows[near]))
    _, groups = csgraph.connected_components(coo_array(edges, (len(codes), len(codes))))
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
