"""The store, on real files and real processes."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from facebits import Embedder, Gallery, Key
from facebits_core import limits
from facebits_core.errors import (
    ExistsError,
    LimitError,
    NotFoundError,
    StateError,
    StorageError,
    WrongKeyError,
)
from facebits_indexer import texts
from facebits_indexer.growing import Growing
from facebits_indexer.names import NameTable

CODES = np.random.default_rng(0).integers(0, 256, (6000, 32), np.uint8)
IDS = [f"face-{row:05}" for row in range(len(CODES))]


@pytest.fixture
def path(tmp_path):
    with Gallery.create(tmp_path / "gallery", Embedder.default(256)) as gallery:
        gallery.add(IDS, codes=CODES, subjects=[f"subject-{row // 2:05}" for row in range(6000)])
    return tmp_path / "gallery"


def data_file(path):
    [file] = path.glob("*/data.mdb")
    return file


def all_bytes(path):
    return b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())


def another_process(path, script):
    opening = "import sys, numpy, facebits\ngallery = facebits.Gallery.open(sys.argv[1])\n"
    command = [sys.executable, "-c", opening + script, path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("bits", [8, 256])
def test_rows_read_once_stay_right_while_later_writes_reuse_pages(tmp_path, bits):
    random = np.random.default_rng(1)
    codes = random.integers(0, 256, (13_000, bits // 8), np.uint8)
    embedder = Embedder.fit(random.standard_normal((200, 16)), bits)
    with Gallery.create(tmp_path / "gallery", embedder) as gallery:
        for start, end in pairwise([0, 4096, *range(7900, 8400, 7), 12_288, 13_000]):
            numbers = range(start, end)
            metadata = [{"n": n} if n // 256 % 2 else None for n in numbers]
            gallery.add(map(str, numbers), codes=codes[start:end], metadata=metadata)
            rows = random.integers(end, size=60)
            np.testing.assert_array_equal(gallery.codes(map(str, rows)), codes[rows])
            stored = [face.metadata.get("n", -1) for face in gallery.faces(map(str, rows))]
            assert stored == np.where(rows // 256 % 2, rows, -1).tolist()


def test_names_are_found_while_their_table_doubles():
    table, rows, random = NameTable(), {}, np.random.default_rng(0)
    for count in [2700, *300 * [1], 2900, 2400, *40 * [3]]:
        names = [str(name) for name in random.integers(6000, size=count)]
        table.extend(texts.pack(names))
        rows |= {name: row for row, name in enumerate(names, len(table) - count)}
        asked = [*names, *map(str, random.integers(6000, size=50))]
        assert table.find(texts.pack(asked), len(table)).tolist() == [
            rows.get(n, -1) for n in asked
        ]


def test_a_large_array_grows_where_it_is():
    array, more = Growing(np.int32), np.arange(1 << 19, dtype=np.int32)
    array.extend(more)
    early = array.values
    for _ in range(4):
        array.extend(more)
    assert np.array_equal(array.values, np.tile(more, 5))
    assert np.shares_memory(early, array.values) == (sys.platform == "linux")


def test_another_process_is_seen_at_once_also_across_a_purge(path):
    with Gallery.open(path) as gallery:
        assert gallery.search(codes=CODES[0], k=1).ids == [[IDS[0]]]
        script = f"""
code = gallery.codes("{IDS[0]}")
gallery.remove("{IDS[0]}")
gallery.purge()
gallery.add("moved", codes=code)
"""
        with another_process(path, script) as process:
            assert process.wait() == 0
        assert gallery.search(codes=CODES[0], k=1).ids == [["moved"]]
        gallery.add("mine", codes=CODES[1])
    with Gallery.open(path) as gallery:
        assert gallery.ids()[-2:] == ["moved", "mine"]


def test_searches_stay_right_beside_writers(path):
    done = threading.Event()

    def search(gallery):
        while not done.is_set():
            assert gallery.search(codes=CODES[:4], k=1).ids == [[id_] for id_ in IDS[:4]]

    def write(name):
        with Gallery.open(path) as gallery:
            for turn in range(12):
                gallery.add([f"{name}{turn}/{n}" for n in range(300)], codes=~CODES[:300])
                gallery.add(IDS[:4], codes=CODES[:4])
                if turn % 6 == 0:
                    gallery.purge()

    with Gallery.open(path) as gallery, ThreadPoolExecutor(4) as pool:
        searchers = [pool.submit(search, gallery) for _ in range(2)]
        try:
            list(pool.map(write, "ab"))
        finally:
            done.set()
        for searcher in searchers:
            searcher.result()
        assert len(gallery) == len(IDS) + 2 * 12 * 300


def test_single_adds_do_not_bloat_the_file(path):
    before = data_file(path).stat().st_size
    with Gallery.open(path) as gallery:
        for row in range(300):
            gallery.add(f"single-{row}", codes=CODES[row])
        assert np.array_equal(gallery.codes([f"single-{row}" for row in range(300)]), CODES[:300])
    assert data_file(path).stat().st_size < before + 500_000


def test_rotation_leaves_no_old_code_and_fails_old_handles(path):
    first, second = Key.generate(), Key.generate()
    with Gallery.open(path) as gallery:
        gallery.rotate_key(first)
        protected = gallery.protected_codes(IDS[0]).tobytes()
        stale = Gallery.open(path, first)
        gallery.rotate_key(second)
    stored = all_bytes(path)
    assert not any(trace in stored for trace in (CODES[0].tobytes(), protected, second.secret))
    with pytest.raises(WrongKeyError, match=second.fingerprint):
        stale.add("late", codes=CODES[0])


@pytest.mark.parametrize("trace", [CODES[5000].tobytes(), b"face-05000", b"subject-02500"])
def test_a_flipped_bit_is_an_error_not_a_wrong_name(path, trace):
    file = data_file(path)
    file.write_bytes(file.read_bytes().replace(trace, trace[:-1] + bytes([trace[-1] ^ 1])))
    with Gallery.open(path) as gallery, pytest.raises(StorageError, match="damaged"):
        gallery.identify(codes=CODES[5000], radius=10)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9])
def test_a_truncated_store_is_an_error(path, share):
    file = data_file(path)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(StorageError, match="damaged"):
        Gallery.open(path)


def test_a_newer_format_is_refused_untouched(path):
    pointer = path / "gallery.json"
    pointer.write_text(json.dumps(json.loads(pointer.read_text()) | {"format": 2}))
    before = all_bytes(path)
    with pytest.raises(StorageError, match=r"format 2.*Upgrade"):
        Gallery.open(path)
    assert all_bytes(path) == before


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "generation": "../elsewhere"}'])
def test_a_foreign_pointer_is_refused(path, text):
    (path / "gallery.json").write_text(text)
    with pytest.raises(StorageError, match="not a gallery"):
        Gallery.open(path)


def test_open_and_create_leave_other_folders_alone(tmp_path, path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").write_text("a")
    for place in (tmp_path / "photos", tmp_path / "photos" / "a.jpg"):
        with pytest.raises(NotFoundError, match="not a gallery"):
            Gallery.open(place)
        with pytest.raises(ExistsError, match="not an empty folder"):
            Gallery.create(place)
    assert [entry.name for entry in (tmp_path / "photos").iterdir()] == ["a.jpg"]
    with pytest.raises(ExistsError, match="gallery already"):
        Gallery.create(path)


def test_an_open_handle_follows_a_copy_put_in_the_gallery_s_place(tmp_path, path):
    shutil.copytree(path, tmp_path / "copy")
    with Gallery.open(path) as gallery:
        gallery.remove(IDS)
        shutil.rmtree(path)
        with pytest.raises(NotFoundError):
            gallery.add("lost", codes=CODES[0])
        (tmp_path / "copy").rename(path)
        assert len(gallery) == len(IDS)


def test_a_full_gallery_refuses_the_whole_add(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_GALLERY_BYTES", data_file(path).stat().st_size + 100_000)
    with Gallery.open(path) as gallery:
        with pytest.raises(LimitError, match="FACEBITS_MAX_GALLERY_BYTES"):
            gallery.add([f"more-{id_}" for id_ in IDS], codes=CODES)
        assert gallery.ids() == IDS


def test_a_closed_handle_says_so(path):
    with Gallery.open(path) as gallery:
        pass
    with pytest.raises(StateError, match="closed"):
        len(gallery)
