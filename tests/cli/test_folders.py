import errno
import json
import os
from pathlib import Path

import pytest

from facebits import Gallery
from tests.albums import album

FAMILY = [
    (0, "Ann", "2020/a.png"),
    (0, None, "2021/A.png"),
    (0, None, "group.png"),
    (1, None, "group.png"),
    (1, None, "b.png"),
    (2, None, "stranger.png"),
]


def content(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name[0] != ".")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def originals(facebits):
    album("g", FAMILY)
    return content("photos")


@pytest.mark.parametrize("how", ["", "--copy"])
def test_a_folder_a_person_that_follows_later_runs(facebits, originals, how):
    assert "6 photos in 3 folders" in facebits(f"cluster g --folders out {how}").stderr
    expected = {
        "Ann/a.png": "2020/a.png",
        "Ann/A (2).png": "2021/A.png",
        "Ann/group.png": "group.png",
        "cluster-1/group.png": "group.png",
        "cluster-1/b.png": "b.png",
        "alone/stranger.png": "stranger.png",
    }
    assert content("out") == {name: originals[path] for name, path in expected.items()}
    assert Path("out/Ann/a.png").is_symlink() == (not how)

    untouched = Path("out/Ann/a.png").lstat()
    Path("out/Ann/notes.txt").write_text("mine")
    with Gallery.open("g") as gallery:
        gallery.name_cluster(1, "Bob")
    facebits(f"cluster g --folders out {how}")
    renamed = {name.replace("cluster-1", "Bob"): originals[path] for name, path in expected.items()}
    assert content("out") == renamed | {"Ann/notes.txt": b"mine"}
    assert not Path("out/cluster-1").exists()
    assert Path("out/Ann/a.png").lstat().st_ctime_ns == untouched.st_ctime_ns
    assert content("photos") == originals


def test_links_become_copies_without_writing_through_them(facebits, originals):
    facebits("cluster g --folders out")
    linked, stamp = content("out"), Path("photos/b.png").stat().st_ctime_ns
    facebits("cluster g --folders out --copy")
    assert content("out") == linked
    assert not any(path.is_symlink() for path in Path("out").rglob("*"))
    assert Path("photos/b.png").stat().st_ctime_ns == stamp


def test_the_last_copy_of_a_photo_and_an_edited_one_are_kept(facebits, originals):
    facebits("cluster g --folders out --copy")
    Path("photos/b.png").unlink()
    Path("out/cluster-1/group.png").write_bytes(b"edited")
    Path("out/Ann/group.png").write_bytes(b"edited too")
    with Gallery.open("g") as gallery:
        gallery.name_cluster(1, "Bob")
    for _ in range(2):
        assert "b.png: cannot be read" in facebits("cluster g --folders out --copy", code=3).stderr
        now = content("out")
        assert now["cluster-1/b.png"] == originals["b.png"]
        assert (now["cluster-1/group.png"], now["Ann/group.png"]) == (b"edited", b"edited too")
        assert now["Ann/group (2).png"] == now["Bob/group.png"] == originals["group.png"]
        assert len(now) == 8


def test_any_name_gives_a_folder_of_its_own_inside_out(facebits):
    names = [
        "..",
        "../x",
        "/etc",
        "a/b",
        "A_B",
        "alone",
        "cluster-9",
        "é" * 400,
        "-rf",
        "\x1b\n",
        " ",
    ]
    files = [
        "-.png",
        ".png",
        os.fsdecode(b"\xe9" * 200 + b".png"),
        "x" * 251 + ".png",
        "a.b:c.",
        *"uvwxyz",
    ]
    album("g", list(zip(range(len(names)), names, files, strict=True)))
    facebits("cluster g --folders out --out g.csv")
    assert sorted(path.name for path in Path().iterdir()) == ["g", "g.csv", "out", "photos"]
    placed = [Path(name) for name in content("out")]
    assert len({path.parent.name.casefold() for path in placed}) == len(names)
    assert all(len(path.parts) == 2 and str(path).isprintable() for path in placed)
    facebits("cluster g --folders out")
    assert sorted(map(Path, content("out"))) == sorted(placed)


def test_only_photos_are_handed_on(facebits):
    Path("secret.png").write_text("not a photo")
    os.mkfifo("pipe.png")
    album("g", [(0, None, "a.png"), (0, None, "../secret.png"), (0, None, "../pipe.png")])
    result = facebits("cluster g --folders out --copy", code=3)
    assert result.stderr.count("Skipped") == 2
    assert list(content("out")) == ["cluster-0/a.png"]


def test_a_folder_that_is_not_ours_is_left_alone(facebits, originals):
    Path("shortcut").symlink_to("photos")
    for out, cause in [
        ("photos", "did not put there"),
        (".", "did not put there"),
        ("photos/b.png", "no folder"),
        ("photos/sorted", "one within the other"),
        ("shortcut/sorted", "one within the other"),
    ]:
        assert cause in facebits(f"cluster g --folders {out}", code=1).stderr
    assert not Path("photos/sorted").exists()

    facebits("cluster g --folders out --copy")
    Path("out/Ann").rename("moved")
    Path("out/Ann").symlink_to("../moved")
    assert "in the way" in facebits("cluster g --folders out", code=1).stderr
    assert len(content("moved")) == 3
    Path("out/.facebits-folders.json").write_text(json.dumps([["..", "x", "photos/b.png"]]))
    assert "damaged" in facebits("cluster g --folders out", code=1).stderr
    assert content("photos") == originals


def test_a_file_system_without_links_and_a_gallery_without_photos(facebits, originals, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    assert "add --copy" in facebits("cluster g --folders out", code=1).stderr
    facebits("cluster g --folders out --copy")
    assert len(content("out")) == 6
    album("bare", [(0, None, None)])
    assert "came from photos" in facebits("cluster bare --folders new", code=1).stderr
