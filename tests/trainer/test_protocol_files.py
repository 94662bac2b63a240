import numpy as np
import pytest

from facebits_core.errors import InputError
from facebits_trainer.evaluation.protocol_files import locate_pairs, read_groups, read_pairs

IDS = [f"P{person}/P{person}_{photo:04d}.JPG" for person in range(13) for photo in (1, 2)]
PAIRS = "12\n" + "".join(
    [*(f"P{n}\t1\t2\n" for n in range(12)), *(f"P{n}\t1\tP{n + 1}\t2\n" for n in range(12))]
)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return save


def test_lfws_pairs_keep_their_folds_and_people(data, lfw):
    pairs, missing = locate_pairs(read_pairs(data / "lfw" / "pairs.txt"), lfw["ids"].tolist())
    assert not missing
    assert (pairs.folds == np.arange(6000) // 600).all()
    assert (pairs.mated == (lfw["subjects"][pairs.stored] == lfw["subjects"][pairs.probes])).all()
    assert lfw["ids"][pairs.probes[0]] == "Abel_Pacheco/Abel_Pacheco_0004.jpg"


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "\ufeff" + PAIRS.replace("\n", "\t\r\n\r\n"),
        PAIRS.replace("\t", "  "),
        "Our pairs;;;\n;;;\n" + PAIRS.replace("\t", ";").replace("P3", '"P3"'),
    ],
    ids=["plain", "Windows", "spaces", "spreadsheet"],
)
def test_one_fold_is_cut_into_ten_and_missing_photos_are_named(saved, text):
    pairs, missing = locate_pairs(read_pairs(saved(text)), [*IDS[:-1], f"{IDS[0]}#2"])
    assert missing == ["P12_0002"]
    assert pairs.stored.tolist() == [*range(0, 24, 2), *range(0, 22, 2)]
    assert pairs.probes.tolist() == [*range(1, 24, 2), *range(3, 24, 2)]
    assert set(pairs.folds[pairs.mated]) == set(pairs.folds[~pairs.mated]) == set(range(10))


@pytest.mark.parametrize(
    ("text", "ids", "message"),
    [
        ("", IDS, "does not start like"),
        (PAIRS[3:], IDS, "does not start like"),
        (PAIRS.rpartition("P11")[0], IDS, "promises 24 pairs, but 23"),
        (PAIRS.replace("P3\t1\t2", "P3\t1\tx"), IDS, "line 5: .* NAME NUMBER NUMBER"),
        (PAIRS.replace("1\tP1\t", "1\tP0\t"), IDS, "line 14: .* OTHER_NAME"),
        ("0\n", IDS, "too few"),
        (PAIRS, IDS[:4], "such as P10_0001. Files must be named"),
        (PAIRS, [*IDS, "P0/P0_0001.png"], "P0_0001, and several faces"),
    ],
)
def test_bad_pairs_are_refused_with_the_cause(saved, text, ids, message):
    with pytest.raises(InputError, match=message):
        locate_pairs(read_pairs(saved(text)), ids)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_groups_are_read_as_a_spreadsheet_saves_them(saved, delimiter):
    title = "\ufeffEach subject, by group; 2024\r\n\r\n"
    rows = 'Set|Note|Subject|Group\r\nDev||007| "a, b"\r\n|||\r\nevaluation|x|NA\r\neval||8|"A, B"'
    assert read_groups(saved(title + rows.replace("|", delimiter))) == {
        "007": ("a, b", "development"),
        "NA": (None, "evaluation"),
        "8": ("a, b", "evaluation"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,sex\na,b", "must name the columns"),
        ("subject,group\n", "no subject"),
        ("subject,group\nSmith, John,male", "line 2: .* more cells"),
        ("Title\nsubject,set\na,dev\nb,test", "line 4: set must be"),
        ("subject,group\na,x\na,y", "line 3: an earlier row"),
        ('subject,group\na,"x\nb,y', "not valid CSV"),
        ("subject,group\nRené,x", "not UTF-8"),
        ("subject,group\n" + "".join(f"{n},{n}\n" for n in range(101)), "more than 100 groups"),
    ],
    ids=range(8),
)
def test_bad_groups_are_refused_with_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_groups(saved(text, "latin-1"))
