"""Error rates from scores, as shares from 0 to 1.

A higher score means more alike, so negate distances. A score passes if it is at least the
threshold. Equal scores always pass or fail together, so no rate depends on their order.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Flags, Rows

Scores: TypeAlias = NDArray[Any]  # of any real type
Shares: TypeAlias = NDArray[np.float64]


class Det(NamedTuple):
    """Every operating point, from passing all scores to passing none."""

    thresholds: NDArray[np.float64]  # rising; midway between scores, and infinite at both ends
    fmr: Shares  # of non-mated scores that pass
    fnmr: Shares  # of mated scores that fail


class Accuracy(NamedTuple):
    mean: float
    error: float  # the standard error of the mean over the folds


class Searches(NamedTuple):
    """The outcome of searching a gallery for some probes."""

    best: Scores  # [probes], of the top candidate
    right: Shares  # [probes]: 1 if that is the probe's own subject, 1/n if it is among n tied


def det_curve(mated: Scores, non_mated: Scores) -> Det:
    values = np.union1d(mated, non_mated).astype(np.float64)
    thresholds = np.concatenate([[-np.inf], (values[:-1] + values[1:]) / 2, [np.inf]])
    rejected = np.sort(non_mated).searchsorted(thresholds)
    missed = np.sort(mated).searchsorted(thresholds)
    return Det(thresholds, (len(non_mated) - rejected) / len(non_mated), missed / len(mated))


def eer(mated: Scores, non_mated: Scores) -> float:
    """Where FMR equals FNMR, on the straight line between the two nearest operating points."""
    _, fmr, fnmr = det_curve(mated, non_mated)
    return float(np.interp(0, fnmr - fmr, fmr))


def eer_threshold(mated: Scores, non_mated: Scores) -> float:
    thresholds, fmr, fnmr = det_curve(mated, non_mated)
    return float(thresholds[np.abs(fnmr - fmr).argmin()])


def hter(mated: Scores, non_mated: Scores, threshold: float) -> float:
    """The mean of FMR and FNMR. Take the threshold from other people, with `eer_threshold`."""
    return (pass_rate(non_mated, threshold) + 1 - pass_rate(mated, threshold)) / 2


def pass_rate(scores: Scores, threshold: float) -> float:
    return float(np.mean(scores >= np.float64(threshold)))


def threshold_at(non_mated: Scores, rate: float) -> float:
    """The lowest threshold that at most this share of the scores passes; `rate` is below 1."""
    allowed = math.floor(rate * len(non_mated) + 1e-9)  # 0.29 * 100 is a hair under 29
    return math.nextafter(float(np.partition(non_mated, -allowed - 1)[-allowed - 1]), math.inf)


def fnmr_at_fmr(mated: Scores, non_mated: Scores, fmr: float) -> float:
    return 1 - pass_rate(mated, threshold_at(non_mated, fmr))


def fold_accuracy(scores: Scores, mated: Flags, folds: Rows) -> Accuracy:
    """LFW's measure: each fold of pairs is judged at the threshold that is best on the others."""
    accuracies = []
    for fold in np.unique(folds):
        held = folds == fold
        same, other = scores[~held & mated], scores[~held & ~mated]
        thresholds, fmr, fnmr = det_curve(same, other)
        mistakes = np.rint(fmr * len(other) + fnmr * len(same))
        best = thresholds[mistakes == mistakes.min()]
        accuracies.append(np.mean((scores[held] >= best[len(best) // 2]) == mated[held]))
    error = np.std(accuracies, ddof=1) / math.sqrt(len(accuracies))
    return Accuracy(float(np.mean(accuracies)), float(error))


def searches_of(scores: Scores, own: Rows) -> Searches:
    """From scores[probes, subjects] and each probe's own column, which is -1 for a stranger."""
    best = scores.max(axis=1)
    on_top = (own >= 0) & (scores[np.arange(len(own)), own] == best)
    return Searches(best, on_top / np.count_nonzero(scores == best[:, None], axis=1))


def rank_one(mated: Searches) -> float:
    return float(mated.right.mean())


def fnir_at_fpir(mated: Searches, strangers: Scores, fpir: float) -> float:
    """The share of mated probes not named rightly; `strangers` holds each one's best score."""
    passed = mated.best >= np.float64(threshold_at(strangers, fpir))
    return 1 - float(np.mean(mated.right * passed))
