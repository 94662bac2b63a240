"""A write that arrives again: at once, late, or after the server has stopped or died."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from facebits import Gallery, Key
from facebits_core import limits
from facebits_indexer.store.folder import Folder
from facebits_proto import pb
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_proto.parts import join
from facebits_proto.statuses import InDoubtError
from facebits_server.receipts import Receipts, Write
from facebits_server.server import Server
from tests.serving import FREE_PORT, add_request, failure_of, plain_channel, random_codes
from tests.tenancy import add_tenant, bearer, eventually

PEOPLE = {"name": "people"}
CODES = random_codes(6)
IDS, SUBJECTS = list("abcd"), ["Ann", "Ann", "Bo", None]
KEY = Key.generate()
NEW = add_request(["new"], CODES[4:5], commit=True, request_id="r")
REMOVAL = pb.RemoveFacesRequest(gallery=PEOPLE, ids=["a", "b"], request_id="r")
ENTRY = {"shape": [1, 8], "data": np.ones(8, "<u8").tobytes()}


def cluster_of(gallery, id_):
    stored = gallery.clusters()
    return int(stored.labels[stored.ids.index(id_)])


# For each write: its fields, given the gallery, and a later write that a repeat would undo.
WRITES = {
    "AddFaces": (lambda g: NEW, lambda g: g.remove("new")),
    "EnrolFaces": (lambda g: pb.EnrolFacesRequest(add=NEW), lambda g: g.remove("new")),
    "RemoveFaces": (lambda g: REMOVAL, lambda g: g.add("a", codes=CODES[5])),
    "RenameSubject": (
        lambda g: {"subject": "Ann", "new_name": "Anna"},
        lambda g: g.rename_subject("Anna", "Ann"),
    ),
    "MergeSubjects": (
        lambda g: {"subjects": ["Bo"], "into": "Ann"},
        lambda g: g.add("e", codes=CODES[5], subjects="Bo"),
    ),
    "RemoveSubjects": (
        lambda g: {"subjects": ["Bo"]},
        lambda g: g.add("e", codes=CODES[5], subjects="Bo"),
    ),
    "NameCluster": (
        lambda g: {"cluster": cluster_of(g, "d"), "subject": "Di"},
        lambda g: g.rename_subject("Di", "Diana"),
    ),
    "MergeClusters": (
        lambda g: {"clusters": [cluster_of(g, "d")], "into": cluster_of(g, "c")},
        lambda g: g.split_cluster("d"),
    ),
    "SplitCluster": (
        lambda g: {"ids": ["a"]},
        lambda g: g.merge_clusters(cluster_of(g, "a"), into=cluster_of(g, "b")),
    ),
    "DropIndex": (lambda g: {"kind": g.build_index("ivf").kind}, lambda g: g.build_index("ivf")),
    "RotateKey": (lambda g: {"new_key": KEY.secret}, lambda g: open_with_key(g).rotate_key(None)),
    "WriteLedger": (
        lambda g: {"entries": ENTRY},
        lambda g: g.ledger.write(np.array([[1, *[2] * 7]], np.uint64)),
    ),
}
TESTED_APART = {"CreateGallery", "DeleteGallery", "StartJob", "DeleteJob"}


def open_with_key(gallery):
    return Gallery.open(gallery.path, KEY)


def send(stub, name, request, **how):
    method = pb.SERVICE.methods_by_name[name]
    answer = getattr(stub, name)(iter([request]) if method.client_streaming else request, **how)
    return join(answer) if method.server_streaming else answer


@contextmanager
def serving(root):
    with Server(root, FREE_PORT) as server, plain_channel(server.address) as channel:
        yield GalleryServiceStub(channel)


def filled(path):
    gallery = Gallery.create(path)
    gallery.add(IDS, codes=CODES[:4], subjects=SUBJECTS)
    return gallery


def test_every_method_is_harmless_by_nature_or_is_tested_here():
    unmarked = MethodOptions.IDEMPOTENCY_UNKNOWN
    writes = {m.name for m in pb.SERVICE.methods if m.GetOptions().idempotency_level == unmarked}
    assert writes == WRITES.keys() | TESTED_APART


@pytest.mark.parametrize("name", WRITES)
def test_a_late_repeat_gets_the_first_answer_and_undoes_nothing_even_after_a_restart(root, name):
    fields, later = WRITES[name]
    with filled(root / "people") as gallery:
        if "Cluster" in name:
            gallery.cluster()
        if isinstance(request := fields(gallery), dict):
            kind = GetMessageClass(pb.SERVICE.methods_by_name[name].input_type)
            request = kind(gallery=PEOPLE, request_id="r", **request)
        with serving(root) as stub:
            before = gallery.revision
            first = send(stub, name, request)
            assert gallery.revision != before
            assert send(stub, name, request) == first
        later(gallery)
        gallery.purge()  # or the next server would, by itself
        with serving(root) as stub:
            before = gallery.revision
            assert send(stub, name, request) == first
            assert gallery.revision == before


def test_repeats_neither_bring_back_a_gallery_or_a_job_nor_delete_a_new_one(stub, client):
    creation = pb.CreateGalleryRequest(gallery=PEOPLE, request_id="create")
    deletion = pb.DeleteGalleryRequest(gallery=PEOPLE, request_id="delete")
    start = pb.StartJobRequest(gallery=PEOPLE, task={"check": {}}, request_id="start")
    stub.CreateGallery(creation)
    job_id = stub.StartJob(start).job_id
    for _ in range(2):
        stub.DeleteJob(pb.DeleteJobRequest(job_id=job_id, request_id="forget"))
        assert stub.StartJob(start).job_id == job_id
    assert client.jobs() == []

    stub.DeleteGallery(deletion)
    stub.CreateGallery(creation)
    assert client.galleries() == []
    client.create_gallery("people")
    stub.DeleteGallery(deletion)
    assert client.galleries() == ["people"]


def test_tries_side_by_side_make_one_write(root, stub, monkeypatch):
    filled(root / "people").close()
    removals, remove, all_sent = [], Gallery.remove, threading.Event()
    monkeypatch.setattr(
        Gallery, "remove", lambda *given: all_sent.wait() and (removals.append(1) or remove(*given))
    )
    calls = [stub.RemoveFaces.future(REMOVAL) for _ in range(4)]
    stub.ListGalleries(pb.ListGalleriesRequest())  # it follows them on the connection
    all_sent.set()
    assert [call.result().removed for call in calls] == [2] * 4
    assert len(removals) == 1


def test_a_refused_write_can_be_tried_again(root, stub):
    assert failure_of(lambda: stub.RemoveFaces(REMOVAL)).code() == StatusCode.NOT_FOUND
    filled(root / "people").close()
    assert stub.RemoveFaces(REMOVAL).removed == 2


@pytest.mark.parametrize("name", ["RemoveFaces", "RotateKey", "DeleteGallery"])
def test_a_write_given_up_while_it_waits_is_not_made_and_can_be_tried_again(
    root, server, stub, name
):
    request = {
        "RemoveFaces": REMOVAL,
        "RotateKey": pb.RotateKeyRequest(gallery=PEOPLE, new_key=KEY.secret, request_id="r"),
        "DeleteGallery": pb.DeleteGalleryRequest(gallery=PEOPLE, request_id="r"),
    }[name]
    visits = server.admission.visits
    with filled(root / "people") as gallery:
        before = gallery.revision
        with Folder(root / "people").locked():
            call = getattr(stub, name).future(request)
            eventually(lambda: any(visit.call.galleries for visit in [*visits]))
            call.cancel()
            eventually(lambda: not any(visit.call.context.is_active() for visit in [*visits]))
        eventually(lambda: not visits)
        assert gallery.revision == before
        gallery.add("by-another", codes=CODES[5])
    send(stub, name, request)


def test_an_id_is_for_one_write(root, stub):
    filled(root / "people").close()
    stub.RemoveFaces(REMOVAL)
    for name, request in [
        ("RemoveFaces", pb.RemoveFacesRequest(gallery=PEOPLE, ids=["c"], request_id="r")),
        ("RemoveSubjects", pb.RemoveSubjectsRequest.FromString(REMOVAL.SerializeToString())),
        ("RemoveFaces", pb.RemoveFacesRequest(gallery=PEOPLE, ids=["c"], request_id="é" * 65)),
        ("AddFaces", NEW),
    ]:
        failure = failure_of(lambda: send(stub, name, request))  # noqa: B023
        assert (failure.code(), "request_id" in failure.details()) == (
            StatusCode.INVALID_ARGUMENT,
            True,
        )
    assert Gallery.open(root / "people").ids() == ["c", "d"]


def test_tenants_do_not_share_ids_and_receipts_hold_no_names(root):
    tokens = {name: add_tenant(root, name) for name in ("acme", "rival")}
    filled(root / "acme" / "people").close()
    Gallery.create(root / "rival" / "people").close()
    request = pb.RemoveSubjectsRequest(gallery=PEOPLE, subjects=["Ann"], request_id="Ann-leaves")
    with serving(root) as stub:
        counts = [stub.RemoveSubjects(request, metadata=bearer(t)).faces for t in tokens.values()]
        files = list(root.glob(".receipts*"))
        assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
        kept = b"".join(file.read_bytes() for file in files)
    assert counts == [2, 0]
    assert not [word for word in (b"Ann-", b"people", b"acme") if word in kept]


DYING = """
import os, sys, pathlib
from facebits_server.receipts import Receipts, Write
def make():
    print(flush=True)
    sys.stdin.read()
Receipts(pathlib.Path(sys.argv[1])).once(Write.of("", "r", "Add", b""), lambda: "before", make)
"""


@pytest.mark.parametrize("state", ["before", "after"])
def test_a_write_that_a_server_died_in_is_made_only_if_nothing_changed(tmp_path, state):
    receipts, pipe = Receipts(tmp_path), subprocess.PIPE
    with (
        subprocess.Popen([sys.executable, "-c", DYING, tmp_path], stdin=pipe, stdout=pipe) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        assert other.stdout.readline()
        write, asked = Write.of("", "r", "Add", b""), []
        repeat = pool.submit(
            receipts.once, write, lambda: state, lambda: asked.append(1) or b"made"
        )
        with pytest.raises(TimeoutError):
            repeat.result(0.1)  # while the other server lives, the repeat waits for it
        os.kill(other.pid, signal.SIGKILL)
        if state == "before":
            assert repeat.result() == b"made"
        else:
            assert isinstance(repeat.exception(), InDoubtError)
            assert not asked
    receipts.close()


def test_a_failure_after_the_commit_is_never_answered_with_a_wrong_count(root, stub, monkeypatch):
    filled(root / "people").close()
    remove = Gallery.remove
    with monkeypatch.context() as patched:
        patched.setattr(Gallery, "remove", lambda *given: remove(*given) / 0)
        assert failure_of(lambda: stub.RemoveFaces(REMOVAL)).code() == StatusCode.INTERNAL
    assert failure_of(lambda: stub.RemoveFaces(REMOVAL)).code() == StatusCode.ABORTED


def test_old_receipts_make_way(tmp_path, monkeypatch):
    receipts = Receipts(tmp_path)
    old, kept, new = (Write.of("", name, "Add", b"") for name in "abc")
    for write in (old, kept):
        receipts.once(write, str, lambda: b"answer")
    assert receipts.answer_to(old) == b"answer"
    monkeypatch.setattr(limits, "RECEIPT_SECONDS", 0)
    receipts.once(new, str, lambda: b"answer")
    assert [receipts.answer_to(write) for write in (old, kept, new)] == [None, None, b"answer"]
    receipts.close()
