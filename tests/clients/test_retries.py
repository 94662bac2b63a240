"""The client when the server is busy, slow, cut off or restarted."""

import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from facebits import Client, Gallery, Key
from facebits_core import limits
from facebits_core.errors import BusyError, QuotaError, StateError, UnavailableError, WrongKeyError
from facebits_core.results import Added
from facebits_proto.addresses import Address
from facebits_server.administration import set_quotas
from facebits_server.server import Server
from tests.serving import FREE_PORT, numbered, random_codes
from tests.tenancy import add_tenant

CODES = random_codes(3, seed=1)
LONG = 120  # seconds; no test waits that long unless it fails


class Relay:
    """A network between a client and the test's server, which can be cut."""

    def __init__(self, address):
        self._server, self._sockets = Address.parse(address), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._server)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                sink.sendall(piece)


@pytest.fixture
def relayed(root):
    with ExitStack() as stack:
        relay = Relay(stack.enter_context(Server(root, FREE_PORT)).address)
        stack.callback(relay.close)
        yield (
            relay,
            stack.enter_context(Client(relay.address, retry_seconds=LONG)).gallery("people"),
        )


@pytest.mark.parametrize(
    ("name", "write", "answer"),
    [
        ("add", lambda g: g.add(["face-0", "x", "y"], codes=CODES), Added(2, 1)),
        ("enrol", lambda g: g.enrol(["x", "y", "z"], codes=CODES), Added(3, 0)),
        ("remove", lambda g: g.remove(numbered(3)), 3),
        ("rename_subject", lambda g: g.rename_subject("face-0", "Ann"), 1),
        ("rotate_key", lambda g: g.rotate_key(Key.generate()) or len(g.codes("face-0")), 1),
    ],
)
def test_a_write_whose_answer_is_lost_is_made_once(relayed, monkeypatch, name, write, answer):
    (relay, gallery), method, made = relayed, getattr(Gallery, name), []

    def then_cut(*given, **named):
        made.append(method(*given, **named))
        relay.cut()
        return made[-1]

    monkeypatch.setattr(Gallery, name, then_cut)
    assert write(gallery) == answer
    assert len(made) == 1


def test_a_write_that_is_cut_off_before_its_commit_is_made_again(relayed, stall):
    (relay, gallery), add = relayed, stall("add")
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(gallery.add, ["x", "y", "z"], codes=CODES)
        assert add.begun.wait(LONG)
        relay.cut()
        assert add.stopped.wait(LONG)
        add.go.set()
        assert adding.result() == Added(3, 0)


def test_a_refusal_after_a_lost_answer_does_not_claim_that_nothing_was_done(root, monkeypatch):
    token, add = add_tenant(root.with_name("shared"), "acme"), Gallery.add
    with (
        Server(root.with_name("shared"), FREE_PORT) as server,
        closing(Relay(server.address)) as relay,
    ):

        def fill_the_quota_and_cut(*given, **named):
            added = add(*given, **named)
            set_quotas(root.with_name("shared"), "acme", {"disk_bytes": 1})
            relay.cut()
            return added

        monkeypatch.setattr(Gallery, "add", fill_the_quota_and_cut)
        client = Client(relay.address, token=token, retry_seconds=LONG)
        with client, pytest.raises(QuotaError, match="an earlier try broke off"):
            client.create_gallery("people").add("x", codes=CODES[0])


def test_a_backup_that_breaks_off_starts_again_unless_it_goes_to_a_stream(
    relayed, tmp_path, monkeypatch
):
    (relay, gallery), pieces = relayed, []
    gallery.add(numbered(100_000), codes=random_codes(100_000))  # more than the network buffers
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 1 << 18)

    def cut_at_first(progress):
        pieces.append(progress.done)
        if len(pieces) == 1:
            relay.cut()

    assert gallery.backup(tmp_path / "backup", progress=cut_at_first) == 100_000
    assert Gallery.check_backup(tmp_path / "backup") == 100_000
    assert pieces.count(pieces[0]) == 2
    pieces.clear()
    with pytest.raises(UnavailableError, match="broke off"):
        gallery.backup(io.BytesIO(), progress=cut_at_first)


def test_a_busy_server_is_tried_again_but_not_for_ever(root, monkeypatch):
    refusals, ids = [], Gallery.ids

    def busy_twice(*given, **named):
        refusals.append(1)
        if len(refusals) % 3:
            raise BusyError("Busy.")
        return ids(*given, **named)

    monkeypatch.setattr(Gallery, "ids", busy_twice)
    with Server(root, FREE_PORT) as server:
        with Client(server.address, retry_seconds=LONG) as client:
            assert client.gallery("people").ids() == numbered(4)
        with Client(server.address, retry_seconds=0) as client, pytest.raises(BusyError):
            client.gallery("people").ids()
    assert len(refusals) == 4


def test_a_timeout_ends_the_call_and_the_work(root, stall):
    ids = stall("ids")
    with Server(root, FREE_PORT) as server, Client(server.address, timeout=LONG) as client:
        gallery = client.gallery("people")
        client._connection._timeout = 0.3  # only now, so that connecting cannot use it up
        with pytest.raises(UnavailableError, match="within the timeout"):
            gallery.ids()
    assert ids.stopped.is_set() == ids.begun.is_set()


def test_closing_the_client_ends_a_call_under_way(root, stall):
    ids = stall("ids")
    with Server(root, FREE_PORT) as server, ThreadPoolExecutor(1) as pool:
        with Client(server.address) as client:
            listing = pool.submit(client.gallery("people").ids)
            assert ids.begun.wait(LONG)
        assert isinstance(listing.exception(LONG), StateError)


def test_a_keyed_job_outlasts_a_restart_and_only_its_caller_has_the_key(root, stall):
    with Gallery.open(root / "people") as local:
        local.rotate_key(key := Key.generate())
    cluster = stall("cluster")
    with ExitStack() as stack:
        server = stack.enter_context(Server(root, FREE_PORT))
        client = stack.enter_context(Client(server.address, retry_seconds=LONG))
        gallery, seen = client.gallery("people", key), threading.Event()
        waiting = stack.enter_context(ThreadPoolExecutor(1)).submit(
            gallery.cluster, progress=lambda _: seen.set()
        )
        stack.callback(cluster.go.set)
        assert seen.wait(LONG)
        unattended = gallery.start_cluster()
        server.stop()
        cluster.go.set()
        stack.enter_context(Server(root, server.address))
        assert (waiting.result(LONG).ids, waiting.result().rescored) == (numbered(4), True)

        job = client.job(unattended.id)
        assert job.status().state == "waiting_for_key"
        with pytest.raises(WrongKeyError, match="Resume the job"):
            job.result()
        with pytest.raises(WrongKeyError):
            job.resume(Key.generate())
        job.resume(key)
        assert job.result().rescored


def test_interrupting_a_plain_call_stops_its_job_and_interrupting_a_wait_does_not(root, stall):
    def interrupt(progress):
        assert progress == ("Stalling", 1, 2)
        raise KeyboardInterrupt

    check = stall("check")
    with Server(root, FREE_PORT) as server, Client(server.address) as client:
        gallery = client.gallery("people")
        with pytest.raises(KeyboardInterrupt):
            gallery.check(progress=interrupt)
        assert check.stopped.wait(LONG)
        job = gallery.start_check()
        with pytest.raises(KeyboardInterrupt):
            job.wait(progress=interrupt)
        assert job.status().state == "running"
        assert job.cancel().state == "cancelled"
        with pytest.raises(StateError, match="cancelled"):
            job.result()
        assert [each.id for each in client.jobs()] == [job.id]
