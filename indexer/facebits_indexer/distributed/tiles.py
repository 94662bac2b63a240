"""The clustering graph in tiles: a batch of probes against one shard of the codes.

Each shard that a probe visits costs it a fixed few microseconds, as much as comparing it with
thousands of codes. So there are as few shards as fit, and spare nodes hold further copies.

These codes may be sketches of decoded faces, which no gallery's key covers. So they leave this
machine under a key that is made for the purpose and forgotten, and which changes no distance.
"""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from facebits_core.arrays import Codes, Flags, Rows
from facebits_core.keys import Key
from facebits_embedder.parallel import map_ahead
from facebits_indexer.distributed.holders import BITS_A_CALL, CALLS_AHEAD, Holders
from facebits_indexer.distributed.library import ray
from facebits_indexer.engines.listed import Routes, probes_a_batch
from facebits_indexer.scan.hits import Found, merge
from facebits_indexer.scan.lists import Lists
from facebits_indexer.shuffling import shuffled

_BYTES_A_SHARD = 1 << 28  # unless the nodes are too few for that
_PROBES_A_TILE = 1 << 17  # at most; a tile's trip through Ray's object store takes milliseconds


class Tiles:
    """A `Listed`. Lists are dealt to the shards in turn, and a lone list is cut up for them.

    Shards know a code by its place in all the lists, which is also how ties break.
    """

    def __init__(self, holders: Holders, codes: Codes, members: list[Rows]) -> None:
        self._holders, self._number = holders, holders.number_for(self)
        self._bits, self._row_of_place = 8 * codes.shape[1], np.concatenate(members)
        self._codes = shuffled(np.ascontiguousarray(codes), Key.generate().shuffle(self._bits))
        self._lists, places = len(members), np.arange(len(self._row_of_place))
        count = min(len(holders), -(-len(places) * codes.shape[1] // _BYTES_A_SHARD))
        ends = np.cumsum([len(rows) for rows in members])
        lists = np.array_split(places, count) if self._lists == 1 else np.split(places, ends[:-1])

        def shard(number: int) -> Lists:
            own = [each if n % count == number else each[:0] for n, each in enumerate(lists)]
            filled = ((each, self._codes[self._row_of_place[each]]) for each in own)
            return Lists.of(self._bits, [len(each) for each in own], filled)

        self._shards = [shard(number) for number in range(count)]

    def search(
        self, probes: Rows, routes: Routes, k: int, radius: int, among: Flags | None
    ) -> Iterator[Found]:
        holders, actors, number = self._holders, self._holders.actors, self._number
        count, batch = len(self._shards), probes_a_batch(self._lists)
        copies = len(holders) // count
        admitted = None if among is None else among[self._row_of_place]
        masks = [ray.put(lists.live(admitted)) for lists in self._shards]
        compared = self._bits * len(self._row_of_place) * routes.shape[1] // (self._lists * count)
        step = min(_PROBES_A_TILE, BITS_A_CALL * holders.threads // max(compared, 1))
        step = max(min(step, len(probes) // (copies * CALLS_AHEAD)), batch * holders.threads)
        if self._lists == 1:
            routes = np.tile(np.arange(count, dtype=np.uint16), (len(probes), 1))

        def fill(lacking: list[int]) -> None:
            holders.results(
                [actors[at].keep_lists.remote(number, self._shards[at % count]) for at in lacking]
            )

        def search(start: int) -> list[Found]:
            codes, visits = self._codes[probes[start : start + step]], routes[start : start + step]
            answers = holders.gather(
                (start // step % copies * count + np.unique(visits % count).astype(int)).tolist(),
                lambda at: actors[at].search_lists.remote(
                    number, masks[at % count], codes, visits, k, radius, batch
                ),
                fill,
            )
            merged = (
                merge([Found(*(array.copy() for array in part)) for part in parts], k)
                for parts in zip(*answers, strict=True)
            )
            return [found._replace(rows=self._row_of_place[found.rows]) for found in merged]

        starts = range(0, len(probes), step)
        with closing(map_ahead(search, starts, copies * CALLS_AHEAD, ahead=2)) as tiles:
            for tile in tiles:
                yield from tile
