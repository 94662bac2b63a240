import numpy as np
from click.testing import CliRunner

from facebits_embedder import embedder_file
from facebits_embedder.embedder import DEFAULT_FILE, Embedder
from facebits_trainer.default_embedder import main
from tests.people import Crowd


def run(source, out):
    return CliRunner().invoke(main, [str(source), "--out", str(out)])


def save(path, embeddings, owners, profiles):
    views = np.where(profiles, "profile", "frontal")
    ids = [f"{owners[row]}/{view}_{row}.jpg" for row, view in enumerate(views)]
    np.savez(path, ids=ids, embeddings=embeddings, subjects=owners.astype(str))
    return path


def test_it_writes_the_shipped_format_centred_on_people_and_blind_to_pose(tmp_path):
    crowd, owners = Crowd(shared=0.25), np.r_[np.zeros(150, int), np.arange(150)]
    pose, profiles = crowd.directions(1), np.arange(300) % 4 == 0
    embeddings = crowd.photos(owners) + 0.6 * (profiles[:, None] - 0.25) * pose
    source = save(tmp_path / "faces.npz", embeddings, owners, profiles)
    assert run(source, tmp_path / "out").exit_code == 0
    description, built = embedder_file.unpack((tmp_path / "out").read_bytes())
    shipped_description, shipped = embedder_file.unpack(DEFAULT_FILE.read_bytes())
    assert description == shipped_description
    assert {name: each.shape for name, each in built.items()} == {
        name: each.shape for name, each in shipped.items()
    }
    assert np.linalg.norm(built["mean"] - 0.5 * crowd.common) < 0.12
    assert np.linalg.norm(pose @ built["axes"]) < 0.4
    assert (np.diff(built["calibrations"][[0, 3, 8], 1]) < 0).all()  # longer codes spread less


def test_real_crops_give_a_mean_near_the_shipped_one(data, models, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEBITS_MODELS", str(models))
    (crops := tmp_path / "crops").mkdir()
    for number, person in enumerate(sorted((data / "train_faces").iterdir())[:40]):
        name = "frontal_01.jpg" if number % 4 else "profile_01.jpg"
        (crops / person.name).mkdir()
        (crops / person.name / name).write_bytes((person / name).read_bytes())
    assert run(crops, tmp_path / "out").exit_code == 0
    mean = embedder_file.unpack((tmp_path / "out").read_bytes())[1]["mean"]
    shipped = Embedder.default().binariser.mean
    assert mean @ shipped > 0.5 * shipped @ shipped


def test_unusable_sources_write_nothing(tmp_path):
    faces, rows = Crowd().strangers(30), np.arange(30)
    for source, message in (
        (save(tmp_path / "few.npz", faces, rows % 3, rows % 2), "too few"),
        (save(tmp_path / "frontal.npz", faces, rows, rows < 0), "needs both profiles"),
        (tmp_path, "no subfolders"),
    ):
        result = run(source, tmp_path / "out")
        assert (result.exit_code, message in result.output) == (1, True)
    assert not (tmp_path / "out").exists()
