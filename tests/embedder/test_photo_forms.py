"""One picture names one person, however it was saved and however large the face is in it."""

import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from facebits_core.errors import InputError, PhotoError
from facebits_embedder import views
from facebits_embedder.face_models import embed_photos, load_face_model
from tests.photos import both, collins, faceless, file_bytes, hopper, pasted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL.TiffImagePlugin")

PICTURE = collins().crop((20, 0, 230, 256))


@pytest.fixture(scope="module")
def faces_of(models):
    def find(photo, all_faces=True):
        [found] = embed_photos(load_face_model("sface", models), [photo], 1, all_faces=all_faces)
        return found

    return find


@pytest.fixture(scope="module")
def known(faces_of):
    return faces_of(np.asarray(PICTURE))


def saved(kind, mode="RGB", **settings):
    return lambda: file_bytes(PICTURE.convert(mode), kind, **settings)


def deep(extension, mode):
    pixels = np.asarray(PICTURE.convert(mode)).astype(np.uint16) * 257
    return lambda: cv2.imencode(extension, pixels if mode == "L" else pixels[..., ::-1])[
        1
    ].tobytes()


def first_of_two(kind):
    return saved(kind, save_all=True, append_images=[hopper().resize(PICTURE.size)])


def with_long_history():
    """Photoshop's XMP may list thousands of earlier documents."""
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<rdf:li>xmp.did:0</rdf:li>" * 100_000, zip=True)
    return file_bytes(PICTURE, "PNG", pnginfo=text)


def with_chunk(kind, data):
    png = file_bytes(PICTURE, "PNG")
    chunk = struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    return lambda: png[:33] + chunk + png[33:]


FORMS = {
    **{kind: saved(kind) for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")},
    **{f"JPEG {mode}": saved("JPEG", mode) for mode in ("L", "CMYK")},
    **{f"PNG {mode}": saved("PNG", mode) for mode in ("RGBA", "LA")},
    **{f"TIFF {mode}": saved("TIFF", mode) for mode in ("CMYK", "YCbCr", "RGBA", "F", "I", "LAB")},
    **{
        f"TIFF {compression}": saved("TIFF", compression=compression)
        for compression in ("tiff_lzw", "tiff_adobe_deflate", "jpeg", "packbits")
    },
    **{
        f"first of two in {kind}": first_of_two(kind)
        for kind in ("MPO", "TIFF", "GIF", "PNG", "WEBP")
    },
    **{f"16-bit {mode}{end}": deep(end, mode) for end in (".png", ".tif") for mode in ("L", "RGB")},
    "16-bit PGM": deep(".pgm", "L"),
    "PGM": saved("PPM", "L"),
    "AVIF": saved("AVIF", speed=10),
    "BigTIFF": saved("TIFF", big_tiff=True),
    "BMP with alpha": saved("BMP", "RGBA"),
    "WebP with alpha, lossless": saved("WEBP", "RGBA", lossless=True, method=0),
    "PNG palette": lambda: file_bytes(PICTURE.quantize(), "PNG", transparency=255),
    "PNG with a long history": with_long_history,
    "PNG with a damaged profile": with_chunk(b"iCCP", b"sRGB\0\0nonsense"),
    "JPEG progressive": saved("JPEG", progressive=True),
    "JPEG with a video after it": lambda: saved("JPEG")() + b"\0\0\0\x18ftypmp42" * 1000,
    **{
        f"{kind} with EXIF cut to {length}": saved(
            kind, exif=b"Exif\0\0" + b"II*\0\x08\0\0\0\x09\0"[:length]
        )
        for kind in ("JPEG", "PNG", "WEBP")
        for length in (5, 10)
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_under_a_wrong_name_is_the_same_person(faces_of, known, tmp_path, form):
    (tmp_path / "PHOTO.GIF").write_bytes(FORMS[form]())
    faces = faces_of(tmp_path / "PHOTO.GIF")
    assert not isinstance(faces, InputError), faces
    assert faces.boxes == [pytest.approx(known.boxes[0], abs=8)]
    assert faces.embeddings[0] @ known.embeddings[0] > 0.8


@pytest.mark.parametrize("kind", ["JPEG", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_gives_the_upright_box(faces_of, known, kind, orientation):
    if kind == "HEIF":
        pytest.importorskip("pillow_heif")
    undone = PICTURE.copy()
    undone.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    quick = {"speed": 10, "enc_params": {"preset": "ultrafast", "x265:pools": "none"}}
    stored = Image.fromarray(np.asarray(ImageOps.exif_transpose(undone)))
    faces = faces_of(file_bytes(stored, kind, exif=exif.tobytes(), **quick))
    assert faces.boxes == [pytest.approx(known.boxes[0], abs=3)]
    assert faces.embeddings[0] @ known.embeddings[0] > 0.9


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"])
def test_a_damaged_file_gives_faces_or_a_reason(faces_of, kind):
    whole, random = file_bytes(PICTURE.reduce(4), kind), np.random.default_rng(0)
    assert isinstance(faces_of(whole[: len(whole) // 2]), PhotoError)
    for _ in range(10):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(200, size=2)] ^= np.uint8(1 << random.integers(8))
        result = faces_of(damaged.tobytes())
        assert (
            str(result).endswith(".") if isinstance(result, InputError) else len(result.boxes) < 2
        )


@pytest.mark.parametrize("all_faces", [False, True])
@pytest.mark.parametrize("size", [(64, 64), (112, 112), (7000, 6860)])
def test_a_face_that_fills_the_photo(faces_of, known, size, all_faces):
    pixels = cv2.resize(np.asarray(collins().crop((65, 55, 190, 180)))[..., ::-1], size)
    faces = faces_of(cv2.imencode(".jpg", pixels)[1].tobytes(), all_faces)
    assert len(faces.boxes) == 1
    assert faces.embeddings[0] @ known.embeddings[0] > 0.8


def test_a_crowd_of_small_faces_in_a_turned_phone_photo(faces_of, known):
    corners = [(100 + 350 * n, 300 + 400 * n) for n in range(8)]
    small = [(collins().resize((96 + 8 * n,) * 2), corner) for n, corner in enumerate(corners)]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = pasted((3023, 4031), *small).transpose(Image.Transpose.ROTATE_90)
    faces = faces_of(file_bytes(stored, quality=90, exif=exif))
    assert (faces.embeddings @ known.embeddings[0] > 0.7).tolist() == [True] * 8
    for box, (left, top) in zip(sorted(faces.boxes), corners, strict=True):
        assert (box.x - left, box.y - top) == pytest.approx((38, 32), abs=14)


def test_a_small_face_in_a_panorama(faces_of, known):
    faces = faces_of(file_bytes(pasted((12_000, 900), (collins().reduce(2), (9000, 300)))), False)
    assert faces.embeddings[0] @ known.embeddings[0] > 0.8


@pytest.mark.parametrize("size", [(1500, 1125), (4032, 3024)])
def test_the_main_face_is_the_first_of_all_faces(faces_of, size):
    photo = file_bytes(ImageOps.pad(both(), size, Image.Resampling.BILINEAR))
    main, every = faces_of(photo, False), faces_of(photo)
    assert (len(every.boxes), main.boxes) == (2, every.boxes[:1])
    assert (main.embeddings[0] == every.embeddings[0]).all()


def test_a_phone_photo_is_decoded_once_and_small(faces_of, monkeypatch):
    def decode(*arguments, real=views.decode):
        decoded.append(real(*arguments))
        return decoded[-1]

    decoded = []
    monkeypatch.setattr(views, "decode", decode)
    assert faces_of(
        file_bytes(pasted((4032, 3024), (collins().resize((600, 600)), (900, 900))))
    ).boxes
    assert (
        faces_of(file_bytes(faceless().resize((4032, 3024), Image.Resampling.NEAREST))).boxes == []
    )
    assert [picture.reduction for picture in decoded] == [2, 2]
