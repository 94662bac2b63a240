"""How facebits compiles and runs its Numba kernels.

Kernels are serial and release the GIL, and a thread pool runs them side by side: Numba's own
`parallel=True` can kill the process under concurrent callers or a fork.

Numba's cache notices a change only to a kernel's own file. After editing something that kernels in
other files inline, such as the scan's circuits, delete the `__pycache__` folders.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba.extending
from numpy.typing import NDArray

from facebits_core import progress

Function = TypeVar("Function", bound=Callable[..., Any])
Job = TypeVar("Job")
Result = TypeVar("Result")


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], numba.extending.intrinsic(function))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Numba compiles anew for read-only arrays, so an input that can be either is made so."""
    view = array.view()
    view.setflags(write=False)
    return view


def run_jobs(work: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    """Do the jobs on up to `threads` threads, of which the caller's is one.

    A watcher of the calling thread can stop the work between any two jobs.
    """
    if len(jobs) > 1 and (check := progress.checker()):
        work = partial(_checked, check, work)
    if threads == 1 or len(jobs) <= 1:
        return [work(job) for job in jobs]
    results: dict[int, Result] = {}
    waiting = iter(list(enumerate(jobs)))

    def drain() -> None:
        try:
            for position, job in waiting:
                results[position] = work(job)
        finally:
            for _ in waiting:  # after an error or Ctrl-C, leave the others nothing to start
                pass

    helpers = [_pool(threads - 1).submit(drain) for _ in range(min(threads, len(jobs)) - 1)]
    try:
        drain()
    finally:
        # A helper still queued behind another caller's work has nothing left to do.
        started = [helper for helper in helpers if not helper.cancel()]
        for helper in started:
            helper.result()
    return [results[position] for position in range(len(jobs))]


def _checked(check: progress.Check, work: Callable[[Job], Result], job: Job) -> Result:
    check()
    return work(job)


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "facebits")


os.register_at_fork(after_in_child=_pool.cache_clear)
