"""The options of clustering, checked alike by a gallery and by a client."""

import numbers
from collections.abc import Iterable
from typing import NamedTuple

from facebits_core.errors import InputError

METHODS = ("auto", "dbscan")
MIN_FACES = 2
_MAX_MIN_FACES = 1000


class Grouping(NamedTuple):
    method: str = "auto"
    looseness: float = 0.0
    radius: int | None = None
    min_faces: int = MIN_FACES
    new_only: bool = False
    ignore_subjects: bool = False


def as_grouping(
    method: str,
    looseness: float,
    radius: int | None,
    min_faces: int,
    new_only: bool,
    ignore_subjects: bool,
) -> Grouping:
    from facebits_core.inputs import as_whole  # `facebits --help` must not wait for NumPy

    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f'method must be "auto" or "dbscan", not {method!r}.')
    if not isinstance(looseness, numbers.Real) or not -1 <= float(looseness) <= 1:
        raise InputError(f"looseness runs from -1 (strict) to 1 (loose), not {looseness!r}.")
    radius = None if radius is None else as_whole(radius, "radius", 0)
    if (min_faces := as_whole(min_faces, "min_faces", 1)) > _MAX_MIN_FACES:
        raise InputError(f"min_faces is at most {_MAX_MIN_FACES:,}, not {min_faces:,}.")
    if method != "dbscan" and (radius is not None or min_faces != MIN_FACES):
        raise InputError('radius and min_faces are for the method "dbscan". Try looseness.')
    if radius is not None and looseness:
        raise InputError("Give a radius or a looseness, not both.")
    if new_only and ignore_subjects:
        raise InputError("new_only adds to the stored clusters, which ignore_subjects never reads.")
    return Grouping(
        method, float(looseness), radius, min_faces, bool(new_only), bool(ignore_subjects)
    )


def as_cluster_ids(clusters: int | Iterable[int], what: str) -> list[int]:
    given = clusters.tolist() if hasattr(clusters, "tolist") else clusters
    listed = list(given) if isinstance(given, Iterable) else [given]
    return [as_cluster_id(cluster, f"Each of {what}") for cluster in listed]


def as_cluster_id(cluster: object, what: str) -> int:
    from facebits_core.inputs import as_whole

    return as_whole(cluster, what, 0)
