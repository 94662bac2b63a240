import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from facebits import FacebitsError
from tests.indexing.labels import annotate, counts_of, portraits, reasons_of, subjects_of
from tests.photos import both, collins, hopper, write_folder


@pytest.fixture
def listing(folder, index):
    """Index a CSV file of these lines."""
    write_folder(folder, {"a.jpg": both(), "sub/b.jpg": collins(), "unlisted.jpg": hopper()})

    def run(*lines, name="list.csv", **options):
        (folder / name).write_text("\n".join(lines))
        return index(folder / name, **options)

    return run


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_each_format_gives_paths_subjects_and_metadata(folder, gallery, index, listing, suffix):
    rows = [
        {"path": "a.jpg", "subject": "007", "site": "NA"},
        {"path": str(folder / "sub/b.jpg"), "subject": None, "site": "Zürich"},
    ]
    file = folder / f"list.{suffix}"
    if suffix == "parquet":
        parquet.write_table(pa.Table.from_pylist(rows), file)
    elif suffix == "jsonl":
        file.write_text("\n".join(map(json.dumps, rows)))
    else:
        cells = [["Path", "Subject", "site"], *(row.values() for row in rows)]
        file.write_text("\r\n".join(";".join(c or "" for c in row) for row in cells), "utf-8-sig")
    assert counts_of(index(file)) == {"new": 2}
    faces = gallery.faces([row["path"] for row in rows])
    assert [(face.subject, face.metadata) for face in faces] == [
        (row["subject"], {"site": row["site"]}) for row in rows
    ]
    assert counts_of(index(file)) == {"unchanged": 2}


def test_changed_labels_take_effect_without_embedding(folder, gallery, listing, embedded):
    listing("path,subject,site,floor", "a.jpg,Grace,York,second", "sub/b.jpg,Eileen,York,")
    embedded()
    (folder / "a.jpg").unlink()
    done = listing("path,subject,site", "a.jpg,Hopper,Leeds", "sub/b.jpg,,York")
    assert (done.relabelled, embedded()) == (2, ["a.jpg"])  # which is only reported as missing
    assert [(face.subject, face.metadata) for face in gallery.faces(["a.jpg", "sub/b.jpg"])] == [
        ("Hopper", {"site": "Leeds"}),
        (None, {"site": "York"}),
    ]
    listing("path,subject,site", "sub/b.jpg,Eileen,York")
    assert (subjects_of(gallery)["sub/b.jpg"], embedded()) == ("Eileen", [])


def test_only_what_the_manifest_changes_overrides_the_user(folder, gallery, listing):
    listing("path,subject,site", "a.jpg,Grace,York")
    annotate(gallery, "a.jpg", "Grace Hopper", rank="admiral")
    listing("path,subject,site", "a.jpg,Grace,Leeds")
    [face] = gallery.faces("a.jpg")
    assert (face.subject, face.metadata) == ("Grace Hopper", {"site": "Leeds", "rank": "admiral"})
    write_folder(folder, {"a.jpg": hopper()})
    listing("path,subject,site", "a.jpg,G. M. Hopper,Leeds")
    assert subjects_of(gallery) == {"a.jpg": "G. M. Hopper"}


def test_an_id_names_the_main_face_of_whichever_photo_its_row_has(gallery, listing):
    listing("id,path", "007,a.jpg", "NA,sub\\b.jpg")
    assert counts_of(listing("id,path", "007,sub/b.jpg", "NA,a.jpg")) == {"replaced": 2}
    assert gallery.identify(images=portraits()).subjects == ["007", "NA"]
    annotate(gallery, "NA", "Grace")
    listing("id,path", "007,sub/b.jpg", "008,a.jpg", prune=True)
    assert subjects_of(gallery) == {"007": None, "008": "Grace"}


def test_a_bad_row_costs_only_itself_and_prevents_pruning(gallery, listing):
    listing("path,subject", "a.jpg,Grace", "sub/b.jpg,Eileen")
    rows = "a.jpg,Grace", ",Eileen", "./a.jpg,Alan", "gone.jpg,Ada", f"unlisted.jpg,{'x' * 2000}"
    reasons = reasons_of(listing("path,subject", *rows, prune=True).skipped)
    expected = {
        "list.csv, line 3": "path is empty",
        "list.csv, line 4": "same path",
        "list.csv, line 6": "FACEBITS_MAX_NAME_BYTES",
        "gone.jpg": "cannot be read",
    }
    assert reasons.keys() == expected.keys()
    assert all(words in reasons[item] for item, words in expected.items())
    assert subjects_of(gallery) == {"a.jpg": "Grace", "sub/b.jpg": "Eileen"}


def test_pruning_drops_the_rows_that_left_this_manifest_alone(gallery, listing):
    listing("path,subject", "unlisted.jpg,Grace", name="other.csv")
    listing("path,subject", "a.jpg,Grace", "sub/b.jpg,Eileen")
    for rows, words in [((), "no photos"), (("elsewhere/a.jpg,Grace",), "none of its photos")]:
        with pytest.raises(FacebitsError, match=words):
            listing("path,subject", *rows, prune=True)
    assert listing("path,subject", "a.jpg,Grace", prune=True).removed == 1
    assert gallery.ids() == ["unlisted.jpg", "a.jpg"]
