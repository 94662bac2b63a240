"""Our Hamming scan: exact or sieved, top-k or by radius, on all threads."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_embedder.compiled import run_jobs
from facebits_indexer.scan.hits import Found, join, merge, require_room
from facebits_indexer.scan.planes import LANES, lane_mask, layout_for, planes_of
from facebits_indexer.scan.sieve import Reach, plan_for
from facebits_indexer.scan.sweep import Visits, sweep
from facebits_indexer.scan.vectors import WORDS

_BATCH = 256  # probes that share a pass over the codes
_MIN_BITS_A_THREAD = 1 << 26  # compared; for less, waking a thread costs more than it saves
_MIN_PROBES_A_THREAD = 32  # with fewer, threads split the codes and share the memory traffic
_MAX_BITS_A_JOB = 1 << 39  # about a second, since Ctrl-C waits for the jobs under way


class Ask(NamedTuple):
    """Each probe's k nearest rows within a radius."""

    k: int
    radius: int
    sieve: Reach | None = None  # the sieve may skip rows farther than this; None is exact


class Route(NamedTuple):
    """Sends each probe of a batch to some of the blocks."""

    visits: Callable[[Codes], Visits]
    share: float  # of the blocks, roughly


def scan(
    planes: Words, live: Words, probes: Codes, ask: Ask, threads: int, route: Route | None = None
) -> Found:
    """Search the lanes that `live` marks."""
    layout = layout_for(8 * probes.shape[1])
    plan = plan_for(layout.bits, ask.sieve)
    blocks = len(live) // WORDS
    work = len(probes) * blocks * LANES * layout.bits * (route.share if route else 1)
    threads = max(1, min(threads, int(work // _MIN_BITS_A_THREAD)))
    if threads == 1 and len(probes) <= _BATCH and route is None:  # the steps below, but sooner
        visits = _straight(0, blocks, len(probes))
        return sweep(planes, live, layout, plan, probes, visits, ask.k, ask.radius)

    if len(probes) >= threads * _MIN_PROBES_A_THREAD:
        short_enough = min(int(work // _MAX_BITS_A_JOB), len(probes) // _MIN_PROBES_A_THREAD)
        batches = max(-(-len(probes) // _BATCH), short_enough)
        batches, cuts = batches + -batches % threads, 1
    else:
        batches, cuts = -(-len(probes) // _BATCH) or 1, threads
    # The sieve keeps everything until a probe has k faces. Only the first cut needs to.
    later_radius = ask.radius if len(plan.slices) == 1 else min(ask.radius, layout.bits - 1)
    matches = 0

    def search_batch(span: tuple[int, int]) -> Found:
        nonlocal matches
        batch = probes[span[0] : span[1]]
        if route is None:
            parts = [_straight(*cut, len(batch)) for cut in _split(blocks, cuts)]
        else:
            spans, members = route.visits(batch)
            parts = [Visits(spans[start:end], members) for start, end in _split(len(spans), cuts)]

        def search_cut(cut: int) -> Found:
            radius = later_radius if cut else ask.radius
            return sweep(planes, live, layout, plan, batch, parts[cut], ask.k, radius)

        found = merge(run_jobs(search_cut, range(cuts), cuts), ask.k)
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


@lru_cache(maxsize=64)
def _straight(first_block: int, end_block: int, probes: int) -> Visits:
    return Visits(np.array([[first_block, end_block, 0, probes]]), np.arange(probes))
