"""What receipts, jobs, asyncio and pages cost. Each figure is a median."""

import asyncio
import itertools
import statistics
import time
import uuid

import grpc
import numpy as np

from benchmarks.server.setting import Corpus, serving
from facebits import AsyncClient, Gallery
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


def _measure(root, client, codes):
    address, numbers = client.address, itertools.count()
    stub = GalleryServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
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
        request = pb.ListIdsRequest(gallery={"name": "people"}, page_size=PAGE)
        while token := join(stub.ListIds(request)).next_page_token:
            request.page_token = token

    compare("Listing all ids", 2, stream=client.gallery("people").ids, pages=page_through)


def measure(corpus: Corpus) -> None:
    with serving(corpus.root, corpus.threads) as (client, _):
        try:
            _measure(corpus.root, client, np.array(corpus.codes[:1000]))
        finally:
            client.delete_gallery("small")
