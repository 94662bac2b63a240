"""More than the server can take: how soon it says so, what memory it uses, and who is hurt."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np

from benchmarks.server.setting import Corpus, calling, sampling_memory, serving
from facebits import Client
from facebits.commands.output import print_table
from facebits_proto import pb
from facebits_proto.arrays import pack

_CONNECTIONS = 8
_BACKOFF = 0.25  # seconds after a refusal
_PATIENCE = 10  # seconds


def measure(corpus: Corpus, seconds: float) -> None:
    def search(probes: int, k: int) -> bytes:
        request = pb.SearchRequest(gallery={"name": "people"}, k=k)
        pack(np.resize(corpus.probe_codes, (probes, corpus.codes.shape[1])), request.probes.codes)
        return request.SerializeToString()

    absent = [f"{number:01000}" for number in range(100_000)]
    large = pb.ListIdsRequest(gallery={"name": "people"}, among={"ids": {"names": absent}})
    storms = {
        "600 callers of one probe": ("Search", search(1, 10), 600),
        "8 callers of 100 MB messages": ("ListIds", large.SerializeToString(), 8),
        "32 callers of 100 MB messages": ("ListIds", large.SerializeToString(), 32),
        "32 callers of 1,000,000 neighbours": ("Search", search(100, 10_000), 32),
    }
    rows = [[name, *_storm(corpus, seconds, *storm)] for name, storm in storms.items()]
    headings = ["Answered", "Refused", "Other", "Refusal, median ms", "Memory, MB", "Peak", "After"]
    print_table(["Load", *headings, "Bystander, median ms"], rows)


def _storm(corpus: Corpus, seconds: float, method: str, request: bytes, callers: int) -> list[str]:
    """On a server of its own. A bystander identifies meanwhile, and retries if it is refused."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    options += [("SingleThreadedUnaryStream", 1), ("grpc.enable_retries", 0)]
    outcomes: Counter[grpc.StatusCode] = Counter()
    refusals = []
    with serving(corpus.root, corpus.threads) as (client, server), ExitStack() as stack:
        people = client.gallery("people")
        people.identify(codes=corpus.probe_codes[0])
        channels = (grpc.insecure_channel(server.address, options) for _ in range(_CONNECTIONS))
        path = f"/{pb.SERVICE.full_name}/{method}"
        methods = [stack.enter_context(channel).unary_stream(path) for channel in channels]

        def call(number: int) -> None:
            start, code = time.perf_counter(), grpc.StatusCode.OK
            try:
                for _ in methods[number % _CONNECTIONS](request, _PATIENCE):
                    pass
            except grpc.RpcError as failure:
                code = failure.code()
            outcomes[code] += 1
            if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
                refusals.append(time.perf_counter() - start)
                time.sleep(_BACKOFF)

        def identify(probe: int) -> None:
            patient.identify(codes=corpus.probe_codes[probe])

        patient = stack.enter_context(Client(server.address)).gallery("people")
        with sampling_memory(server.process, 0.01) as memory, ThreadPoolExecutor(1) as beside:
            bystander = beside.submit(calling, identify, 1, seconds, 0.05)
            calling(call, callers, seconds)
            time.sleep(1)
    answered, refused = outcomes.pop(grpc.StatusCode.OK, 0), len(refusals)
    other = {code.name: count for code, count in outcomes.items()}
    other.pop("RESOURCE_EXHAUSTED", None)
    refusal = f"{1000 * np.median(refusals):,.0f}" if refusals else "-"
    figures = memory[0], max(memory), memory[-1], bystander.result().ms(50)
    return [
        f"{answered:,}",
        f"{refused:,}",
        str(other or 0),
        refusal,
        *map("{:,.0f}".format, figures),
    ]
