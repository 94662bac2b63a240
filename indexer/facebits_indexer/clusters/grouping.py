"""Grouping faces by either method, in an order that depends on nothing but the faces."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Rows
from facebits_core.grouping import Grouping
from facebits_core.progress import report
from facebits_embedder.embedder import Embedder
from facebits_indexer.clusters import auto, dbscan
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.copies import distinct_codes
from facebits_indexer.clusters.means import own_threads
from facebits_indexer.clusters.merge_rule import Newcomers
from facebits_indexer.clusters.numbering import by_first
from facebits_indexer.clusters.space import Decode, Space


class Faces(NamedTuple):
    codes: Codes
    embedder: Embedder
    decode: Decode | None  # None: the key is not at hand
    ids_at: Callable[[Rows], list[str]]  # they order the faces that have the same code


def group(
    faces: Faces, known: Constraints, how: Grouping, newcomers: Newcomers | None, threads: int
) -> Rows:
    """Each face's group. Neither the faces' order nor a key changes the groups or their numbers."""
    if not len(faces.codes):
        return np.empty(0, np.int64)
    report("Decoding")
    firsts, point_of_face, known = _merge_copies(faces, known)
    embedder = faces.embedder
    with own_threads():
        space = Space.of(faces.codes, firsts, embedder, faces.decode, threads)
        if how.method == "auto":
            asking = newcomers and newcomers._replace(faces=point_of_face[newcomers.faces])
            return auto.group(space, known, how.looseness, asking, threads)[point_of_face]
        codes, copies, radius = faces.codes[firsts], np.bincount(point_of_face), how.radius
        if radius is None:
            people, prior = auto.different_people(space, threads), embedder.calibration.hamming
            crowd = len(firsts) + (newcomers.unseen if newcomers else 0)
            radius = dbscan.radius_for(codes[people], prior, crowd, how.looseness)
        groups = dbscan.group(space.faces, codes, copies, known, radius, how.min_faces, threads)
        return groups[point_of_face]


def _merge_copies(faces: Faces, known: Constraints) -> tuple[Rows, Rows, Constraints]:
    """Make one point of the faces that have one code, as far as is allowed, or they would fill all
    lists. Returns each point's first face, each face's point, and what is known of the points.
    """
    leaders, places = distinct_codes(faces.codes)
    copies = np.flatnonzero(np.bincount(places)[places] > 1)
    ids = faces.ids_at(copies)
    copies = copies[sorted(range(len(ids)), key=ids.__getitem__)]
    leaders[places[copies[::-1]]] = copies[::-1]
    ties = known.ties
    ties = known.bars.merged(ties).join(ties[leaders[places[copies]]], ties[copies])[ties]

    point_of_face, barred = places.copy(), copies[ties[copies] != ties[leaders[places[copies]]]]
    further = by_first(places[barred] << 32 | ties[barred])
    point_of_face[barred] = len(leaders) + further
    firsts = np.append(leaders, barred[np.unique(further, return_index=True)[1]])
    return (
        firsts,
        point_of_face,
        Constraints(by_first(ties[firsts]), known.bars.merged(point_of_face)),
    )
