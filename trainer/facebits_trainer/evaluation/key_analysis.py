"""Section 6 of Hmani et al.: what a key for each user does to codes, and what it gives away."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from facebits_core.arrays import Codes, Distances, Rows
from facebits_core.keys import Key
from facebits_embedder.binariser import Binariser
from facebits_trainer.evaluation import metrics
from facebits_trainer.evaluation.comparators import weights
from facebits_trainer.evaluation.metrics import Shares
from facebits_trainer.evaluation.plan import Plan
from facebits_trainer.evaluation.protocols import Pairs

TRIALS = 250_000  # of each kind, which keeps D_sys's noise floor near 0.005 at 1024 bits
_SECRET_BITS = 256
_KEY_PAIRS = 250
_PAIRS_A_KEY = 2000  # at most, which bounds memory
_FLOOR_DRAWS = 50
_DECODED = 1000  # faces


class _Protector(Protocol):
    def protect(self, codes: ArrayLike) -> Codes: ...
    def unprotect(self, codes: ArrayLike) -> Codes: ...


class _Compared(NamedTuple):
    same_key: Distances
    other_key: Distances
    weight_gap: Distances  # under two keys


@dataclass(frozen=True)
class Linkability:
    d_sys: float  # at w = 1
    noise_floor: float  # the mean D_sys of two samples of this size from one distribution
    mated: list[int]  # how many scores of 0, 1, 2...
    non_mated: list[int]


@dataclass(frozen=True)
class KeyAnalysis:
    block: int | None  # of the paper's two-part shuffle; None: the default permutation and mask
    trials: int
    accuracy: float  # over the 10 folds, where impostors use their own keys
    accuracy_stolen_key: float
    radius: int  # for the rates below: the Hamming distance of the plain codes' EER
    false_rejects: float
    false_accepts: float  # another face, another key
    false_accepts_stolen_face: float
    false_accepts_stolen_key: float
    reachable_log2: float  # templates of one code, were keys of any length
    diversity_log2: float  # templates of one face that do not match each other
    guesses_log2: float  # codes that one template could stand for
    likeness_with_key: float  # the mean score between a face and its decoded template
    likeness_without_key: float
    by_distance: Linkability
    by_weight: Linkability


def analyse_keys(
    binariser: Binariser, codes: Codes, plan: Plan, block: int | None, trials: int
) -> KeyAnalysis:
    random, bits = np.random.default_rng(plan.seed), binariser.bits
    new_key = partial(_new_key, random, bits, block)
    # The two kinds take turns, so that both meet the same keys.
    kinds = (np.flatnonzero(plan.trials.mated), np.flatnonzero(~plan.trials.mated))
    drawn = np.column_stack([random.choice(kind, trials) for kind in kinds]).ravel()
    compared = _compare(codes, plan.trials, drawn, new_key)
    mated, non_mated = (_Compared(*(each[at::2] for each in compared)) for at in (0, 1))
    threshold = metrics.eer_threshold(-mated.same_key, -non_mated.same_key)
    radius = int(np.clip(-threshold, 0, bits))

    # A shuffle reaches only codes of the same weight, and no more of them than it has keys.
    reachable = bits if block is None else log2_binomials(bits)[int(np.median(weights(codes)))]
    keys = _SECRET_BITS if block is None else min(_SECRET_BITS, -(-bits // block))
    return KeyAnalysis(
        block,
        trials,
        *keyed_accuracies(codes, plan.pairs, block, plan.seed),
        radius,
        float(np.mean(mated.same_key > radius)),
        float(np.mean(non_mated.other_key <= radius)),
        float(np.mean(mated.other_key <= radius)),
        float(np.mean(non_mated.same_key <= radius)),
        float(reachable),
        float(np.clip(reachable - log2_ball(bits, radius), 0, keys)),
        float(min(reachable, keys)),
        *_likenesses(binariser, codes, plan, new_key),
        linkability(mated.other_key, non_mated.other_key, random),
        linkability(mated.weight_gap, non_mated.weight_gap, random),
    )


def keyed_accuracies(
    codes: Codes, pairs: Pairs, block: int | None, seed: int
) -> tuple[float, float]:
    """Where impostors use their own keys, and where they have stolen the right one."""
    new_key = partial(_new_key, np.random.default_rng(seed), 8 * codes.shape[1], block)
    same_key, other_key, _ = _compare(codes, pairs, np.arange(len(pairs.mated)), new_key)
    own, stolen = (
        metrics.fold_accuracy(-distances, pairs.mated, pairs.folds).mean
        for distances in (np.where(pairs.mated, same_key, other_key), same_key)
    )
    return own, stolen


def local_linkability(mated: ArrayLike, non_mated: ArrayLike, prior: float = 1) -> Shares:
    """D(s) of Gomez-Barrero et al. (2018), from two histograms; `prior` is their w."""
    same, other = prior * (mated / np.sum(mated)), non_mated / np.sum(non_mated)
    local = np.zeros(len(same))
    np.divide(same - other, same + other, out=local, where=same > other)
    return local


def system_linkability(mated: ArrayLike, non_mated: ArrayLike, prior: float = 1) -> float:
    return float(np.average(local_linkability(mated, non_mated, prior), weights=np.asarray(mated)))


def linkability(mated: Distances, non_mated: Distances, random: np.random.Generator) -> Linkability:
    """One bin a score: nothing is smoothed away, so the estimate errs high, by the noise floor."""
    size = max(mated.max(), non_mated.max()) + 1
    same, other = np.bincount(mated, minlength=size), np.bincount(non_mated, minlength=size)
    pooled = same + other
    halves = random.multivariate_hypergeometric(pooled, len(mated), _FLOOR_DRAWS)
    floor = float(np.mean([system_linkability(half, pooled - half) for half in halves]))
    return Linkability(system_linkability(same, other), floor, same.tolist(), other.tolist())


def log2_binomials(bits: int) -> Shares:
    """Of how many codes have each weight from 0 to `bits`."""
    weight = np.arange(1, bits + 1)
    return np.append(0, np.cumsum(np.log2((bits + 1 - weight) / weight)))


def log2_ball(bits: int, radius: int) -> float:
    """Of how many codes lie within a Hamming distance of one."""
    return float(np.logaddexp2.reduce(log2_binomials(bits)[: radius + 1]))


def _new_key(random: np.random.Generator, bits: int, block: int | None) -> _Protector:
    key = Key(random.bytes(_SECRET_BITS // 8))
    return key if block is None else key.block_shuffle(bits, block)


def _compare(
    codes: Codes, pairs: Pairs, chosen: Rows, new_key: Callable[[], _Protector]
) -> _Compared:
    """The chosen pairs in runs, each under two new keys."""
    step = min(_PAIRS_A_KEY, 2 * math.ceil(len(chosen) / (2 * _KEY_PAIRS)))
    runs = []
    for start in range(0, len(chosen), step):
        run, key = chosen[start : start + step], new_key()
        stored, probes = key.protect(codes[pairs.stored[run]]), codes[pairs.probes[run]]
        same, other = key.protect(probes), new_key().protect(probes)
        gap = np.abs(weights(stored) - weights(other))
        runs.append([weights(stored ^ same), weights(stored ^ other), gap])
    return _Compared(*np.concatenate(runs, axis=1))


def _likenesses(
    binariser: Binariser, codes: Codes, plan: Plan, new_key: Callable[[], _Protector]
) -> tuple[float, float]:
    """What decoding a template gives back: with its key, and by taking it for a plain code."""
    rows = np.random.default_rng(plan.seed).permutation(len(codes))[:_DECODED]
    runs = [(new_key(), codes[run]) for run in np.array_split(rows, min(len(rows), _KEY_PAIRS))]
    restored = np.concatenate([key.unprotect(key.protect(run)) for key, run in runs])
    protected = np.concatenate([key.protect(run) for key, run in runs])
    faces = binariser.project(plan.faces.embeddings[rows])
    with_key, without = (np.vecdot(faces, binariser.reconstruct(c)) for c in (restored, protected))
    return float(with_key.mean()), float(without.mean())
