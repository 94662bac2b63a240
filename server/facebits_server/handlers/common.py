"""What the handlers share."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import wraps
from typing import Any, TypeVar, cast

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from facebits_core.errors import FacebitsError
from facebits_indexer.gallery import Gallery
from facebits_proto import pb
from facebits_server.calls import Call, Handler
from facebits_server.jobs import Jobs
from facebits_server.pages import Listings, page_of
from facebits_server.passes import Passes
from facebits_server.receipts import Receipts, Write

Answer = TypeVar("Answer", bound=Message)
Paged = TypeVar("Paged", pb.ListIdsResponse, pb.ListSubjectsResponse)


class Handlers:
    def __init__(self, jobs: Jobs, passes: Passes, receipts: Receipts) -> None:
        self._jobs, self._passes, self._receipts = jobs, passes, receipts
        self._listings = Listings()

    def _once(
        self,
        call: Call,
        write: Write | None,
        name: str,
        make: Callable[[], Answer],
        kind: type[Answer],
    ) -> Answer:
        """`name` is of the gallery that the write changes, or empty if it changes none."""
        if write is None:
            return make()
        answer = self._receipts.once(
            write, lambda: _revision(call, name), lambda: make().SerializeToString()
        )
        return kind.FromString(answer)

    def _page(
        self,
        gallery: Gallery,
        request: pb.ListIdsRequest | pb.ListSubjectsRequest,
        which: Hashable,
        columns: Callable[[], list[list[Any]]],
    ) -> tuple[list[list[Any]], str]:
        """A page of some columns, the first of them sorted names, and the next page's token."""
        key = gallery.path, gallery.revision, which
        listing = self._listings.take(key, columns)
        page = page_of(listing[0], request.page_size, request.page_token)
        if page.next_token:
            self._listings.keep(key, listing)
        return [column[page.run] for column in listing], page.next_token


def once(handler: Handler) -> Handler:
    """For a write of one message: a repeat with its `request_id` gets the first answer again."""
    kind = GetMessageClass(pb.SERVICE.methods_by_name[handler.__name__].output_type)

    @wraps(handler)
    def repeatable(self: Handlers, request: Any, call: Call) -> Message:
        write, name = write_of(call, request.request_id, request), call.note(request.gallery.name)
        return self._once(call, write, name, lambda: handler(self, request, call), kind)

    return cast(Handler, repeatable)


def write_of(call: Call, request_id: str, request: Message) -> Write | None:
    if not request_id:
        return None
    content = request.SerializeToString(deterministic=True)
    return Write.of(call.tenant.id, request_id, call.method, content)


def given(request: Message, *names: str) -> dict[str, Any]:
    """The optional fields that are set, which leaves every default to `Gallery`."""
    return {name: getattr(request, name) for name in names if request.HasField(name)}


def ending_in(parts: Iterable[Paged], next_token: str) -> Iterator[Paged]:
    *earlier, last = parts
    last.next_page_token = next_token
    return iter([*earlier, last])


def _revision(call: Call, name: str) -> str:
    try:
        with call.tenant.galleries.reading(name, None) as gallery:
            return gallery.revision
    except FacebitsError:  # there is none yet, or it is damaged and about to be deleted
        return ""
