"""What the client's conveniences cost: receipts, asyncio, jobs and pages.

`python benchmarks/clients.py [FACES]` runs a server in another process, and prints medians.
"""

import asyncio
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import grpc
import numpy as np

from facebits import AsyncClient, Client, Gallery
from facebits_proto import pb
from facebits_proto.arrays import pack
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_proto.parts import join

PAGE = 1000


def seconds_of(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(what, repeats, **ways):
    """The ways take turns, so that a slow spell of the machine hits all alike."""
    rounds = [[seconds_of(way) for way in ways.values()] for _ in range(repeats + 1)][1:]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    cells = (f"{name} {1e3 * median:,.2f} ms" for name, median in zip(ways, medians, strict=True))
    print(f"{what}: {', '.join(cells)} ({medians[-1] / medians[0]:.2f}x)")


def measure(root, address, codes):
    stub = GalleryServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
    client, numbers = Client(address), itertools.count()
    small = client.create_gallery("small")

    def add(request_id):
        request = pb.AddFacesRequest(
            gallery={"name": "small"}, ids=[str(next(numbers))], commit=True, request_id=request_id
        )
        pack(codes[next(numbers), None], request.faces.codes)
        stub.AddFaces(iter([request]))

    compare("Adding a face", 200, plain=lambda: add(""), receipt=lambda: add(uuid.uuid4().hex))
    compare("Clustering 400", 10, local=Gallery.open(root / "small").cluster, job=small.cluster)

    with asyncio.Runner() as runner:
        awaited = runner.run(AsyncClient(address).gallery("small"))

        async def awaiting():
            for code in codes[:100]:
                await awaited.identify(codes=code)

        def calling():
            for code in codes[:100]:
                small.identify(codes=code)

        compare("100 probes in turn", 10, plain=calling, asyncio=lambda: runner.run(awaiting()))

    def page_through():
        request = pb.ListIdsRequest(gallery={"name": "large"}, page_size=PAGE)
        while token := join(stub.ListIds(request)).next_page_token:
            request.page_token = token

    compare(f"Listing {len(codes):,}", 2, stream=client.gallery("large").ids, pages=page_through)


def main(faces):
    codes = np.random.default_rng(0).integers(256, size=(faces, 128), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        with Gallery.create(root / "large") as large:
            large.add([f"face-{number}" for number in range(faces)], codes=codes)
        command = [sys.executable, "-m", "facebits", "serve", root, "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                measure(root, server.stdout.readline().split()[-1], codes)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
