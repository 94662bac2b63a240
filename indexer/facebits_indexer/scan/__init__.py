"""Our Hamming scan: exact or sieved, top-k or by radius, on all threads."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_indexer.compiled import run_jobs
from facebits_indexer.scan.hits import Found, join, rank, require_room
from facebits_indexer.scan.planes import LANES, lane_mask, layout_for, planes_of
from facebits_indexer.scan.sieve import plan_for
from facebits_indexer.scan.sweep import Visits, sweep
from facebits_indexer.scan.vectors import WORDS

_BATCH = 256  # probes that share a pass over the codes
_MIN_BITS_A_THREAD = 1 << 26  # compared; for less, waking a thread costs more than it saves
_MIN_PROBES_A_THREAD = 32  # with fewer, threads split the codes and share the memory traffic
_MEMBERS = np.arange(_BATCH)


class Ask(NamedTuple):
    """Each probe's k nearest rows within a radius."""

    k: int
    radius: int
    sieve_radius: int | None = None  # the sieve may skip rows farther than this; None is exact


class Route(NamedTuple):
    """Sends each probe of a batch to some of the blocks."""

    visits: Callable[[Codes], Visits]
    share: float  # of the blocks, roughly


def scan(
    planes: Words, live: Words, probes: Codes, ask: Ask, threads: int, route: Route | None = None
) -> Found:
    """Search the lanes that `live` marks."""
    layout = layout_for(8 * probes.shape[1])
    plan = plan_for(layout.bits, ask.sieve_radius)
    blocks = len(live) // WORDS
    work = len(probes) * blocks * LANES * layout.bits * (route.share if route else 1)
    threads = max(1, min(threads, int(work // _MIN_BITS_A_THREAD)))
    batches = max(1, -(-len(probes) // _BATCH))
    if len(probes) >= threads * _MIN_PROBES_A_THREAD:
        batches, cuts = batches + -batches % threads, 1
    else:
        cuts = threads
    # The sieve keeps everything until a probe has k faces. Only the first cut needs to.
    later_radius = ask.radius if len(plan.slices) == 1 else min(ask.radius, layout.bits - 1)
    matches = 0

    def search_batch(span: tuple[int, int]) -> Found:
        nonlocal matches
        batch = probes[span[0] : span[1]]
        if route is None:
            spans = [np.array([[*cut, 0, len(batch)]]) for cut in _split(blocks, cuts)]
            parts = [Visits(cut, _MEMBERS, True) for cut in spans]
        else:
            whole = route.visits(batch)
            parts = [whole._replace(spans=cut) for cut in np.array_split(whole.spans, cuts)]

        def search_cut(cut: int) -> Rows:
            radius = later_radius if cut else ask.radius
            return sweep(planes, live, layout, plan, batch, parts[cut], ask.k, radius)

        found = rank(run_jobs(search_cut, range(cuts), cuts), len(batch), ask.k)
        matches += len(found.rows)
        require_room(matches)
        return found

    return join(run_jobs(search_batch, _split(len(probes), batches), threads // cuts))


def nearest_among(codes: Codes, probes: Codes, k: int, threads: int) -> tuple[Rows, Distances]:
    """Exact neighbours in a plain array, as [probes, min(k, len(codes))]; ties go to lower rows."""
    planes, live = planes_of(codes), lane_mask(np.ones(len(codes), bool))
    k = min(k, len(codes))
    rows, distances = np.empty((len(probes), k), np.int64), np.empty((len(probes), k), np.int32)
    step = 16 * _BATCH * threads
    for start in range(0, len(probes) if k else 0, step):
        batch = np.ascontiguousarray(probes[start : start + step])
        found = scan(planes, live, batch, Ask(k, 8 * codes.shape[1]), threads)
        rows[start : start + step] = found.rows.reshape(-1, k)
        distances[start : start + step] = found.distances.reshape(-1, k)
    return rows, distances


def _split(count: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise([count * part // parts for part in range(parts + 1)]))
