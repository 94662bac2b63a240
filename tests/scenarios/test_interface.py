import inspect

import pytest

from facebits import AsyncClient, Client, Gallery
from facebits_client.asynchronous import AsyncGallery, AsyncJob
from facebits_client.gallery import RemoteGallery
from facebits_client.jobs import RemoteJob

SPECIAL = {"__len__", "__contains__", "__enter__", "__exit__"}
JOBS = {"cluster", "duplicates", "build_index", "check"}


def methods(cls):
    """Class and static methods and properties are left out: a `Client` creates and opens."""
    return {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and (name in SPECIAL or not name.startswith("_"))
    }


def signatures(cls):
    return {
        name: str(inspect.signature(method)).replace("RemoteGallery", "Gallery")
        for name, method in methods(cls).items()
    }


def test_a_remote_gallery_has_the_methods_of_a_local_one():
    remote = signatures(RemoteGallery)
    for own in ("embedder_bytes", *(f"start_{job}" for job in JOBS)):
        del remote[own]
    assert remote == signatures(Gallery)


@pytest.mark.parametrize("job", sorted(JOBS))
def test_a_job_takes_the_arguments_of_its_method(job):
    waiting = dict(inspect.signature(getattr(RemoteGallery, job)).parameters)
    waiting.pop("progress", None)
    assert inspect.signature(getattr(RemoteGallery, f"start_{job}")).parameters == waiting


@pytest.mark.parametrize(
    ("plain", "awaited"),
    [(Client, AsyncClient), (RemoteGallery, AsyncGallery), (RemoteJob, AsyncJob)],
)
def test_every_method_can_be_awaited(plain, awaited):
    renamed = {"__len__": "count", "__contains__": "has"}
    for name in methods(plain).keys() - {"__enter__", "__exit__"}:
        method = getattr(awaited, renamed.get(name, name))
        assert inspect.iscoroutinefunction(method)
        assert method.__name__ == name


def test_both_clients_take_the_same_arguments():
    assert inspect.signature(AsyncClient) == inspect.signature(Client)
