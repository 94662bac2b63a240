"""One photo stored twice: faces nearer than two photos of a person usually are."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from facebits_core.arrays import Rows
from facebits_indexer.duplicates.chance import true_shares
from facebits_indexer.duplicates.links import (
    Floats,
    Links,
    best_of_each,
    forest,
    links_across,
    rooted,
)
from facebits_indexer.duplicates.sides import Findings, Side, between

# Angles as shares of the strangers' median. Among the near pairs of `train_faces`, half are one
# photo at the first, and the odds change e-fold with each step of the second.
_EVEN_ODDS, _STEP = 0.32, 0.022
_TAIL = 14  # there too, different photos within a distance grow as this power of it
_BAND = 1.15  # times even odds, up to which they are counted
_OF_USUAL_PHOTOS = 0.65  # the most that even odds are, of the distance of a subject's photos
_MIN_SUBJECTS = 20  # that show what is usual


class CopyRule(NamedTuple):
    even_odds: float  # here and below, in bits
    step: float

    @classmethod
    def of(cls, *sides: Side) -> Self:
        calibration, bits = sides[0].snapshot.generation.embedder.calibration, sides[0].bits
        scale = calibration.slope * calibration.rescored.centre
        even_odds = max(1, (calibration.offset + scale * _EVEN_ODDS) * bits)
        step = math.hypot(scale * _STEP, calibration.deviation / 2) * bits
        # Where all photos come from one camera and one session, different ones are nearer too.
        usual = min(map(_usual_distance, sides))
        shrunk = min(1.0, max(_OF_USUAL_PHOTOS * usual, 1) / even_odds)
        return cls(shrunk * even_odds, shrunk * step)

    @property
    def radius(self) -> int:
        """Of the pairs that `confidences` needs to see."""
        return math.floor(_BAND * self.even_odds)

    def confidences(self, distances: Rows) -> Floats:
        """The lower of what the distance says, and what the gallery's other near pairs say.

        Pairs just past even odds are mostly different photos. Where there are many, as in press
        photos or bursts, the tail of that crowd explains nearer pairs too.
        """
        crowd = np.count_nonzero(distances > self.even_odds) / (_BAND**_TAIL - 1)
        among_others = true_shares(crowd * (distances / self.even_odds) ** _TAIL)
        alone = expit((self.even_odds - distances) / self.step)
        return np.where(distances, np.minimum(alone, among_others), 1)


def copies_within(side: Side, near: Links, rule: CopyRule, confidence: float) -> Findings:
    """Of each photo's faces, all are on the left once but the first, or first with a subject."""
    distances = between(side.codes, side.codes, near)
    close = distances <= rule.radius
    near, distances = near.at(close), distances[close]
    kept = forest(near, distances, len(side.codes))
    confidences = rule.confidences(distances[kept])
    sure = confidences >= confidence
    faces = near.at(kept[sure])
    ranks = np.argsort(np.argsort(~side.labelled, kind="stable"))  # removing copies loses no name
    turned, groups = rooted(Links(ranks[faces.left], ranks[faces.right]), len(ranks))
    faces = faces.turned(turned)
    return Findings(faces, groups[ranks[faces.left]], confidences[sure])


def copies_across(side: Side, other: Side, rule: CopyRule, confidence: float) -> Findings:
    """Each face that has a copy in the other gallery is on the left once."""
    near = links_across(side.codes, other.codes, rule.radius, side.threads)
    distances = between(side.codes, other.codes, near)
    kept = best_of_each(near.left, distances)
    kept = kept[np.argsort(distances[kept], kind="stable")]
    confidences = rule.confidences(distances[kept])
    sure = confidences >= confidence
    return Findings(near.at(kept[sure]), near.right[kept[sure]], confidences[sure])


def _usual_distance(side: Side) -> float:
    """The median over subjects of the farthest photo from the first, copies aside."""
    faces = np.flatnonzero(side.labelled)
    subjects = side.subjects[faces]
    farthest = np.zeros(len(side.firsts))
    np.maximum.at(
        farthest, subjects, between(side.codes, side.codes, Links(faces, side.firsts[subjects]))
    )
    if len(farthest) < _MIN_SUBJECTS:
        return math.inf
    return float(np.median(np.where(farthest, farthest, math.inf)))
