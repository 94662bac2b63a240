"""A photo's file to upright RGB pixels."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from facebits_core import limits
from facebits_core.errors import FacebitsError, LimitError, PhotoError, UnreadPhotoError
from facebits_core.inputs import Photo
from facebits_core.photo_files import checked_size, reading_photo

Pixels: TypeAlias = NDArray[np.uint8]  # RGB, [height, width, 3]

# Not all that Pillow reads: for EPS, say, it would run Ghostscript on a stranger's file.
_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"]
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")  # from a file's fifth byte on
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

if find_spec("pillow_heif"):
    from pillow_heif import register_heif_opener

    register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)
    _FORMATS.append("HEIF")

# Pillow's own limit is lower than ours, and holds for the whole process.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.MAX_PHOTO_PIXELS)
# Photoshop's history can pass the 1 MB allowed for one text. The limit on all texts stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
# It warns of what we go on to refuse, or of damaged tags that do not touch the pixels.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|JpegImagePlugin|TiffImagePlugin)$")


class Picture(NamedTuple):
    pixels: Pixels
    reduction: float  # pixels of the photo to one of `pixels`, along a side


def decode(photo: Photo, least_side: int) -> Picture:
    """A JPEG is decoded at as little as an eighth, while its longer side keeps `least_side`.

    Errors leave it to the caller to say which photo it was.
    """
    content = in_memory(photo)
    if isinstance(content, np.ndarray):
        _check_size(content.shape[1], content.shape[0])
        return Picture(np.ascontiguousarray(content), 1)
    with _explained(content):
        return _decode_file(content, least_side)


def size_of(photo: Path) -> tuple[int, int]:
    """From the header alone, so not turned upright. What is no photo is refused as by `decode`."""
    checked_size(photo)
    with (
        reading_photo(),
        photo.open("rb") as file,
        _explained(file.peek()),
        Image.open(file, formats=_FORMATS) as image,
    ):
        return image.size


@contextmanager
def _explained(content: bytes) -> Iterator[None]:
    try:
        yield
    except FacebitsError:
        raise
    except Image.DecompressionBombError:
        raise LimitError(f"too many pixels; {_pixel_limit()}") from None
    except UnidentifiedImageError:
        raise _unidentified(content) from None
    except MemoryError:
        raise UnreadPhotoError("too large for the memory that is free.") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data
        raise PhotoError(f"damaged or cut short ({str(error).strip()}).") from None


def in_memory(photo: Photo) -> bytes | Pixels:
    if isinstance(photo, np.ndarray):
        return photo
    checked_size(photo)
    if isinstance(photo, bytes):
        return photo
    with reading_photo(), open(photo, "rb", buffering=0) as file:  # noqa: PTH123 (Path is slow)
        return file.readall()


def _decode_file(content: bytes, least_side: int) -> Picture:
    with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        _check_size(*image.size)
        full_side = max(image.size)
        width, height = (max(1, side * least_side // full_side) for side in image.size)
        image.draft("RGB", (width, height))
        image.load()
        return Picture(np.asarray(_as_rgb(_upright(image))), full_side / max(image.size))


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's exif_transpose also rewrites the other tags, and fails on a camera's odd ones."""
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, struct.error):  # unreadable tags, which a viewer would ignore too
        return image
    return image if turn is None else image.transpose(turn)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Deep grey, which Pillow would clip at 255. Scanners fill only 10 to 14 of the 16 bits.
        levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(min=0)
        levels *= 255 / (levels.max() or 1)
        image = Image.fromarray(levels.round().astype(np.uint8))
    if image.has_transparency_data:
        # What lies under a transparent pixel is arbitrary, and no viewer shows it.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _unidentified(content: bytes) -> PhotoError:
    if "HEIF" not in _FORMATS and content.startswith(_HEIF_BRANDS, 4):
        return UnreadPhotoError(
            'HEIC photos need the "heic" extra: pip install ".[heic]" in the facebits folder.'
        )
    return PhotoError("not a readable JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP, GIF or PNM photo.")


def _check_size(width: int, height: int) -> None:
    if width * height > limits.MAX_PHOTO_PIXELS:
        raise LimitError(f"{width:,} x {height:,} pixels; {_pixel_limit()}")


def _pixel_limit() -> str:
    return f"the limit is {limits.MAX_PHOTO_PIXELS:,} (FACEBITS_MAX_PHOTO_PIXELS)."
