from fractions import Fraction
from itertools import pairwise, permutations
from statistics import mean, stdev

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_trainer.evaluation import metrics

# Few distinct values, so that ties are everywhere.
scores = st.lists(st.integers(-4, 4), min_size=1, max_size=12).map(np.array)
rates = st.sampled_from([0.01, 0.1, 0.25, 0.5, 0.9])
CUTS = np.arange(-4.5, 5)


def passing(values, threshold):
    return Fraction(sum(int(value >= threshold) for value in values), len(values))


def points(mated, non_mated):
    return list(dict.fromkeys((passing(non_mated, t), 1 - passing(mated, t)) for t in CUTS))


@given(scores, scores, rates)
def test_verification_rates_match_a_walk_over_every_threshold(mated, non_mated, rate):
    walk = points(mated, non_mated)
    curve = metrics.det_curve(mated, non_mated)
    assert np.column_stack(curve[1:]) == pytest.approx(np.array(walk, float))

    (fmr, fnmr), (next_fmr, next_fnmr) = next(p for p in pairwise(walk) if p[1][1] >= p[1][0])
    way = (fmr - fnmr) / (fmr - fnmr + next_fnmr - next_fmr)
    assert metrics.eer(mated, non_mated) == pytest.approx(fmr + way * (next_fmr - fmr))

    threshold = metrics.eer_threshold(mated, non_mated)
    fmr, fnmr = passing(non_mated, threshold), 1 - passing(mated, threshold)
    assert abs(fmr - fnmr) == min(abs(a - b) for a, b in walk)
    assert metrics.hter(mated, non_mated, threshold) == pytest.approx((fmr + fnmr) / 2)

    least = min(fnmr for fmr, fnmr in walk if fmr <= Fraction(str(rate)))
    for dtype in (np.int32, np.float32):
        found = metrics.fnmr_at_fmr(mated.astype(dtype), non_mated.astype(dtype), rate)
        assert found == pytest.approx(least)


def test_scores_that_tell_nothing_give_chance_and_perfect_ones_no_error():
    assert metrics.eer(np.zeros(5), np.zeros(7)) == 0.5
    assert metrics.fnmr_at_fmr(np.zeros(5), np.zeros(7), 0.5) == 1
    assert metrics.eer(np.ones(5), np.zeros(7)) == 0
    assert metrics.threshold_at(np.arange(100), 0.29) == pytest.approx(70)


@pytest.mark.parametrize("seed", range(5))
def test_each_fold_is_judged_at_the_best_threshold_of_the_others(seed):
    mated, folds = np.arange(60) % 2 == 0, np.arange(60) // 12
    values = np.random.default_rng(seed).integers(0, 6, 60) + 2 * mated
    accuracies = []
    for fold in range(5):
        held = folds == fold
        cuts = [-np.inf, *map(mean, pairwise(sorted(set(values[~held].tolist())))), np.inf]
        right = [np.sum((values[~held] >= cut) == mated[~held]) for cut in cuts]
        best = [cut for cut, count in zip(cuts, right, strict=True) if count == max(right)]
        accuracies.append(float(np.mean((values[held] >= best[len(best) // 2]) == mated[held])))
    expected = mean(accuracies), stdev(accuracies) / 5**0.5
    assert metrics.fold_accuracy(values, mated, folds) == pytest.approx(expected)


@given(st.integers(0, 999), scores, rates)
def test_identification_rates_are_the_mean_over_every_order_of_the_gallery(seed, strangers, rate):
    random = np.random.default_rng(seed)
    table, own = random.integers(-2, 3, (6, 3)), random.integers(0, 3, 6)
    threshold = min(t for t in CUTS if passing(strangers, t) <= Fraction(str(rate)))
    orders = map(np.array, permutations(range(3)))
    named = np.array([order[table[:, order].argmax(axis=1)] == own for order in orders])
    searches = metrics.searches_of(table, own)
    assert metrics.rank_one(searches) == pytest.approx(named.mean())
    missed = 1 - (named & (table.max(axis=1) >= threshold)).mean()
    assert metrics.fnir_at_fpir(searches, strangers, rate) == pytest.approx(missed)
    assert not metrics.searches_of(table, np.full(6, -1)).right.any()
