"""How many of some findings are more than chance."""

import numpy as np
from scipy.optimize import isotonic_regression

from facebits_indexer.duplicates.links import Floats


def true_shares(by_chance: Floats) -> Floats:
    """One less each finding's local false discovery rate.

    `by_chance` has, for each, how many false findings are expected that are at least as strong.
    From one finding to the next weaker one, that grows by some part of a finding. This part,
    smoothed so that it never falls, is the share of false ones there.
    """
    order = np.argsort(by_chance, kind="stable")
    shares = np.empty(len(order))
    shares[order] = 1 - isotonic_regression(np.diff(by_chance[order], prepend=0)).x.clip(0, 1)
    return shares
