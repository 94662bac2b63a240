"""Seeded malformed requests to every method of the schema. FACEBITS_TEST_ROUNDS makes more."""

import logging
import math
import os
import random

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field

from facebits import Client, Embedder, Gallery
from facebits_proto import brief, pb
from facebits_server.server import Server
from tests.server.test_isolation import CODES, IDS, METHODS, SUBJECTS, request_for
from tests.serving import FREE_PORT, plain_channel

ROUNDS = int(os.environ.get("FACEBITS_TEST_ROUNDS", "25"))
CLEAN = {"INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED"}
CLEAN |= {"FAILED_PRECONDITION", "ABORTED"}

_WHOLE = [0, 1, 2, 3, 8, 128, 1024, 10_001, 2**31 - 1]
_SIGNED = [*_WHOLE, -1, -(2**31)]
_REAL = [0, 1, -1, 0.5, 1e-45, 1 - 1e-16, 3e38, math.nan, math.inf, -math.inf]
_JSON = ["{", "{}", "[]", "null", "{},{}", '{"a": NaN}', '{"\\ud800": 1}', "[" * 5000]
_WORDS = ["exact", "sieve", "ivf", "hnsw", "auto", "dbscan", "same-person", "sface", "0" * 16]
VALUES = {
    Field.CPPTYPE_BOOL: [False, True],
    Field.CPPTYPE_UINT32: [*_WHOLE, 2**32 - 1],
    Field.CPPTYPE_UINT64: [*_WHOLE, 2**32, 2**63, 2**64 - 1],
    Field.CPPTYPE_INT32: _SIGNED,
    Field.CPPTYPE_ENUM: _SIGNED,
    Field.CPPTYPE_INT64: [*_SIGNED, 2**32, 2**63 - 1, -(2**63)],
    Field.CPPTYPE_FLOAT: _REAL,
    Field.CPPTYPE_DOUBLE: [*_REAL, 5e-324, 1e308],
    Field.CPPTYPE_STRING: [
        *["", " ", "\0", "a\0b", "\n", "..", "a/b", "%s{}", "é😀", "x" * 2000, "fuzzed"],
        *[*IDS[:2], SUBJECTS[0], *_JSON, *_WORDS],
    ],
}


def value_for(field, chance):
    if field.type != Field.TYPE_BYTES:
        return chance.choice(VALUES[field.cpp_type])
    size = chance.choice([0, 1, 3, 31, 32, 64, 128, 512, 1024])
    start = chance.choice([b"", b"", b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"])
    return (start + chance.choice([chance.randbytes(size), bytes(size), b"\xff" * size]))[:size]


def spoil(message, chance):
    """Change one field, at any depth. A gallery's name is mostly spared, so that calls get far."""
    fields = message.DESCRIPTOR.fields
    weights = [0.2 if field.name == "gallery" else 1 for field in fields]
    for field in chance.choices(fields, weights) if fields else ():
        if chance.random() < 0.1:
            message.ClearField(field.name)
        elif field.message_type:
            inner = getattr(message, field.name)
            inner = inner.add() if field.is_repeated else inner
            inner.SetInParent()
            if field.message_type.name == "Array" and chance.random() < 0.7:
                make_sound_array(inner, chance)
            else:
                for _ in range(chance.randrange(3)):
                    spoil(inner, chance)
        elif field.is_repeated:
            values = [value_for(field, chance) for _ in range(chance.choice([1, 1, 2, 3]))]
            getattr(message, field.name)[:] = values
        else:
            setattr(message, field.name, value_for(field, chance))


def make_sound_array(array, chance):
    """Its size fits its shape, so that only the rest can be wrong."""
    array.shape[:] = chance.choice([(1, 128), (1, 128), (2, 128), (0, 128), (0, 0), (1, 8), (1,)])
    size = math.prod(array.shape) * chance.choice([1, 4, 8])
    array.data = chance.choice([chance.randbytes(size), bytes(size), b"\xff" * size])


def messages_for(method, job, chance):
    request = request_for(method, "fuzzed", job)
    for _ in range(chance.choice([1, 1, 2, 4])):
        spoil(request, chance)
    wire = bytearray(request.SerializeToString())
    match chance.randrange(16):
        case 0:
            del wire[chance.randrange(len(wire) + 1) :]
        case 1 if wire:
            wire[chance.randrange(len(wire))] = chance.randrange(256)
        case 2:
            wire += chance.randbytes(8)
        case 3:
            return []
        case 4:
            other = type(request)()
            spoil(other, chance)
            return chance.sample([bytes(wire), other.SerializeToString()], 2)
    return [bytes(wire)]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("malformed")
    with Server(root, FREE_PORT, models=root / ".no-models") as server:
        with Client(server.address) as client, plain_channel(server.address) as channel:
            client.create_gallery("bystander").add(IDS, codes=CODES)
            yield root, client, channel
        assert not server.admission.held()


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_malformed_requests_get_an_answer_or_a_clean_refusal(served, method, caplog, request):
    (root, client, channel), chance = served, random.Random(method.name)
    gallery = client.create_gallery("fuzzed", Embedder.default())

    @request.addfinalizer
    def delete_galleries():
        for name in set(client.galleries()) - {"bystander"}:
            client.delete_gallery(name)

    gallery.add(IDS, codes=CODES, subjects=SUBJECTS)
    job = gallery.start_cluster().wait().id if "Job" in method.name else ""
    call, refused = channel.stream_stream(f"/{pb.SERVICE.full_name}/{method.name}"), 0
    for _ in range(ROUNDS):
        messages = messages_for(method, job, chance)
        answers = call(iter(messages), 120, [brief.HEADER] * chance.randrange(2))
        try:
            parts = list(answers)
        except grpc.RpcError:
            refused += 1
            kind = dict(answers.trailing_metadata()).get("facebits-error")
            about = messages, answers.details()
            assert answers.code().name in CLEAN or "face model" in answers.details(), about
            assert kind not in (None, "FacebitsError"), about
            assert str(root) not in answers.details(), about
        else:
            if method.name == "StartJob":
                client.job(pb.StartJobResponse.FromString(parts[0]).job_id).wait()
    assert refused
    logged = [vars(record) for record in caplog.records if record.levelno >= logging.ERROR]
    assert not [record for record in logged if "model" not in record.get("reason", "")]
    assert client.gallery("bystander").ids() == IDS
    for name in client.galleries():
        with Gallery.open(root / name) as survivor:
            survivor.check()
