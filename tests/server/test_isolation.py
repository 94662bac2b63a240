"""Every method of the schema, called by those who may not: each is found by walking the schema."""

import os
from dataclasses import replace
from typing import NamedTuple

import grpc
import numpy as np
import pytest
from google.protobuf.message_factory import GetMessageClass

from facebits import Client, Embedder, FacebitsError, Gallery
from facebits_core.results import Box, Origin
from facebits_embedder.face_models import describe_network
from facebits_proto import pb
from facebits_proto.arrays import pack
from facebits_server.administration import issue_token
from facebits_server.gate import Gate
from facebits_server.handlers import GalleryService
from facebits_server.server import Server
from tests.networks import thumbnail_network
from tests.serving import FREE_PORT, plain_channel, random_codes
from tests.tenancy import add_tenant, all_bytes, bearer

METHODS = list(pb.SERVICE.methods)
CODES = random_codes(6)
IDS = [f"hidden-id-{number}" for number in range(6)]
SUBJECTS = ["hidden-ada", "hidden-ada", "hidden-bo", "hidden-bo", "hidden-cy", "hidden-cy"]
NEEDS_ADMIN = {"Backup", "CreateGallery", "DeleteGallery", "DropIndex", "Purge", "RotateKey"}


class Outcome(NamedTuple):
    status: str
    text: str  # all that came back


def request_for(method, gallery, job):
    """A request that makes sense, from the names of its fields."""
    request = GetMessageClass(method.input_type)()
    fill(request, gallery, job)
    return request


def fill(message, gallery, job):
    values = {
        "job_id": job,
        "id": IDS[0],
        "subject": SUBJECTS[0],
        "new_name": "renamed",
        "kind": "ivf",
        "commit": True,
    }
    for field in message.DESCRIPTOR.fields:
        name, kind = field.name, field.message_type and field.message_type.name
        if kind == "GalleryRef" and field.is_repeated:
            getattr(message, name).add(name=gallery)
        elif kind == "GalleryRef" and name == "gallery":
            message.gallery.name = gallery
        elif kind == "FaceBatch":
            pack(CODES[:1], getattr(message, name).codes)
        elif kind == "Names" and name == "ids":
            message.ids.names.append(IDS[0])
        elif kind == "Task":
            message.task.check.SetInParent()
        elif kind == "AddFacesRequest":
            fill(getattr(message, name), gallery, job)
        elif name in ("ids", "subjects") and not kind:
            getattr(message, name).append((IDS if name == "ids" else SUBJECTS)[0])
        elif name in values:
            setattr(message, name, values[name])


def outcome_of(channel, method, request, headers):
    call = channel.stream_stream(f"/{pb.SERVICE.full_name}/{method.name}")
    answers = call(iter([request.SerializeToString()]), metadata=headers, timeout=120)
    received = []
    try:
        received.extend(answers)
    except grpc.RpcError:
        received.append(answers.details().encode())
    text = repr([*received, answers.initial_metadata(), answers.trailing_metadata()])
    return Outcome(answers.code().name, text)


class World:
    """acme has the gallery "secret" and a job. rival has nothing."""

    def __init__(self, root, server, channel, tokens):
        self.root, self.server, self.channel, self.tokens = root, server, channel, tokens
        with Client(server.address, token=tokens["acme"]) as client:
            client.create_gallery("secret").add(IDS, codes=CODES, subjects=SUBJECTS)
        self.start_job()

    def start_job(self):
        start = self.channel.unary_unary(f"/{pb.SERVICE.full_name}/StartJob")
        request = pb.StartJobRequest(gallery={"name": "secret"}, task={"check": {}})
        answer = start(request.SerializeToString(), metadata=bearer(self.tokens["acme"]))
        self.job = pb.StartJobResponse.FromString(answer).job_id
        assert self.call("acme", pb.SERVICE.methods_by_name["WatchJob"]).status == "OK"

    def call(self, who, method, gallery="secret", job=None):
        request = request_for(method, gallery, job or self.job)
        return outcome_of(self.channel, method, request, bearer(self.tokens[who]))

    def secrets(self):
        files = (self.root / "acme").rglob("*")
        return {path: path.read_bytes() for path in files if path.name == "data.mdb"}, sorted(
            path for path in (self.root / "acme").rglob("*")
        )


@pytest.fixture
def world(root):
    tokens = {name: add_tenant(root, name) for name in ("acme", "rival")}
    tokens |= {scope: issue_token(root, "acme", scope) for scope in ("read", "write")}
    with Server(root, FREE_PORT) as server, plain_channel(server.address) as channel:
        yield World(root, server, channel, tokens)


def test_no_method_answers_without_a_valid_token(world):
    token = world.tokens["acme"]
    digest = (world.root / ".tenants.json").read_text().split('"digest": "')[1][:64]
    for headers in [
        [],
        bearer(""),
        bearer(token[:-1]),
        bearer(digest),
        [("authorization", token)],
        [("authorization", f"Basic {token}")],
    ]:
        outcomes = {
            outcome_of(world.channel, method, request_for(method, "secret", world.job), headers)
            for method in METHODS
        }
        assert [outcome.status for outcome in outcomes] == ["UNAUTHENTICATED"]


def test_to_another_tenant_a_gallery_or_job_is_just_like_one_that_does_not_exist(world):
    before = world.secrets()
    other_job = world.job[:-4] + ("0000" if world.job[-4:] != "0000" else "1111")
    forms = ["{}", "../acme/{}", f"{world.root}/acme/{{}}", "acme/{}"]
    for form in forms:
        for method in METHODS:
            if method.name == "CreateGallery" and form == "{}":
                continue
            real = world.call("rival", method, form.format("secret"))
            unreal = world.call("rival", method, form.format("absent"), other_job)
            alike = unreal.text.replace("absent", "secret").replace(other_job, world.job)
            assert real == Outcome(unreal.status, alike), method.name
            assert real.status != "OK" or method.name in ("ListGalleries", "ListJobs", "GetUsage")
    for name in ["", "..", "acme"]:
        for method in METHODS:
            if method.name != "CreateGallery":
                outcome = world.call("rival", method, name)
                assert str(world.root) not in outcome.text
                assert "secret" not in outcome.text
    assert world.secrets() == before
    assert b"hidden" not in all_bytes(world.root / "rival")


def test_galleries_of_one_name_are_apart(world):
    before = world.secrets()
    with Client(world.server.address, token=world.tokens["rival"]) as client:
        for method in METHODS:
            if "secret" not in client.galleries():
                client.create_gallery("secret").add("own", codes=random_codes(1, seed=1))
            text = world.call("rival", method).text
            for told in [*IDS[1:], *SUBJECTS[2:], "acme", str(world.root)]:
                assert told not in text, method.name
    assert world.secrets() == before


def test_the_same_requests_do_reach_the_owners_data(world):
    """Or the tests above would pass for any server."""
    assert world.call("read", pb.SERVICE.methods_by_name["GetJobResult"]).status == "OK"
    told = {
        method.name
        for method in METHODS
        if getattr(GalleryService, method.name).needs.scope == "read"
        and "hidden" in world.call("read", method).text
    }
    assert told >= {"ListIds", "GetFaces", "ListSubjects", "Search", "Identify", "Verify"}


def test_a_token_can_do_no_more_than_its_scope(world):
    before = world.secrets()[0]
    outcomes = {method.name: world.call("read", method).status for method in METHODS}
    assert world.secrets()[0] == before
    for method in METHODS:
        if outcomes[method.name] != "PERMISSION_DENIED" and "Job" not in method.name:
            options = method.GetOptions()
            assert options.idempotency_level == options.NO_SIDE_EFFECTS, method.name
    denied = {m.name for m in METHODS if world.call("write", m).status == "PERMISSION_DENIED"}
    assert denied == NEEDS_ADMIN
    request = pb.StartJobRequest(gallery={"name": "secret"}, task={"build_index": {"kind": "ivf"}})
    start = pb.SERVICE.methods_by_name["StartJob"]
    outcome = outcome_of(world.channel, start, request, bearer(world.tokens["write"]))
    assert outcome.status == "PERMISSION_DENIED"


@pytest.mark.parametrize("damaged", ["gallery.json", "generation-*/data.mdb"])
def test_a_damaged_gallery_does_not_give_the_servers_paths_away(world, damaged):
    Gallery.create(world.root / "acme/broken").close()
    [file] = (world.root / "acme/broken").glob(damaged)
    file.write_bytes(np.random.default_rng(0).bytes(20_000))
    outcomes = [world.call("acme", m, "broken") for m in METHODS if m.name != "DeleteGallery"]
    assert sum(outcome.status == "INTERNAL" for outcome in outcomes) > 20
    assert not any(world.root.parent.name in outcome.text for outcome in outcomes)
    assert world.call("acme", pb.SERVICE.methods_by_name["DeleteGallery"], "broken").status == "OK"


def test_a_failed_job_does_not_give_the_servers_paths_away(world):
    [file] = (world.root / "acme/secret").glob("generation-*/data.mdb")
    content = file.read_bytes()
    with file.open("r+b") as damaging:  # in place, since the server has it mapped
        damaging.write(content.replace(CODES[0].tobytes(), CODES[1].tobytes()))
    world.start_job()
    for name in ("GetJob", "ListJobs", "GetJobResult"):
        told = world.call("acme", pb.SERVICE.methods_by_name[name]).text
        assert "damaged" in told
        assert world.root.parent.name not in told


def test_a_network_that_one_tenant_sent_does_not_answer_for_another(root, models):
    network = thumbnail_network(seed=8).SerializeToString()
    fitted = Embedder.fit(np.random.default_rng(0).normal(size=(2000, 64)), bits=128)
    named = replace(fitted, model=describe_network(network, "arcface"))
    blank = np.zeros((200, 200, 3), np.uint8)
    with Server(root, FREE_PORT, models=models) as server:
        for name, embedder, refusal in [
            ("acme", replace(named, network=network), "no face"),
            ("rival", named, "was not found"),
        ]:
            with Client(server.address, token=add_tenant(root, name)) as client:
                gallery = client.create_gallery("people", embedder)
                with pytest.raises(FacebitsError, match=refusal):
                    gallery.search(images=blank)


def test_origins_are_only_text(world, tmp_path):
    os.mkfifo(tmp_path / "pipe")  # opening it would never return
    origin = Origin(str(tmp_path), "pipe", Box(0, 0, 1, 1))
    with Client(world.server.address, token=world.tokens["acme"]) as client:
        gallery = client.gallery("secret")
        gallery.add("from-a-pipe", codes=CODES[0], origins=[origin])
        gallery.check()
        gallery.purge()
        assert gallery.faces("from-a-pipe")[0].origin == origin


def test_a_missing_face_model_does_not_give_the_servers_paths_away(root, tmp_path, caplog):
    with (
        Server(root, FREE_PORT, models=tmp_path / "no-models") as server,
        Client(server.address) as client,
        pytest.raises(FacebitsError, match="lacks a face model") as caught,
    ):
        client.create_gallery("people").search(images=np.zeros((200, 200, 3), np.uint8))
    assert os.sep not in str(caught.value)
    assert any("no-models" in getattr(record, "reason", "") for record in caplog.records)


def test_a_method_with_no_declared_scope_cannot_be_served():
    class Careless(GalleryService):
        def __init__(self):
            pass

        def Purge(self, request, call):
            return pb.PurgeResponse()

    with pytest.raises(TypeError, match=r"Purge has no handler that is marked with @needs"):
        Gate(None, None, None, None).serve(None, pb.SERVICE, Careless())
