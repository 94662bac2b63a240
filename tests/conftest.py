import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder that holds lfw/, train_faces/ and image_files/."""
    folder = os.environ.get("FACEBITS_TEST_DATA")
    if not folder:
        pytest.skip("FACEBITS_TEST_DATA is unset, so there are no real faces to test on")
    return Path(folder)


@pytest.fixture(scope="session")
def lfw(data):
    """ids, subjects and embeddings of all LFW, by OpenCV's own YuNet and SFace calls."""
    return dict(np.load(data / "lfw" / "sface_reference.npz"))


@pytest.fixture(scope="session")
def models():
    """The folder that holds YuNet and SFace."""
    folder = Path(os.environ.get("FACEBITS_MODELS") or Path(__file__).parent.parent / ".models")
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing; `python -m tests.fetch_models` fetches the face models")
    return folder
