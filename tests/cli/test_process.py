"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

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
