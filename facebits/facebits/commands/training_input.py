"""The faces that the options of `train` ask for."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import click
import numpy as np

from facebits.commands.model_choice import ModelChoice
from facebits.commands.reading import Reading
from facebits_core.errors import InputError
from facebits_embedder.embedder import Embedder
from facebits_embedder.onnx_files import NetworkName
from facebits_indexer.ingest.array_files import ArraySource
from facebits_trainer.labelled import Texts, read_labelled
from facebits_trainer.settings import Approach
from facebits_trainer.training_set import TrainingSet


@dataclass(frozen=True)
class TrainingInput:
    source: Path
    approach: Approach
    choice: ModelChoice
    pretrained: Path | None
    only: Path | None
    aligned: bool
    threads: int
    reading: Reading = field(default_factory=Reading)

    def __post_init__(self) -> None:
        if self.pretrained and self.approach in ("end-to-end", "network"):
            raise click.UsageError(
                f"--approach {self.approach} starts from scratch. --from is for frozen and "
                "fine-tune."
            )
        if self.pretrained and (self.choice.model or self.choice.alignment):
            raise click.UsageError("--from settles the face model. Drop --model and --alignment.")
        if self.approach == "fine-tune" and not self.pretrained:
            raise click.UsageError(
                "--approach fine-tune needs --from FILE. Make that with --approach network."
            )
        if self.approach != "frozen" and self.choice.model:
            raise click.UsageError("--model is for --approach frozen. The others train nn4.small2.")

    def read(self) -> TrainingSet:
        base = Embedder.load(self.pretrained) if self.pretrained else None
        ids = self._wanted_ids()
        return self._embeddings(base, ids) if self.approach == "frozen" else self._crops(base, ids)

    def _wanted_ids(self) -> Texts | None:
        if self.only is None:
            return None
        return np.array([name for batch in ArraySource(self.only).batches() for name in batch.ids])

    def _embeddings(self, base: Embedder | None, ids: Texts | None) -> TrainingSet:
        faces = read_labelled(
            self.source,
            lambda: self.choice.load(base),
            self.threads,
            aligned=self.aligned,
            watch=self.reading.batches,
            array_source=self.choice.array_source,
            only=ids,
        )
        if base is None:
            return TrainingSet.of_embeddings(faces)
        if faces.model not in (None, base.model) or faces.embeddings.shape[1] != base.dimensions:
            raise InputError(
                f"{faces.name} holds embeddings of another face model than {self.pretrained}'s. "
                f"Give the photos, or the output of embed --embedder {self.pretrained}."
            )
        return TrainingSet.of_embeddings(replace(faces, model=base.model), base.network)

    def _crops(self, base: Embedder | None, ids: Texts | None) -> TrainingSet:
        alignment = self.choice.alignment or "arcface"
        if base is not None:
            if base.network is None or (name := NetworkName.parse(base.model or "")) is None:
                raise InputError(
                    f"{self.pretrained} holds no network to fine-tune. Make one with --approach "
                    "network, or use --approach frozen."
                )
            alignment = name.alignment
        return TrainingSet.of_photos(
            self.source,
            alignment,
            self.choice.folder,
            self.threads,
            aligned=self.aligned,
            network=base.network if base else None,
            only=ids,
            watch=self.reading.batches,
        )
