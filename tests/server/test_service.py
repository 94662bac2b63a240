import gc
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from facebits import Client, Gallery, Key
from facebits_core.errors import DeniedError, InputError, NotFoundError
from facebits_proto import pb
from facebits_server.administration import issue_token
from facebits_server.server import SERVICE_NAME, Server
from facebits_server.settings import Settings
from tests.photos import hopper
from tests.serving import FREE_PORT, failure_of, numbered, random_codes
from tests.tenancy import add_tenant

METHODS = pb.SERVICE.methods
ON_A_GALLERY = [method for method in METHODS if "gallery" in method.input_type.fields_by_name]
CODES = random_codes(3)
PROBE = {"codes": {"shape": [1, 128], "data": CODES[0].tobytes()}}


def call(stub, method, **fields):
    request = getattr(pb, method.input_type.name)(**fields)
    answer = getattr(stub, method.name)(iter([request]) if method.client_streaming else request)
    return list(answer) if method.server_streaming else answer


def test_health_and_reflection(channel):
    for service in ("", SERVICE_NAME):
        request = health_pb2.HealthCheckRequest(service=service)
        status = health_pb2_grpc.HealthStub(channel).Check(request).status
        assert status == health_pb2.HealthCheckResponse.SERVING
    database = ProtoReflectionDescriptorDatabase(channel)
    assert "facebits.v1.GalleryService" in database.get_services()
    reflected = DescriptorPool(database).FindServiceByName(SERVICE_NAME)
    assert [method.name for method in reflected.methods] == [method.name for method in METHODS]


def test_no_method_takes_a_name_that_leads_out_of_the_root(tmp_path, root, stub):
    outside = tmp_path / "outside"
    Gallery.create(outside).close()

    def files():
        return sorted(path for path in tmp_path.rglob("*") if ".audit" not in path.parts)

    before = files()
    names = [
        "../outside",
        str(outside),
        "..\\outside",
        "..",
        ".",
        "",
        ".x",
        "a\0",
        "a\n",
        "é" * 101,
    ]
    for method in ON_A_GALLERY:
        needed = {"task": {"check": {}}, "probes": PROBE}
        rest = {key: needed[key] for key in needed.keys() & method.input_type.fields_by_name}
        for name in names:
            failure = failure_of(lambda: call(stub, method, gallery={"name": name}, **rest))  # noqa: B023
            assert failure.code() == StatusCode.INVALID_ARGUMENT
            assert "cannot name a gallery" in failure.details()
    assert files() == before


def test_a_path_sent_as_a_photo_is_not_opened(models, tmp_path, stub, people, monkeypatch):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    hopper().save(tmp_path / "face.jpg")
    probes = {"images": {"photos": [{"file": bytes(tmp_path / "face.jpg")}]}}
    request = pb.SearchRequest(gallery={"name": "people"}, probes=probes)
    assert "not a readable JPEG" in failure_of(lambda: list(stub.Search(request))).details()


def test_refusals_have_the_right_status_and_hide_the_root(root, client, stub):
    client.create_gallery("keyed", key=Key.generate())
    by_name = {method.name: method for method in METHODS}
    keyed = {"name": "keyed"}
    for method, fields, code, kind in [
        ("GetInfo", {"gallery": {"name": "other"}}, "NOT_FOUND", "NotFoundError"),
        ("GetFaces", {"gallery": keyed, "ids": ["x"]}, "NOT_FOUND", "NotFoundError"),
        ("CreateGallery", {"gallery": keyed}, "ALREADY_EXISTS", "ExistsError"),
        ("CreateGallery", {"gallery": keyed, "embedder": b""}, "INVALID_ARGUMENT", "InputError"),
        ("Search", {"gallery": keyed}, "INVALID_ARGUMENT", "InputError"),
        ("Search", {"gallery": keyed, "probes": PROBE}, "PERMISSION_DENIED", "WrongKeyError"),
        ("Purge", {"gallery": keyed | {"key": bytes(32)}}, "PERMISSION_DENIED", "WrongKeyError"),
        ("Purge", {"gallery": keyed | {"key": b"short"}}, "INVALID_ARGUMENT", "InputError"),
    ]:
        failure = failure_of(lambda: call(stub, by_name[method], **fields))  # noqa: B023
        assert failure.code().name == code
        assert dict(failure.trailing_metadata())["facebits-error"] == kind
        assert str(root) not in failure.details()


def test_an_unexpected_exception_reaches_neither_client_nor_log_with_its_text(
    stub, people, monkeypatch, caplog
):
    def fail(gallery, id_or_ids):
        raise RuntimeError(id_or_ids)

    monkeypatch.setattr(Gallery, "__contains__", fail)
    monkeypatch.setattr(Gallery, "faces", fail)
    gallery, secret = {"name": "people"}, "hunter2"
    failures = [
        failure_of(lambda: stub.HasFace(pb.HasFaceRequest(gallery=gallery, id=secret))),
        failure_of(lambda: list(stub.GetFaces(pb.GetFacesRequest(gallery=gallery, ids=[secret])))),
    ]
    logged = [str(vars(record)) for record in caplog.records]
    assert [failure.code() for failure in failures] == [StatusCode.INTERNAL] * 2
    assert sum("RuntimeError" in line for line in logged) == 2
    assert secret not in str(logged) + str(failures)


def test_unset_fields_take_the_documented_defaults(stub, people):
    people.add(numbered(20), codes=random_codes(20))
    fields = {"gallery": {"name": "people"}, "probes": PROBE}
    [found] = stub.Search(pb.SearchRequest(**fields))
    [named] = stub.Identify(pb.IdentifyRequest(**fields))
    assert (found.k, named.identification.counts) == (10, [5])
    threshold = named.identification.threshold
    assert threshold == people.identify(codes=CODES[0], fpir=0.001).threshold


def test_a_large_answer_comes_in_messages_that_a_default_client_accepts(stub, people):
    ids = [id.ljust(1000, "-") for id in numbered(5000)]
    people.add(ids, codes=random_codes(5000))
    request = pb.SearchRequest(gallery={"name": "people"}, probes=PROBE, k=5000)
    parts = list(stub.Search(request))
    assert sum(part.ByteSize() for part in parts) > 4 * 1024 * 1024
    assert sorted(id for part in parts for id in part.hits.ids) == sorted(ids)


def test_the_server_keeps_no_key(root, server, client):
    secret = b"never kept, never logged, 32 B.."
    gallery = client.create_gallery("keyed", key=Key(secret))
    gallery.add(numbered(3), codes=CODES)
    assert gallery.identify(codes=CODES[1]).subjects == ["face-1"]
    gc.collect()
    assert not [key for key in gc.get_objects() if type(key) is Key and key.secret == secret]
    assert not any(secret in path.read_bytes() for path in root.rglob("*") if path.is_file())


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")
def test_after_a_purge_the_server_holds_the_new_files_and_not_the_old(root, people):
    people.add(numbered(3), codes=CODES)
    people.purge()
    mapped = [line for line in Path("/proc/self/maps").read_text().split("\n") if str(root) in line]
    assert mapped
    assert not [line for line in mapped if line.endswith("(deleted)")]


def test_only_galleries_are_listed(root, client):
    for name in ("b", "Zoë's people.2", "é" * 100):
        client.create_gallery(name)
    (root / "empty").mkdir()
    (root / "notes.txt").touch()
    Gallery.create(root / ".hidden").close()
    assert client.galleries() == ["Zoë's people.2", "b", "é" * 100]
    with pytest.raises(InputError, match="name"):
        client.gallery(None)


def test_a_deleted_gallery_is_gone_and_its_name_is_free(root, client, people):
    people.add("old", codes=CODES[0])
    shutil.rmtree(root / "people")
    client.create_gallery("people").add("new", codes=CODES[1])
    assert people.search(codes=CODES[0]).ids == [["new"]]
    shutil.rmtree(root / "people")
    with pytest.raises(NotFoundError):
        len(people)


def test_concurrent_calls_on_more_galleries_than_are_kept_loaded(root):
    codes, settings = random_codes(48), Settings(open_galleries=2)
    with Server(root, FREE_PORT, settings) as server, Client(server.address) as client:
        handles = [client.create_gallery(f"gallery-{number}") for number in range(4)]

        def add_and_find(row):
            handles[row % 4].add(f"face-{row}", codes=codes[row])
            return handles[row % 4].search(codes=codes[row], k=1).ids[0][0]

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(add_and_find, range(48))) == numbered(48)
        assert [len(handle) for handle in handles] == [12] * 4


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "Give the task"),
        ({"task": {"cluster": {"looseness": float("nan")}}}, "looseness"),
        ({"task": {"cluster": {"method": "kmeans"}}}, "method"),
        ({"task": {"duplicates": {"kinds": ["twins"]}}}, "kinds"),
        ({"task": {"duplicates": {"confidence": 0}}}, "confidence"),
        ({"task": {"build_index": {}}}, "kind of index"),
        ({"task": {"build_index": {"kind": "ivf", "recall": 0}}}, "recall"),
        ({"task": {"check": {}}, "other": {"name": "people"}}, "another gallery"),
    ],
)
def test_a_task_that_is_sure_to_fail_starts_no_job(stub, client, people, fields, reason):
    request = pb.StartJobRequest(gallery={"name": "people"}, **fields)
    failure = failure_of(lambda: stub.StartJob(request))
    assert (failure.code(), client.jobs()) == (StatusCode.INVALID_ARGUMENT, [])
    assert reason in failure.details()


def test_a_job_is_started_and_stopped_only_with_the_scope_of_its_task(root):
    tokens = {"admin": add_tenant(root, "acme")}
    tokens |= {scope: issue_token(root, "acme", scope) for scope in ("write", "read")}
    with Server(root, FREE_PORT) as server, ExitStack() as stack:
        admin, write, read = (
            stack.enter_context(Client(server.address, token=token)) for token in tokens.values()
        )
        admin.create_gallery("people")
        read.gallery("people").start_cluster(ignore_subjects=True).delete()
        for start, allowed, denied in [
            (lambda client: client.gallery("people").start_cluster(), write, read),
            (lambda client: client.gallery("people").start_build_index("ivf"), admin, write),
        ]:
            job = denied.job(start(allowed).id)
            for call in (partial(start, denied), job.cancel, job.delete, partial(job.resume, None)):
                with pytest.raises(DeniedError):
                    call()
