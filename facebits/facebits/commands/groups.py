"""`identify` for every face of each photo."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from facebits.commands.output import progress, say
from facebits.commands.probes import ProbeReading
from facebits_core.errors import InputError, LimitError, PhotoError
from facebits_core.files import replacing
from facebits_core.results import GroupPhoto
from facebits_embedder.face_models import NO_FACE
from facebits_embedder.parallel import map_ahead
from facebits_indexer.ingest.array_files import is_array_file
from facebits_indexer.ingest.photo_files import PhotoFile
from facebits_indexer.ledger.naming import face_id


def identify_groups(
    identify: Callable[[Path], GroupPhoto],
    reading: ProbeReading,
    probes: tuple[str, ...],
    pictures: Path | None,
    threads: int,
) -> Iterator[tuple[list[str], GroupPhoto]]:
    """Each photo's answer, with a name for each of its faces; those turned away come last."""
    paths = list(map(Path, probes))
    for path in filter(is_array_file, paths):
        raise click.UsageError(f"--faces all and --annotate are for photos, which {path} is not.")
    photos = reading.photos(paths, len(paths) == 1)
    stems: Counter[str] = Counter()
    answered = False

    def attempt(photo: PhotoFile) -> GroupPhoto | PhotoError | LimitError:
        try:
            return identify(photo.file)
        except (PhotoError, LimitError) as error:
            return error

    with progress("Reading photos", len(photos)) as advance:
        for photo, result in zip(photos, map_ahead(attempt, photos, threads), strict=True):
            advance(1)
            if not isinstance(result, GroupPhoto):
                reading.skip(str(result))
                continue
            for face in result.turned_away:
                say(f"Note: {photo.path}: {face.reason}")
            found = len(result.boxes) + len(result.turned_away)
            if not found:
                say(f"Note: {photo.path}: {NO_FACE}")
            if pictures and result.picture:
                _save(result.picture, pictures, photo.file.stem, stems)
            reading.faces += found
            answered = True
            yield [face_id(photo.path, 1 + n) for n in range(found)], result
    if not answered:
        raise InputError("No photo could be read, so nothing was done.")


def _save(picture: bytes, folder: Path, stem: str, earlier: Counter[str]) -> None:
    earlier[stem.casefold()] += 1  # photos from several folders may share a name
    number = earlier[stem.casefold()]
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with replacing(folder / f"{stem}.faces{'' if number == 1 else f'-{number}'}.jpg") as file:
        file.write(picture)
