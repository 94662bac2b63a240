"""What is left in the files after a purge, by searching their bytes, and who may read them."""

import os
import shutil
import stat

import numpy as np
import pytest

from facebits import Client, Gallery, Key
from facebits_core.errors import StorageError
from facebits_core.results import Box, Origin
from facebits_indexer import indexes, survey
from facebits_indexer.ledger.entries import GAVE_FACES, Entry, as_table
from facebits_indexer.ledger.naming import digest, photo_key
from facebits_server.server import Server
from tests import oracle
from tests.changes import BITS, small_embedder
from tests.serving import FREE_PORT, numbered, random_codes

KEY = Key.generate()
RANDOM = np.random.default_rng(0)
CODES = oracle.flipped(random_codes(100, BITS).repeat(3, axis=0), 8, RANDOM)
SECRET_CODES = oracle.flipped(random_codes(3, BITS, seed=1).repeat(3, axis=0), 8, RANDOM)
SECRET_IDS = [f"secret-id-{number}" for number in range(7)] + ["replaced", "renamed"]


def holders(folder, traces):
    """The traces that some file holds, or has in its name."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "lock.mdb"]
    contents = [bytes(path.relative_to(folder)) + path.read_bytes() for path in files]
    return {trace for trace in traces if any(trace in content for content in contents)}


def hide_secrets(gallery):
    """Put faces into all that a gallery keeps, take them out again, and return their traces."""
    gallery.add(numbered(len(CODES)), codes=CODES)
    gallery.add(
        SECRET_IDS[:-1],
        codes=SECRET_CODES[:-1],
        subjects=3 * ["secret-subject"] + 5 * [None],
        metadata=8 * [{"secret-field": "secret-value"}],
        origins=8 * [Origin("/secret-folder", "secret-photo.jpg", Box(1, 2, 3, 4))],
    )
    gallery.add("renamed", codes=SECRET_CODES[-1], subjects="secret-former-name")
    photo = photo_key("/secret-folder", "secret-photo.jpg", SECRET_IDS[0])
    digests = {name: digest(name) for name in ("source", "content", "subject", "metadata")}
    gallery.ledger.write(as_table([Entry(photo, stamp=1, picture=2, state=GAVE_FACES, **digests)]))
    clusters = gallery.cluster()
    gallery.name_cluster(int(clusters.labels[clusters.ids.index(SECRET_IDS[3])]), "secret-cluster")
    gallery.split_cluster(SECRET_IDS[0])
    for kind in indexes.KINDS:
        gallery.build_index(kind, recall=0.5)
    gallery.identify(codes=CODES[0])

    traces = {
        b"secret-" + word for word in b"id subject field value folder photo former cluster".split()
    }
    traces |= {each.to_bytes(8, "little") for each in (photo, *digests.values())}
    traces |= set(map(bytes, gallery.protected_codes(SECRET_IDS[:-1])))
    gallery.remove_subjects(["secret-subject", "secret-cluster"])
    gallery.remove(SECRET_IDS[:7])
    gallery.add("replaced", codes=CODES[0])
    gallery.rename_subject("secret-former-name", "Ada")
    return traces


@pytest.fixture
def gallery(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_WORTH_KEEPING", 0)
    with Gallery.create(tmp_path / "gallery", small_embedder(), KEY, threads=1) as gallery:
        yield gallery


def test_a_purge_and_a_backup_keep_nothing_of_what_was_removed(gallery, tmp_path):
    traces = hide_secrets(gallery)
    kept = {b"face-299", b"Ada", bytes(gallery.protected_codes("renamed")[0])}
    assert holders(gallery.path, {*traces, b'"checkpoint"'}) == {*traces, b'"checkpoint"'}
    gallery.backup(tmp_path / "backup")
    [generation] = gallery.path.glob("generation-*")
    shutil.copytree(generation, gallery.path / f"generation-{0:016}")  # as a killed purge leaves
    before = gallery.clusters()

    Gallery.open(gallery.path).purge()  # with no key
    assert holders(tmp_path, traces | kept | {KEY.secret, *map(bytes, CODES[:9])}) == kept
    assert len(list(gallery.path.glob("*/*.faiss"))) == 2
    assert np.array_equal(gallery.clusters().labels, before.labels)


def test_nor_does_a_server_with_its_receipts_jobs_and_audit(tmp_path):
    with Server(tmp_path, FREE_PORT) as server, Client(server.address) as client:
        gallery = client.create_gallery("people", small_embedder(), KEY)
        gallery.add(["secret-twin", "secret-copy"], codes=CODES[[0, 0]])
        gallery.start_duplicates().wait()
        assert holders(tmp_path, {b"secret-twin"})
        gallery.remove(["secret-twin", "secret-copy"])
        traces = hide_secrets(gallery)
        gallery.purge()
        assert holders(tmp_path, {b"secret-", b"face-299", *traces}) == {b"face-299"}


def test_an_index_that_is_built_across_a_purge_leaves_out_what_was_purged(gallery, monkeypatch):
    gallery.add(numbered(len(CODES)), codes=CODES)
    code, tune = bytes(gallery.protected_codes("face-0")[0]), indexes.tune

    def meddle(*arguments):
        if gallery.remove("face-0"):
            gallery.purge()
        return tune(*arguments)

    monkeypatch.setattr(indexes, "tune", meddle)
    assert gallery.build_index("ivf").faces == len(CODES) - 1
    assert not holders(gallery.path, {code})


def test_a_rotation_counts_even_if_its_index_finds_no_room(gallery, monkeypatch):
    def no_room(*_):
        raise OSError(28, "No space left on device")

    gallery.add(numbered(len(CODES)), codes=CODES)
    gallery.build_index("ivf")
    monkeypatch.setattr(indexes, "write_index", no_room)
    gallery.rotate_key(new := Key.generate())
    assert gallery.info().key_fingerprint == new.fingerprint
    with pytest.raises(StorageError, match="No space"):
        gallery.build_index("ivf")


def make_every_file(folder):
    with Gallery.open(folder / "gallery") as gallery:
        gallery.add(numbered(len(CODES)), codes=CODES)
        gallery.build_index("ivf")
        gallery.purge()
        gallery.embedder.save(folder / "embedder")
        gallery.backup(folder / "backup")
    Gallery.restore(folder / "backup", folder / "restored")


def test_files_are_private_under_the_loosest_umask(tmp_path):
    umask = os.umask(0)
    try:
        Gallery.create(tmp_path / "gallery", small_embedder()).close()
        make_every_file(tmp_path)
    finally:
        os.umask(umask)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_writes_into_a_user_s_gallery_stays_that_user_s(tmp_path):
    Gallery.create(path := tmp_path / "gallery", small_embedder()).close()
    for entry in (path, *path.rglob("*")):
        os.chown(entry, 1234, 1234)
    make_every_file(tmp_path)
    assert {entry.stat().st_uid for entry in path.rglob("*")} == {1234}
