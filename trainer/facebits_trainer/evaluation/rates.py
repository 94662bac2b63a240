"""Every error rate of one way of scoring, under a plan."""

from dataclasses import dataclass

import numpy as np

from facebits_trainer.evaluation import metrics
from facebits_trainer.evaluation.comparators import Comparator, search, split_scores
from facebits_trainer.evaluation.metrics import Scores
from facebits_trainer.evaluation.plan import Plan, Split

FMRS = (0.01, 0.001, 0.0001)
FPIRS = (0.1, 0.01, 0.001)
_FEWEST_ERRORS = 3  # that a rate must allow for it to be measured at all
_BINS = 128
_DET_POINTS = 120


@dataclass(frozen=True)
class GroupRates:
    group: str | None  # None: everybody
    development_eer: float | None  # None: one of the two sets lacks mated or non-mated pairs
    evaluation_hter: float | None


@dataclass(frozen=True)
class Histogram:
    edges: list[float]
    mated: list[int]
    non_mated: list[int]


@dataclass(frozen=True)
class Rates:
    """Shares from 0 to 1. None where the set is too small to tell."""

    accuracy: float
    accuracy_error: float
    pairs_eer: float
    eer: float
    fnmr_at_fmr: dict[float, float | None]
    groups: list[GroupRates]
    rank_one: float | None
    fnir_at_fpir: dict[float, float | None]
    det: list[tuple[float, float]]  # (FMR, FNMR)
    histogram: Histogram


def measure_rates(
    comparator: Comparator, plan: Plan, trials: tuple[Scores, Scores], bits: int = _BINS
) -> Rates:
    """`trials` holds the scores of the plan's; `bits` is a code's length, if they come from one."""
    pairs, (mated, non_mated) = plan.pairs, trials
    scores = comparator.each(pairs.probes, pairs.stored)
    return Rates(
        *metrics.fold_accuracy(scores, pairs.mated, pairs.folds),
        metrics.eer(scores[pairs.mated], scores[~pairs.mated]),
        metrics.eer(mated, non_mated),
        {
            fmr: metrics.fnmr_at_fmr(*trials, fmr) if _can_tell(fmr, non_mated) else None
            for fmr in FMRS
        },
        [group_rates(comparator, split) for split in plan.splits],
        *_identification(comparator, plan),
        _det_points(mated, non_mated),
        _histogram(mated, non_mated, bits),
    )


def _can_tell(rate: float, scores: Scores) -> bool:
    return rate * len(scores) >= _FEWEST_ERRORS


def group_rates(comparator: Comparator, split: Split) -> GroupRates:
    if not all(split.development.counts + split.evaluation.counts):
        return GroupRates(split.group, None, None)
    development = split_scores(comparator, split.development)
    threshold = metrics.eer_threshold(*development)
    hter = metrics.hter(*split_scores(comparator, split.evaluation), threshold)
    return GroupRates(split.group, metrics.eer(*development), hter)


def _identification(
    comparator: Comparator, plan: Plan
) -> tuple[float | None, dict[float, float | None]]:
    gallery, probes, own, strangers = plan.open_set
    if len(gallery) < 2:
        return None, dict.fromkeys(FPIRS)
    mated = search(comparator, gallery, probes, own)
    alarms = search(comparator, gallery, strangers, np.full(len(strangers), -1)).best
    return metrics.rank_one(mated), {
        fpir: metrics.fnir_at_fpir(mated, alarms, fpir) if _can_tell(fpir, alarms) else None
        for fpir in FPIRS
    }


def _det_points(mated: Scores, non_mated: Scores) -> list[tuple[float, float]]:
    """Real operating points, about evenly spread over a logarithmic axis of FMR."""
    _, fmr, fnmr = metrics.det_curve(mated, non_mated)
    wanted = np.geomspace(1, 1 / len(non_mated), _DET_POINTS)
    kept = np.unique(np.searchsorted(-fmr, -wanted))
    return list(zip(fmr[kept].tolist(), fnmr[kept].tolist(), strict=True))


def _histogram(mated: Scores, non_mated: Scores, bits: int) -> Histogram:
    """Each bin holds equally many Hamming distances, or the counts would rise and fall in turn."""
    step = -(-bits // _BINS)
    edges = (np.arange(0, bits + step + 1, step) - 0.5) * 2 / bits - 1
    counts = (np.histogram(scores, edges)[0].tolist() for scores in (mated, non_mated))
    return Histogram(edges.tolist(), *counts)
