import pytest

from facebits_core.errors import PhotoError
from tests.photos import blurred, collins, file_bytes, hopper, pasted


@pytest.fixture
def face_models(models):
    return models


@pytest.fixture
def small_message_bytes():
    return 20_000  # one portrait as a JPEG


def test_a_poor_face_is_neither_stored_nor_looked_for(place):
    gallery = place.create()
    gallery.add("c", images=file_bytes(collins()), subjects="C")
    for image, reason in [(blurred(hopper()), "blurred"), (hopper().resize((48, 48)), "small")]:
        for attempt in (
            lambda photo: gallery.add("h", images=photo),
            lambda photo: gallery.enrol("h", images=photo, subjects="H"),
            lambda photo: gallery.identify(images=photo),
            lambda photo: gallery.verify(images=photo, subjects="C"),
        ):
            with pytest.raises(PhotoError, match=f"is too {reason} to recognise"):
                attempt(file_bytes(image))
    assert len(gallery) == 1

    group = pasted((512, 256), (collins(), (0, 0)), (blurred(hopper()), (256, 0)))
    photo = gallery.identify_group(file_bytes(group))
    [poor] = photo.turned_away
    assert photo.subjects == ["C"]
    assert poor.box.x > 256
    assert "too blurred" in poor.reason
