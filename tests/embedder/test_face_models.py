import numpy as np
import pytest

from facebits_core.errors import InputError, PhotoError
from facebits_embedder import alignment
from facebits_embedder.face_models import (
    aligned_crops,
    embed_aligned,
    embed_main_faces,
    embed_photos,
    load_face_model,
)
from tests.photos import both, collins, faceless, file_bytes, hopper, mirrored, pasted


@pytest.fixture(scope="module")
def model(models):
    return load_face_model("sface", models)


@pytest.fixture(scope="module")
def who(model):
    """Name the faces of an image, main face first."""
    known = embed_main_faces(model, [np.asarray(collins()), np.asarray(hopper())], 1)

    def name(image):
        [faces] = embed_photos(model, [file_bytes(image, quality=95)], 1, all_faces=True)
        cosines = faces.embeddings @ known.T
        names = [["collins", "hopper"][row.argmax()] if row.max() > 0.8 else "?" for row in cosines]
        return names, faces

    return name


def test_two_people_are_told_apart(model):
    images = [collins(), mirrored(collins()), hopper()]
    first, second, other = embed_main_faces(model, [np.asarray(image) for image in images], 1)
    assert first @ second > 0.8
    assert first @ other < 0.3
    assert np.linalg.norm(first) == pytest.approx(1)


def test_path_bytes_and_pixels_agree_on_any_number_of_threads(model, tmp_path):
    hopper().save(tmp_path / "hopper.png")
    forms = [tmp_path / "hopper.png", file_bytes(hopper(), "PNG"), np.asarray(hopper())]
    photos = [*forms, np.asarray(collins())]
    alone = embed_main_faces(model, photos, 1)
    assert (alone[:3] == alone[0]).all()
    assert (embed_main_faces(model, photos * 2, 3) == np.tile(alone, (2, 1))).all()


def test_a_long_run_of_small_photos_keeps_its_order_and_its_errors(model, tmp_path):
    kinds = [
        file_bytes(image) for image in (hopper(), both(), faceless(), faceless().resize((600, 600)))
    ]
    kinds += [b"no photo", tmp_path / "gone.jpg", np.asarray(collins())]
    alone = [repr(next(embed_photos(model, [photo], 1, all_faces=True))) for photo in kinds]
    order = np.random.default_rng(0).integers(len(kinds), size=50)
    found = embed_photos(model, (kinds[kind] for kind in order), 1, all_faces=True)
    assert list(map(repr, found)) == [alone[kind] for kind in order]


@pytest.mark.parametrize("size", [(112, 132), (2750, 3250)])
def test_a_face_that_fills_the_photo(who, size):
    assert who(collins().crop((70, 55, 180, 185)).resize(size))[0] == ["collins"]


def test_a_small_face_in_a_large_photo_is_placed_in_the_photos_own_pixels(who):
    names, faces = who(pasted((4000, 2000), (collins(), (3000, 500))))
    x, y, width, height = who(collins())[1].boxes[0]
    assert names == ["collins"]
    assert faces.boxes[0] == pytest.approx((x + 3000, y + 500, width, height), abs=12)


def test_the_main_face_is_the_central_one(who):
    names, faces = who(both())
    assert (names, faces.doubtful) == (["hopper", "collins"], False)


def test_a_large_face_off_centre_beats_a_tiny_central_one(who):
    large = hopper().resize((512, 512))
    names, _ = who(pasted((1000, 512), (large, (0, 0)), (collins().resize((160, 160)), (440, 180))))
    assert (names[0], len(names)) == ("hopper", 2)


def test_two_equal_faces_are_doubtful(who):
    assert who(pasted((512, 256), (collins(), (0, 0)), (hopper(), (256, 0))))[1].doubtful


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (2, 3000), (256, 256)])
def test_photos_with_no_face(who, size):
    assert who(faceless().resize(size))[0] == []


def test_an_error_names_the_photo(model, tmp_path):
    with pytest.raises(PhotoError, match=r"images\[1\]: no face"):
        embed_main_faces(model, [np.asarray(hopper()), np.asarray(faceless())], 2)
    with pytest.raises(PhotoError, match=r"gone\.jpg: cannot be read"):
        embed_main_faces(model, [tmp_path / "gone.jpg"], 2)


def test_aligned_crops_skip_detection(model, models):
    pixels = np.asarray(hopper())
    [crop] = aligned_crops([pixels], "arcface", 112, models, 1)
    assert (embed_aligned(model, [crop]) == embed_main_faces(model, [pixels], 1)).all()
    assert embed_aligned(model, []).shape == (0, 128)
    with pytest.raises(InputError, match=r"crops\[0\] is uint8\[256, 256, 3\]"):
        embed_aligned(model, [pixels])


@pytest.mark.parametrize("scale", [1.5, 2.5, 6])
def test_alignment_puts_the_landmarks_on_the_template(scale):
    turned = (alignment.TEMPLATE @ (1, 1j)) * scale * np.exp(0.4j) + (300 + 40j)
    y, x = np.mgrid[:800, :800]
    spots = np.abs((x + 1j * y)[..., None] - turned).min(axis=2) < 4 * scale
    pixels = np.dstack([255 * spots] * 3).astype(np.uint8)
    crop = alignment.align(pixels, np.column_stack([turned.real, turned.imag]))[..., 0]
    y, x = np.mgrid[:112, :112]
    for point in alignment.TEMPLATE:
        weights = crop * (np.hypot(x - point[0], y - point[1]) < 8)
        centre = [np.average(axis, weights=weights) for axis in (x, y)]
        assert centre == pytest.approx(point, abs=0.15)


def test_lfw_agrees_with_opencvs_own_calls(model, data, lfw):
    rows = np.random.default_rng(0).choice(len(lfw["ids"]), 30, replace=False)
    photos = [data / "lfw" / "images" / name for name in lfw["ids"][rows]]
    cosines = (embed_main_faces(model, photos, 2) * lfw["embeddings"][rows]).sum(axis=1)
    assert cosines.mean() > 0.995
    assert cosines.min() > 0.98


def test_one_picture_in_eight_files_is_one_person(model, data):
    embeddings = embed_main_faces(model, sorted(data.glob("image_files/pillow/hopper*")), 2)
    assert len(embeddings) == 8
    assert (embeddings @ embeddings.T).min() > 0.6
