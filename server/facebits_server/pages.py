"""Cutting a sorted list into pages. A token is the last name listed, so it never goes stale."""

import base64
import threading
from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from facebits_core.errors import InputError

Listing = TypeVar("Listing")

MOST_A_MESSAGE = 1000  # for lists that are answered with one message
_KEPT = 4


class Page(NamedTuple):
    run: slice
    next_token: str


def page_of(names: Sequence[str], size: int, token: str) -> Page:
    """A size of 0 takes all that is left."""
    start = bisect_right(names, _last_name(token)) if token else 0
    if not size or start + size >= len(names):
        return Page(slice(start, None), "")
    last = names[start + size - 1].encode()
    return Page(slice(start, start + size), base64.urlsafe_b64encode(last).decode())


def short_page_of(names: Sequence[str], size: int, token: str) -> Page:
    return page_of(names, min(size or MOST_A_MESSAGE, MOST_A_MESSAGE), token)


class Listings:
    """The last few that were paged, so that a page does not cost a sort of the whole gallery."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[Hashable, Any] = {}

    def take(self, key: Hashable, make: Callable[[], Listing]) -> Listing:
        """The key must change whenever the listing would."""
        with self._lock:
            kept: Listing | None = self._kept.pop(key, None)
        return make() if kept is None else kept

    def keep(self, key: Hashable, listing: object) -> None:
        with self._lock:
            self._kept[key] = listing
            if len(self._kept) > _KEPT:
                del self._kept[next(iter(self._kept))]


def _last_name(token: str) -> str:
    try:
        return base64.b64decode(token, b"-_", validate=True).decode()
    except ValueError:
        raise InputError("page_token must be the next_page_token of an earlier page.") from None
