"""Poor faces are turned away, with the reason."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from facebits_core.errors import PhotoError
from facebits_embedder.face_models import aligned_crops, embed_photos, load_face_model
from facebits_trainer import poor_faces
from tests.photos import blurred, collins, file_bytes, hopper, pasted


@pytest.fixture(scope="module")
def model(models):
    return load_face_model("sface", models)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda image: image.resize((48, 48)), "too small"),
        (lambda image: image.resize((32, 32)).resize((1000, 1000)), "too blurred"),
        (blurred, "too blurred"),
        (lambda image: poor_faces.shaken(np.asarray(image), 25, 0), "too blurred"),
        (lambda image: poor_faces.pixelated(np.asarray(image), 7), "too blocky"),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.06), "too dark"),
    ],
)
def test_a_poor_face_is_an_error_with_the_reason(model, spoil, words):
    with pytest.raises(PhotoError, match=rf"images\[0\]: the face of \d+ x \d+ .* is {words}"):
        model.embed(np.asarray(spoil(hopper())))


def test_a_soft_small_or_dim_face_still_passes(model):
    images = [
        hopper().filter(ImageFilter.GaussianBlur(1.5)),
        hopper().resize((96, 96)),
        ImageEnhance.Brightness(hopper()).enhance(0.2),
        hopper().resize((2000, 2000)),
    ]
    embeddings = model.embed([np.asarray(image) for image in [hopper(), *images]])
    assert (embeddings @ embeddings[0]).min() > 0.7


def test_size_is_judged_in_the_photos_own_pixels(model):
    """The face has 16 pixels in the picture that is decoded for the detector."""
    assert len(model.embed(file_bytes(pasted((5200, 1400), (hopper(), (2500, 500)))))) == 1


def test_in_a_group_a_poor_face_costs_only_itself(model, models):
    group = np.asarray(pasted((768, 256), (collins(), (0, 0)), (blurred(hopper()), (256, 0))))
    [faces] = embed_photos(model, [group], 1, all_faces=True)
    [poor] = faces.turned_away
    assert faces.embeddings @ model.embed(np.asarray(collins()))[0] > 0.9
    assert (poor.reason, poor.main, faces.has_main_face) == (
        "too blurred to recognise",
        True,
        False,
    )
    assert faces.boxes[0].x < 256 < poor.box.x

    # The bystander does not take the place of the main face.
    with pytest.raises(PhotoError, match="too blurred"):
        model.embed(group)
    [crop] = aligned_crops([group], "arcface", 96, models, 1)
    assert isinstance(crop, PhotoError)


def test_flat_and_noisy_pictures_give_no_face(model):
    noise = np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype=np.uint8)
    pictures = [noise, *(np.full_like(noise, level) for level in (0, 128, 255))]
    assert not any(faces.boxes for faces in embed_photos(model, pictures, 1, all_faces=True))


def test_what_gets_through_of_spoilt_strangers_does_not_match(model, data):
    people = sorted((data / "train_faces").iterdir())[-16:]  # not among those that the spots know
    photos = [np.asarray(Image.open(min(person.iterdir()))) for person in people]
    spoilt = [poor_faces.defocused(photo, 6) for photo in photos]
    unjudged = poor_faces.embed_unjudged(model, spoilt, np.copy)
    found = embed_photos(model, spoilt, 2, all_faces=False)
    passed = np.concatenate([faces.embeddings for faces in found])

    def matches(embeddings):
        return (np.triu(embeddings @ embeddings.T, 1) > 0.45).sum()

    assert matches(unjudged) > 5
    assert matches(passed) == 0
