"""Reading the sets of faces that `papers` is given."""

from pathlib import Path

from facebits.commands.model_choice import ModelChoice
from facebits.commands.output import count, say
from facebits.commands.protocols import ProtocolFiles
from facebits.commands.reading import Reading
from facebits_core.errors import InputError
from facebits_embedder.embedder import Embedder
from facebits_indexer.ingest.array_files import is_array_file
from facebits_trainer.evaluation.evaluating import require_fitting
from facebits_trainer.evaluation.papers.bench import Bench, Coded, Extractor
from facebits_trainer.evaluation.papers.printed import LENGTHS
from facebits_trainer.labelled import Labelled, read_labelled


class Sets:
    """Lays the same pairs and groups over every test set."""

    def __init__(
        self,
        files: ProtocolFiles,
        aligned: tuple[str, ...],
        models: Path | None,
        threads: int,
        reading: Reading,
    ) -> None:
        self._files, self._aligned, self._models = files, aligned, models
        self._threads, self._reading = threads, reading

    def extractor(
        self, training: Path, test: Path, choice: ModelChoice | None = None, *, listed: bool = True
    ) -> Extractor:
        """Without `choice` only array files will do. Unless `listed`, all pairs are drawn."""

        if choice is None:
            choice = ModelChoice(None, None, self._models)
            if folders := [path for path in (training, test) if not is_array_file(path)]:
                raise InputError(
                    f"{folders[0]}: --also and --baseline take .npz files. Make one with facebits "
                    "embed --subjects folders."
                )
        seen, unseen = self._read(training, "training", choice), self._read(test, "test", choice)
        if shared := set(seen.subjects.tolist()) & set(unseen.subjects.tolist()):
            say(
                f"Note: {training} and {test} share {count(len(shared), 'subject')}, such as "
                f'"{min(shared)}". If these are the same people, the figures are too good.'
            )
        return Extractor(seen, self._bench(unseen) if listed else Bench.of(unseen, None, None))

    def coded(self, file: Path, test: Path) -> Coded:
        embedder = Embedder.load(file)
        if embedder.bits not in LENGTHS:
            raise InputError(
                f"{file} makes {embedder.bits:,} bits, but the tables have rows only for "
                f"{', '.join(map(str, LENGTHS))}. Measure it with facebits evaluate."
            )
        faces = self._read(test, "test", ModelChoice(None, None, self._models), embedder)
        require_fitting(faces.name, faces.embeddings.shape[1], faces.model, str(file), embedder)
        return Coded(self._bench(faces), embedder.binariser)

    def _read(
        self, path: Path, role: str, choice: ModelChoice, embedder: Embedder | None = None
    ) -> Labelled:
        return read_labelled(
            path,
            lambda: choice.load(embedder),
            self._threads,
            aligned=role in self._aligned,
            watch=self._reading.batches,
            array_source=choice.array_source,
        )

    def _bench(self, faces: Labelled) -> Bench:
        return Bench.of(faces, self._files.pairs_among(faces), self._files.members_among(faces))
