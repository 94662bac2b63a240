"""The paper's auto-encoder on a frozen network, trained as `facebits train` does. Needs torch."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from facebits_embedder.binariser import Binariser
from facebits_trainer.labelled import Labelled
from facebits_trainer.settings import Observer, Settings
from facebits_trainer.training import choose_device, train
from facebits_trainer.training_set import TrainingSet


def train_auto_encoder(
    faces: Labelled, bits: int, seed: int, epochs: int | None, threads: int
) -> Binariser:
    usual = Settings.usual("frozen", len(faces.ids))
    settings = replace(usual, recipe="paper", bits=bits, seed=seed, epochs=epochs or usual.epochs)
    with TemporaryDirectory() as folder:
        data, checkpoint = TrainingSet.of_embeddings(faces), Path(folder, "checkpoint")
        result = train(data, settings, checkpoint, Observer(), choose_device(None, threads))
    return result.embedder.binariser
