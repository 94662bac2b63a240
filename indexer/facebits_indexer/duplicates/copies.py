"""One photo stored twice: faces nearer than two photos of a person usually are."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from facebits_core.arrays import Rows
from facebits_indexer.duplicates.links import Links, best_of_each, forest, links_across, rooted
from facebits_indexer.duplicates.sides import Findings, Side, between

# Angles as shares of the strangers' median. Among the near pairs of `train_faces`, half are one
# photo at the first, and the odds change e-fold with each step of the second.
_EVEN_ODDS, _STEP = 0.32, 0.022
_OF_USUAL_PHOTOS = 0.65  # the most that even odds are, of the distance of a subject's photos
_MIN_SUBJECTS = 20  # that show what is usual


class CopyRule(NamedTuple):
    even_odds: float  # here and below, in bits
    step: float

    @classmethod
    def of(cls, *sides: Side) -> Self:
        calibration, bits = sides[0].snapshot.generation.embedder.calibration, sides[0].bits
        scale = calibration.slope * calibration.rescored.centre
        even_odds = (calibration.offset + scale * _EVEN_ODDS) * bits
        step = math.hypot(scale * _STEP, calibration.deviation / 2) * bits
        # Where all photos come from one camera and one session, different ones are nearer too.
        usual = min(map(_usual_distance, sides))
        shrunk = min(1.0, max(_OF_USUAL_PHOTOS * usual, 1) / max(even_odds, 1))
        return cls(shrunk * even_odds, shrunk * step)

    def radius(self, confidence: float) -> int:
        """Equal codes always count."""
        return max(0, math.floor(self.even_odds - self.step * logit(confidence)))

    def findings(self, faces: Links, groups: Rows, distances: Rows) -> Findings:
        confidences = np.where(distances, expit((self.even_odds - distances) / self.step), 1)
        return Findings(faces, groups, confidences)


def copies_within(side: Side, near: Links, rule: CopyRule, confidence: float) -> Findings:
    """Of each photo's faces, all but the first stored are on the left once."""
    distances = between(side.codes, side.codes, near)
    close = distances <= rule.radius(confidence)
    near, distances = near.at(close), distances[close]
    kept = forest(near, distances, len(side.codes))
    turned, groups = rooted(near.at(kept), len(side.codes))
    faces = near.at(kept).turned(turned)
    return rule.findings(faces, groups[faces.left], distances[kept])


def copies_across(side: Side, other: Side, rule: CopyRule, confidence: float) -> Findings:
    """Each face that has a copy in the other gallery is on the left once."""
    near = links_across(side.codes, other.codes, rule.radius(confidence), side.threads)
    distances = between(side.codes, other.codes, near)
    kept = best_of_each(near.left, distances)
    kept = kept[np.argsort(distances[kept], kind="stable")]
    return rule.findings(near.at(kept), near.right[kept], distances[kept])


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
