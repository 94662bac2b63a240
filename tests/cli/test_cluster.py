import csv
from pathlib import Path

import numpy as np
import pytest

from facebits import Embedder, Gallery, Key
from facebits.commands import cluster
from tests.people import Crowd


def store(name, faces, subjects=None, key=None):
    with Gallery.create(name, Embedder.default(), key) as gallery:
        gallery.add([f"f{n:02}" for n in range(len(faces))], embeddings=faces, subjects=subjects)


@pytest.fixture
def faces(facebits):
    """Four photos each of ten people."""
    return Crowd().photos(np.arange(40) // 4)


def test_a_labelled_gallery_is_grouped_by_face_and_scored(facebits, faces):
    store("g", faces, ["p1"] + [f"p{n // 4}" for n in range(1, 40)])
    result = facebits("cluster g --json")
    # 60 pairs are grouped and 61 labelled alike, 57 of them the same ones.
    assert f"Pairwise F {200 * 57 / 121:.2f}" in result.stderr
    assert "nothing was stored" in result.stderr
    [doubtful] = [each for each in result.records if each["doubtful"]]
    assert (doubtful["id"], doubtful["name"], doubtful["subject"]) == ("f00", "p0", "p1")
    assert "is p1" in facebits("cluster g").stdout
    with Gallery.open("g") as gallery:
        assert gallery.clusters().ids == []

    for line in ("cluster g --json --keep-subjects", "cluster g --json"):
        kept = facebits(line)
        assert all(each["name"] == each["subject"] for each in kept.records)
        assert [each["id"] for each in kept.records if each["doubtful"]] == ["f00"]
        assert f"Pairwise F {200 * 57 / 121:.2f}" in kept.stderr
        assert "second grouping" in kept.stderr


def test_scores_count_labelled_faces_and_a_large_gallery_is_grouped_once(
    facebits, faces, monkeypatch
):
    store("g", faces, ["ann", "ann", None, None, "bob"] + [None] * 35)
    result = facebits("cluster g --out g.csv")
    assert "F 100.00 and BCubed F 100.00, on the 3 faces" in result.stderr
    rows = {row["id"]: row for row in csv.DictReader(Path("g.csv").read_text().splitlines())}
    assert (rows["f02"]["name"], rows["f02"]["size"], rows["f39"]["name"]) == ("ann", "4", "")
    assert 0.3 < float(rows["f39"]["fit"]) < 0.7
    monkeypatch.setattr(cluster, "_MAX_FACES_TWICE", 10)
    assert "add --ignore-subjects" in facebits("cluster g").stderr


def test_one_face_without_a_subject_is_noticed_wherever_it_is(facebits, faces, monkeypatch):
    monkeypatch.setattr(cluster, "_GLANCE", 1)
    store("g", faces, [f"p{n // 4}" for n in range(39)] + [None])
    result = facebits("cluster g --json")
    assert "nothing was stored" not in result.stderr
    assert [each["name"] for each in result.records if each["id"] == "f39"] == ["p9"]


def test_options_reach_the_gallery(facebits, faces):
    store("g", faces)
    alone = facebits("cluster g --json --ignore-subjects --method dbscan --radius 0").records
    assert {(each["size"], each["fit"]) for each in alone} == {(1, None)}
    first = facebits("cluster g --json --looseness -0.2")
    assert "Pairwise" not in first.stderr
    with Gallery.open("g") as gallery:
        gallery.add("new", embeddings=faces[0] + faces[1])
    clusters = {e["id"]: e["cluster"] for e in facebits("cluster g --json --new-only").records}
    assert clusters == {e["id"]: e["cluster"] for e in first.records} | {"new": clusters["f00"]}


@pytest.mark.parametrize(
    "options",
    [
        "--copy",
        "--radius 300",
        "--looseness 2",
        "--method dbscan --radius 300 --looseness 1",
        "--new-only --ignore-subjects",
        "--report photo.jpg",
    ],
)
def test_wrong_usage(facebits, options):
    assert (
        options.split()[0].replace("--method", "--radius")
        in facebits(f"cluster g {options}", code=2).stderr
    )


def test_an_empty_gallery(facebits):
    facebits("create g")
    assert "0 faces in 0 clusters" in facebits("cluster g --out g.csv --report g.html").stderr
    assert "Found nothing" in facebits("duplicates g --out d.csv --report d.html").stderr
    assert len(Path("d.csv").read_text().splitlines()) == 1


def test_duplicates_as_a_table_json_and_csv(facebits, faces):
    store("g", faces, ["=p0"] * 2 + [f"p{n // 4}" for n in range(2, 40)])
    [found] = facebits("duplicates g --json").records
    assert (found["kind"], found["subject"], found["other_subject"]) == ("same-person", "p0", "=p0")
    result = facebits("duplicates g")
    assert result.stdout.splitlines()[0] == "One person under two subjects (same-person)"
    assert result.stdout.split()[-6:] == ["1", "99.9%", found["id"], "p0", found["other_id"], "=p0"]
    assert "1 finding: 1 same-person." in result.stderr
    assert facebits("duplicates g --out d.csv").stdout == ""
    [row] = csv.DictReader(Path("d.csv").read_text().splitlines())
    assert row == {name: str(cell) for name, cell in found.items()} | {"other_subject": "'=p0"}
    assert facebits("duplicates g --json --kind same-photo --kind two-people").records == []


def test_duplicates_between_keyed_galleries(facebits, faces, monkeypatch):
    (key := Key.generate()).save("a.key")
    store("a", faces[:22], key=key)
    store("b", faces[22:], key=Key.from_password("a long password", salt=None))
    assert '"b" needs its key' in facebits("duplicates a b --key a.key", code=1).stderr
    assert "second gallery" in facebits("duplicates a --other-key a.key", code=2).stderr
    monkeypatch.setenv("FACEBITS_OTHER_PASSWORD", "a long password")
    found = facebits("duplicates a b --key a.key --other-password --json").records
    assert sorted(each["id"] for each in found) == ["f20", "f21"]
    assert {each["other_id"] for each in found} <= {"f00", "f01"}
