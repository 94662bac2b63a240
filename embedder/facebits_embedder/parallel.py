"""Working on a stream of photos with several threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from facebits_core.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def attempt_each(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result | InputError]:
    """A bad item costs only itself: its error takes the place of its result."""

    def attempt(item: _Item) -> _Result | InputError:
        try:
            return work(item)
        except InputError as error:
            return error

    return map_ahead(attempt, items, threads)


def map_ahead(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int, ahead: int = 16
) -> Generator[_Result, None, None]:
    """`map` on threads, each some items `ahead` of the reader, who may stop at any time.

    The default is enough that one huge photo idles no thread.
    """
    pool = ThreadPoolExecutor(threads, "facebits-photos")
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
