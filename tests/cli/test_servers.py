"""The command line on a server's galleries."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from facebits import Client, Gallery
from facebits.cli import main
from facebits.commands import options
from facebits_core.results import Box, Origin
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.photos import collins, hopper, mirrored, write_folder
from tests.serving import FREE_PORT
from tests.tenancy import add_tenant, certificates

SESSION = """
new-key a.key
new-key b.key
create NEW --embedder default --key a.key
index some.npz HERE --embedder default --key a.key --json
index some.npz HERE --embedder default --key a.key --json
enrol other.npz HERE --key a.key --json
identify HERE probes.npy --key a.key --json
verify HERE p0 probe.npy --key a.key --json
search HERE p0/0 --stored --json
subjects rename HERE p1 Ann
subjects merge HERE p2 --into Ann
subjects remove HERE p3
subjects list HERE --json
remove HERE p4/0
cluster HERE --key a.key --keep-subjects --json
clusters list HERE --json
duplicates HERE --json
index some.npz NEW --embedder default --key a.key --json
duplicates HERE NEW --json
build-index HERE ivf
build-index HERE ivf --drop
rotate-key HERE --key a.key --new-key b.key
purge HERE
check HERE
backup HERE copy.backup
export HERE copy.npz --key b.key --replace
"""


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "root", FREE_PORT) as running:
        yield running


@pytest.fixture
def staff(people, tmp_path, server):
    shutil.move("staff", tmp_path / "root")
    return f"{server.address}/staff"


def test_commands_say_the_same_of_a_folder_and_of_a_server(facebits, server):
    random = np.random.default_rng(0)
    faces = random.normal(size=(21, 1, 128)) + 0.4 * random.normal(size=(21, 3, 128))
    subjects = [f"p{row // 2}" for row in range(40)]
    ids = [f"{subject}/{row % 2}" for row, subject in enumerate(subjects)]
    np.savez("some.npz", embeddings=faces[:20, :2].reshape(40, 128), ids=ids, subjects=subjects)
    np.savez("other.npz", embeddings=faces[20, :1], ids=["other"])
    np.save("probes.npy", faces[:, 2])
    np.save("probe.npy", faces[:1, 2])
    lines = SESSION.strip().splitlines()
    for line in lines[:2]:
        facebits(line)

    def outputs(prefix):
        run = (
            line.replace("HERE", f"{prefix}here").replace("NEW", f"{prefix}new")
            for line in lines[2:]
        )
        return [facebits(line).stdout.replace(prefix, "") for line in run]

    local = outputs("folder/")
    assert outputs(f"{server.address}/") == local
    assert Gallery.open("root/here").subjects() == Gallery.open("folder/here").subjects()
    assert not Path(server.address).exists()


def test_photos_are_indexed_once_and_identified(facebits, server, models):
    write_folder(Path("photos"), {"Ada/1.jpg": collins(), "Grace/1.jpg": hopper()})
    mirrored(hopper()).save("visitor.jpg")
    index = f"index photos {server.address}/staff --subjects folders --models {models} --json"
    assert [facebits(index).records[0]["new"] for _ in range(2)] == [2, 0]
    [answer] = facebits(
        f"identify {server.address}/staff visitor.jpg --models {models} --json"
    ).records
    assert answer["subject"] == "Grace"


def test_another_client_cannot_have_this_machines_photos_handed_on(facebits, server, models):
    write_folder(Path("photos"), {"ada.jpg": collins()})
    write_folder(Path("private"), {"grace.jpg": hopper()})
    facebits(f"index photos {server.address}/staff --models {models}")
    with Client(server.address) as client:
        claim = Origin(str(Path("private").absolute()), "grace.jpg", Box(10, 10, 100, 100))
        client.gallery("staff").add("planted", codes=np.zeros(128, np.uint8), origins=[claim])
    for output in "--folders sorted --copy", "--report sheet.html":
        result = facebits(f"cluster {server.address}/staff {output}", code=3)
        assert "grace.jpg: the server has no record" in result.stderr
        assert "ada.jpg" not in result.stderr
    assert [path.name for path in Path("sorted").rglob("*.jpg")] == ["ada.jpg"]
    facebits(f"cluster {server.address}/staff --report sheet.html --photos-in photos", code=3)
    facebits(f"cluster {server.address}/staff --report sheet.html --photos-in private")


def test_every_command_that_takes_a_gallery_takes_an_address():
    def commands(group):
        for command in group.commands.values():
            yield from commands(command) if hasattr(command, "commands") else [command]

    taking = [(c, p) for c in commands(main) for p in c.params if p.metavar == "GALLERY"]
    assert len(taking) > 20
    assert [c.name for c, parameter in taking if parameter.type is not options.PLACE] == []


def test_what_is_an_address_and_what_a_folder(facebits, server):
    assert "as ./" in facebits(f"create {server.address}", code=2).stderr
    assert "HOST:PORT/NAME" in facebits(f"create grpc://{server.address}/staff", code=2).stderr
    assert "cannot name a gallery" in facebits(f"create {server.address}/a/b", code=1).stderr
    assert "needs a folder" in facebits(f"restore x {server.address}/staff", code=1).stderr
    assert [path.name for path in Path().iterdir()] == ["root"]
    facebits(f"create ./{server.address}/one")
    facebits(f"create {server.address}/two")  # now there is such a folder
    assert len(list(Path(server.address).iterdir())) == 2


def test_a_failed_index_leaves_no_gallery(facebits, server):
    np.save("empty.npy", np.full((3, 128), np.nan))
    facebits(f"index empty.npy {server.address}/staff --embedder default", code=1)
    assert facebits(f"galleries list {server.address}").stdout == ""


def test_jobs(facebits, server, staff):
    at = server.address
    started = [
        facebits(f"jobs start {line}").stdout.strip()
        for line in (
            f"cluster {staff}",
            f"duplicates {staff}",
            f"build-index {staff} ivf",
            f"check {staff}",
        )
    ]
    clusters, _, [index], [check] = (
        list(map(json.loads, facebits(f"jobs result {at} {job}").stdout.splitlines()))
        for job in started
    )
    assert (len(clusters), clusters[0]["name"]) == (200, "p0")
    assert (index["kind"], check) == ("ivf", {"faces": 200})
    assert "done" in facebits(f"jobs wait {at} {started[0]}").stdout
    assert facebits(f"jobs cancel {at} {started[0]} --json").records[0]["state"] == "done"
    facebits(f"jobs delete {at} {started[0]}")
    assert [job["id"] for job in facebits(f"jobs list {at} --json").records] == started[1:]
    assert "no such job" in facebits(f"jobs wait {at} {started[0]}", code=1).stderr

    facebits(f"create {at}/empty")
    failing = facebits(f"jobs start build-index {at}/empty ivf").stdout.strip()
    assert "is empty" in facebits(f"jobs wait {at} {failing}", code=1).stdout
    assert "on a server" in facebits("jobs start check root/staff", code=2).stderr


def test_galleries_are_listed_and_deleted(facebits, server, staff):
    assert facebits(f"galleries list {server.address}").stdout == "staff\n"
    assert "200" in facebits(f"galleries usage {server.address}").stdout
    assert "200 faces?" in facebits(f"galleries delete {staff}", code=1).stderr
    facebits(f"galleries delete {staff} --yes")
    assert facebits(f"galleries list {server.address} --json").records == []


def test_tokens_certificates_and_passwords(facebits, tmp_path, monkeypatch):
    files, token = certificates(tmp_path / "tls"), add_tenant(tmp_path / "root", "acme")
    settings = Settings(tls_cert=files.server, tls_key=files.server_key, client_ca=files.ca)
    Path("token").write_text(f"\ufeff{token}\r\n")
    tls = f"--ca {files.ca} --cert {files.client} --cert-key {files.client_key}"
    monkeypatch.setenv("FACEBITS_PASSWORD", "hunter2")
    with Server(tmp_path / "root", FREE_PORT, settings) as server:
        staff = f"{server.address}/staff"
        assert "needs a token" in facebits(f"create {staff} {tls}", code=1).stderr
        facebits(f"create {staff} {tls} --token-file token --password")
        monkeypatch.setenv("FACEBITS_TOKEN", token)
        job = facebits(f"jobs start cluster {staff} {tls} --password").stdout.strip()
        facebits(f"jobs resume {server.address} {job} {tls} --password")
        assert "TLS" in facebits(f"info {staff}", code=1).stderr
