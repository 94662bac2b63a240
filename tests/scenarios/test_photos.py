import io

import numpy as np
import pytest
from PIL import Image

from facebits_core import limits
from facebits_core.errors import LimitError, PhotoError
from tests.photos import both, collins, faceless, file_bytes, hopper, mirrored, write_folder


@pytest.fixture
def face_models(models):
    return models


@pytest.fixture
def small_message_bytes():
    return 200_000  # the pixels of one portrait


@pytest.fixture
def folder(tmp_path_factory):
    photos = {"collins.JPG": collins(), "blank.jpg": faceless(), "notes.jpg": b"not a photo"}
    return write_folder(tmp_path_factory.mktemp("photos"), photos)


def test_paths_bytes_and_pixels_are_all_photos(place, folder):
    gallery = place.create()
    gallery.add(["c", "h"], images=[folder / "collins.JPG", np.asarray(hopper())], subjects=[*"CH"])
    probes = [
        file_bytes(mirrored(hopper())),
        np.asarray(collins())[:, ::-1],
        str(folder / "collins.JPG"),
    ]
    assert gallery.identify(images=probes).subjects == ["H", "C", "C"]
    assert gallery.range_search(images=folder / "collins.JPG", radius=0).ids == [["c"]]
    assert gallery.search(images=[]).ids == []


def test_every_face_of_a_group_photo_is_named_boxed_and_drawn(place, folder):
    gallery = place.create()
    gallery.enrol("c", images=folder / "collins.JPG", subjects="C")
    tags = Image.Exif()
    tags[0x0112] = 6  # stored on its side, as by a phone
    group = file_bytes(mirrored(both()).transpose(Image.Transpose.ROTATE_90), exif=tags)
    photo = gallery.identify_group(group, annotate=True)
    assert (photo.subjects, photo.rescored) == ([None, "C"], True)
    assert [(box.x + box.width // 2) // 256 for box in photo.boxes] == [1, 2]
    picture = Image.open(io.BytesIO(photo.picture))
    zoom = picture.width / 768
    assert picture.height == round(256 * zoom)
    for box, strongest in zip(photo.boxes, (0, 1), strict=True):  # red, then green
        edge = picture.getpixel((round(box.x * zoom), round((box.y + box.height / 2) * zoom)))
        assert edge[strongest] > 30 + max(edge[1 - strongest], edge[2])

    empty = gallery.identify_group(folder / "blank.jpg")
    assert (empty.boxes, empty.subjects, empty.turned_away, empty.picture) == ([], [], [], None)
    with pytest.raises(PhotoError, match=f"^{folder}/notes.jpg: not a readable"):
        gallery.identify_group(folder / "notes.jpg")


def test_a_bad_photo_is_named_and_nothing_is_added(place, folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PHOTO_BYTES", 100_000)
    (folder / "huge.jpg").write_bytes(bytes(100_001))
    gallery = place.create()
    for photo, kind, message in [
        (folder / "blank.jpg", PhotoError, f"{folder}/blank.jpg: no face was found."),
        (np.asarray(faceless()), PhotoError, "images[1]: no face was found."),
        (b"", PhotoError, "images[1]: not a readable JPEG"),
        (folder / "notes.jpg", PhotoError, f"{folder}/notes.jpg: not a readable JPEG"),
        (folder / "gone.jpg", PhotoError, f"{folder}/gone.jpg: cannot be read: No such file"),
        (folder, PhotoError, f"{folder}: not an ordinary file."),
        (
            folder / "huge.jpg",
            LimitError,
            f"{folder}/huge.jpg: 100,001 bytes; the limit is 100,000",
        ),
    ]:
        photos = [np.asarray(hopper()), photo]
        with pytest.raises(kind) as adding:
            gallery.add(["good", "bad"], images=photos)
        with pytest.raises(kind) as searching:
            gallery.search(images=photos)
        assert str(adding.value).startswith(message)
        assert str(searching.value).startswith(message)
    assert len(gallery) == 0
