"""Taking several small photos through each stage together.

A network leaves nothing else in the processor's cache, so Python that runs between two networks
takes twice as long. Work is therefore a generator, which yields around each network.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import TypeAlias, TypeVar

import numpy as np

from facebits_core.errors import InputError
from facebits_core.inputs import Photo
from facebits_core.photo_files import checked_size
from facebits_embedder.parallel import map_ahead

_Result = TypeVar("_Result")
Stages: TypeAlias = Generator[None, None, _Result]

SMALL_PIXELS = 512 * 512
_SMALL_FILE = 2**16  # bytes
_GROUP = 8  # photos
_AHEAD = 32  # groups a thread, which outlast a slow commit by the reader


def attempt_photos(
    work: Callable[[Photo], Stages[_Result]], photos: Iterable[Photo], threads: int
) -> Iterator[_Result | InputError]:
    """A bad photo costs only itself: its error takes the place of its result."""

    def attempt(group: list[Photo]) -> list[_Result | InputError]:
        running = dict(enumerate(map(work, group)))
        results: dict[int, _Result | InputError] = {}
        while running:
            for place, stages in list(running.items()):
                try:
                    next(stages)
                    continue
                except StopIteration as end:
                    results[place] = end.value
                except InputError as error:
                    results[place] = type(error)(*error.args)  # its traceback holds the photo
                del running[place]
        return [results[place] for place in range(len(group))]

    with closing(map_ahead(attempt, _groups(photos, threads), threads, _AHEAD)) as groups:
        yield from chain.from_iterable(groups)


def at_once(stages: Stages[_Result]) -> _Result:
    while True:
        try:
            next(stages)
        except StopIteration as end:
            result: _Result = end.value
            return result


def _groups(photos: Iterable[Photo], threads: int) -> Iterator[list[Photo]]:
    """They grow slowly, so that a few photos still keep every thread busy."""
    group: list[Photo] = []
    for count, photo in enumerate(photos):
        group.append(photo)
        if len(group) >= min(_GROUP, count // (4 * threads)) or not _looks_small(photo):
            yield group
            group = []
    if group:
        yield group


def _looks_small(photo: Photo) -> bool:
    if isinstance(photo, np.ndarray):
        return photo.size <= 3 * SMALL_PIXELS
    try:
        return checked_size(photo) <= _SMALL_FILE
    except InputError:  # reading it will say why
        return False
