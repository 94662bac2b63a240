import math
from itertools import combinations, permutations

import numpy as np
import pytest

from facebits_core.errors import InputError
from facebits_embedder.embedder import Embedder
from facebits_embedder.frame import unit_rows
from facebits_trainer.evaluation import code_measures, key_analysis, metrics
from facebits_trainer.evaluation.comparators import Cosine, Hamming
from facebits_trainer.evaluation.evaluating import evaluate
from facebits_trainer.evaluation.plan import make_plan
from facebits_trainer.evaluation.protocol_files import Member
from facebits_trainer.labelled import Labelled
from tests.oracle import hamming
from tests.people import Crowd


def labelled(people, alike=0.7):
    ids = np.arange(len(people)).astype(str)
    return Labelled("made up", ids, people.astype(str), Crowd(alike=alike).photos(people), None)


def test_rates_are_those_of_every_pair_scored_one_by_one():
    people = np.arange(96) % 24
    faces, embedder = labelled(people, alike=0.3), Embedder.default(136)
    members = {
        str(person): Member("ab"[person % 2], "development" if person < 12 else "evaluation")
        for person in range(24)
    }
    plan = make_plan(faces, members=members)
    result = evaluate(plan, {"short": embedder}, key_trials=0)
    codes, unit = embedder.encode(faces.embeddings), unit_rows(faces.embeddings)

    def split(table, among):
        pairs = list(combinations(np.flatnonzero(among), 2))
        scores = np.array([table[pair] for pair in pairs])
        mated = np.array([people[a] == people[b] for a, b in pairs])
        return scores[mated], scores[~mated]

    rescored = embedder.project(faces.embeddings) @ embedder.reconstruct(codes).T
    gallery, probes, own, _ = plan.open_set
    for table, rates in (
        (unit @ unit.T, result.floats.rates),
        (-hamming(codes, codes), result.embedders[0].hamming),
        (rescored, result.embedders[0].rescored),
    ):
        trials = table[plan.trials.probes, plan.trials.stored]
        mated, non_mated = trials[plan.trials.mated], trials[~plan.trials.mated]
        assert 0.01 < rates.eer == pytest.approx(metrics.eer(mated, non_mated))
        assert rates.fnmr_at_fmr[0.01] == metrics.fnmr_at_fmr(mated, non_mated, 0.01)
        assert rates.fnmr_at_fmr[0.0001] is rates.fnir_at_fpir[0.01] is None
        assert (sum(rates.histogram.mated), sum(rates.histogram.non_mated)) == (144, 4416)
        searches = metrics.searches_of(table[np.ix_(probes, gallery)], own)
        assert rates.rank_one == pytest.approx(searches.right.mean())
        if table is not rescored:  # which alone depends on which face is the probe
            development, evaluation = (
                split(table, (people % 2 == 1) & (people // 12 == half)) for half in (0, 1)
            )
            hter = metrics.hter(*evaluation, metrics.eer_threshold(*development))
            assert [each.group for each in rates.groups] == [None, "a", "b"]
            assert rates.groups[2].evaluation_hter == pytest.approx(hter)


def test_a_large_set_is_sampled_by_subject_and_keeps_the_given_pairs():
    faces = labelled(np.append(np.arange(4000) // 4, np.zeros(3000, int)))
    sampled = make_plan(faces, sample=400)
    assert np.unique(sampled.faces.subjects, return_counts=True)[1].tolist() == [4] * 100
    given = sampled.pairs._replace(stored=sampled.pairs.stored + 5000)
    plan = make_plan(faces, given, sample=100)
    assert (plan.faces.ids[plan.pairs.stored] == faces.ids[given.stored]).all()
    assert len(plan.faces.ids) < 900
    gallery, mated, own, strangers = plan.open_set
    assert len(gallery) + len(mated) + len(strangers) == 100
    assert (plan.faces.subjects[mated] == plan.faces.subjects[gallery[own]]).all()


@pytest.mark.parametrize("people", [np.arange(50), np.zeros(50, int)])
def test_a_set_without_both_kinds_of_pair_is_refused(people):
    with pytest.raises(InputError, match="several photos each of several people"):
        make_plan(labelled(people))


def test_repeated_bits_double_the_summed_entropy_but_add_no_freedom():
    half = np.random.default_rng(0).integers(0, 256, (8000, 8), np.uint8)
    codes = np.hstack([half, half, np.full((8000, 1), 0b1000_0000, np.uint8)])
    ones = code_measures.share_of_ones(codes)
    assert ones == pytest.approx(np.unpackbits(codes, axis=1).mean(axis=0))
    assert code_measures.summed_entropy(ones) == pytest.approx(128, abs=0.1)
    scores = Hamming(codes[:, :16]).each(np.arange(4000), np.arange(4000, 8000))
    assert code_measures.degrees_of_freedom(scores) == pytest.approx(64, rel=0.05)


def test_instructions_are_those_of_drozdowskis_table_4():
    assert code_measures.float_instructions(128) == 383
    assert list(map(code_measures.hamming_instructions, (128, 256, 384, 512))) == [5, 11, 17, 23]


def test_neighbour_order_runs_from_all_kept_over_chance_to_none():
    unit = Crowd().directions(150)
    constant = Hamming(np.zeros((150, 8), np.uint8))
    for coded, expected in (
        (Cosine(unit, unit), (1, 1)),
        (constant, (0.5, 10 / 100)),
        (Cosine(unit, -unit), (0, 0)),
    ):
        order = code_measures.kept_order(Cosine(unit, unit), coded, 150, seed=0)
        assert (order.triples, order.nearest) == pytest.approx(expected)


@pytest.mark.parametrize("prior", [0.2, 1])
def test_linkability_follows_its_formula(prior):
    for mated, non_mated in permutations([[1, 6, 3], [10, 2, 8], [5, 5, 5]], 2):
        shares = [
            (a / sum(mated), b / sum(non_mated)) for a, b in zip(mated, non_mated, strict=True)
        ]
        expected = sum(a * max(0, 2 * prior * a / (b + prior * a) - 1) for a, b in shares)
        assert key_analysis.system_linkability(mated, non_mated, prior) == pytest.approx(expected)
    assert key_analysis.system_linkability([0, 0, 4], [9, 0, 0], prior) == 1


def test_the_packing_bound_matches_whole_numbers():
    exact = math.comb(1024, 512) // sum(math.comb(1024, k) for k in range(205))
    bound = key_analysis.log2_binomials(1024)[512] - key_analysis.log2_ball(1024, 204)
    assert bound == pytest.approx(math.log2(exact))


def test_the_default_key_is_unlinkable_where_the_papers_shuffle_is_not():
    plan = make_plan(labelled(np.arange(400) // 4))
    result = evaluate(plan, {"short": Embedder.default(128)}, key_trials=100_000, block=2)
    default, shuffle = result.embedders[0].keys
    for measured in (default.by_distance, default.by_weight):
        assert measured.d_sys < min(0.015, 2 * measured.noise_floor)
    assert shuffle.by_weight.d_sys > 0.05 > 10 * shuffle.by_weight.noise_floor
    assert (default.guesses_log2, shuffle.guesses_log2) == (128, 64)
    for keys in (default, shuffle):
        assert keys.accuracy_stolen_key == pytest.approx(result.embedders[0].hamming.accuracy)
        assert keys.likeness_with_key > 0.7 > 0.1 > abs(keys.likeness_without_key)
