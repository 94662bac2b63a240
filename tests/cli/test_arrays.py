"""The commands on files of embeddings and codes."""

import csv
from pathlib import Path

import numpy as np
import pytest

from facebits import Embedder, Gallery, Key


def stored(path):
    with Gallery.open(path) as gallery:
        ids = gallery.ids()
        return gallery.faces(ids), gallery.protected_codes(ids).tolist()


def test_identify_names_people_and_turns_strangers_away(facebits, people):
    np.save("probes.npy", people[98:102, 2])
    answers = facebits("identify staff probes.npy --json -k 2").records
    assert [answer["probe"] for answer in answers] == [f"probes.npy:{row}" for row in range(4)]
    assert [answer["subject"] for answer in answers] == ["p98", "p99", None, None]
    assert {len(answer["candidates"]) for answer in answers} == {2}

    table = facebits("identify staff probes.npy")
    assert table.stdout.splitlines()[1].split()[:2] == ["probes.npy:0", "p98"]
    assert table.stdout.count("(nobody)") == 2
    assert "Named 2 of 4 probes" in table.stderr


def test_a_threshold_includes_its_own_value(facebits, people):
    np.save("probe.npy", Embedder.default().encode(people[0, 2]))
    [answer] = facebits("identify staff probe.npy --json -k 500").records
    assert len(answer["candidates"]) == 100
    distance = answer["candidates"][0]["distance"]
    for radius, subject in [(distance, "p0"), (distance - 1, None)]:
        [answer] = facebits(f"identify staff probe.npy --json --radius {radius}").records
        assert answer["subject"] == subject
    np.save("probe.npy", people[0, 2])
    score = float(facebits("identify staff probe.npy").stdout.splitlines()[1].split()[3])
    for threshold, subject in [(score, "p0"), (score + 1e-6, None)]:
        [answer] = facebits(f"identify staff probe.npy --json --threshold {threshold}").records
        assert (answer["subject"], answer["rescored"]) == (subject, True)
    facebits("identify staff probe.npy --threshold 0.5 --fpir 0.1", code=2)


def test_a_bad_probe_costs_only_itself(facebits, people):
    np.save("probes.npy", [people[0, 2], np.zeros(128)])
    result = facebits("identify staff gone.npy probes.npy --json", code=3)
    assert [answer["subject"] for answer in result.records] == ["p0"]
    assert "gone.npy: there is no such file" in result.stderr
    assert "row 1 (probes.npy:1): its embedding is a zero vector" in result.stderr


def test_cluster_as_table_json_and_csv(facebits, people):
    members = facebits("cluster staff --json").records
    with Gallery.open("staff") as gallery:
        groups = gallery.cluster()
    labels = groups.labels.tolist()
    assert [(each["cluster"], each["id"], each["size"]) for each in members] == sorted(
        (label, name, labels.count(label)) for name, label in zip(groups.ids, labels, strict=True)
    )
    assert all(member["id"].startswith(member["subject"]) for member in members)
    assert len(facebits("cluster staff").stdout.splitlines()) == 201
    assert facebits("cluster staff --out groups.csv").stdout == ""
    rows = list(csv.DictReader(Path("groups.csv").read_text().splitlines()))
    assert [(row["id"], int(row["cluster"])) for row in rows] == [
        (member["id"], member["cluster"]) for member in members
    ]


def test_names_stay_text_in_tables_and_spreadsheets(facebits):
    ids = ["=1+1", "\u200b@x", "[bold]a[/]:smile:", "\x1b[2Jb\nc", "long" * 200]
    np.savez("odd.npz", ids=ids, embeddings=np.eye(5, 128), model="sface")
    facebits("index odd.npz odd")
    table = facebits("cluster odd").stdout
    assert len(table.splitlines()) == 6
    assert all(shown in table for shown in [ids[2], r"\x1b[2Jb\nc", ids[4]])
    assert {member["id"] for member in facebits("cluster odd --json").records} == set(ids)
    facebits("cluster odd --out odd.csv")
    with Path("odd.csv").open(newline="") as file:
        assert {row["id"] for row in csv.DictReader(file)} == {"'=1+1", "'\u200b@x", *ids[2:]}


def test_an_empty_gallery_just_works(facebits):
    Gallery.create("empty", Embedder.default()).close()
    np.save("probe.npy", np.ones(128))
    assert "(nobody)" in facebits("identify empty probe.npy").stdout
    assert facebits("cluster empty --json").records == []
    assert facebits("info empty --json").records[0]["faces"] == 0


def test_fit_takes_any_width_and_its_embedder_can_be_reused(facebits):
    np.save("wide.npy", np.random.default_rng(1).normal(size=(600, 192)) + 1)
    facebits("index wide.npy fitted --fit --bits 256")
    [facts] = facebits("info fitted --json").records
    assert [facts[name] for name in ("faces", "bits", "dimensions")] == [600, 256, 192]
    with Gallery.open("fitted") as gallery:
        gallery.embedder.save("own.safetensors")
    facebits("index wide.npy again --embedder own.safetensors")
    assert stored("again") == stored("fitted")


def test_bad_rows_are_listed_and_the_rest_is_stored(facebits, people):
    np.save("more.npy", [people[150, 0], np.full(128, np.nan)])
    result = facebits("index more.npy staff --json", code=3)
    [told] = result.records
    assert [told[name] for name in ("new", "replaced", "skipped", "faces")] == [1, 0, 1, 201]
    assert "more.npy, row 1 (more.npy:1): its embedding holds NaN" in result.stderr


def test_a_file_without_ids_never_replaces_its_namesake(facebits, people):
    np.save("more.npy", people[150:152, 0])
    facebits("index more.npy staff")
    np.save("more.npy", people[150:153, 0])
    assert "Added 1 face" in facebits("index more.npy staff").stdout
    np.save("more.npy", people[160:163, 0])
    assert "Rename the file" in facebits("index more.npy staff", code=1).stderr


@pytest.mark.parametrize(
    ("arrays", "options", "words"),
    [
        ({"embeddings": np.ones((2, 512))}, "", "512 columns"),
        ({"codes": np.full((2, 64), 7, np.uint8)}, "", "512 bits"),
        ({"codes": np.eye(2, 128, dtype=np.uint8)}, "", "np.packbits"),
        ({"embeddings": np.ones((2, 128), int)}, "", "must be floats"),
        ({"embeddings": np.ones((2, 128)), "model": "dlib"}, "", "come from dlib"),
        ({"embeddings": np.zeros((2, 128))}, "", "No usable face"),
        ({"embeddings": np.ones((2, 128))}, "--bits 256", "keeps its own embedder"),
        ({"embeddings": np.ones((2, 128))}, "--fit", "keeps its own embedder"),
    ],
)
def test_a_refused_file_changes_nothing(facebits, people, arrays, options, words):
    before = stored("staff")
    np.savez("bad.npz", **arrays)
    assert words in facebits(f"index bad.npz staff {options}", code=1).stderr
    assert stored("staff") == before


@pytest.mark.parametrize(
    ("embeddings", "options", "words"),
    [
        (np.ones((2, 128)), "", "--fit for any face model"),
        (np.ones((2, 512)), "--embedder default", "512 columns"),
        (np.zeros((2, 128)), "--embedder default", "No usable face"),
        (np.zeros((2, 128)), "--fit", "no usable face"),
        (np.ones((2, 128)), "--embedder gone", "no such embedder"),
        (np.ones((2, 128)), "--embedder default --bits 100", "multiple of 8"),
    ],
)
def test_a_failed_index_leaves_no_gallery(facebits, embeddings, options, words):
    np.save("bad.npy", embeddings)
    assert words in facebits(f"index bad.npy new {options}", code=1).stderr
    assert not Path("new").exists()


def test_a_threshold_that_only_copies_can_pass_is_pointed_out(facebits, people):
    random = np.random.default_rng(1)
    faces = people[0, 0] + 0.4 * random.normal(size=(81, 128))
    np.savez("album.npz", embeddings=faces[1:], model="sface")
    np.savez("probe.npz", embeddings=faces[:1], model="sface")
    facebits("index album.npz album")
    assert "only near copies" in facebits("identify album probe.npz --json").stderr
    assert "Note" not in facebits("identify album probe.npz --radius 5").stderr
    assert "Note" not in facebits("identify staff probe.npz").stderr


def test_width_alone_does_not_get_embeddings_in(facebits):
    np.savez("known.npz", embeddings=np.eye(2, 128), model="sface")
    np.save("unknown.npy", np.eye(2, 128))
    facebits("index known.npz people")
    for line in ["index unknown.npy people", "identify people unknown.npy"]:
        assert "does not say which face model" in facebits(line, code=1).stderr
    facebits("index unknown.npy people --embedder default")
    assert facebits("identify people known.npz --json").records[0]["rescored"]


def test_a_folder_that_is_no_gallery_is_left_alone(facebits, people):
    Path("letters").mkdir()
    Path("letters/a.txt").write_text("Dear")
    lines = ["info letters", "cluster letters", "identify letters staff.npz", "purge letters"]
    for line in [*lines, "index staff.npz letters --embedder default"]:
        assert "letters" in facebits(line, code=1).stderr
    assert list(Path("letters").iterdir()) == [Path("letters/a.txt")]


def test_a_keyed_gallery_needs_its_key(facebits, people):
    Key.generate().save("right.key")
    Key.generate().save("wrong.key")
    facebits("index staff.npz keyed --embedder default --key right.key")
    assert stored("keyed")[1] != stored("staff")[1]
    keyed = facebits("identify keyed staff.npz --json --key right.key")
    assert keyed.records == facebits("identify staff staff.npz --json").records
    for option in ["", "--key wrong.key", "--key gone.key"]:
        assert "key" in facebits(f"identify keyed staff.npz {option}", code=1).stderr
    assert Key.load("right.key").fingerprint in facebits("info keyed").stdout


def test_remove_and_purge(facebits, people):
    assert "Removed 2 faces" in facebits("remove staff p0/0 p0/1").stdout
    assert "Skipped p0/0" in facebits("remove staff p0/0 p1/0", code=3).stderr
    facebits("remove staff p0/0", code=1)
    assert "Erased 3 faces" in facebits("purge staff").stdout
    [facts] = facebits("info staff --json").records
    assert (facts["faces"], facts["subjects"], facts["removed"]) == (197, 99, 0)


def test_an_index_is_built_shown_used_and_dropped(facebits, people):
    pytest.importorskip("faiss")
    assert "Built ivf on 200 faces" in facebits("build-index staff ivf --recall 0.9").stdout
    assert "(asked for 90.00%)" in facebits("info staff").stdout
    assert facebits("identify staff staff.npz --method ivf --json").records[0]["subject"] == "p0"
    facebits("build-index staff ivf --drop")
    assert "Index" not in facebits("info staff").stdout
    assert "build-index" in facebits("identify staff staff.npz --method ivf", code=1).stderr
