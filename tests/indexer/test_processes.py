"""What forks, kills and moves of its folder do to a gallery."""

import subprocess
import sys

import numpy as np
import pytest

from facebits import Gallery

CODES = np.random.default_rng(0).integers(0, 256, (100, 128), np.uint8)
IDS = [str(row) for row in range(100)]


@pytest.fixture
def gallery(tmp_path):
    with Gallery.create(tmp_path / "people") as gallery:
        gallery.add(IDS, codes=CODES)
        yield gallery


def run(script, path):
    preamble = "import os, signal, sys\nfrom facebits import Gallery, FacebitsError\n"
    command = [sys.executable, "-c", preamble + script, path]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_forked_child_reads_and_writes_and_leaves_its_parent_unharmed(gallery):
    script = """
gallery = Gallery.open(sys.argv[1])
code = gallery.codes("0")
if not os.fork():
    for _ in range(1500):  # more than LMDB has slots for readers
        gallery.codes("0")
    Gallery.open(sys.argv[1]).add("child", codes=code)
    os._exit(0)
print(os.wait()[1], gallery.add("parent", codes=gallery.codes("child")).new)
"""
    assert run(script, gallery.path).stdout == "0 1\n"
    assert len(gallery) == 102


def test_a_child_forked_amid_a_transaction_is_refused(gallery):
    script = """
gallery = Gallery.open(sys.argv[1])
with gallery._handle.generation().store.reading():
    if not os.fork():
        try:
            len(gallery)
        except FacebitsError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
print(len(gallery))
"""
    assert run(script, gallery.path).stdout.endswith('with the "spawn" method.\n100\n')


def test_a_killed_create_does_not_block_its_path(tmp_path):
    script = """
from facebits_indexer.store.environment import Store
Store.close = lambda _: os.kill(os.getpid(), signal.SIGKILL)
Gallery.create(sys.argv[1])
"""
    assert run(script, tmp_path).returncode == -9
    assert len(Gallery.create(tmp_path)) == 0
    assert len(list(tmp_path.iterdir())) == 3  # the lock, the pointer and one generation


def test_a_gallery_that_moved_while_open_works_at_its_new_path(gallery):
    moved = Gallery.open(gallery.path.rename(gallery.path.with_name("staff")))
    Gallery.create(gallery.path).close()
    assert moved.build_index("ivf").faces == 100


def test_a_snapshot_keeps_its_count_of_subjects(gallery):
    gallery.add(IDS[:10], codes=CODES[:10], subjects=10 * ["Ada"])
    before = gallery._handle.snapshot()
    gallery.remove(IDS[5:])
    gallery.add("new", codes=CODES[0], subjects="Grace")
    assert [gallery.info().subjects, before.count_subjects(), gallery.info().subjects] == [2, 91, 2]
