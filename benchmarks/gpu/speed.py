"""The scan's speed on random codes, beside its peers, and with other tiles."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import triton

from benchmarks.gpu.peers import PEERS
from benchmarks.search.timing import timed
from facebits_indexer.gpu.card import Card, Tiles
from facebits_indexer.gpu.holding import holding_of
from facebits_indexer.gpu.listed import GpuListed
from facebits_indexer.scan.planes import lane_mask
from tests.gpu.checks import DEVICE, ON_GPU
from tests.oracle import flipped

BITS, K = 1024, 10
_RADIUS = 420  # of a range search: about one stranger in 200 million is this near

# Rows, probes, warps and stages. Two warp groups share one tile of probes where warps are 8.
_PRODUCT_TILES = [
    (64, 64, 4, 2), (64, 64, 4, 3), (128, 64, 4, 2), (128, 64, 8, 2), (64, 128, 4, 3),
    (128, 128, 8, 2), (128, 128, 8, 3), (64, 32, 4, 3),
]  # fmt: skip
_COUNTING_TILES = [(64, 4), (32, 2), (128, 4), (128, 8), (256, 8)]  # rows and warps


class Sizes(NamedTuple):
    codes: int
    batches: tuple[int, ...] = (1, 4, 8, 64, 2048)  # probes
    tiles: int | None = None  # of each kind


TINY = Sizes(64, (5,), 1)


class Bench:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes, self.card, random = sizes, Card(DEVICE), np.random.default_rng(0)
        self.codes = random.integers(1 << 64, size=(sizes.codes, BITS // 64), dtype="u8").view("u1")
        mates = random.integers(sizes.codes, size=sizes.batches[-1])
        self.probes = flipped(self.codes[mates], 250, random)
        self.holding = holding_of(self.card, self.codes)
        self.mask = lane_mask(np.ones(sizes.codes, bool))
        self.k = 1 if sizes is TINY else K
        name = torch.cuda.get_device_name() if ON_GPU else "No GPU: these figures mean nothing"
        print(f"\n{name}; torch {torch.__version__}, Triton {triton.__version__}")
        print(f"{sizes.codes:,} codes of {BITS} bits, k = {self.k}")

    def against_peers(self) -> None:
        print("\nTargets on an H100: 0.6 ms for one probe, 400 G/s in batches, 2x each peer")
        ours = {n: self.show(f"{n} probes", partial(self.search, n), n) for n in self.sizes.batches}
        for name, make in PEERS.items():
            try:
                peer = make(self.codes, self.k, DEVICE)
            except torch.OutOfMemoryError:
                peer = None
            if peer is None:
                print(f"{name}: not installed, or too large for this card")
            for count in self.sizes.batches if peer else ():
                call = partial(peer, self.probes[:count])
                if not np.array_equal(call().ravel(), self.search(count).distances):
                    raise SystemExit(f"{name} finds other distances for {count} probes.")
                seconds = self.show(f"{name}, {count} probes", call, count)
                print(f"{'':40}ours is {seconds / ours[count]:.2f}x as fast")
            peer = call = None
            torch.cuda.empty_cache()

    def other_work(self) -> None:
        print()
        codes, probes, count = self.codes, self.probes, len(self.probes)
        for name, k, radius in ("k = 100", 100, BITS), ("range search", len(codes), _RADIUS):
            self.show(name, partial(self.holding.scan, self.mask, probes, k, radius), count)

        some = codes[: max(8, len(codes) // 10)]
        centres = some[: max(2, len(some) // 250)]
        every = lane_mask(np.ones(len(centres), bool))
        assign = partial(holding_of(self.card, centres).scan, every, some, 1, BITS)
        self.show(f"IVF: {len(centres):,} centres", assign, len(some), len(centres))

        members = np.array_split(np.arange(len(some)), max(1, len(some) // 1024))
        visits, rows = min(32, len(members)), np.arange(len(some))
        routes = ((rows[:, None] // 1024 + np.arange(visits)) % len(members)).astype(np.uint16)
        lists = GpuListed(self.card, some, members)
        self.show(
            f"graph of {len(some):,}, {visits} lists each",
            lambda: list(lists.search(rows, routes, self.k, BITS, None)),
            len(some), visits * len(members[0]),
        )  # fmt: skip

        full = Card(DEVICE)
        full.room = 0
        streamed = partial(holding_of(full, codes).scan, self.mask, probes, self.k, BITS)
        self.show("streamed from the host", streamed, count)

    def sweep_tiles(self) -> None:
        print("\nTiles: rows, probes, warps, stages. The first is the default.")
        for sizes in _PRODUCT_TILES[: self.sizes.tiles]:
            self.try_tiles(str(sizes), Tiles(*sizes), len(self.probes))
        print("\nTiles for one probe: rows, warps")
        for rows, warps in _COUNTING_TILES[: self.sizes.tiles]:
            self.try_tiles(str((rows, warps)), Tiles(counted_rows=rows, counting_warps=warps), 1)

    def try_tiles(self, name: str, tiles: Tiles, count: int) -> None:
        expected, self.card.tiles = self.search(count), tiles
        try:
            if not all(map(np.array_equal, self.search(count), expected)):
                raise SystemExit(f"The tiles {name} give other results.")
            self.show(name, partial(self.search, count), count)
        except triton.OutOfResources as error:
            print(f"{name:40}{error}")
        self.card.tiles = Tiles()

    def search(self, count: int):
        return self.holding.scan(self.mask, self.probes[:count], self.k, BITS)

    def show(self, name: str, call, probes: int, codes: int | None = None) -> float:
        call()
        if self.sizes is TINY:
            print(f"{name:40}ran")
            return 1.0
        timing = timed(call)
        rate = probes * (codes or len(self.codes)) / timing.seconds / 1e9
        print(f"{name:40}{timing}  {rate:8.1f} G comparisons/s", flush=True)
        return timing.seconds
