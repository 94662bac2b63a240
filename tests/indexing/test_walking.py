import os

import pytest

from facebits_indexer.ingest.photo_files import find_photos
from facebits_indexer.ingest.walking import Walk
from tests.indexing.labels import reasons_of
from tests.photos import faceless, file_bytes, write_folder


def test_every_file_is_a_photo_or_has_a_reason(tmp_path):
    wanted = ["B.JPG", "a.heic", os.fsdecode(b"caf\xe9.png"), "x.jpg/deep/c.jpeg", "写真/d.webp"]
    others = {
        "._B.JPG": "macOS",
        ".thumbnails": "hidden",
        "@eaDir": "file server",
        "Thumbs.db": "file manager",
        "clip.MOV": "video",
        "DSC1.NEF": "RAW",
        "notes": "not a photo",
        "pipe": "not an ordinary file",
    }
    jpeg = file_bytes(faceless())
    named = ["._B.JPG", ".thumbnails/x.jpg", "@eaDir/x.jpg", "Thumbs.db", "clip.MOV", "DSC1.NEF"]
    write_folder(tmp_path, {**dict.fromkeys(wanted + named, jpeg), "notes": b"BMW, P1 parking"})
    os.mkfifo(tmp_path / "pipe")
    photos, remarks = find_photos(tmp_path)
    assert [photo.file for photo in photos] == [tmp_path / name for name in wanted]
    assert (photos[2].path, photos[2].inside) == ("caf\\xe9.png", wanted[2])
    reasons = reasons_of(remarks)
    assert reasons.keys() == others.keys()
    assert all(words in reasons[name] for name, words in others.items())
    assert not any(remark.skipped for remark in remarks)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"])
def test_a_photo_is_known_by_its_content_whatever_its_name(tmp_path, kind):
    names = ["IMG_0001", "a.jpg.bak", "scan.001"]
    write_folder(tmp_path, dict.fromkeys(names, file_bytes(faceless().reduce(16), kind)))
    assert [photo.path for photo in find_photos(tmp_path)[0]] == names


def test_many_files_of_one_kind_are_counted(tmp_path):
    write_folder(tmp_path, dict.fromkeys([f"{number}.mp4" for number in range(40)], b""))
    *listed, rest = find_photos(tmp_path)[1]
    assert (len(listed), rest.item) == (5, f"{tmp_path}, 35 more")


def test_links_are_followed_once(tmp_path):
    write_folder(tmp_path, dict.fromkeys(["source/real/a.jpg", "elsewhere/b.jpg"], b""))
    links = {
        "source/alias": "source/real",
        "source/outside": "elsewhere",
        "source/twice": "elsewhere",
        "source/real/up": ".",
        "source/knot": "source/knot",
        "source/unplugged": "drive",
        "elsewhere/loop": "elsewhere",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    walk = Walk(tmp_path / "source")
    assert [path for path, _ in walk.photos()] == ["outside/b.jpg", "real/a.jpg"]
    assert reasons_of(walk.left_out).keys() == {"alias", "twice", "up", "loop"}
    assert reasons_of(walk.remarks).keys() == walk.unread == {"knot", "unplugged"}
