"""Real servers for tests, and the faces to fill them with."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest

from facebits_proto import pb
from facebits_proto.arrays import pack

FACEBITS = Path(sys.executable).with_name("facebits")
FREE_PORT = "127.0.0.1:0"


def random_codes(count, bits=1024, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, bits // 8), dtype=np.uint8)


def numbered(count):
    return [f"face-{number}" for number in range(count)]


def plain_channel(address):
    """A channel with gRPC's default limits, as a client in any other language would have."""
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


@contextmanager
def serve_command(root, *options):
    """Yields the process of `facebits serve` and the address that it printed."""
    command = [FACEBITS, "serve", root, "--listen", FREE_PORT, *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            line = run.stdout.readline()
            assert line.startswith("Serving"), run.stderr.read()
            yield run, line.split()[-1]
        finally:
            run.kill()


def add_request(ids, codes, **fields):
    request = pb.AddFacesRequest(gallery={"name": "people"}, ids=ids, **fields)
    pack(codes, request.faces.codes)
    return request


def failure_of(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value
