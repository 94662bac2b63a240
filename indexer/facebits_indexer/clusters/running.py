"""One run of clustering over a gallery, from its snapshot to the stored result."""

import numpy as np

from facebits_core.arrays import Codes, Embeddings, Rows
from facebits_core.errors import WrongKeyError
from facebits_core.grouping import Grouping
from facebits_core.progress import report
from facebits_core.results import Clusters
from facebits_indexer.clusters import editing, listing
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.grouping import Faces, group
from facebits_indexer.clusters.membership import NONE, Membership
from facebits_indexer.clusters.merge_rule import Newcomers
from facebits_indexer.clusters.newcomers import concerned
from facebits_indexer.clusters.numbering import continue_ids
from facebits_indexer.clusters.space import Decode
from facebits_indexer.handle import Handle
from facebits_indexer.shuffling import shuffled
from facebits_indexer.snapshot import Snapshot


def run(handle: Handle, how: Grouping) -> Clusters:
    while True:
        snapshot = handle.snapshot()
        rows, decode = snapshot.live_rows(), _decoder(handle, snapshot)
        groups = _find_groups(snapshot, rows, decode, how, handle.threads)
        if how.ignore_subjects:
            labels = continue_ids(groups, np.full(len(rows), NONE), 0)
            return listing.describe(snapshot, rows, labels, decode is not None, handle.threads)
        report("Storing")
        with handle.writing() as now:
            if now.generation is snapshot.generation:  # or else a purge has renumbered the rows
                editing.regroup(now, snapshot, rows, groups, decode is not None)
                break
    return stored(handle)


def stored(handle: Handle) -> Clusters:
    snapshot = handle.snapshot()
    membership = Membership.of(snapshot)
    rows = np.flatnonzero(membership.clusters != NONE)
    labels = membership.clusters[rows].astype(np.int64)
    return listing.describe(snapshot, rows, labels, membership.rescored, handle.threads)


def _find_groups(
    snapshot: Snapshot, rows: Rows, decode: Decode | None, how: Grouping, threads: int
) -> Rows:
    def group_rows(rows: Rows, known: Constraints, newcomers: Newcomers | None) -> Rows:
        codes, embedder = snapshot.codes_at(rows), snapshot.generation.embedder
        faces = Faces(codes, embedder, decode, lambda places: snapshot.ids_at(rows[places]))
        return group(faces, known.with_photos(snapshot, rows), how, newcomers, threads)

    if how.ignore_subjects:
        return group_rows(rows, Constraints.none(len(rows)), None)
    membership = Membership.of(snapshot)
    known = Constraints.of_users(snapshot, membership, rows)
    clusters = membership.clusters[rows].astype(np.int64)
    new = clusters == NONE
    if not how.new_only or new.all():
        return group_rows(rows, known, None)
    known = known.keeping(clusters)
    groups = known.ties.copy()
    if new.any():
        chosen = concerned(snapshot, rows, groups, new, threads)
        part = np.flatnonzero(chosen[groups])
        newcomers = Newcomers(np.flatnonzero(new[part]), int(np.count_nonzero(~chosen)))
        groups[part] = len(chosen) + group_rows(rows[part], known.take(part), newcomers)
    return groups


def _decoder(handle: Handle, snapshot: Snapshot) -> Decode | None:
    embedder = snapshot.generation.embedder
    try:
        key = handle.keyring.key(snapshot.generation)
    except WrongKeyError:
        return None

    def decode(codes: Codes) -> Embeddings:
        plain = codes if key is None else shuffled(codes, key.shuffle(embedder.bits).inverse)
        return embedder.binariser.reconstruct(plain)

    return decode
