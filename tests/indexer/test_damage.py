"""A damaged gallery gives an error or the right answer, and its check finds the damage."""

import os
import shutil

import lmdb
import numpy as np
import pytest

from facebits import Gallery
from facebits_core.errors import StorageError
from facebits_indexer.store import pages
from tests import damage


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    return damage.Victim(tmp_path_factory.mktemp("damage"))


@pytest.fixture
def gallery(victim):
    """Open and in use, so that it has checked its records already."""
    victim.renew()
    with Gallery.open(victim.path) as gallery:
        for read in 3 * damage.READS:
            read(gallery)
        yield gallery


def overwrite(file, content, at=0):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(content)


@pytest.mark.parametrize("kind", damage.KINDS)
def test_seeded_damage(victim, kind):
    outcomes = damage.trials(victim, kind, range(10))
    assert outcomes["harmless"] < outcomes.total()


def test_a_flipped_bit_in_a_transaction_s_number_does_not_undo_a_removal(victim):
    for slot, bit in np.ndindex(2, 7):
        at = slot * victim.page + 144
        overwrite(data := victim.renew(), bytes([data.read_bytes()[at] ^ 1 << bit]), at)
        victim.judge(victim.use())


def test_an_older_file_is_refused_unless_its_loss_is_accepted(victim):
    data = victim.renew()
    older = data.read_bytes()
    with Gallery.open(victim.path) as gallery:
        gallery.remove("face-1")
        overwrite(data, older)
        with pytest.raises(StorageError, match="lost its latest writes"):
            len(gallery)
    with pytest.raises(StorageError, match="lost its latest writes"):
        Gallery.open(victim.path)
    data.with_name("acknowledged").unlink()
    assert "face-1" in Gallery.open(victim.path)


@pytest.mark.parametrize("share", [0, 0.01, 0.3])
def test_a_file_that_is_cut_short_while_open(victim, gallery, share):
    os.truncate(victim.data, int(share * victim.data.stat().st_size))
    for use in (*damage.READS, lambda gallery: gallery.embedder, Gallery.check, Gallery.purge):
        with pytest.raises(StorageError, match="cut short"):
            use(gallery)


def test_a_code_that_is_spoilt_after_it_was_checked(victim, gallery):
    code = gallery.codes("face-1000")[0]
    overwrite(victim.data, bytes([code[0] ^ 1]), victim.data.read_bytes().index(code.tobytes()))
    with pytest.raises(StorageError, match="damaged"):
        gallery.codes("face-1000")


@pytest.mark.parametrize("spoilt", ["name", "boundary"])
def test_an_id_that_is_spoilt_after_it_was_checked(tmp_path, spoilt):
    codes = np.random.default_rng(0).integers(0, 256, (40_000, 16), np.uint8)
    with Gallery.create(tmp_path, bits=128) as gallery:
        gallery.add([f"{row:07}" for row in range(len(codes))], codes=codes)
        assert [gallery.search(codes=codes[1], k=1).ids for _ in range(3)] == 3 * [[["0000001"]]]
        [data] = tmp_path.glob("*/data.mdb")
        trace = b"1\x000000002\x00" if spoilt == "name" else np.arange(19, dtype="<u4") * 8
        overwrite(data, b"7", data.read_bytes().index(bytes(trace)) + 11 * (spoilt != "name"))
        with pytest.raises(StorageError, match="damaged"):
            gallery.search(codes=codes[1], k=1)


def test_a_record_of_one_table_does_not_pass_for_another_s(tmp_path):
    with Gallery.create(tmp_path, bits=128) as gallery:
        gallery.add("photo", codes=np.zeros(16, np.uint8), subjects="Grace")
    [data] = tmp_path.glob("*/data.mdb")
    content = data.read_bytes()
    overwrite(data, content[content.index(b"photo\0") :][:14], content.index(b"Grace\0"))
    with pytest.raises(StorageError, match="damaged"):
        Gallery.open(tmp_path).faces("photo")


def test_a_write_to_a_deleted_file_is_not_acknowledged(victim, gallery):
    shutil.copy(victim.data, copy := victim.path / "copy")
    copy.replace(victim.data)
    with pytest.raises(StorageError, match="deleted or replaced"):
        gallery.remove("face-1")


def test_check_names_a_damaged_index_which_building_mends(victim, gallery):
    [file] = victim.path.glob("*/*.faiss")
    overwrite(file, b"spoilt", 1000)
    with pytest.raises(StorageError, match=r"ivf index.*No face is lost"):
        gallery.check()
    gallery.build_index("ivf", recall=0.5)
    assert gallery.check() == len(gallery)


def test_whatever_lmdb_writes_passes_the_check_of_its_pages(tmp_path):
    random, short = np.random.default_rng(0), 0
    with (
        lmdb.open(str(tmp_path), 1 << 30, max_dbs=1, sync=False, lib_version=0) as env,
        (tmp_path / "data.mdb").open("rb") as file,
    ):
        table = env.open_db(b"table")
        for turn in range(150):
            with env.begin(table, write=True) as txn:
                for _ in range(random.choice([1, 5, 400])):
                    key = str(random.integers(800)).encode().ljust(random.choice([1, 200]))
                    if random.random() < (0.3 if turn % 50 < 30 else 0.95):
                        txn.delete(key)
                    else:
                        txn.put(key, bytes(random.choice([0, 7, 900, 5000, 30_000])))
                if turn % 50 == 9:  # pages at the file's end that are never written
                    txn.put(b"brief", bytes(1 << 22))
                    txn.delete(b"brief")
            head = pages.read_head(file.fileno())
            pages.check_trees(file.fileno(), head, head.pages)
            short += os.fstat(file.fileno()).st_size < head.pages * head.free.page_size
    assert short
