from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from facebits_trainer.evaluation import protocols


@given(st.lists(st.sampled_from("abcd"), max_size=12))
def test_asking_for_more_pairs_than_there_are_gives_each_once(subjects):
    pairs = protocols.draw_pairs(np.array(subjects), 1000, 1000)
    drawn = sorted((min(a, b), max(a, b), same) for a, b, same, _ in zip(*pairs, strict=True))
    every = combinations(range(len(subjects)), 2)
    assert drawn == [(a, b, subjects[a] == subjects[b]) for a, b in every]


def test_balanced_pairs_fill_ten_equal_folds_that_hardly_share_a_subject():
    subjects = np.arange(500) % 100
    pairs = protocols.balanced_pairs(subjects)
    assert np.bincount(2 * pairs.folds + pairs.mated).tolist() == [100] * 20
    assert len(set(zip(subjects[pairs.stored[:1000]], pairs.folds[:1000], strict=True))) == 100
    assert len(protocols.balanced_pairs(subjects, 30).mated) == 60


def test_without_people_of_one_face_a_third_become_strangers():
    subjects = np.arange(240) % 30
    split = protocols.open_set(np.arange(240), subjects)
    assert [len(rows) for rows in split] == [20, 100, 100, 50]
    assert (subjects[split.gallery][split.own] == subjects[split.mated]).all()
    assert not set(subjects[split.strangers]) & set(subjects[split.gallery])
    assert split.gallery.max() < 30 <= split.mated.min()


def test_lfw_splits_into_its_usual_open_set(lfw):
    split = protocols.open_set(lfw["ids"], lfw["subjects"])
    assert (len(split.gallery), len(split.mated), len(split.strangers)) == (1680, 3925, 4069)
