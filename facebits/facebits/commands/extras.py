"""Saying which extra to install, where a command imports one."""

from collections.abc import Iterator
from contextlib import contextmanager

from facebits_core.errors import UnavailableError


@contextmanager
def needing_train_extra(alternative: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnavailableError(
            f'Training needs {error.name}, from the "train" extra: pip install ".[train]" in the '
            f"facebits folder. {alternative}"
        ) from None
