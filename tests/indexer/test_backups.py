import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from facebits import Client, Gallery, Key
from facebits_core.errors import (
    ExistsError,
    InputError,
    NotFoundError,
    StorageError,
    WrongKeyError,
)
from facebits_indexer import backups
from facebits_server.server import Server
from tests.changes import BITS, small_embedder
from tests.serving import FREE_PORT, numbered, random_codes

CODES, IDS, KEY = random_codes(5000, BITS), numbered(5000), Key.generate()


@pytest.fixture
def gallery(tmp_path):
    with Gallery.create(tmp_path / "root" / "people", small_embedder(), KEY) as gallery:
        metadata = [{"row": row} for row in range(len(IDS))]
        gallery.add(IDS, codes=CODES, subjects=IDS[::-1], metadata=metadata)
        yield gallery


@pytest.fixture
def backup(gallery, tmp_path):
    assert Gallery.open(gallery.path).backup(tmp_path / "backup") == len(IDS)  # with no key
    return tmp_path / "backup"


def test_a_restored_gallery_is_the_same_with_its_key_and_its_index(gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "_BYTES_A_TRANSACTION", 50_000)
    gallery.remove(IDS[:10])
    gallery.build_index("ivf", recall=0.5)
    gallery.backup(stream := io.BytesIO())
    (tmp_path / "backup").write_bytes(stream.getvalue())
    assert Gallery.check_backup(tmp_path / "backup") == len(gallery)
    assert Gallery.restore(tmp_path / "backup", tmp_path / "restored") == len(gallery)
    with Gallery.open(tmp_path / "restored", KEY) as restored:
        assert restored.faces(restored.ids()) == gallery.faces(IDS[10:])
        assert np.array_equal(restored.codes(IDS[10:]), CODES[10:])
        assert restored.embedder.to_bytes() == gallery.embedder.to_bytes()
        assert len(list(restored.path.glob("*/ivf-*.faiss"))) == 1
        assert restored.search(codes=CODES[10], k=1, method="ivf").ids == [[IDS[10]]]


def test_a_backup_is_of_its_first_moment_while_others_write_and_purge(gallery, tmp_path):
    stages = []

    def write():
        gallery.remove(IDS[len(stages)])
        gallery.add(f"late-{len(stages)}", codes=CODES[0])
        gallery.purge()

    def meddle(progress):  # this would wait for ever if the backup held the lock
        stages.append(progress.stage)
        with ThreadPoolExecutor(1) as other:
            other.submit(write).result()

    gallery.backup(tmp_path / "backup", progress=meddle)
    assert stages == ["Copying faces", "Writing the backup"]
    Gallery.restore(tmp_path / "backup", tmp_path / "restored")
    assert Gallery.open(tmp_path / "restored").ids() == IDS


def test_a_backup_has_the_clusters_of_its_first_moment(gallery, tmp_path):
    gallery.cluster(method="dbscan", radius=0)
    gallery.name_cluster(0, "Ada")
    before = gallery.clusters()

    def meddle(progress):
        if "Ada" in gallery.subjects():
            gallery.rename_subject("Ada", "Bo")
            gallery.merge_clusters([1], into=2)

    gallery.backup(tmp_path / "live.backup", progress=meddle)
    assert "Bo" in gallery.subjects()
    Gallery.restore(tmp_path / "live.backup", tmp_path / "restored")
    with Gallery.open(tmp_path / "restored") as restored:
        after = restored.clusters()
    assert (after.ids, after.labels.tolist()) == (before.ids, before.labels.tolist())


def test_a_stopped_backup_or_restore_changes_nothing(gallery, backup):
    def stop(progress):
        if progress.stage in ("Writing the backup", "Restoring"):
            raise KeyboardInterrupt

    gallery.remove(IDS[1:])
    with pytest.raises(KeyboardInterrupt):
        gallery.backup(backup, progress=stop)
    with pytest.raises(KeyboardInterrupt):
        Gallery.restore(backup, gallery.path, replace=True, progress=stop)
    assert (len(gallery), Gallery.check_backup(backup)) == (1, len(IDS))
    assert sorted(entry.name for entry in backup.parent.iterdir()) == ["backup", "root"]


def test_a_server_answers_from_a_gallery_that_is_restored_under_it(gallery, backup):
    with Server(gallery.path.parent, FREE_PORT) as server, Client(server.address) as client:
        remote = client.gallery("people", KEY)
        remote.remove(IDS[:100])
        assert remote.search(codes=CODES[0], k=1).ids != [[IDS[0]]]
        with pytest.raises(ExistsError, match="gallery already"):
            Gallery.restore(backup, gallery.path)
        Gallery.restore(backup, gallery.path, replace=True)
        assert remote.search(codes=CODES[0], k=1).ids == [[IDS[0]]]
        remote.add("new", codes=CODES[0])
    assert gallery.ids() == [*IDS, "new"]


def test_a_backup_keeps_the_key_of_its_time(gallery, backup):
    gallery.rotate_key(new := Key.generate())
    later = Gallery.open(gallery.path, new)
    Gallery.restore(backup, gallery.path, replace=True)
    with pytest.raises(WrongKeyError, match=KEY.fingerprint):
        later.search(codes=CODES[0])


@pytest.mark.parametrize("lost", ["gallery.json", "generation-*", "*/data.mdb"])
def test_a_broken_gallery_can_be_replaced(gallery, backup, lost):
    gallery.close()
    [entry] = gallery.path.glob(lost)
    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    Gallery.restore(backup, gallery.path, replace=True)
    assert Gallery.open(gallery.path).check() == len(IDS)
    assert len(list(gallery.path.glob("generation-*"))) == 1


def test_a_damaged_backup_is_refused_before_anything_is_touched(gallery, backup, tmp_path):
    sound, random = backup.read_bytes(), np.random.default_rng(0)
    gallery.remove(IDS[1:])
    for at in [*range(48), *random.integers(len(sound), size=20), *range(len(sound))[-17:]]:
        flipped = sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :]
        for spoilt in (flipped, sound[:at], sound + b"\0"):
            backup.write_bytes(spoilt)
            with pytest.raises((StorageError, InputError), match=r"damaged|newer"):
                Gallery.restore(backup, gallery.path, replace=True)
    with pytest.raises(StorageError):
        Gallery.restore(backup, tmp_path / "new")
    assert (len(gallery), (tmp_path / "new").exists()) == (1, False)


def test_a_damaged_gallery_does_not_overwrite_a_sound_backup(gallery, backup):
    code = gallery.protected_codes(IDS[7]).tobytes()
    gallery.close()
    [data] = gallery.path.glob("*/data.mdb")
    data.write_bytes(data.read_bytes().replace(code, code[::-1]))
    with pytest.raises(StorageError, match="damaged"):
        Gallery.open(gallery.path).backup(backup)
    assert Gallery.check_backup(backup) == len(IDS)


def test_other_files_and_folders_are_left_alone(gallery, backup, tmp_path):
    (album := tmp_path / "album").mkdir()
    (theirs := album / "gallery.json").write_text('{"title": "Holidays"}')
    for refused, error, message in [
        (lambda: gallery.backup(theirs), ExistsError, "not a backup"),
        (lambda: gallery.backup(album), StorageError, "is a folder"),
        (lambda: gallery.backup(gallery.path / "backup"), InputError, "inside the gallery"),
        (lambda: gallery.backup(album / "no" / "backup"), StorageError, "cannot be written"),
        (lambda: gallery.backup(io.StringIO()), InputError, "StringIO"),
        (lambda: Gallery.restore(backup, album, replace=True), ExistsError, "album"),
        (lambda: Gallery.restore(theirs, tmp_path / "new"), InputError, "not a facebits backup"),
        (lambda: Gallery.restore(album / "no", tmp_path / "new"), NotFoundError, "no such backup"),
    ]:
        with pytest.raises(error, match=message):
            refused()
    assert [entry.read_text() for entry in album.iterdir()] == ['{"title": "Holidays"}']
