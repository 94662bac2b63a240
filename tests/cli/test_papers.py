import csv
import re
from pathlib import Path

import numpy as np
import pytest

from facebits import Embedder
from tests.people import Crowd

pytest.importorskip("torch", reason="the auto-encoders are trained with torch")

QUICKLY = "--seeds 1 --epochs 1 --key-trials 500"


@pytest.fixture
def sets(facebits):
    """The SFace-sized sets training.npz and test.npz, and their narrow twins."""
    for prefix, dimensions in (("", 128), ("narrow-", 20)):
        crowd = Crowd(dimensions=dimensions, alike=0.45, shared=0.1)
        for name, people in (("training", np.arange(400) // 4), ("test", np.arange(400, 640) // 4)):
            np.savez(f"{prefix}{name}.npz", embeddings=crowd.photos(people), subjects=people)


def tables_of(markdown):
    """{title: {first cell: the others}}; rows with the same first cell keep the last."""
    tables = {}
    for part in markdown.split("### ")[1:]:
        rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in part.splitlines() if line[:1] == "|"]
        assert len(set(map(len, rows))) == 1
        tables[part.partition("\n")[0]] = {
            first.strip(): [cell.strip() for cell in cells] for first, *cells in rows
        }
    return tables


@pytest.mark.usefixtures("sets")
def test_the_tables_hold_what_evaluate_measures_beside_the_printed_figures(facebits):
    with Path("groups.csv").open("w", newline="") as file:
        groups = [(person, ["<b>a|b", "c"][person % 2]) for person in range(100, 160)]
        csv.writer(file).writerows([("subject", "group"), *groups])
    facebits("fit narrow-training.npz own.safetensors --bits 256")
    facebits("fit training.npz sparse.safetensors --scheme sparse --quantisation equal-probable")
    shared = "--groups groups.csv --model sface"
    narrow = "narrow-training.npz narrow-test.npz"
    network = "own.safetensors narrow-test.npz"
    networks = f"--baseline {narrow} --end-to-end {network} --fine-tuned {network}"
    swapped = "--also test.npz training.npz"  # whose test subjects are in no group
    line = f"papers training.npz test.npz {shared} {networks} {swapped} {QUICKLY}"
    result = facebits(f"{line} --out t.md")
    markdown = Path("t.md").read_text()
    tables = tables_of(markdown)
    assert len(tables) == 13
    assert all(title in result.stdout for title in tables)
    assert r"\<b\>a\|b / c" in markdown

    def table(words):
        (found,) = (rows for title, rows in tables.items() if words in title)
        return found

    def percent(share):
        return f"{100 * share:.2f}"

    line = "evaluate --key-trials 500 --json"
    both = "--embedder default --embedder sparse.safetensors"
    (measured,) = facebits(f"{line} test.npz {shared} {both}").records
    (own,) = facebits(f"{line} narrow-test.npz --embedder own.safetensors").records
    floats, (default, sparse) = measured["floats"]["rates"], measured["embedders"]
    hamming, rescored = (percent(default[way]["accuracy"]) for way in ("hamming", "rescored"))

    accuracies = table("(b), as on MOBIO")
    assert accuracies["floats"][:3] == ["90.58", "98.93", percent(floats["accuracy"])]
    assert accuracies["1024"][4:] == [hamming, rescored, ""]
    assert 60 < float(accuracies["128"][2]) < float(accuracies["4096"][2])
    assert table("Table 1")["floats"][3] == percent(own["floats"]["rates"]["accuracy"])
    assert table("Table 1")["256"][3] == percent(own["embedders"][0]["hamming"]["accuracy"])
    assert accuracies["256"][-1] == table("Table 1")["256"][3]
    assert table("Table 1")["512"] == ["94.12", "84.23", "", ""]
    assert table("Table 4: entropy")["1024"][6] == f"{default['summed_entropy']:.1f}"
    assert table("user, as on MOBIO")["1024"][3] == percent(default["keys"][1]["accuracy"])
    hters = [percent(group["evaluation_hter"]) for group in default["hamming"]["groups"][1:]]
    assert table("Table A2")["1024"][-1] == " / ".join(hters)
    d_sys = [f"{keys['by_weight']['d_sys']:.4f}" for keys in default["keys"]]
    assert table("section 6")["D_sys by weight, w = 1"][:1:-1] == d_sys
    assert table("Table 2: the data")["training.npz, test"][:3] == ["100", "400", "600"]
    assert table("Table 3: EER")["Sparse"][5:7] == ["8.63", percent(sparse["hamming"]["eer"])]


@pytest.mark.usefixtures("sets")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("narrow-training.npz test.npz", "Embed both with one face model"),
        ("training.npz test.npz --also training.npz .", "take .npz files"),
        ("training.npz test.npz --end-to-end 136.safetensors test.npz", "rows only for 128"),
        ("training.npz test.npz --fine-tuned 128.safetensors narrow-test.npz", "made for 128"),
    ],
)
def test_sets_that_do_not_go_together_are_refused(facebits, line, message):
    for bits in (128, 136):
        Embedder.default(bits).save(f"{bits}.safetensors")
    assert message in facebits(f"papers {line} {QUICKLY} --out t.md", code=1).stderr
    assert not Path("t.md").exists()
