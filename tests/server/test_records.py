"""Metrics and the audit record."""

import http.client
import json
from contextlib import closing, suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from facebits import Client, FacebitsError, Gallery, Key
from facebits_core.errors import TokenError, UnavailableError
from facebits_server.administration import issue_monitor_token, registry_of, remove_tenant
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.serving import FREE_PORT, random_codes
from tests.tenancy import add_tenant, audit_of, bearer, eventually

CODES = random_codes(3)


@pytest.fixture
def server(root):
    with Server(root, FREE_PORT, Settings(metrics_listen=FREE_PORT)) as running:
        yield running


def scrape(server, token=None, path="/metrics"):
    with closing(http.client.HTTPConnection(server.metrics_address)) as connection:
        connection.request("GET", path, headers=dict(bearer(token)) if token else {})
        response = connection.getresponse()
        return response.status, response.read().decode()


def samples(page):
    families = text_string_to_metric_families(page)
    return {
        (sample.name, *(sample.labels[name] for name in sorted(sample.labels))): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_count_calls_and_usage(server, people):
    people.add(["a", "b"], codes=CODES[:2])
    people.search(codes=CODES)
    with suppress(FacebitsError):
        people.faces("nobody")
    found = samples(scrape(server)[1])
    assert found["facebits_calls_total", "AddFaces", "OK", ""] == 1
    assert found["facebits_calls_total", "GetFaces", "NOT_FOUND", ""] == 1
    assert found["facebits_call_seconds_bucket", "+Inf", "AddFaces", ""] == 1
    assert found["facebits_call_seconds_sum", "AddFaces", ""] > 0
    assert found["facebits_call_faces_total", "AddFaces", ""] == 2
    assert found["facebits_usage", "faces", ""] == 2
    assert found["facebits_open_galleries",] == 1
    assert scrape(server, path="/../.tenants.json")[0] == 404


def test_a_tenants_metrics_do_not_move_with_anothers_calls(root, server):
    acme, rival = add_tenant(root, "acme", faces=9), add_tenant(root, "rival")
    monitor = issue_monitor_token(root)
    before = scrape(server, rival)
    with Client(server.address, token=acme) as client:
        client.create_gallery("hidden-gallery").add("a", codes=CODES[0])
    assert scrape(server, rival) == before
    assert {sample[-1] for sample in samples(before[1])} == {"rival"}
    assert [scrape(server, token)[0] for token in (None, "wrong")] == [401, 401]

    page = scrape(server, monitor)[1]
    assert samples(page)["facebits_quota", "faces", "acme"] == 9
    assert samples(page)["facebits_calls_total", "AddFaces", "OK", "acme"] == 1
    assert "hidden" not in page
    with Client(server.address, token=monitor) as client, pytest.raises(TokenError):
        client.galleries()
    remove_tenant(root, "acme")
    assert "acme" not in scrape(server, monitor)[1]
    assert "AddFaces" not in scrape(server, add_tenant(root, "acme"))[1]


def test_a_metrics_port_in_use_is_an_error(tmp_path, server):
    with pytest.raises(UnavailableError, match="--metrics-listen"):
        Server(tmp_path / "second", FREE_PORT, Settings(metrics_listen=server.metrics_address))


def test_the_audit_says_who_did_what_and_holds_nothing_of_a_face(root):
    token, key = add_tenant(root, "acme"), Key.generate()
    [token_id] = [token.id for token in registry_of(root).tenant("acme").tokens]
    with Server(root, FREE_PORT) as server, Client(server.address, token=token) as client:
        name = 'people "\u2028{'
        people = client.create_gallery(name, key=key)
        people.add(["own-1", "own-2"], codes=CODES[:2], subjects=["own-name", None])
        added = audit_of(root)[-1]  # before the add was acknowledged
        for _ in range(20):
            people.identify(codes=CODES)
        with suppress(FacebitsError):
            people.faces("own-unknown")
        with Client(server.address, token="facebits_wrong") as stranger, suppress(TokenError):
            stranger.galleries()

    assert added == {
        "time": added["time"],
        "action": "AddFaces",
        "status": "OK",
        "tenant": "acme",
        "token": token_id,
        "peer": "127.0.0.1",
        "galleries": [name],
        "calls": 1,
        "faces": 2,
    }
    events = audit_of(root)
    assert events[0]["action"] == "AddTenant"
    looks = [event for event in events if event["action"] == "Identify"]
    assert [sum(event[field] for event in looks) for field in ("calls", "faces")] == [20, 60]
    assert all(event["galleries"] == [name] for event in looks)
    refused = {(event.get("status"), event.get("tenant")) for event in events}
    assert refused >= {("NOT_FOUND", "acme"), ("UNAUTHENTICATED", None)}
    for secret in ("own-", "facebits_", key.secret.hex()):
        assert secret not in json.dumps(events)


@pytest.mark.parametrize("method", ["add", "enrol"])
def test_faces_that_were_stored_are_audited_so_though_the_caller_has_gone(
    root, server, people, monkeypatch, method
):
    store = getattr(Gallery, method)

    def store_and_lose_the_caller(*given, **faces):
        added = store(*given, **faces)
        [visit] = server.admission.visits
        visit.call.context.cancel()
        eventually(lambda: not visit.call.context.is_active())
        return added

    monkeypatch.setattr(Gallery, method, store_and_lose_the_caller)
    getattr(people, method)("a", codes=CODES[0])  # its second try gets the receipt
    eventually(lambda: not server.admission.visits)
    server.stop()
    assert [line["status"] for line in audit_of(root) if line.get("faces")] == ["OK"]


def test_old_audit_files_go_only_on_request(root):
    old = root / ".audit/2001-01-01.jsonl"
    old.parent.mkdir(parents=True)
    old.touch()
    Server(root, FREE_PORT).stop()
    assert old.exists()
    with Server(root, FREE_PORT, Settings(audit_days=1)):
        eventually(lambda: not old.exists())
    assert len(list(old.parent.iterdir())) >= 1


def test_a_server_that_cannot_audit_does_not_start_unless_told_not_to(root):
    root.mkdir()
    (root / ".audit").touch()
    with pytest.raises(FacebitsError, match="--no-audit"):
        Server(root, FREE_PORT)
    with Server(root, FREE_PORT, Settings(audit=False)) as server, Client(server.address) as client:
        assert len(client.create_gallery("people")) == 0
