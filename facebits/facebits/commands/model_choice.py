"""Which face model a command's options ask for."""

from pathlib import Path
from typing import NamedTuple

import click

from facebits_embedder.embedder import DEFAULT_MODEL, Embedder
from facebits_embedder.face_models import BUILT_IN, FaceModel, face_model_of, load_face_model
from facebits_indexer.ingest.array_files import ArraySource


class ModelChoice(NamedTuple):
    model: str | None
    alignment: str | None
    folder: Path | None

    def load(self, embedder: Embedder | None = None) -> FaceModel:
        """The one that was named, else the embedder's, else the default."""
        if self.model is not None:
            return load_face_model(self.model, self.folder, alignment=self.alignment)
        self._require_no_alignment()
        if embedder is not None and embedder.model is not None:
            return face_model_of(embedder, self.folder)
        return load_face_model(DEFAULT_MODEL, self.folder)

    def array_source(self, path: Path, threads: int = 1) -> ArraySource:
        """Here the options say what made the embeddings, which needs no dlib and no weights."""
        if self.model is None or self.model in BUILT_IN:
            self._require_no_alignment()
            return ArraySource(path, self.model, threads)
        return ArraySource(path, self.load().name, threads)

    def _require_no_alignment(self) -> None:
        if self.alignment is not None:
            raise click.UsageError("--alignment goes with --model and an ONNX file.")
