"""Changing the stored clusters. The caller holds the gallery's lock and took the snapshot under it.

A cluster's name is the subject of its faces, so that `identify` and every other call know it.
"""

from functools import partial

import numpy as np

from facebits_core.arrays import Flags, Rows
from facebits_core.errors import InputError, NotFoundError, StateError
from facebits_indexer import writing
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.membership import NONE, Membership, Role, follow
from facebits_indexer.clusters.numbering import commonest, continue_ids
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT


def regroup(snapshot: Snapshot, seen: Snapshot, rows: Rows, groups: Rows, rescored: bool) -> None:
    """Store the groups that a run found among the rows of the earlier snapshot `seen`."""
    membership = Membership.of(snapshot)
    own = membership.own_subjects(snapshot)
    _promote(membership, own != NO_SUBJECT)
    kept = (rows := follow(snapshot, rows)) >= 0
    rows, groups = rows[kept], groups[kept]
    if snapshot.moment.transaction != seen.moment.transaction:  # users may have decided things
        labels = membership.clusters.astype(np.int64)
        labels[rows] = continue_ids(groups, labels[rows], membership.next_cluster)
        rows = np.flatnonzero(labels != NONE)
        groups = Constraints.of_users(snapshot, membership, rows).settle(labels[rows])
    ids = continue_ids(groups, membership.clusters[rows].astype(np.int64), membership.next_cluster)
    membership.clusters[rows] = ids
    membership.next_cluster = max(membership.next_cluster, int(ids.max(initial=-1)) + 1)
    membership.rescored = rescored

    named = np.flatnonzero((membership.roles == Role.NAMED) & (own != NO_SUBJECT))
    clusters, subjects = (column[named].astype(np.int64) for column in (membership.clusters, own))
    names = commonest(clusters, subjects, membership.next_cluster)
    rows = np.flatnonzero((membership.clusters != NONE) & (own == NO_SUBJECT))
    wanted = names[membership.clusters[rows]]
    membership.roles[rows] = np.where(wanted == NO_SUBJECT, Role.GIVEN, Role.INFERRED)
    changed = wanted != snapshot.subject_numbers()[rows]
    put = partial(membership.put, snapshot.store)
    writing.store_again(snapshot, rows[changed], wanted[changed].astype(np.int32), [], put)


def name(snapshot: Snapshot, cluster: int, subject: str | None) -> int:
    membership = Membership.of(snapshot)
    rows = _members(snapshot, membership, [cluster])
    if subject is not None and (number := snapshot.find_subjects([subject])[0]) >= 0:
        namesakes = membership.clusters[snapshot.subject_numbers() == number]
        namesakes = np.unique(namesakes[namesakes != NONE])
        if len(namesakes) and cluster not in namesakes:  # the person has a cluster already
            membership.clusters[rows] = namesakes[0]
    _store(snapshot, membership, rows, subject)
    return len(rows)


def merge(snapshot: Snapshot, clusters: list[int], into: int) -> int:
    membership = Membership.of(snapshot)
    rows = _members(snapshot, membership, [into, *clusters])
    moving = membership.clusters[rows] != into
    names = _names(snapshot, rows[~moving])[:1] or _names(snapshot, rows)
    if len(names) > 1:
        raise InputError(
            f"The clusters are named {names[0]!r} and {names[1]!r}, and cluster {into} has no "
            "name. Merge them into the one whose name is to stay."
        )
    membership.clusters[rows] = into
    membership.pin(rows)
    _store(snapshot, membership, rows, names[0] if names else None)
    return int(np.count_nonzero(moving))


def split(snapshot: Snapshot, ids: list[str]) -> int:
    membership = Membership.of(snapshot)
    rows = np.unique(snapshot.rows_of(ids))
    if not len(rows):
        raise InputError("Name at least one face to split off.")
    for new in rows[membership.clusters[rows] == NONE][:1]:
        raise StateError(
            f"The face {snapshot.ids_at(np.array([new]))[0]!r} is in no cluster yet. "
            f'Cluster gallery "{snapshot.name}" first.'
        )
    sources, cluster = np.unique(membership.clusters[rows]), membership.next_cluster
    membership.clusters[rows], membership.next_cluster = cluster, cluster + 1
    rest = np.flatnonzero(np.isin(membership.clusters, sources))
    if not len(rest):
        raise InputError("These are all the faces of their cluster. List only those that differ.")
    splits = membership.pin(rows)
    for source in np.unique(membership.clusters[rest]):
        split = membership.next_pin  # as good a new number as any
        membership.pin(rest[membership.clusters[rest] == source]).append(split)
        splits.append(split)
    _store(snapshot, membership, rows, None)
    return cluster


def _promote(membership: Membership, own_subject: Flags) -> None:
    """Of the faces that merely joined a name, those whose subject has become their own.

    Either the named faces are all gone, and the name lives on in them, or a user gave them another.
    """
    clusters, roles = membership.clusters, membership.roles
    rows = np.flatnonzero((roles == Role.INFERRED) & own_subject)
    corrected = np.isin(clusters[rows], clusters[(roles == Role.NAMED) & own_subject])
    roles[rows] = np.where(corrected, Role.GIVEN, Role.NAMED)


def _members(snapshot: Snapshot, membership: Membership, clusters: list[int]) -> Rows:
    possible = [cluster for cluster in clusters if cluster < membership.next_cluster]
    rows = np.flatnonzero(np.isin(membership.clusters, possible))
    for unknown in set(clusters).difference(np.unique(membership.clusters[rows]).tolist()):
        advice = "" if membership.next_cluster else " Cluster its faces first."
        raise NotFoundError(f'Gallery "{snapshot.name}" has no cluster {unknown}.{advice}')
    return rows


def _names(snapshot: Snapshot, rows: Rows) -> list[str]:
    """The commonest first."""
    numbers = snapshot.subject_numbers()[rows]
    present, counts = np.unique_counts(numbers[numbers != NO_SUBJECT].astype(np.int64))
    known = snapshot.moment.counts.subject_names
    return snapshot.generation.subject_names.take(present[np.lexsort((present, -counts))], known)


def _store(snapshot: Snapshot, membership: Membership, rows: Rows, subject: str | None) -> None:
    """Store the clusters and give the faces that subject, in one transaction."""
    membership.roles[rows] = Role.GIVEN if subject is None else Role.NAMED
    number, new_names = writing.number_subjects(snapshot, [subject], 1)
    changed = rows[snapshot.subject_numbers()[rows] != number[0]]
    put = partial(membership.put, snapshot.store)
    writing.store_again(snapshot, changed, number.repeat(len(changed)), new_names, put)
