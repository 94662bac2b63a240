"""Photos that exist wherever the tests run: the public-domain portraits of two libraries."""

import io
from functools import cache
from importlib.metadata import distribution

from PIL import Image, ImageFilter


@cache
def _portrait(package, path):
    with Image.open(distribution(package).locate_file(path)) as image:
        return image.convert("RGB")


def collins():
    """Eileen Collins, by NASA."""
    return _portrait("scikit-image", "skimage/data/astronaut.png").crop((100, 0, 356, 256))


def hopper():
    """Grace Hopper, by the US Navy."""
    whole = _portrait("matplotlib", "matplotlib/mpl-data/sample_data/grace_hopper.jpg")
    return whole.crop((0, 0, 512, 512)).reduce(2)


def faceless():
    return Image.radial_gradient("L").convert("RGB")


def mirrored(image):
    """The nearest thing to a second photo of the same person."""
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


def blurred(image):
    return image.filter(ImageFilter.GaussianBlur(5))


def pasted(size, *placed):
    canvas = Image.new("RGB", size, "grey")
    for image, corner in placed:
        canvas.paste(image, corner)
    return canvas


def both():
    """Hopper in the middle, and Collins at the side."""
    return pasted((768, 256), (collins(), (0, 0)), (hopper(), (256, 0)))


def file_bytes(image, kind="JPEG", **settings):
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def write_folder(folder, photos):
    """`photos` maps paths to images, which are saved as JPEG, or to bytes."""
    for name, photo in photos.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(photo if isinstance(photo, bytes) else file_bytes(photo))
    return folder


def swapped():
    """`both`, with Collins in the middle."""
    return pasted((768, 256), (hopper(), (0, 0)), (collins(), (256, 0)))


def retagged(image):
    """The file that `write_folder` makes of it, after a program has edited its tags."""
    return file_bytes(image, comment="five stars")
