import pytest

import facebits
from facebits import Gallery
from facebits_indexer.ingest import photo_batches


@pytest.fixture
def gallery(tmp_path, models):
    with Gallery.create(tmp_path / "gallery", models=models) as created:
        yield created


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def index(gallery, folder):
    return lambda source=folder, **options: facebits.index(source, gallery, **options)


@pytest.fixture
def embedded(monkeypatch):
    """A function that names the files that went to the face model since its last call."""
    names, embed_photos = [], photo_batches.embed_photos

    def spy(model, files, *arguments, **options):
        noted = (names.append(file.rpartition("/")[2]) or file for file in files)
        return embed_photos(model, noted, *arguments, **options)

    def since():
        taken, names[:] = sorted(names), []
        return taken

    monkeypatch.setattr(photo_batches, "embed_photos", spy)
    return since
