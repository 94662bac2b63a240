"""Grouping faces by person, from Hamming distances alone and with no threshold to give."""

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows
from facebits_embedder.calibration import Strangers
from facebits_indexer.clusters.bit_sums import BitSums
from facebits_indexer.clusters.linkage import Links, Verdict, agglomerate, links_between
from facebits_indexer.clusters.merge_rule import MergeRule
from facebits_indexer.scan import nearest_among

_NEIGHBOURS = 20
_SAMPLE = 4096  # faces, from which the gallery's own centre is learnt
_ROUGH_CHANCE = 1e-4  # of strangers being as near as the faces that the rough grouping joins
_BITS_OF_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(bool)


def cluster_codes(codes: Codes, calibration: Strangers, threads: int) -> NDArray[np.int64]:
    """Each face's group, numbered from the largest. Neither order nor a key changes the groups."""
    if not len(codes):
        return np.empty(0, np.int64)
    distinct, copies = _distinct(codes)
    labels = _group(distinct, calibration, threads)[copies]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _distinct(codes: Codes) -> tuple[Codes, Rows]:
    """Each code once, and where each face's code went.

    Ties are broken by position from here on, so the order comes from what no key changes: a hash
    of how many faces agree with each of the code's bits.
    """
    width = codes.shape[1]
    whole, copies = np.unique(
        np.ascontiguousarray(codes).view(f"V{width}")[:, 0], return_inverse=True
    )
    distinct = whole.view(np.uint8).reshape(-1, width)
    hashes = np.zeros(len(distinct), np.uint64)
    for column in np.ascontiguousarray(distinct.T):
        ones = np.bincount(column, minlength=256) @ _BITS_OF_BYTES
        agreeing = np.where(_BITS_OF_BYTES, ones, len(distinct) - ones).astype(np.uint64)
        mixed = agreeing * np.uint64(0x9E3779B97F4A7C15)
        hashes += ((mixed >> np.uint64(32)) * mixed).sum(axis=1)[column]
    order = np.argsort(hashes, kind="stable")
    return distinct[order], np.argsort(order)[copies]


def _group(codes: Codes, calibration: Strangers, threads: int) -> Rows:
    people = _different_people(codes[:_SAMPLE], calibration, threads)
    rule = MergeRule(codes, people, calibration, threads)
    faces, groups, count = BitSums.of_each(codes), np.arange(len(codes)), len(codes)
    links = _links_from(groups, codes, threads)
    while True:
        groups = agglomerate(faces, groups, links, rule.judge)
        sizes = np.bincount(groups)
        if len(sizes) == count:
            return groups
        # A burst of photos can fill its own neighbour lists, so search again, one face a group.
        large, count = np.flatnonzero(sizes > _NEIGHBOURS // 2), len(sizes)
        links = _links_from(large, codes[_one_face_each(groups)], threads)


def _different_people(codes: Codes, calibration: Strangers, threads: int) -> Rows:
    """One face each from a rough grouping; a mean over all faces would be the commonest person."""
    level = calibration.distance_for(_ROUGH_CHANCE, 8 * codes.shape[1])

    def judge(sums: BitSums, _: Rows, links: Links) -> Verdict:
        distances = sums.distances(links.low, sums, links.high)
        return Verdict(-distances, distances <= level, distances <= level)

    each = np.arange(len(codes))
    links = _links_from(each, codes, threads)
    return _one_face_each(agglomerate(BitSums.of_each(codes), each, links, judge))


def _links_from(probes: Rows, codes: Codes, threads: int) -> Links:
    neighbours, _ = nearest_among(codes, codes[probes], _NEIGHBOURS + 1, threads)
    return links_between(probes.repeat(neighbours.shape[1]), neighbours.ravel())


def _one_face_each(groups: Rows) -> Rows:
    return np.unique(groups, return_index=True)[1]
