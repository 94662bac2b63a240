import signal
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from facebits_core.errors import InputError
from facebits_embedder.frame import unit_rows
from facebits_trainer import sampling
from facebits_trainer.population import Population
from facebits_trainer.settings import Observer, Settings
from facebits_trainer.trained_codes import from_hyperplanes
from facebits_trainer.training import FITTED, choose_device, train
from facebits_trainer.training_set import TrainingSet
from tests.people import Crowd

SETTINGS = Settings(
    "frozen", "paper", bits=128, epochs=4, batch_size=64, learning_rate=0.02, seed=0
)
STEPS_AN_EPOCH = 5


def noisy_faces(people):
    """Only 8 of the 32 columns say who it is, which takes labels to find out."""
    crowd, owners = Crowd(dimensions=8, alike=0.98), np.arange(people).repeat(4)
    embeddings = np.hstack([crowd.photos(owners), Crowd(1, dimensions=24).strangers(len(owners))])
    return TrainingSet("faces", owners.astype(str), unit_rows(embeddings))


@pytest.fixture(scope="module")
def faces():
    return noisy_faces(100)


class Listener(Observer):
    """Calls `mishap` once so many steps are done."""

    def __init__(self, step=None, mishap=None):
        self.step, self.mishap, self.moves, self.epochs = step, mishap, [], []

    def training(self, steps):
        return nullcontext(self.advance)

    def advance(self, steps):
        self.moves.append(steps)
        if sum(self.moves) == self.step:
            self.mishap()

    def validated(self, epoch):
        self.epochs.append(epoch)


def run(faces, checkpoint, observer=None, **changes):
    settings = replace(SETTINGS, **changes)
    return train(
        faces, settings, checkpoint, observer or Observer(), choose_device("cpu", threads=1)
    )


def test_the_saved_codes_are_those_of_the_best_epoch(tmp_path):
    listener = Listener()
    result = run(noisy_faces(500), tmp_path / "run", listener, batch_size=128)
    assert result.epoch.error < listener.epochs[0].error
    saved = result.verdicts[result.chosen].hamming.fnmr
    assert saved == pytest.approx(result.epoch.error, abs=0.005)


@pytest.mark.parametrize("recipe", ["full", "best"])
def test_the_saved_embedder_has_learnt_from_the_labels(tmp_path, recipe):
    listener = Listener()
    result = run(noisy_faces(500), tmp_path / "run", listener, recipe=recipe, batch_size=128)
    assert result.epoch.error == min(epoch.error for epoch in listener.epochs)
    assert result.epoch.error < listener.epochs[0].error
    assert result.verdicts[result.chosen].hamming.eer < 0.8 * result.verdicts[FITTED].hamming.eer


@pytest.mark.parametrize(
    ("recipe", "mishap", "raised", "kept"),
    [
        ("full", lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, 12),
        ("paper", lambda: signal.raise_signal(signal.SIGTERM), KeyboardInterrupt, 12),
        ("best", lambda: 1 / 0, ZeroDivisionError, 2 * STEPS_AN_EPOCH),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(faces, tmp_path, recipe, mishap, raised, kept):
    unbroken, resumed = Listener(), Listener()
    whole = run(faces, tmp_path / "whole", unbroken, recipe=recipe)
    with pytest.raises(raised):
        run(faces, tmp_path / "broken", Listener(12, mishap), recipe=recipe)
    result = run(faces, tmp_path / "broken", resumed, recipe=recipe)
    assert resumed.moves[0] == kept
    assert resumed.epochs == unbroken.epochs[3:]
    assert result.embedder.to_bytes() == whole.embedder.to_bytes()


def test_a_checkpoint_serves_only_its_own_run(faces, tmp_path):
    checkpoint = tmp_path / "run"
    run(faces, checkpoint)
    with pytest.raises(InputError, match="a run with bits 128, seed 0"):
        run(faces, checkpoint, bits=256, seed=1)
    with pytest.raises(InputError, match="a run with other data"):
        run(replace(faces, faces=-faces.faces), checkpoint)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        run(faces, checkpoint)


def test_nobody_who_is_validated_on_is_trained_on():
    subjects = np.concatenate([np.arange(60).repeat(3), np.arange(60, 90)]).astype(str)
    seen, unseen = sampling.split("faces", subjects, seed=0)
    assert sorted([*seen, *unseen]) == list(range(len(subjects)))
    assert not set(subjects[seen]) & set(subjects[unseen])
    assert set(np.unique_counts(subjects[unseen]).counts) == {3}


def test_an_epoch_has_every_face_once_and_beside_a_mate():
    people = np.arange(30).repeat(8)
    batches = sampling.batches(people, 5, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(240))
    assert min(np.unique_counts(people[batch]).counts.min() for batch in batches) == 4


@pytest.mark.parametrize("bits", [128, 512])
def test_hyperplanes_get_a_decoder_as_good_as_least_squares(bits):
    crowd = Crowd(dimensions=64, shared=0.8)
    known, new = unit_rows(crowd.strangers(4000)), unit_rows(crowd.strangers(200))
    population = Population(known, np.arange(4000))
    weights = crowd.directions(bits).T
    biases = 0.03 * crowd.random.standard_normal(bits, np.float32) - population.mean @ weights
    binariser = from_hyperplanes(population, weights, biases)
    codes = binariser.encode(new)
    assert np.mean(np.unpackbits(codes, axis=1) == (new @ weights + biases > 0)) > 0.999

    def with_ones(faces):
        return np.insert(faces @ weights + biases > 0, 0, True, axis=1).astype(float)

    oracle = np.linalg.lstsq(with_ones(known), binariser.project(known))[0]
    points = binariser.project(new)
    best = np.vecdot(unit_rows(with_ones(new) @ oracle), points).mean()
    assert np.vecdot(binariser.reconstruct(codes), points).mean() > best - 0.005
