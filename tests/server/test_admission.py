"""Overload, deadlines and clients that stall. An add that sends no commit holds a place."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import grpc
import pytest

from facebits import Client, Gallery
from facebits_core import errors, progress
from facebits_indexer import scan
from facebits_indexer.store.folder import Folder
from facebits_proto import pb
from facebits_proto.arrays import pack
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_server import intake, turns, watchdog
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.serving import (
    FREE_PORT,
    add_request,
    failure_of,
    numbered,
    plain_channel,
    random_codes,
)
from tests.tenancy import add_tenant, bearer, eventually

MIB = 1 << 20
BUSY = grpc.StatusCode.RESOURCE_EXHAUSTED


@contextmanager
def serving(root, token=None, **settings):
    with (
        Server(root, FREE_PORT, Settings(**settings), threads=2) as server,
        Client(server.address, token=token, retry_seconds=0) as client,
        plain_channel(server.address) as channel,
        ExitStack() as stack,
    ):
        stub, people = GalleryServiceStub(channel), client.create_gallery("people")
        people.add(numbered(2000), codes=random_codes(2000))
        go = threading.Event()
        stack.callback(go.set)

        def open_add(faces=1):
            def requests():
                yield add_request([f"new-{n}" for n in range(faces)], random_codes(faces))
                go.wait()
                yield pb.AddFacesRequest(commit=True)

            before = server.admission.held()
            call = stub.AddFaces.future(requests(), metadata=token and bearer(token))
            eventually(lambda: call.done() or server.admission.held() > before)
            return call

        eventually(lambda: not server.admission.visits)
        yield SimpleNamespace(server=server, stub=stub, people=people, open_add=open_add, go=go)


def search_request(probes, k):
    request = pb.SearchRequest(gallery={"name": "people"}, k=k)
    pack(random_codes(probes), request.probes.codes)
    return request


def test_calls_past_the_limit_are_refused_and_one_tenant_cannot_take_every_place(root):
    mine, theirs = add_tenant(root, "acme"), add_tenant(root, "rival")
    with serving(root, mine, max_calls=8) as s, Client(s.server.address, token=theirs) as rival:
        adds = [s.open_add() for _ in range(7)]
        assert [add.done() for add in adds] == [False] * 6 + [True]
        assert adds[-1].code() == BUSY
        assert rival.galleries() == []
        s.go.set()
        assert sum(add.result().added for add in adds[:6]) == 1
        assert len(s.people) == 2001


def test_large_messages_and_answers_share_a_budget_that_small_calls_and_the_largest_ignore(root):
    with serving(root, call_memory=2) as s:
        assert s.people.search(codes=random_codes(20), k=2000).distances.shape == (20, 2000)
        largest, second, third = s.open_add(8000), s.open_add(3000), s.open_add(3000)
        assert (largest.done(), second.done(), third.code()) == (False, False, BUSY)
        for ask in s.people.search, s.people.identify:
            with pytest.raises(errors.BusyError, match="memory"):
                ask(codes=random_codes(20), k=2000)
        with pytest.raises(errors.BusyError, match="memory"):
            s.people.faces(numbered(2000) * 2)
        assert s.people.search(codes=random_codes(1), k=1).ids == [["face-0"]]
        s.go.set()
        assert largest.result().added + second.result().added == 8000
        eventually(lambda: s.server.admission.held() == 0)


def test_a_client_that_stops_sending_or_taking_loses_its_place(root, monkeypatch):
    monkeypatch.setattr("facebits_proto.parts._STREAMED_BYTES", 100_000)
    monkeypatch.setattr(watchdog.Watchdog, "tick", ticks := Ticks(watchdog.Watchdog.tick))
    with serving(root, stall=1) as s:
        s.people.add([f"{n:01000}" for n in range(1000)], codes=random_codes(1000, seed=1))
        add, search = s.open_add(), s.stub.Search(search_request(40, 3000))
        next(search)
        eventually(lambda: ticks.run(30) or not s.server.admission.visits)
        assert (add.code(), add.details()) == (
            grpc.StatusCode.DEADLINE_EXCEEDED,
            "The client did not send the next message within 1 s.",
        )
        failure_of(lambda: list(search))
        assert "new-0" not in s.people


def test_a_crowd_of_messages_on_their_way_is_thinned_out_once_memory_grows(root, monkeypatch):
    size = SimpleNamespace(rss=500 * MIB)
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: size)
    monkeypatch.setattr(watchdog.Watchdog, "tick", ticks := Ticks(watchdog.Watchdog.tick))
    monkeypatch.setattr(intake, "_AT_ONCE", 6)
    with serving(root, call_memory=100) as s:
        adds = [s.open_add() for _ in range(6)]
        eventually(lambda: all(visit.reading for visit in [*s.server.admission.visits]))
        ticks.run(3)
        size.rss += 49 * MIB
        ticks.run(3)
        assert all(visit.call.context.is_active() for visit in [*s.server.admission.visits])
        size.rss += 2 * MIB
        ticks.run(1)
        assert [add.code() for add in adds[4:]] == [BUSY] * 2
        s.go.set()
        assert [add.code() for add in adds[:4]] == [grpc.StatusCode.OK] * 4


def test_few_messages_are_asked_for_at_once_unless_they_take_no_memory(root, monkeypatch):
    size = SimpleNamespace(rss=500 * MIB)
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: size)
    monkeypatch.setattr(watchdog.Watchdog, "tick", ticks := Ticks(watchdog.Watchdog.tick))
    monkeypatch.setattr(intake, "_AT_ONCE", 1)
    with serving(root) as s:
        monkeypatch.setattr(intake, "_LONGEST_WAIT", 0)
        first = s.open_add()
        eventually(lambda: all(visit.reading for visit in [*s.server.admission.visits]))
        for _ in range(3):
            size.rss += 20 * MIB
            ticks.run(1)
        assert s.open_add().details() == intake.TOO_MANY
        assert len(s.people) == 2000  # adds have a lane of their own
        ticks.run(1)
        assert s.people.add("other", codes=random_codes(1)).new == 1
        s.go.set()
        assert first.result().added == 1


class Ticks:
    """Takes the place of the watchdog's `tick`, so that only the test moves its clock."""

    def __init__(self, tick):
        self._tick = tick

    def __get__(self, dog, _):
        self._dog = dog
        return lambda: None

    def run(self, ticks):
        for _ in range(ticks):
            self._tick(self._dog)


def test_a_scan_stops_once_nobody_waits_for_it(root, monkeypatch, caplog):
    sweep, sweeps, begun, go = scan.sweep, [], threading.Event(), threading.Event()

    def held_up(*arguments):
        sweeps.append(1)
        begun.set()
        assert go.wait(60)
        return sweep(*arguments)

    with serving(root) as s:
        monkeypatch.setattr(scan, "sweep", held_up)
        call = s.stub.Search(search_request(5000, 1))
        assert begun.wait(60)
        call.cancel()
        [visit] = s.server.admission.visits
        eventually(lambda: not visit.call.context.is_active())
        go.set()
        eventually(lambda: not s.server.admission.visits)
    assert len(sweeps) <= 2  # of 20
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_write_whose_deadline_passes_while_it_waits_is_not_made(root):
    with serving(root) as s:
        with Folder(root / "people").locked():
            request = pb.RemoveFacesRequest(gallery={"name": "people"}, ids=["face-0"])
            failure = failure_of(lambda: s.stub.RemoveFaces(request, timeout=0.1))
            assert failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED
            visits = s.server.admission.visits
            eventually(lambda: not any(visit.call.context.is_active() for visit in [*visits]))
        eventually(lambda: not visits)
        assert "face-0" in s.people


def test_loading_a_gallery_is_not_given_up_with_the_call_that_began_it(tmp_path, monkeypatch):
    """Or calls with short deadlines would each begin it anew, and none ever be answered."""
    monkeypatch.setattr("facebits_indexer.mirror._ROWS_A_JOB", 512)
    with Gallery.create(tmp_path / "people") as gallery:
        gallery.add(numbered(2000), codes=random_codes(2000))
        with progress.watching(check=pytest.fail):
            assert gallery.identify(codes=random_codes(1)).subjects == ["face-0"]


def test_heavy_calls_take_turns_in_order_and_a_slow_line_refuses(monkeypatch):
    monkeypatch.setattr(turns, "_LONGEST_WAIT", 600)
    line, order = turns.Turns(2), []

    def take(name, number):
        with line.taking(name):
            order.append(number)

    with ThreadPoolExecutor(3) as pool, line.taking("a"):
        with line.taking("a"):
            for number in range(3):
                pool.submit(take, "a", number)
                eventually(lambda number=number: len(line._lines["a"]) == 3 + number)
            take("b", "another line")
        eventually(lambda: len(order) == 4)
        assert order == ["another line", 0, 1, 2]
        monkeypatch.setattr(turns, "_LONGEST_WAIT", 0)
        with line.taking("a"), pytest.raises(errors.BusyError):
            take("a", "too late")
    assert not line._lines
