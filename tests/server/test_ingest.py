"""The stream of an add, as a client in any language may send it."""

import threading

import numpy as np
import pytest
from grpc import StatusCode

from facebits import Gallery
from facebits_core import limits
from facebits_core.errors import InputError, LimitError
from facebits_core.results import Face
from facebits_proto import pb
from tests.serving import add_request, failure_of, numbered, random_codes

CODES = random_codes(2)
FIRST = add_request(["a"], CODES[:1])
COMMIT = pb.AddFacesRequest(commit=True)


def test_messages_may_differ_in_their_columns_and_the_commit_may_come_alone(stub, people):
    second = add_request(["b"], CODES[1:], subjects=["Bo"], metadata_json=['{"n": 1}'])
    stream = [pb.AddFacesRequest(gallery={"name": "people"}), FIRST, second]
    assert stub.AddFaces(iter([*stream, add_request(["c"], CODES[:1]), COMMIT])).added == 3
    assert people.faces(["a", "b", "c"]) == [
        Face("a", None, {}, None),
        Face("b", "Bo", {"n": 1}, None),
        Face("c", None, {}, None),
    ]


def test_a_stream_that_ends_without_a_commit_adds_nothing(stub, people):
    assert failure_of(lambda: stub.AddFaces(iter([FIRST]))).code() == StatusCode.ABORTED
    assert len(people) == 0


@pytest.mark.parametrize("breaks", ["call", "connection"])
def test_a_stream_that_breaks_adds_nothing(root, server, channel, stub, people, breaks):
    sent, broken = threading.Event(), threading.Event()

    def stream():
        # More than flow control lets through unread, so the server has begun on it.
        for start in range(0, 200_000, 20_000):
            yield add_request(numbered(start + 20_000)[start:], np.zeros((20_000, 128), np.uint8))
        sent.set()
        broken.wait()
        yield COMMIT

    call = stub.AddFaces.future(stream())
    assert sent.wait(30)
    call.cancel() if breaks == "call" else channel.close()
    broken.set()
    server.stop()  # which waits for the call
    with Gallery.open(root / "people") as gallery:
        assert len(gallery) == 0


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ([add_request(["b", "c"], CODES[:1]), add_request(["d"], CODES)], "2 ids but 1 faces"),
        ([add_request(["b"], CODES[:1, :64])], "one form and width"),
        ([pb.AddFacesRequest(ids=["b"], faces={"images": {"photos": [{}]}})], "one form"),
        ([pb.AddFacesRequest(ids=["b"])], "Give the faces"),
        ([pb.AddFacesRequest(subjects=["Ann"])], "Give the faces"),
        ([add_request(["b", "c"], CODES, subjects=["Bo"])], "2 ids but 1 subjects"),
        ([add_request(["b"], CODES[:1], metadata_json=["[1]"])], "JSON object"),
        ([add_request(["b"], CODES[:1], metadata_json=["[" * 9999])], "JSON object"),
        ([add_request(["b"], CODES[:1], metadata_json=['{"x": NaN}'])], "JSON"),
        ([add_request(["b", "c"], CODES, metadata_json=["{},{}"])], "JSON object"),
        ([add_request([""], CODES[:1])], "empty"),
        ([COMMIT], "Only the last"),
    ],
)
def test_a_malformed_stream_is_refused_whole(stub, people, rest, reason):
    failure = failure_of(lambda: stub.AddFaces(iter([FIRST, *rest, COMMIT])))
    assert failure.code() == StatusCode.INVALID_ARGUMENT
    assert reason in failure.details()
    assert len(people) == 0


def test_an_add_past_its_limit_is_refused(people, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ADD_BYTES", 3_000_000)
    with pytest.raises(LimitError, match=r"3,000,000 bytes \(FACEBITS_MAX_ADD_BYTES"):
        people.add(numbered(100_000), codes=random_codes(100_000))
    assert people.add(numbered(20_000), codes=random_codes(20_000)).new == 20_000


def test_a_long_add_is_checked_in_blocks_and_a_fault_is_named_by_its_place_among_all(
    stub, people, monkeypatch
):
    monkeypatch.setattr("facebits_client.upload._BLOCK", 2)
    ids, codes = numbered(7), random_codes(7)
    good = {"subjects": [None, None, "a", *"bcd", None], "metadata": [None] * 5 + [{"n": 1}, None]}
    for column, values in [("ids", ids), *good.items()]:
        with pytest.raises(InputError, match=rf"{column}\[4\]"):
            people.add(codes=codes, **{"ids": ids, column: [*values[:4], 3, *values[5:]]})
    with pytest.raises(InputError, match="more than once"):
        people.add([*ids[:6], ids[0]], codes=codes)
    for name, bad in (
        ("ids", add_request(["a\0b"], codes[:1])),
        (
            "metadata",
            add_request(["a"], codes[:1], metadata_json=['{"n": NaN}']),
        ),
    ):
        stream = iter([add_request(ids, codes), bad])
        assert f"{name}[7]" in failure_of(lambda stream=stream: stub.AddFaces(stream)).details()
    assert len(people) == 0

    people.add(ids, codes=codes, **good)
    faces = people.faces(ids)
    assert [face.subject for face in faces] == good["subjects"]
    assert [face.metadata or None for face in faces] == good["metadata"]
    assert np.array_equal(people.codes(ids), codes)
