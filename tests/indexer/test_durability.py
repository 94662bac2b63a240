"""Kills, full disks, and searchers beside writers."""

import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from facebits import Filter, Gallery
from tests import full_disk
from tests.changes import BITS, History, small_embedder

ROOT = Path(__file__).parents[2]
CODES = np.random.default_rng(0).integers(0, 256, (5000, BITS // 8), np.uint8)
IDS = [f"face-{row}" for row in range(len(CODES))]


def run(*command):
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture
def gallery(tmp_path):
    with Gallery.create(tmp_path / "gallery", small_embedder(), threads=1) as gallery:
        gallery.add(IDS, codes=CODES, subjects=[f"subject of {id_}" for id_ in IDS])
        yield gallery


def test_random_kills_lose_nothing():
    assert run(sys.executable, "-m", "tests.kills", "6").endswith("6 kills lost nothing.\n")


def test_a_writer_killed_between_its_commit_and_telling_readers(gallery):
    # It dies as LMDB leaves it then: holding LMDB's lock, with the readers' table one behind.
    script = """
import os, sys
from facebits import Gallery
gallery = Gallery.open(sys.argv[1])
store = gallery._handle.generation().store
table = os.open(store.folder / "lock.mdb", os.O_RDWR)
code = gallery.codes("face-0")
gallery.add("theirs", codes=code, subjects="Ada")
last = store.last_transaction()
with store.writing():
    at = os.pread(table, 64, 0).index(last.to_bytes(8, "little"))
    os.pwrite(table, (last - 1).to_bytes(8, "little"), at)
    os._exit(0)
"""
    run(sys.executable, "-c", script, gallery.path)
    gallery.add("mine", codes=CODES[1], subjects="Grace")
    assert [face.subject for face in gallery.faces(["theirs", "mine"])] == ["Ada", "Grace"]


def test_a_really_full_disk_loses_nothing(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("this system does not let a user mount a small file system")
    output = run(*on_small_disk, sys.executable, "-m", "tests.full_disk", disk, tmp_path)
    assert output == "A full disk lost nothing.\n"


def test_a_limit_on_the_size_of_files_loses_nothing(tmp_path):
    history = History(tmp_path / "gallery", tmp_path / "backup", seed=0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    @contextmanager
    def leaving(room):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    full_disk.squeeze(history, leaving, "cannot be read or written")


WRITER = """
import sys
from facebits import Gallery
gallery, name = Gallery.open(sys.argv[1], threads=1), sys.argv[2]
steady = [f"face-{row}" for row in range(4)]
codes = gallery.codes(f"face-{row}" for row in range(50))
print(flush=True)
sys.stdin.read()
for turn in range(12):
    gallery.add([f"{name}/{turn}/{n}" for n in range(50)], codes=~codes, metadata=50 * [{"new": 1}])
    gallery.add(steady, codes=codes[:4], subjects=[f"subject of {id_}" for id_ in steady])
    if turn % 2:
        gallery.remove([f"{name}/{turn - 1}/{n}" for n in range(50)])
    if turn % 8 == 3:
        gallery.purge()
"""


def test_eight_searchers_beside_two_writing_processes(gallery):
    done, sizes = threading.Event(), set()

    def search():
        with Gallery.open(gallery.path, threads=1) as own:
            while not done.wait(0.005):
                named = own.identify(codes=CODES[:4], radius=0).subjects
                assert named == [f"subject of {id_}" for id_ in IDS[:4]]
                sizes.add(len(own.ids(among=Filter(metadata={"new": 1}))))

    gallery.identify(codes=CODES[:4], radius=0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", WRITER, gallery.path]
    with (
        subprocess.Popen([*command, "a"], **pipes) as first,
        subprocess.Popen([*command, "b"], **pipes) as second,
        ThreadPoolExecutor(8) as pool,
    ):
        assert first.stdout.readline() == second.stdout.readline() == b"\n"
        searchers = [pool.submit(search) for _ in range(8)]
        try:
            for writer in (first, second):
                writer.stdin.close()
            assert [first.wait(), second.wait()] == [0, 0]
        finally:
            done.set()
    for searcher in searchers:
        searcher.result()
    assert {size % 50 for size in sizes} == {0}  # no add or removal was seen in part
    kept = {f"{name}/{turn}/{n}" for name in "ab" for turn in range(1, 12, 2) for n in range(50)}
    assert set(gallery.ids()) == set(IDS) | kept
    assert gallery.check() == len(IDS) + len(kept)
