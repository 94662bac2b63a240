import json
import os
import signal
import subprocess

import numpy as np
from click.testing import CliRunner

from facebits.commands.demo import demo
from facebits.synthetic import Population
from tests.serving import FACEBITS


def test_the_demo_measures_a_job_that_is_neither_failed_nor_trivial(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "FACEBITS_MODELS": str(tmp_path)}
    command = [FACEBITS, "demo", "--faces", "2000", "--json"]
    report = json.loads(subprocess.check_output(command, env=environment, cwd=tmp_path))
    assert (report["synthetic"], report["faces"], report["people"]) == (True, 2000, 500)
    assert 0.85 < report["named_rightly"] < report["rank_1"] <= 1
    assert report["strangers_matched"] < 2.5 * report["fpir_asked"]
    assert report["pairwise_f"] > 0.85
    assert not list(tmp_path.iterdir())


def test_the_demo_says_that_its_faces_are_synthetic():
    handler = signal.getsignal(signal.SIGTERM)
    result = CliRunner().invoke(demo, ["--faces", "100"])
    signal.signal(signal.SIGTERM, handler)
    assert result.exit_code == 0
    assert "100 synthetic faces of 25 made-up people" in result.stdout


def test_synthetic_people_are_as_hard_as_stated():
    population = Population(2000)
    first, second = (population.faces(np.arange(2000)) for _ in range(2))
    same, different = (first * second).sum(axis=1), (first[1:] * second[:-1]).sum(axis=1)
    measured = [same.mean(), same.std(), different.mean(), different.std()]
    np.testing.assert_allclose(measured, [0.65, 0.1, 0.09, 0.1], atol=0.02)
    assert same.min() < different.max()
