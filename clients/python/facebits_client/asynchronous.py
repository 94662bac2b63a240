"""The client for asyncio. Each method runs that of the plain client on a thread."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeAlias, TypeVar

from facebits_client.cancelling import FAREWELL_SECONDS, Cancellation
from facebits_client.channels import StrPath
from facebits_client.client import Client
from facebits_client.gallery import RemoteGallery
from facebits_client.jobs import RemoteJob

Arguments = ParamSpec("Arguments")
Plain = TypeVar("Plain")
Result = TypeVar("Result")
Awaited: TypeAlias = Coroutine[Any, Any, Result]

_CALLS_AT_ONCE = 256  # more wait their turn; a thread starts only when no other is free


class _Threads:
    """A client's own, since asyncio's few would all be taken by a few long calls."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_CALLS_AT_ONCE, "facebits-client")
        self._closed = False

    async def run(self, work: Callable[[], Result]) -> Result:
        if self._closed:
            return work()  # which refuses at once, in the plain client's words
        cancellation = Cancellation()
        running = self._pool.submit(contextvars.copy_context().run, cancellation.run, work)
        try:
            return await asyncio.wrap_future(running)
        except asyncio.CancelledError:
            cancellation.cancel()
            if not running.cancel():  # it may have a job to stop first
                with suppress(BaseException):
                    await asyncio.wait_for(asyncio.wrap_future(running), FAREWELL_SECONDS)
            raise

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown(wait=False)


class _Front(Generic[Plain]):
    def __init__(self, plain: Plain, threads: _Threads) -> None:
        self._plain, self._threads = plain, threads

    def __repr__(self) -> str:
        return f"<asyncio {repr(self._plain)[1:]}"


def _awaitable(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Awaited[Result]]:
    @wraps(method)
    async def call(self: _Front[Any], /, *given: Any, **named: Any) -> Result:
        named = {name: _unwrapped(value) for name, value in named.items()}
        return await self._threads.run(
            partial(method, self._plain, *map(_unwrapped, given), **named)
        )

    return call


def _awaitable_as(
    front: Callable[[Any, _Threads], Result], method: Callable[Concatenate[Any, Arguments], object]
) -> Callable[Concatenate[Any, Arguments], Awaited[Result]]:
    """For a method whose result makes calls of its own."""
    run = _awaitable(method)

    @wraps(method)
    async def call(self: _Front[Any], /, *given: Any, **named: Any) -> Result:
        return front(await run(self, *given, **named), self._threads)

    return call


def _unwrapped(argument: object) -> Any:
    return argument._plain if isinstance(argument, _Front) else argument


class AsyncJob(_Front[RemoteJob[Any]]):
    @property
    def id(self) -> str:
        return self._plain.id

    status = _awaitable(RemoteJob.status)
    wait = _awaitable(RemoteJob.wait)
    result = _awaitable(RemoteJob[Any].result)
    cancel = _awaitable(RemoteJob.cancel)
    resume = _awaitable(RemoteJob.resume)
    delete = _awaitable(RemoteJob.delete)


class AsyncGallery(_Front[RemoteGallery]):
    """`count()` and `has(id)` stand for `len` and `in`, which cannot be awaited."""

    @property
    def name(self) -> str:
        return self._plain.name

    count = _awaitable(RemoteGallery.__len__)
    has = _awaitable(RemoteGallery.__contains__)
    add = _awaitable(RemoteGallery.add)
    enrol = _awaitable(RemoteGallery.enrol)
    remove = _awaitable(RemoteGallery.remove)
    search = _awaitable(RemoteGallery.search)
    range_search = _awaitable(RemoteGallery.range_search)
    identify = _awaitable(RemoteGallery.identify)
    identify_group = _awaitable(RemoteGallery.identify_group)
    verify = _awaitable(RemoteGallery.verify)
    cluster = _awaitable(RemoteGallery.cluster)
    clusters = _awaitable(RemoteGallery.clusters)
    name_cluster = _awaitable(RemoteGallery.name_cluster)
    merge_clusters = _awaitable(RemoteGallery.merge_clusters)
    split_cluster = _awaitable(RemoteGallery.split_cluster)
    duplicates = _awaitable(RemoteGallery.duplicates)
    subjects = _awaitable(RemoteGallery.subjects)
    rename_subject = _awaitable(RemoteGallery.rename_subject)
    merge_subjects = _awaitable(RemoteGallery.merge_subjects)
    remove_subjects = _awaitable(RemoteGallery.remove_subjects)
    ids = _awaitable(RemoteGallery.ids)
    faces = _awaitable(RemoteGallery.faces)
    codes = _awaitable(RemoteGallery.codes)
    protected_codes = _awaitable(RemoteGallery.protected_codes)
    build_index = _awaitable(RemoteGallery.build_index)
    drop_index = _awaitable(RemoteGallery.drop_index)
    check = _awaitable(RemoteGallery.check)
    backup = _awaitable(RemoteGallery.backup)
    purge = _awaitable(RemoteGallery.purge)
    rotate_key = _awaitable(RemoteGallery.rotate_key)
    info = _awaitable(RemoteGallery.info)
    embedder_bytes = _awaitable(RemoteGallery.embedder_bytes)
    close = _awaitable(RemoteGallery.close)
    start_cluster = _awaitable_as(AsyncJob, RemoteGallery.start_cluster)
    start_duplicates = _awaitable_as(AsyncJob, RemoteGallery.start_duplicates)
    start_build_index = _awaitable_as(AsyncJob, RemoteGallery.start_build_index)
    start_check = _awaitable_as(AsyncJob, RemoteGallery.start_check)


class AsyncClient(_Front[Client]):
    """Takes the arguments of `Client`. Cancelling a task cancels its call."""

    def __init__(
        self,
        address: str,
        *,
        token: str | None = None,
        tls: bool | None = None,
        ca: StrPath | None = None,
        cert: StrPath | None = None,
        cert_key: StrPath | None = None,
        timeout: float | None = None,
        retry_seconds: float = 30,
    ) -> None:
        plain = Client(
            address,
            token=token,
            tls=tls,
            ca=ca,
            cert=cert,
            cert_key=cert_key,
            timeout=timeout,
            retry_seconds=retry_seconds,
        )
        super().__init__(plain, _Threads())

    gallery = _awaitable_as(AsyncGallery, Client.gallery)
    create_gallery = _awaitable_as(AsyncGallery, Client.create_gallery)
    delete_gallery = _awaitable(Client.delete_gallery)
    galleries = _awaitable(Client.galleries)
    usage = _awaitable(Client.usage)
    job = _awaitable_as(AsyncJob, Client.job)
    jobs = _awaitable(Client.jobs)

    async def close(self) -> None:
        """Calls under way fail."""
        await asyncio.to_thread(self._plain.close)
        self._threads.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
