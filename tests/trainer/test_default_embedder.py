import numpy as np
from click.testing import CliRunner

from facebits_embedder import embedder_file
from facebits_embedder.embedder import DEFAULT_FILE, Embedder
from facebits_trainer.default_embedder import main
from tests.people import Crowd


def run(source, out):
    return CliRunner().invoke(main, [str(source), "--out", str(out)])


def test_it_writes_the_shipped_format_centred_on_people(tmp_path):
    crowd, owners = Crowd(shared=0.25), np.r_[np.zeros(150, int), np.arange(150)]
    np.savez(tmp_path / "faces.npz", embeddings=crowd.photos(owners), subjects=owners)
    assert run(tmp_path / "faces.npz", tmp_path / "out").exit_code == 0
    description, built = embedder_file.unpack((tmp_path / "out").read_bytes())
    shipped_description, shipped = embedder_file.unpack(DEFAULT_FILE.read_bytes())
    assert description == shipped_description
    assert built["rows"].shape == shipped["rows"].shape
    assert np.linalg.norm(built["mean"] - 0.5 * crowd.common) < 0.12
    assert (np.diff(built["calibrations"][[0, 3, 8], 1]) < 0).all()  # longer codes spread less


def test_real_crops_give_a_mean_near_the_shipped_one(data, models, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    for person in sorted((data / "train_faces").iterdir())[:40]:
        (tmp_path / person.name).mkdir()
        (tmp_path / person.name / "crop.jpg").symlink_to(person / "frontal_01.jpg")
    assert run(tmp_path, tmp_path / "out").exit_code == 0
    mean = embedder_file.unpack((tmp_path / "out").read_bytes())[1]["mean"]
    shipped = Embedder.default().binariser.mean
    assert mean @ shipped > 0.5 * shipped @ shipped


def test_unusable_sources_write_nothing(tmp_path):
    np.savez(tmp_path / "few.npz", embeddings=Crowd().strangers(30), subjects=np.arange(30) % 3)
    for source, message in ((tmp_path / "few.npz", "too few"), (tmp_path, "holds no")):
        result = run(source, tmp_path / "out")
        assert (result.exit_code, message in result.output) == (1, True)
    assert not (tmp_path / "out").exists()
