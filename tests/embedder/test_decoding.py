import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from facebits_core import limits
from facebits_core.errors import LimitError, PhotoError
from facebits_embedder.decoding import decode
from tests.photos import file_bytes, hopper

Turn = Image.Transpose


def difference(photo, image):
    return np.abs(decode(photo, 1280).pixels - np.asarray(image.convert("RGB"), float)).mean()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"]),
        *(("JPEG", mode) for mode in ["CMYK", "L"]),
        *(("PNG", mode) for mode in ["RGBA", "LA", "P", "1"]),
        ("TIFF", "CMYK"),
    ],
)
def test_formats_and_modes_give_the_same_picture(kind, mode):
    image = hopper().convert(mode)
    assert difference(file_bytes(image, kind), image) < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, Turn.FLIP_LEFT_RIGHT),
        (3, Turn.ROTATE_180),
        (4, Turn.FLIP_TOP_BOTTOM),
        (5, Turn.TRANSPOSE),
        (6, Turn.ROTATE_90),
        (7, Turn.TRANSVERSE),
        (8, Turn.ROTATE_270),
    ],
)
def test_exif_orientation_is_applied(tmp_path, kind, orientation, stored):
    upright = hopper().crop((30, 0, 200, 256))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upright.transpose(stored).save(tmp_path / "photo", kind, exif=exif)
    assert difference(tmp_path / "photo", upright) < 7


def test_odd_tags_do_not_spoil_a_photo():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    exif[ExifTags.Base.XResolution] = 72
    mistyped = exif.tobytes().replace(b"\x01\x1a\x00\x05", b"\x01\x1a\x00\x02")
    assert mistyped != exif.tobytes()
    assert difference(file_bytes(hopper().rotate(180), exif=mistyped), hopper()) < 5
    assert difference(file_bytes(hopper(), "PNG", exif=b"Exif\0\0nonsense"), hopper()) == 0


@pytest.mark.parametrize(("kind", "depth"), [("PNG", 16), ("TIFF", 12), ("PPM", 16)])
def test_deep_grey_is_scaled_and_not_clipped(kind, depth):
    grey = hopper().convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) << (depth - 8))
    assert difference(file_bytes(deep, kind), grey) < 2


def test_what_is_transparent_stays_unseen():
    hidden = hopper()
    hidden.putalpha(0)
    assert (decode(file_bytes(hidden, "PNG"), 1280).pixels == 255).all()


def test_heic_as_a_phone_held_upright_saves_it():
    pytest.importorskip("pillow_heif")
    image = hopper().reduce(2)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = file_bytes(image.transpose(Turn.ROTATE_90), "HEIF", quality=90, exif=exif.tobytes())
    assert difference(stored, image) < 5


def test_heic_without_its_extra_names_the_extra():
    script = (
        "import sys; sys.modules['pillow_heif'] = None\n"
        "from facebits_embedder.decoding import decode\n"
        "decode(b'\\0\\0\\0\\x18ftypheic' + bytes(64), 1280)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'PhotoError: HEIC photos need the "heic" extra' in ran.stderr


def test_a_large_jpeg_is_decoded_small():
    picture = decode(file_bytes(hopper().resize((2048, 1024))), 500)
    assert (picture.pixels.shape, picture.reduction) == ((256, 512, 3), 4)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_a_truncated_file_is_refused(kind):
    whole = file_bytes(hopper(), kind)
    with pytest.raises(PhotoError, match=r"cut short|not a readable"):
        decode(whole[: len(whole) * 3 // 4], 1280)


@pytest.mark.parametrize("content", [b"", b"a text", b"%!PS-Adobe-3.0\n%%BoundingBox: 0 0 9 9\n"])
def test_other_files_are_refused(content):
    with pytest.raises(PhotoError, match="not a readable"):
        decode(content, 1280)


def test_paths_that_are_no_files(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    reasons = {"pipe.jpg": "ordinary", ".": "ordinary", "gone.jpg": "No such file", "\0": "NUL"}
    for name, reason in reasons.items():
        with pytest.raises(PhotoError, match=reason):
            decode(tmp_path / name, 1280)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(LimitError, match="FACEBITS_MAX_PHOTO_PIXELS"):
        decode(f"P5 {side} {side} 255 ".encode(), 1280)


def test_too_many_bytes_are_refused_unread(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(limits.MAX_PHOTO_BYTES + 1)
    with pytest.raises(LimitError, match="FACEBITS_MAX_PHOTO_BYTES"):
        decode(tmp_path / "huge.jpg", 1280)


def test_the_sample_files_of_other_libraries_decode(data):
    pytest.importorskip("pillow_heif")
    files = [file for file in data.glob("image_files/*/*") if file.stem != "LICENSE"]
    assert len(files) > 40
    for file in files:
        pixels = decode(file, 1280).pixels
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3), file
        assert pixels.std() > 1, file
