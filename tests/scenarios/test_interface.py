import inspect

from facebits import Gallery
from facebits_client.gallery import RemoteGallery

SPECIAL = {"__len__", "__contains__", "__enter__", "__exit__"}


def methods(cls):
    """Class methods and properties are left out: a `Client` creates and opens."""
    return {
        name: inspect.signature(member, eval_str=True)
        for name, member in inspect.getmembers(cls, inspect.isfunction)
        if name in SPECIAL or not name.startswith("_")
    }


def test_a_remote_gallery_has_the_methods_of_a_local_one():
    assert methods(RemoteGallery) == methods(Gallery)
