"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from facebits import Gallery
from tests.photos import file_bytes, hopper, write_folder

FACEBITS = [sys.executable, "-m", "facebits"]


def run(line, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.run([*FACEBITS, *line.split()], text=True, **streams)


def imported_by(line):
    ran = run(line, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.returncode == 0, ran.stderr
    return {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}


def test_help_loads_nothing_heavy():
    modules = imported_by("--help")
    assert "click" in modules
    assert not modules & {"numpy", "grpc", "rich.console"}


def test_identifying_embeddings_loads_no_photo_library(people):
    modules = imported_by("identify staff staff.npz")
    assert "numpy" in modules
    assert not modules & {"cv2", "PIL", "huggingface_hub", "faiss", "torch", "grpc"}


def test_a_bad_setting_is_a_message(people):
    ran = run("cluster staff", env={**os.environ, "FACEBITS_THREADS": "many"})
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert ran.stderr.startswith("Error: FACEBITS_THREADS must be a whole number")


def test_a_closed_pipe_ends_quietly(people):
    reader, writer = os.pipe()
    os.close(reader)
    ran = run("info staff --json", stdout=writer)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_full_disk_is_a_message(people):
    with Path("/dev/full").open("w") as full:
        ran = run("info staff", stdout=full)
    assert (ran.returncode, ran.stderr) == (1, "Error: No space left on device.\n")


def test_ctrl_c_at_the_progress_bar_keeps_what_was_stored(facebits, models, request):
    # A background job ignores Ctrl-C, and so would its child. A preexec_fn would undo that too, but
    # it is unsafe where other tests have left threads running.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    photo = file_bytes(hopper().reduce(2))
    write_folder(Path("photos"), {f"{number}.jpg": photo for number in range(999)})
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*FACEBITS, "index", "photos", "people", "--models", models],
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        while b"32/999" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"Interrupted." not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 130
    assert b"Traceback" not in shown
    with Gallery.open("people") as gallery:
        assert 32 <= len(gallery) < 999
