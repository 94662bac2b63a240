"""`index` run again, stopped, and beside or through a server; and `reembed`."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from facebits import Client, Gallery
from facebits_server.server import Server
from tests.indexing.labels import annotate, subjects_of
from tests.photos import both, collins, file_bytes, hopper, mirrored, swapped, write_folder
from tests.serving import FREE_PORT


@pytest.fixture(autouse=True)
def photos(facebits, models, monkeypatch):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    write_folder(Path("known"), {"Eileen/a.jpg": collins(), "Grace/a.jpg": hopper()})


def test_a_second_run_reports_what_changed(facebits):
    write_folder(Path("known"), {"cut.jpg": b"x", **{f"{n}.mp4": b"" for n in range(9)}})
    assert facebits("index known people --subjects folders", code=3).stderr.count(".mp4") == 5
    Path("known/Eileen/a.jpg").unlink()
    again = facebits("index known people --prune -v --models nowhere")  # it needs no model
    assert "removed 1. Left 2 photos unchanged. people holds 1 face." in again.stdout
    assert again.stderr.count(".mp4: a video") == 9
    assert "Skipped known/cut.jpg" in facebits("index known people --retry", code=3).stderr
    Path("list.csv").write_text("path,subject\nknown/Grace/a.jpg,Hopper\n")
    [counts] = facebits("index list.csv people --json").records
    assert {name: n for name, n in counts.items() if n} == {
        "relabelled": 1,
        "unchanged": 1,
        "faces": 1,
    }
    assert "own subjects" in facebits("index list.csv people --subjects folders", code=2).stderr


def test_names_follow_faces_through_what_embed_wrote(facebits):
    for picture in (both(), swapped()):
        write_folder(Path("party"), {"1.jpg": picture})
        facebits("embed party party.npz")
        facebits("index party.npz people")
        with Gallery.open("people") as gallery:
            if not any(subjects_of(gallery).values()):
                annotate(gallery, "1.jpg", "Grace")
    answers = facebits("identify people known --json").records
    assert [answer["subject"] for answer in answers] == ["1.jpg#2", "Grace"]


@pytest.mark.parametrize("through", [False, True], ids=["beside", "through"])
def test_a_server_sees_the_new_faces(facebits, models, through):
    Path("root").mkdir()
    with Server(Path("root"), FREE_PORT, models=models) as server, Client(server.address) as client:
        place = f"{server.address if through else 'root'}/people"
        facebits(f"index known {place} --subjects folders")
        served, probe = client.gallery("people"), file_bytes(mirrored(hopper()))
        assert served.identify(images=probe).subjects == ["Grace"]
        served.rename_subject("Grace", "Hopper")
        Path("known/Eileen/a.jpg").unlink()
        write_folder(Path("known"), {"Grace/a.jpg": both(), "Eileen/b.jpg": mirrored(collins())})
        facebits(f"index known {place} --subjects folders --prune")
        assert subjects_of(served) == {"Grace/a.jpg": "Hopper", "Eileen/b.jpg": "Eileen"}
        assert "Left 2 photos unchanged" in facebits(f"index known {place}").stdout

        assert "on this machine" in facebits(f"reembed {server.address}/people", code=1).stderr
        facebits("reembed root/people --bits 512")
        assert (served.info().bits, served.identify(images=probe).subjects) == (512, ["Hopper"])


def test_reembed_lists_the_faces_that_it_cannot_keep(facebits):
    facebits("new-key key")
    facebits("index known people --subjects folders --key key")
    Path("known/Eileen/a.jpg").unlink()
    line = "reembed people --embedder default --bits 256 --key key --json"
    assert "Missing Eileen/a.jpg" in facebits(line, code=1).stderr
    done = facebits(f"{line} --drop-missing", code=3)
    assert "Dropped Eileen/a.jpg" in done.stderr
    assert done.records == [{"faces": 1, "dropped": 1, "model": "sface", "bits": 256}]


# The child waits after its first commit, so that no machine is too fast or too slow for the test.
PAUSING = """
import signal, sys, time
from facebits.cli import main
from facebits_indexer.ingest import photo_batches

def report(stage, done, total, report=photo_batches.report):
    report(stage, done, total)
    while done:
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
photo_batches.report = report
main(sys.argv[1:])
"""


def read_on(screen, shown):
    try:
        more = os.read(screen, 4096)
    except OSError:  # which is how Linux says that a terminal has closed
        more = b""
    assert more, f"it ended after showing {shown.decode(errors='replace')}"
    return shown + more


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_run_carries_on(facebits, stop):
    photo = file_bytes(hopper().reduce(2))
    write_folder(Path("photos"), {f"{number}.jpg": photo for number in range(40)})
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", PAUSING, "index", "photos", "people"]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        try:
            while not (bar := re.search(rb"m ?([1-9]\d?)/40", shown)):
                shown = read_on(screen, shown)
            process.send_signal(stop)
            while stop == signal.SIGINT and b"Interrupted." not in shown:
                shown = read_on(screen, shown)
            assert process.wait() == (130 if stop == signal.SIGINT else -stop)
        finally:
            process.kill()
            os.close(screen)
    assert b"Traceback" not in shown
    [counts] = facebits("index photos people --json").records
    assert (counts["unchanged"], counts["replaced"], counts["faces"]) == (int(bar[1]), 0, 40)
