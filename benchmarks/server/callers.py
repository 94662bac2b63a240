"""Calls of one probe each, from one caller and from many, beside the peer. They take turns."""

import sys
from functools import reduce

import grpc
import numpy as np

from benchmarks.server import peer
from benchmarks.server.setting import KEY, Corpus, Latencies, calling, serving, started
from facebits.commands.output import print_table

_ROUNDS = 3


def measure(corpus: Corpus, seconds: float) -> None:
    codes, embeddings = corpus.probe_codes, corpus.probes
    with (
        started(
            sys.executable, peer.__file__, corpus.folder / "codes.npy", corpus.threads
        ) as other,
        grpc.insecure_channel(other.address, [("grpc.enable_http_proxy", 0)]) as channel,
        serving(corpus.root, corpus.threads) as (client, _),
    ):
        theirs = channel.unary_unary(peer.METHOD)
        people, keyed = client.gallery("people"), client.gallery("keyed", KEY)
        calls = {
            "Peer: search, code": lambda n: theirs(codes[n].tobytes()),
            "search, code": lambda n: people.search(codes=codes[n], k=peer.K),
            "identify, code": lambda n: people.identify(codes=codes[n]),
            "identify, embedding": lambda n: people.identify(embeddings=embeddings[n]),
            "identify, embedding, keyed": lambda n: keyed.identify(embeddings=embeddings[n]),
        }
        for gallery in people, keyed:  # the first read of each page of the store is slower
            gallery.identify(embeddings=embeddings)
        for n in range(8):
            expected, found, *_ = (call(n) for call in calls.values())
            if np.frombuffer(expected, np.int32, peer.K).tolist() != found.distances[0].tolist():
                raise SystemExit("The two servers disagree.")
        for callers, each in (1, seconds / 2), (32, seconds):
            for call in calls.values():
                calling(call, callers, 0.05)  # starts the threads on both sides
            rounds = [
                [calling(call, callers, each / _ROUNDS) for call in calls.values()]
                for _ in range(_ROUNDS)
            ]
            results = [reduce(Latencies.plus, column) for column in zip(*rounds, strict=True)]
            print(f"\n{callers} at once")
            print_table(
                [
                    "Call",
                    "Calls/s",
                    "x peer",
                    "Median, ms",
                    "Peer's / ours",
                    "p99, ms",
                    "Of peer's",
                ],
                [_row(name, ours, results[0]) for name, ours in zip(calls, results, strict=True)],
            )


def _row(name: str, ours: Latencies, theirs: Latencies) -> list[str]:
    return [
        name,
        f"{ours.rate:,.0f}",
        f"{ours.rate / theirs.rate:.1f}",
        f"{ours.ms(50):.2f}",
        f"{theirs.ms(50) / ours.ms(50):.2f}",
        f"{ours.ms(99):.1f}",
        f"{ours.ms(99) / theirs.ms(99):.2f}",
    ]
