"""Tenants come, change and go while a server runs."""

import os
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
import pytest

from facebits import Client, FacebitsError, Gallery, Key
from facebits_core.errors import (
    BusyError,
    InputError,
    QuotaError,
    StateError,
    StorageError,
    TokenError,
    WrongKeyError,
)
from facebits_core.progress import watching
from facebits_indexer import coding
from facebits_proto import pb
from facebits_server import key_files
from facebits_server.administration import (
    issue_token,
    registry_of,
    remove_tenant,
    revoke_token,
    set_key,
    set_quotas,
)
from facebits_server.rates import RateLimit
from tests.serving import add_request, failure_of, numbered, random_codes
from tests.tenancy import add_tenant, all_bytes, bearer, eventually

CODES = random_codes(40)


@pytest.fixture
def connect(server):
    clients = []
    yield lambda token: clients.append(Client(server.address, token=token)) or clients[-1]
    for client in clients:
        client.close()


def open_upload(server, stub, token):
    """An add that the server has begun on. Put None to let it end."""
    messages = queue.Queue()
    messages.put(add_request(["late"], CODES[:1]))
    adding = stub.AddFaces.future(iter(messages.get, None), metadata=bearer(token))
    eventually(lambda: any(tenant.calls for tenant in server.tenants.served()))
    return adding, messages


def test_the_first_tenant_closes_the_server_and_removing_the_last_does_not_open_it(
    root, client, connect
):
    client.create_gallery("people")
    with pytest.raises(TokenError, match="no tenants"):
        connect("facebits_made_up").galleries()
    acme = connect(add_tenant(root, "acme"))
    assert acme.galleries() == []
    for step in (
        lambda: None,
        lambda: remove_tenant(root, "acme"),
        (root / ".tenants.json").unlink,
    ):
        step()
        with pytest.raises(TokenError):
            client.galleries()


def test_a_damaged_registry_refuses_everyone_until_it_is_mended(root, client, connect):
    acme = connect(add_tenant(root, "acme"))
    acme.create_gallery("people")
    whole = (root / ".tenants.json").read_bytes()
    for damaged in (b"", whole[:-5], b"[]", whole.replace(b'"admin"', b'"root"')):
        (root / ".tenants.json").write_bytes(damaged)
        for caller in (acme, client):
            with pytest.raises(StorageError, match="cannot read or write its files"):
                caller.galleries()
    (root / ".tenants.json").write_bytes(whole)
    assert acme.galleries() == ["people"]


def test_revoking_ends_a_tokens_calls_and_no_others(root, server, stub, connect):
    admin, writer = add_tenant(root, "acme"), issue_token(root, "acme", "write")
    people = connect(admin).create_gallery("people")
    adding, messages = open_upload(server, stub, writer)
    revoke_token(root, "acme", writer)
    with pytest.raises(TokenError):
        connect(writer).galleries()
    messages.put(pb.AddFacesRequest(commit=True))
    messages.put(None)
    assert adding.code() == grpc.StatusCode.CANCELLED
    assert len(people) == 0
    assert admin.encode() not in all_bytes(root)


def test_removing_a_tenant_in_use_leaves_nothing_of_it(root, server, stub, connect):
    token, other = add_tenant(root, "acme"), connect(add_tenant(root, "other"))
    acme = connect(token)
    people, kept = acme.create_gallery("people"), other.create_gallery("people")
    people.add("erase-this-id", codes=CODES[0], subjects="erase-this-name")
    kept.add("kept", codes=CODES[1])
    people.check()
    adding, messages = open_upload(server, stub, token)

    def work(number):
        with suppress(FacebitsError):
            for round_ in range(100_000):
                people.add(f"erase-this-{number}-{round_}", codes=CODES[0])
                people.search(codes=CODES[0])
                acme.create_gallery(f"made-{number}-{round_}", bits=128)

    with ThreadPoolExecutor() as pool:
        working = pool.map(work, range(3))
        eventually(lambda: len(acme.galleries()) > 2)
        assert remove_tenant(root, "acme") > 2
        assert not (root / "acme").exists()
        successor = connect(add_tenant(root, "acme"))
        list(working)
    messages.put(None)
    assert adding.code() == grpc.StatusCode.CANCELLED
    assert (successor.galleries(), list((root / "acme").iterdir())) == ([], [])
    assert b"erase-this" not in all_bytes(root)
    assert CODES[0].tobytes() not in all_bytes(root)
    assert kept.ids() == ["kept"]
    with pytest.raises(TokenError):
        acme.galleries()
    if (maps := Path("/proc/self/maps")).exists():
        mapped = [line for line in maps.read_text().splitlines() if str(root) in line]
        assert mapped
        assert not [line for line in mapped if "/other/" not in line and "acme" in line]


def test_a_removal_that_was_stopped_shuts_the_tenant_out_and_can_be_finished(root, connect):
    def stop(progress):
        if progress.stage == "Erasing":
            raise KeyboardInterrupt

    acme = connect(add_tenant(root, "acme"))
    acme.create_gallery("people")
    with pytest.raises(KeyboardInterrupt), watching(stop):
        remove_tenant(root, "acme")
    with pytest.raises(TokenError):
        acme.galleries()
    with pytest.raises(FacebitsError, match="still being removed"):
        add_tenant(root, "acme")
    assert remove_tenant(root, "acme") == 1
    assert not registry_of(root).tenants


def accepted(calls):
    def attempt(call):
        with suppress(QuotaError):
            call()
            return True
        return False

    with ThreadPoolExecutor(8) as pool:
        return sum(pool.map(attempt, calls))


def test_calls_side_by_side_do_not_beat_the_quotas(root, connect):
    acme = connect(add_tenant(root, "acme", galleries=4, faces=31))
    assert accepted([lambda n=n: acme.create_gallery(f"g{n}", bits=128) for n in range(12)]) == 4
    galleries = [acme.gallery(name) for name in acme.galleries()]
    adds = [
        lambda n=n: galleries[n % 4].add([f"{n}a", f"{n}b", f"{n}c"], codes=CODES[:3, :16])
        for n in range(32)
    ]
    assert accepted(adds) == 10
    assert sum(map(len, galleries)) == 30


def test_at_the_quota_of_faces_one_can_replace_and_make_room(root, connect):
    acme = connect(add_tenant(root, "acme", faces=3))
    people = acme.create_gallery("people")
    people.add(["a", "b", "c"], codes=CODES[:3])
    people.add("a", codes=CODES[3])
    for store in (people.add, people.enrol):
        with pytest.raises(QuotaError, match="quota of 3 faces: it has 3, and this needs 1 more"):
            store(["b", "d"], codes=CODES[4:6])
    assert people.codes("b").tolist() == CODES[1:2].tolist()
    people.remove("b")
    people.add("d", codes=CODES[4])
    set_quotas(root, "acme", {"faces": 4})
    people.add("e", codes=CODES[5])
    acme.delete_gallery("people")
    assert acme.create_gallery("new").add(numbered(4), codes=CODES[:4]).new == 4


def test_a_full_disk_quota_stops_growth_but_not_making_room(root, server, connect):
    acme = connect(add_tenant(root, "acme"))
    galleries = [acme.create_gallery(name, bits=128) for name in "ab"]
    [tenant] = server.tenants.served()
    quota = tenant.usage().disk_bytes + 1_000_000
    set_quotas(root, "acme", {"disk_bytes": quota})
    notes = [{"note": "x" * 15_000}] * 20
    adds = [
        lambda n=n: galleries[n % 2].add(
            [f"{n}-{face}" for face in range(20)], codes=CODES[:20, :16], metadata=notes
        )
        for n in range(16)
    ]
    assert 2 <= accepted(adds) <= 3  # of 300 kB each

    set_quotas(root, "acme", {"disk_bytes": quota - 600_000})
    for grow in (lambda: acme.create_gallery("c"), max(galleries, key=len).cluster):
        with pytest.raises(QuotaError, match="bytes of disk"):
            grow()
    for gallery in galleries:
        gallery.remove(gallery.ids())
        gallery.purge()
    assert galleries[0].add("again", codes=CODES[0, :16]).new == 1


def test_naming_a_cluster_counts_its_copies_against_the_disk_quota(root, server, connect):
    people = connect(add_tenant(root, "acme")).create_gallery("people")
    notes = [{"note": "x" * 15_000}] * 20
    people.add(numbered(20), codes=CODES[:1].repeat(20, axis=0), metadata=notes)
    people.cluster()
    [tenant] = server.tenants.served()
    set_quotas(root, "acme", {"disk_bytes": tenant.usage().disk_bytes + 100_000})
    with pytest.raises(QuotaError, match="bytes of disk"):
        people.name_cluster(0, "Ada")
    assert people.clusters().names == {}


def test_an_index_that_would_not_fit_is_refused(root, server, connect):
    people = connect(add_tenant(root, "acme")).create_gallery("people")
    people.add(numbered(3000), codes=random_codes(3000))
    [tenant] = server.tenants.served()
    set_quotas(root, "acme", {"disk_bytes": tenant.usage().disk_bytes + 100_000})
    with pytest.raises(QuotaError):
        people.build_index("hnsw")


def test_a_rate_limit_allows_a_seconds_calls_and_then_the_rate():
    now = [0.0]
    limit = RateLimit(lambda: now[0])

    def let_through():
        for calls in range(100):
            try:
                limit.take(10)
            except BusyError:
                return calls

    counts = []
    for now[0] in (0, 0, 0.35, 1000):
        counts.append(let_through())
    assert counts == [10, 0, 3, 10]


def test_a_rate_limit_is_shared_by_a_tenants_tokens_and_by_no_other(root, stub):
    def call(token):
        return stub.ListGalleries(pb.ListGalleriesRequest(), metadata=bearer(token))

    call(add_tenant(root, "slow", calls_a_second=1e-6))
    failure = failure_of(lambda: call(issue_token(root, "slow", "read")))
    assert failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert not call(add_tenant(root, "other")).names


def test_a_tenants_key_file_keys_its_galleries(root, tmp_path, connect, monkeypatch):
    monkeypatch.setattr(key_files, "_REREAD_SECONDS", -1)
    first, second, own = Key.generate(), Key.generate(), Key.generate()
    first.save(tmp_path / "first.key")
    second.save(tmp_path / "second.key")
    acme = connect(add_tenant(root, "acme", tmp_path / "first.key"))
    people, apart = acme.create_gallery("people"), acme.create_gallery("apart", key=own)
    Gallery.create(root / "acme/plain").close()
    for gallery in (people, apart, acme.gallery("plain")):
        gallery.add("a", codes=CODES[0])
    assert np.array_equal(people.protected_codes("a"), first.protect(CODES[0]))
    with pytest.raises(WrongKeyError):
        acme.gallery("apart").codes("a")

    assert set_key(root, "acme", tmp_path / "second.key") == 2
    (tmp_path / "first.key").unlink()
    for gallery in (people, acme.gallery("plain")):
        assert np.array_equal(gallery.protected_codes("a"), second.protect(CODES[0]))
        assert gallery.search(codes=CODES[0]).distances.tolist() == [[0]]
    assert apart.info().key_fingerprint == own.fingerprint
    for secret in (second.secret, second.secret.hex().encode()):
        assert secret not in all_bytes(root)

    (tmp_path / "second.key").unlink()
    with pytest.raises(WrongKeyError):
        people.search(codes=CODES[0])
    with pytest.raises(StateError, match="key file"):
        acme.create_gallery("would-be-plain")


def test_a_lost_key_file_holds_up_a_new_key_only_while_a_gallery_is_under_it(
    root, tmp_path, connect
):
    lost, new, key = tmp_path / "lost.key", tmp_path / "new.key", Key.generate()
    Key.generate().save(lost)
    key.save(new)
    acme = connect(add_tenant(root, "acme", lost))
    acme.create_gallery("people")
    lost.unlink()
    with pytest.raises(StorageError, match="delete the galleries under it: people"):
        set_key(root, "acme", new)
    acme.delete_gallery("people")
    set_key(root, "acme", new)
    assert acme.create_gallery("people").info().key_fingerprint == key.fingerprint
    assert list(registry_of(root).tenant("acme").key_files) == [key.fingerprint]


def test_an_add_under_way_outlives_a_change_of_the_tenants_key(
    root, tmp_path, server, stub, connect
):
    token, key = add_tenant(root, "acme"), Key.generate()
    key.save(tmp_path / "acme.key")
    people = connect(token).create_gallery("people")
    adding, messages = open_upload(server, stub, token)
    set_key(root, "acme", tmp_path / "acme.key")
    messages.put(pb.AddFacesRequest(commit=True))
    messages.put(None)
    assert adding.result().added == 1
    assert np.array_equal(people.protected_codes("late"), key.protect(CODES[0]))


def test_a_search_under_way_outlives_the_old_key(root, tmp_path, connect, monkeypatch):
    for name in "old", "new":
        Key.generate().save(tmp_path / name)
    people = connect(add_tenant(root, "acme", tmp_path / "old")).create_gallery("people")
    people.add("a", codes=CODES[0])
    encode = coding.encode

    def encode_slowly(*given):
        set_key(root, "acme", tmp_path / "new")
        (tmp_path / "old").unlink()
        assert len(people) == 1  # by which the server has heard of it
        return encode(*given)

    monkeypatch.setattr(coding, "encode", encode_slowly)
    assert people.search(codes=CODES[0]).distances.tolist() == [[0]]


def test_a_key_that_one_call_sends_does_not_serve_the_next(client):
    key = Key.generate()
    client.create_gallery("people").add("a", codes=CODES[0])
    client.gallery("people").rotate_key(key)
    assert client.gallery("people", key).search(codes=CODES[0]).ids == [["a"]]
    with pytest.raises(WrongKeyError):
        client.gallery("people").search(codes=CODES[0])


def test_a_key_file_inside_the_root_is_refused(root, tmp_path):
    root.mkdir()
    Key.generate().save(root / "inside.key")
    (tmp_path / "link.key").symlink_to(root / "inside.key")
    for path in (root / "inside.key", tmp_path / "link.key"):
        with pytest.raises(InputError, match="Keep it elsewhere"):
            add_tenant(root, "acme", path)
    assert not (root / ".tenants.json").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_makes_belongs_to_the_owner_of_the_folder(root):
    root.mkdir()
    os.chown(root, 12345, 12345)
    add_tenant(root, "acme")
    assert {(path.stat().st_uid, path.stat().st_mode & 0o77) for path in root.rglob("*")} == {
        (12345, 0)
    }
