"""One run of clustering over a gallery, from its snapshot to the stored result."""

import numpy as np

from facebits_core.grouping import Grouping
from facebits_core.results import Clusters
from facebits_indexer.clusters import editing, listing
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.grouping import cluster_codes
from facebits_indexer.clusters.membership import NONE, Membership
from facebits_indexer.clusters.numbering import continue_ids
from facebits_indexer.handle import Handle


def run(handle: Handle, how: Grouping) -> Clusters:
    snapshot = handle.snapshot()
    membership = Membership.of(snapshot)
    rows = snapshot.live_rows()
    calibration = snapshot.generation.embedder.calibration.hamming
    groups = cluster_codes(snapshot.codes_at(rows), calibration, handle.threads)
    if how.ignore_subjects:
        labels = continue_ids(groups, np.full(len(rows), NONE), 0)
        return listing.describe(snapshot, rows, labels, False, handle.threads)
    groups = Constraints.of_users(snapshot, membership, rows).settle(groups)
    with handle.writing() as now:
        editing.regroup(now, snapshot, rows, groups, False)
    return stored(handle)


def stored(handle: Handle) -> Clusters:
    snapshot = handle.snapshot()
    membership = Membership.of(snapshot)
    rows = np.flatnonzero(membership.clusters != NONE)
    labels = membership.clusters[rows].astype(np.int64)
    return listing.describe(snapshot, rows, labels, membership.rescored, handle.threads)
