import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from facebits import Embedder
from tests.browser import opened
from tests.people import Crowd

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}&amp;$x^$\x1b[2J"


@pytest.fixture
def faces(facebits):
    people = np.arange(240) // 4
    np.savez("faces.npz", embeddings=Crowd(alike=0.4).photos(people), subjects=people)


@pytest.mark.usefixtures("faces")
def test_fitted_embedders_are_compared_and_index(facebits):
    facebits("fit faces.npz frame.safetensors --bits 512")
    facebits("fit faces.npz gray.safetensors --scheme brgc --quantisation equal-probable")
    line = "evaluate faces.npz --embedder frame.safetensors --embedder gray.safetensors"
    (result,) = facebits(f"{line} --key-trials 0 --json --out all.json").records
    assert json.loads(Path("all.json").read_text()) == result
    frame, gray = result["embedders"]
    assert [frame["bits"], gray["bits"], gray["ones_range"]] == [512, 256, [0.5, 0.5]]
    assert frame["rescored"]["eer"] < frame["hamming"]["eer"] < gray["hamming"]["eer"]
    facebits("index faces.npz gallery --embedder gray.safetensors")
    assert facebits("info gallery --json").records[0]["bits"] == 256


@pytest.mark.usefixtures("faces")
def test_the_report_shows_its_plots_and_keeps_names_as_text(facebits):
    name = f"{MARKUP}.safetensors"
    Embedder.default(128).save(name)
    with Path("groups.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("subject", "group"), *((n, MARKUP) for n in range(30))])
    line = "evaluate faces.npz --groups groups.csv --key-trials 2000 --report r.html --embedder"
    result = facebits(line, name)
    assert "\x1b" not in result.stdout
    assert "30 subjects missing" in result.stderr
    assert "360 mated pairs give only rough rates" in result.stdout
    with opened(Path("r.html")) as (page, events):
        widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
        cells = page.locator("td").all_text_contents()
        overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    assert len(widths) == 9
    assert min(widths) > 400
    assert {name, MARKUP, "permutation and mask"} <= set(cells)
    assert all(cell in result.stdout for cell in cells if MARKUP not in cell)
    assert overflow <= 0
    assert events == [Path("r.html").absolute().as_uri()]


@pytest.mark.usefixtures("faces")
def test_dlibs_embeddings_are_measured_with_its_shipped_embedder(facebits):
    np.savez("dlib.npz", model="dlib", **np.load("faces.npz"))
    for source in ("dlib.npz", "faces.npz --model dlib"):
        (result,) = facebits(f"evaluate {source} --key-trials 0 --json").records
        assert [each["name"] for each in result["embedders"]] == ["dlib"]


def test_photos_are_measured_on_given_pairs_without_those_that_fail(facebits, data, models):
    names = ["Colin_Powell", "Tony_Blair"]
    for name in names:
        Path("photos", name).mkdir(parents=True)
        for photo in sorted((data / "lfw" / "images" / name).iterdir())[:4]:
            shutil.copyfile(photo, Path("photos", name, photo.name))
    numbers = [(a, b) for b in range(1, 5) for a in range(1, b)]
    mated = [f"{name} {a} {b}" for name in names for a, b in numbers]
    others = [f"{names[0]} {a} {names[1]} {b}" for a in (1, 2, 3) for b in (1, 2, 3, 4)]
    Path("pairs.txt").write_text("\n".join(["12", *mated[:-1], "Tony_Blair 1 9", *others]))
    line = f"evaluate photos --pairs pairs.txt --models {models} --key-trials 0 --json"
    result = facebits(line, code=3)
    assert "Tony_Blair_0009" in result.stderr
    assert result.records[0]["counts"]["pairs"] == [11, 12]
    assert result.records[0]["embedders"][0]["hamming"]["accuracy"] == 1


@pytest.mark.usefixtures("faces")
@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("evaluate faces.npz --out old.json", 1, "does not say which face model"),
        (
            "evaluate dlib.npz --bits 1024 --out old.json",
            1,
            "from dlib, but default-1024 was made for",
        ),
        ("evaluate dlib.npz --model sface", 1, "dlib made it, not sface"),
        ("evaluate faces.npz --model sface --groups groups.csv", 1, "none of the subjects"),
        ("evaluate faces.npz --embedder old.safetensors --bits 128", 2, "for the default"),
        ("evaluate faces.npz --report faces.npz", 2, "must end in .html"),
        ("fit faces.npz old.safetensors", 1, "--replace"),
        ("fit faces.npz old.safetensors --replace --scheme dbr --bits 8", 1, "128 or 256"),
        ("fit groups.csv new.safetensors", 1, "a row must name the columns"),
        ("fit faces.npz new.safetensors --scheme LSSC --seed 1", 2, "--seed is for the frame"),
        ("fit faces.npz new.safetensors --quantisation equal-width", 2, "--scheme"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(facebits, line, code, message):
    np.savez("dlib.npz", model="dlib", **np.load("faces.npz"))
    for name in ("groups.csv", "old.json", "old.safetensors"):
        Path(name).write_text("subject,group\nAda,a")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in facebits(line, code=code).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
