"""The search for duplicates in one gallery, or between two."""

from functools import cached_property

import numpy as np

from facebits_core.arrays import Rows
from facebits_core.duplicate_kinds import SAME_PERSON, SAME_PHOTO, TWO_PEOPLE, WRONG_SUBJECT
from facebits_core.progress import report
from facebits_indexer.duplicates.copies import CopyRule, copies_across, copies_within
from facebits_indexer.duplicates.links import (
    Links,
    best_of_each,
    forest,
    links_across,
    links_within,
    rooted,
)
from facebits_indexer.duplicates.matches import Comparison, Matches, People
from facebits_indexer.duplicates.parts import Parts, parts_of
from facebits_indexer.duplicates.sides import Findings, Side


def across(side: Side, other: Side, kinds: list[str], confidence: float) -> dict[str, Findings]:
    found = {}
    if SAME_PHOTO in kinds:
        report("Comparing photos")
        found[SAME_PHOTO] = copies_across(side, other, CopyRule.of(side, other), confidence)
    if SAME_PERSON in kinds:
        mine, theirs = People.of(side, parts_of(side)), People.of(other, parts_of(other))
        report("Comparing subjects")
        comparison = Comparison(mine, theirs)
        near = links_across(mine.typical, theirs.typical, comparison.radius, side.threads)
        matches = _best_matches(comparison.matches(near))
        confidences = comparison.confidences(matches.chances)
        sure = np.flatnonzero(confidences >= confidence)
        matches = matches.at(sure)
        found[SAME_PERSON] = Findings(matches.faces, matches.parts.right, confidences[sure])
    return found


def within(side: Side, kinds: list[str], confidence: float) -> dict[str, Findings]:
    search, found = _Search(side, confidence), {}
    if SAME_PERSON in kinds or WRONG_SUBJECT in kinds:
        found[SAME_PERSON], found[WRONG_SUBJECT] = search.matching_parts()
    if TWO_PEOPLE in kinds:
        misfiled = found[WRONG_SUBJECT].faces.left if WRONG_SUBJECT in kinds else side.rows[:0]
        found[TWO_PEOPLE] = search.strays(misfiled)
    if SAME_PHOTO in kinds:
        found[SAME_PHOTO] = search.copies()
    return {kind: found[kind] for kind in kinds}


class _Search:
    def __init__(self, side: Side, confidence: float) -> None:
        self._side, self._confidence = side, confidence
        self._rule = CopyRule.of(side)
        self._near_faces: Links | None = None

    @cached_property
    def _parts(self) -> Parts:
        return parts_of(self._side)

    def copies(self) -> Findings:
        side = self._side
        report("Comparing photos")
        near = self._near_faces or links_within(side.codes, self._rule.radius, side.threads)
        return copies_within(side, near, self._rule, self._confidence)

    def matching_parts(self) -> tuple[Findings, Findings]:
        """Subjects that are one person, and faces that belong to another subject."""
        side, parts = self._side, self._parts
        people = People.of(side, parts)
        report("Comparing subjects")
        comparison = Comparison(people, people)
        twice = self._whole_with_whole(people, comparison)
        astray = self._strays_with_whole(people, comparison)
        confidences = comparison.confidences(np.append(twice.chances, astray.chances))
        of_twice, of_astray = np.split(confidences, [len(twice.chances)])

        sure = np.flatnonzero(of_twice >= self._confidence)
        twice = twice.at(sure)
        turned, groups = rooted(twice.parts, len(parts.firsts))
        same_person = Findings(twice.faces.turned(turned), groups[twice.parts.left], of_twice[sure])

        # A hard photo may match its own person under the other name better than its own subject.
        foreign = groups[parts.mains[astray.parts.left]] != groups[astray.parts.right]
        sure = np.flatnonzero(foreign & (of_astray >= self._confidence))
        astray = astray.at(sure)
        faces, places = self._faces_of(astray.parts.left)
        links = Links(faces, astray.faces.right[places])
        return same_person, Findings(links, places, of_astray[sure][places])

    def strays(self, misfiled: Rows) -> Findings:
        """The faces that are not their subject's person, but for those known to be another's."""
        parts = self._parts
        explained = np.zeros(len(parts.firsts), bool)
        explained[parts.of_faces[misfiled]] = True
        # Of two equal halves, it is the misfiled one that is out of place.
        halves = np.bincount(parts.mains)[parts.mains] == 2
        explained |= halves & explained[parts.mains]
        strays = np.flatnonzero((parts.strayness >= self._confidence) & ~explained)
        strays = strays[np.argsort(-parts.strayness[strays], kind="stable")]
        faces, places = self._faces_of(strays)
        links = Links(faces, parts.firsts[parts.mains[strays]][places])
        return Findings(links, places, parts.strayness[strays][places])

    def _whole_with_whole(self, people: People, comparison: Comparison) -> Matches:
        whole, threads = np.flatnonzero(self._parts.whole), self._side.threads
        if len(whole) == len(self._side.codes):  # one face each, so copies need no second graph
            radius = max(comparison.radius, self._rule.radius)
            near = self._near_faces = links_within(people.typical, radius, threads)
        else:
            near = links_within(people.typical[whole], comparison.radius, threads)
        matches = comparison.matches(Links(whole[near.left], whole[near.right]))
        return matches.at(forest(matches.parts, matches.chances, len(people.typical)))

    def _strays_with_whole(self, people: People, comparison: Comparison) -> Matches:
        side, parts = self._side, self._parts
        strays = np.flatnonzero(~parts.whole)
        named = np.flatnonzero(parts.whole & side.labelled[parts.firsts]) if len(strays) else strays
        near = links_across(
            people.typical[strays], people.typical[named], comparison.radius, side.threads
        )
        near = Links(strays[near.left], named[near.right])
        return _best_matches(comparison.matches(near.at(parts.mains[near.left] != near.right)))

    def _faces_of(self, chosen: Rows) -> tuple[Rows, Rows]:
        """All faces of the chosen parts, part by part, and each one's place in `chosen`."""
        places = np.full(len(self._parts.firsts), -1)
        places[chosen] = np.arange(len(chosen))
        places = places[self._parts.of_faces]
        faces = np.flatnonzero(places >= 0)
        faces = faces[np.argsort(places[faces], kind="stable")]
        return faces, places[faces]


def _best_matches(matches: Matches) -> Matches:
    """Of each part on the left, surest first."""
    best = best_of_each(matches.parts.left, matches.chances)
    return matches.at(best[np.argsort(matches.chances[best], kind="stable")])
