"""A quick check of every kernel against the CPU's scan, which also compiles them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Flags
from facebits_core.errors import FacebitsError
from facebits_embedder.cuda import cannot_use
from facebits_indexer.engines.listed import CpuListed
from facebits_indexer.gpu.card import Card, padded
from facebits_indexer.gpu.holding import holding_of
from facebits_indexer.gpu.listed import GpuListed
from facebits_indexer.gpu.passes import FEW, NONE, Pass, Target
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.hits import DISTANCE_SHIFT, join
from facebits_indexer.scan.planes import LANES, lane_mask, planes_of

_ROWS, _LISTS = LANES, 3


def try_out(card: Card, width: int) -> None:
    try:
        _search_both(card, width)
    except FacebitsError:
        raise
    except Exception as error:  # Triton, its compilers and the driver each have their own kinds
        raise cannot_use(f"a trial search failed ({type(error).__name__}: {error})") from error


def _search_both(card: Card, width: int) -> None:
    random, bits = np.random.default_rng(0), 8 * width
    codes = random.integers(256, size=(_ROWS, width), dtype=np.uint8)
    codes[-50:] = codes[:50]  # ties
    live, rows = random.random(_ROWS) < 0.9, np.arange(8)
    planes, holding, mask = planes_of(codes), holding_of(card, codes), lane_mask(live)

    for count in 1, card.tiles.probes + 1:
        check_groups(card, codes, live, codes[:count])
    for ask in Ask(3, bits), Ask(FEW, bits), Ask(2 * FEW, bits // 2):
        _compare(holding.scan(mask, codes[:2], *ask[:2]), scan(planes, mask, codes[:2], ask, 1))

    members = np.array_split(random.permutation(_ROWS), _LISTS)
    asked = rows, ((rows[:, None] + [0, 1]) % _LISTS).astype(np.uint16), 2, bits, live
    both = GpuListed(card, codes, members), CpuListed(codes, members, 1)
    _compare(*(join(list(lists.search(*asked))) for lists in both))


def check_groups(card: Card, codes: Codes, live: Flags, probes: Codes) -> None:
    """Results can hide a wrong first step, so its keys are checked. There must be LANES codes."""
    group, bits = min(LANES, 2 * card.tiles.least_group), 8 * codes.shape[1]
    distances = np.array([np.bitwise_count(codes ^ probe).sum(axis=1) for probe in probes], int)
    least = np.where(live, distances, bits + 1).reshape(len(probes), -1, group).min(axis=2)
    keys = np.where(least > bits, NONE, least << DISTANCE_SHIFT | np.arange(least.shape[1]))
    target = Target(card.put(padded(codes)), card.put(lane_mask(live).view(np.int32)), LANES)
    found = Pass(card, target, group, 1, bits).over_all(card.put(padded(probes)))
    _compare([found.cpu().numpy()], [keys])


def _compare(found: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> None:
    if not all(map(np.array_equal, found, expected)):
        raise cannot_use("the GPU's answers to a trial search differ from the CPU's")
