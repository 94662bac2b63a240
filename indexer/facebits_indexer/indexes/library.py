"""FAISS, which is optional and keeps its count of threads for each calling thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from facebits_core.errors import UnavailableError

Result = TypeVar("Result")


def load_faiss() -> Any:
    try:
        import faiss
    except ImportError:
        raise UnavailableError(
            'The ivf and hnsw indexes need FAISS. Install the "cpu" extra: pip install ".[cpu]".'
        ) from None
    return faiss


def on_this_thread(call: Callable[[], Result]) -> Result:
    """Keep OpenMP out of a call, without changing what the user's own FAISS calls get."""
    faiss = load_faiss()
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        return call()
    finally:
        faiss.omp_set_num_threads(before)


def on_threads(call: Callable[[], Result], threads: int) -> Result:
    """Call from a new thread: OpenMP hangs in one that had used it before a fork."""
    set_threads = load_faiss().omp_set_num_threads
    with ThreadPoolExecutor(1, initializer=set_threads, initargs=(threads,)) as pool:
        return pool.submit(call).result()
