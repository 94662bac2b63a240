"""Who is held out, and which faces make each batch. All of it follows from the seed."""

import numpy as np

from facebits_core.arrays import Rows
from facebits_core.errors import InputError
from facebits_embedder.fitting import MIN_PEOPLE
from facebits_trainer.labelled import Texts

FACES_TOGETHER = 4  # of one person, in a batch

_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 400  # people
_MOST_FACES_JUDGED = 14  # of one of them; all pairs are compared after every epoch


def split(name: str, subjects: Texts, seed: int) -> tuple[Rows, Rows]:
    """The rows to train on, and rows of other people to validate and calibrate on."""
    _, people, photos = np.unique(subjects, return_inverse=True, return_counts=True)
    paired = np.flatnonzero(photos > 1)
    _require_pairs(name, len(photos), len(paired))
    random = np.random.default_rng(seed)
    size = int(np.clip(_HELD_OUT_SHARE * len(paired), MIN_PEOPLE, _MOST_HELD_OUT))
    held_out = np.isin(people, random.permutation(paired)[:size])
    order, places = shuffled_by_person(people, random)
    judged = order[places < _MOST_FACES_JUDGED]
    return np.flatnonzero(~held_out), np.sort(judged[held_out[judged]])


def batches(people: Rows, count: int, random: np.random.Generator) -> list[Rows]:
    """Every face once, each beside a few more of its person."""
    order, places = shuffled_by_person(people, random)
    groups = np.cumsum(places % FACES_TOGETHER == 0) - 1
    turns = random.permutation(groups[-1] + 1)
    return np.array_split(order[np.argsort(turns[groups], kind="stable")], count)


def across_people(people: Rows, most: int, seed: int) -> Rows:
    """A sample that takes everybody's first face before anybody's second."""
    random = np.random.default_rng(seed)
    order, places = shuffled_by_person(people, random)
    return np.sort(order[np.lexsort((random.random(len(order)), places))[:most]])


def shuffled_by_person(people: Rows, random: np.random.Generator) -> tuple[Rows, Rows]:
    """The rows sorted by person, and each one's place among its person's."""
    order = np.lexsort((random.random(len(people)), people))
    return order, np.arange(len(order)) - np.searchsorted(people[order], people[order])


def _require_pairs(name: str, people: int, paired: int) -> None:
    if people == 1:
        cause = "all its faces are of one person"
    elif not paired:
        cause = "nobody in it has two faces, so there are no pairs to learn from"
    elif paired < 2 * MIN_PEOPLE:
        cause = f"only {paired} of its {people:,} people have two faces or more"
    else:
        return
    raise InputError(
        f"Cannot train on {name}: {cause}. Give two or more faces each of at least "
        f"{2 * MIN_PEOPLE} people, better hundreds. index --fit needs no labels."
    )
