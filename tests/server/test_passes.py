"""Calls that share a pass. The first pass is held up until the others wait behind it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc
import numpy as np
import pytest

from facebits import Client, Embedder, Filter, Gallery, Key
from facebits.synthetic import Population
from facebits_core import errors, limits
from facebits_indexer import operations
from facebits_proto import brief, pb
from facebits_proto.arrays import pack
from tests import photos
from tests.serving import failure_of, numbered, random_codes
from tests.tenancy import add_tenant, eventually

KEY = Key(bytes(range(32)))
_PEOPLE = Population(50)
FACES, PROBES = _PEOPLE.faces(np.arange(200) % 40), _PEOPLE.faces(np.arange(34, 46))


@pytest.fixture
def staff(client):
    gallery = client.create_gallery("staff", Embedder.default(), KEY)
    subjects = [f"person-{n % 40}" for n in range(200)]
    gallery.add(numbered(200), embeddings=FACES, subjects=subjects)
    return gallery


@pytest.fixture
def crowding(server, monkeypatch):
    """`with crowding(first) as join`: each `join(call)` waits for the pass after `first`'s."""
    probes, begun, go, sizes = operations.probes, threading.Event(), threading.Event(), []

    def held_up(handle, faces, rescore):
        if not begun.is_set():
            begun.set()
            assert go.wait(60)
        else:
            sizes.append(len(faces.rows))
        return probes(handle, faces, rescore)

    def waiting():
        return sum(map(len, list(server.passes._waiting.values())))

    @contextmanager
    def crowd(first):
        def join(call):
            before, future = waiting(), pool.submit(call)
            eventually(lambda: future.done() or waiting() > before)
            return future

        monkeypatch.setattr(operations, "probes", held_up)
        with ThreadPoolExecutor(20) as pool:
            pool.submit(first)
            assert begun.wait(60)
            try:
                yield join, sizes
            finally:
                go.set()
        eventually(lambda: not server.passes._waiting)

    return crowd


def plain(answer):
    fields = [getattr(answer, name) for name in answer.__slots__]
    return [
        [np.asarray(row).tolist() for row in field] if name == "distances" else field
        for name, field in zip(answer.__slots__, fields, strict=True)
    ]


@pytest.mark.parametrize(
    ("method", "options"),
    [("search", {"k": 3}), ("range_search", {"radius": 380}), ("identify", {})],
)
def test_calls_that_wait_go_in_one_pass_and_get_what_they_would_alone(
    root, staff, crowding, method, options
):
    asks = [PROBES[0:1], PROBES[1:4], PROBES[4:5], PROBES[5:12]]
    with Gallery.open(root / "staff", KEY) as local:
        expected = [plain(getattr(local, method)(embeddings=ask, **options)) for ask in asks]
    calls = [partial(getattr(staff, method), embeddings=ask, **options) for ask in asks]
    with crowding(calls[0]) as (join, sizes):
        answers = list(map(join, calls))
    assert sizes == [12]
    assert [plain(answer.result()) for answer in answers] == expected


def test_a_call_sees_what_was_written_before_it_though_a_pass_was_under_way(staff, crowding):
    search = partial(staff.search, embeddings=PROBES[11], k=1)
    with crowding(search) as (join, _):
        staff.add("late", embeddings=PROBES[11])
        answer = join(search)
    assert answer.result().ids == [["late"]]


def search_request(embedding, key=KEY):
    request = pb.SearchRequest(gallery={"name": "staff", "key": key.secret}, k=10, method="exact")
    pack(np.atleast_2d(embedding), request.probes.embeddings)
    return request


def test_one_callers_bad_probe_key_or_leaving_costs_the_others_nothing(
    server, stub, staff, crowding
):
    good = [partial(staff.search, embeddings=probe) for probe in PROBES[:3]]
    expected = [call().ids for call in good]
    bad = {
        search_request(PROBES[0] * np.nan).SerializeToString(): "NaN",
        search_request(PROBES[0] * 0).SerializeToString(): "zero",
        search_request(PROBES[0, :64]).SerializeToString(): "64 columns",
        search_request(PROBES[0], Key.generate()).SerializeToString(): "has the key",
    }
    with crowding(good[0]) as (join, sizes):
        leaver = stub.Search(search_request(PROBES[5]))  # who is first in line, and so must lead
        eventually(lambda: any(server.passes._waiting.values()))
        answers = list(map(join, good))
        for request, why in bad.items():
            assert (
                why in failure_of(stub.Search(pb.SearchRequest.FromString(request)).next).details()
            )
        leaver.cancel()
        eventually(lambda: not all(v.call.context.is_active() for v in [*server.admission.visits]))
        sizes.clear()
    assert sizes == [3]
    assert [answer.result().ids for answer in answers] == expected


def test_a_pass_that_is_past_a_limit_only_together_is_made_apart(staff, crowding, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MATCHES", 250)
    one, two = (partial(staff.range_search, embeddings=PROBES[:n], radius=1024) for n in (1, 2))
    with crowding(one) as (join, _):
        answers = [join(one), join(two), join(one)]
    assert [len(answers[n].result().ids[0]) for n in (0, 2)] == [200, 200]
    assert isinstance(answers[1].exception(), errors.LimitError)


def test_calls_that_ask_differently_never_share(client, staff, crowding):
    search = partial(staff.search, embeddings=PROBES[0])
    others = [
        partial(search, k=3),
        partial(search, among=Filter(subjects="person-1")),
        partial(staff.search, codes=random_codes(1)),
        partial(staff.identify, embeddings=PROBES[0]),
        partial(client.gallery("staff").search, embeddings=PROBES[0]),  # with no key
    ]
    with crowding(search) as (join, _):
        answers = list(map(join, others))
        assert all(answer.done() for answer in answers)
    assert isinstance(answers[-1].exception(), errors.WrongKeyError)


def test_tenants_never_share(root, server, crowding):
    tokens = [add_tenant(root, name) for name in ("acme", "rival")]
    with Client(server.address, token=tokens[0]) as a, Client(server.address, token=tokens[1]) as b:
        galleries = a.create_gallery("people"), b.create_gallery("people")
        galleries[1].add("own", codes=random_codes(1))
        first, second = (partial(each.search, codes=random_codes(1)) for each in galleries)
        with crowding(first) as (join, _):
            assert join(second).result(0).ids == [["own"]]


def test_photos_share_a_pass_once_they_are_embedded(models, client, crowding, monkeypatch):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    people, files = client.create_gallery("people"), [photos.collins(), photos.hopper()]
    files = list(map(photos.file_bytes, [*files, photos.faceless()]))
    people.add(["collins", "hopper"], images=files[:2])
    calls = [partial(people.identify, images=file) for file in files]
    with crowding(calls[0]) as (join, sizes):
        answers = list(map(join, calls))
    assert sizes == [2]
    assert [answer.result().subjects for answer in answers[:2]] == [["collins"], ["hopper"]]
    assert isinstance(answers[2].exception(), errors.PhotoError)


def test_an_answer_in_one_message_is_the_same_and_is_bounded(stub, staff, monkeypatch):
    monkeypatch.setattr("facebits_proto.parts._STREAMED_BYTES", 1000)
    request = search_request(PROBES)
    first, *rest = stub.Search(request)
    assert rest
    for part in rest:
        first.MergeFrom(part)
    assert list(stub.Search(request, metadata=[brief.HEADER])) == [first]
    monkeypatch.setattr(brief, "MAX_BYTES", first.ByteSize() // 2)
    failure = failure_of(stub.Search(request, metadata=[brief.HEADER]).next)
    assert failure.code() == grpc.StatusCode.INVALID_ARGUMENT
