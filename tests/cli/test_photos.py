"""The commands on photos."""

from pathlib import Path

import numpy as np
import pytest

from facebits import Gallery
from tests.photos import blurred, both, collins, faceless, hopper, mirrored, pasted, write_folder


@pytest.fixture(autouse=True)
def photos(facebits, models, monkeypatch):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    write_folder(Path("known"), {"Eileen/a.jpg": collins(), "Grace/a.JPG": both()})
    write_folder(Path("new"), {"1.jpg": mirrored(collins()), "2.jpg": mirrored(hopper())})


def test_photos_in_and_names_out(facebits):
    assert "Added 2 faces" in facebits("index known people --subjects folders").stdout
    answers = facebits("identify people new known/Grace/a.JPG --json").records
    assert [(answer["probe"], answer["subject"]) for answer in answers] == [
        ("new/1.jpg", "Eileen"),
        ("new/2.jpg", "Grace"),
        ("known/Grace/a.JPG", "Grace"),
    ]
    facebits("remove people Grace/a.JPG")
    assert facebits("identify people new/2.jpg --json").records[0]["subject"] is None


def test_every_face_of_a_group_photo_is_answered_and_drawn(facebits):
    facebits("index known people --subjects folders")
    party = pasted((768, 256), (collins(), (0, 0)), (blurred(hopper()), (256, 0)))
    write_folder(Path("group"), {"party.jpg": party, "sky.jpg": faceless(), "cut.jpg": b"x"})
    named, poor = facebits("identify people group/party.jpg --faces all --json").records
    assert named.keys() == poor.keys()
    assert (named["subject"], named["turned_away"]) == ("Eileen", None)
    assert (poor["probe"], poor["subject"], poor["candidates"]) == ("group/party.jpg#2", None, [])
    assert "too blurred" in poor["turned_away"]
    assert named["box"]["x"] < 256 <= poor["box"]["x"]
    table = facebits("identify people group --annotate drawn", code=3)
    assert "(turned away)" in table.stdout.splitlines()[2]
    assert "Named 1 of 2" in table.stderr
    assert {path.name for path in Path("drawn").iterdir()} == {"party.faces.jpg", "sky.faces.jpg"}
    assert facebits("identify people group/sky.jpg --faces all --json").records == []
    assert "No photo" in facebits("identify people group/cut.jpg --faces all", code=1).stderr


def test_photos_in_and_groups_out(facebits):
    write_folder(Path("new"), {"sky.jpg": faceless()})
    facebits("index known library")
    assert "Note: new/sky.jpg: no face" in facebits("index new library").stderr
    groups = {}
    for member in facebits("cluster library --json").records:
        groups.setdefault(member["cluster"], set()).add(member["id"])
        assert Path(member["photo"]).is_file()
    assert groups == {0: {"1.jpg", "Eileen/a.jpg", "Grace/a.JPG#2"}, 1: {"2.jpg", "Grace/a.JPG"}}


@pytest.mark.parametrize("options", ["", "--subjects folders"])
def test_indexing_what_embed_wrote_equals_indexing_the_photos(facebits, options):
    facebits(f"embed known faces.npz {options}")
    assert Path("faces.npz").stat().st_mode & 0o077 == 0
    facebits("index faces.npz indirect")
    facebits(f"index known direct {options}")
    with Gallery.open("direct") as direct, Gallery.open("indirect") as indirect:
        ids = np.load("faces.npz")["ids"].tolist()
        assert direct.ids() == indirect.ids() == ids
        assert direct.faces(ids) == indirect.faces(ids)
        assert (direct.codes(ids) == indirect.codes(ids)).all()


def test_a_bad_photo_costs_only_itself(facebits):
    cut = Path("new/1.jpg").read_bytes()[:3000]
    write_folder(Path("known"), {"Eileen/cut.jpg": cut, "Grace/sky.jpg": faceless()})
    lines = ["index known people --subjects folders", "identify people known"]
    for line in [*lines, "embed known faces.npz --faces main"]:
        messages = facebits(line, code=3).stderr
        assert "Skipped known/Eileen/cut.jpg: damaged or cut short" in messages
        assert "Skipped known/Grace/sky.jpg: no face" in messages
    assert facebits("info people --json").records[0]["faces"] == 2
    assert facebits("identify people known/Grace/sky.jpg", code=1).stdout == ""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("gone", "no such file or folder"),
        ("empty", "no photos"),
        ("skies", "No usable face"),
        ("new --subjects folders", "no subfolders"),
        ("new --models empty", "--models or FACEBITS_MODELS"),
    ],
)
def test_a_failure_leaves_nothing_behind(facebits, arguments, words):
    Path("empty").mkdir()
    write_folder(Path("skies"), {"sky.jpg": faceless()})
    before = set(Path().iterdir())
    assert words in facebits(f"index {arguments} people", code=1).stderr
    assert words in facebits(f"embed {arguments} faces.npz", code=1).stderr
    assert set(Path().iterdir()) == before


def test_embed_checks_its_output_first(facebits):
    assert "must end in .npz" in facebits("embed new/1.jpg new/2.jpg", code=2).stderr
    assert "cannot be written" in facebits("embed gone nowhere/faces.npz", code=1).stderr
