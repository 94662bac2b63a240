import json

import numpy as np
import pytest
from click.testing import CliRunner

from facebits.cli import main


@pytest.fixture
def facebits(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == code, result.output
        if "--json" in line:
            result.records = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


@pytest.fixture
def people(facebits):
    """Three embeddings of each of 200 made-up people. The gallery "staff" holds two of 100."""
    random = np.random.default_rng(0)
    faces = random.normal(size=(200, 1, 128)) + 0.4 * random.normal(size=(200, 3, 128))
    np.savez(
        "staff.npz",
        embeddings=faces[:100, :2].reshape(200, 128),
        ids=[f"p{row // 2}/{row % 2}" for row in range(200)],
        subjects=[f"p{row // 2}" for row in range(200)],
    )
    facebits("index staff.npz staff --embedder default")
    return faces
