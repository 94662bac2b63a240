from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from google.protobuf.message import Message

from facebits_core.errors import DuplicateError, InputError
from facebits_core.results import Added
from facebits_indexer.gallery import Gallery
from facebits_proto import answers, pb, verdicts
from facebits_proto.arguments import read_demand, read_filter
from facebits_proto.arrays import blocks_of
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, ending_in, once, write_of
from facebits_server.ingest import gather


class FaceHandlers(Handlers):
    @needs("write")
    def AddFaces(self, requests: Iterator[pb.AddFacesRequest], call: Call) -> pb.AddFacesResponse:
        first = next(requests, pb.AddFacesRequest())
        replace = not first.only_new
        return self._store(
            call, first, first, requests, lambda gallery: partial(gallery.add, replace=replace)
        )

    @needs("write")
    def EnrolFaces(
        self, requests: Iterator[pb.EnrolFacesRequest], call: Call
    ) -> Iterator[pb.EnrolFacesResponse]:
        first = next(requests, pb.EnrolFacesRequest())
        if first.add.only_new:
            raise InputError("only_new is for AddFaces.")
        rest, demand = (request.add for request in requests), read_demand(first.demand)
        try:
            added = self._store(
                call, first, first.add, rest, lambda gallery: partial(gallery.enrol, **demand)
            )
        except DuplicateError as error:
            yield from verdicts.write_conflicts(error.conflicts)
            raise
        call.made = True
        yield pb.EnrolFacesResponse(add=added)

    @needs("write", frees=True)
    @once
    def RemoveFaces(self, request: pb.RemoveFacesRequest, call: Call) -> pb.RemoveFacesResponse:
        with call.open(request.gallery) as gallery:
            call.faces = gallery.remove(request.ids[:])
        return pb.RemoveFacesResponse(removed=call.faces)

    @needs("read")
    def CountFaces(self, request: pb.CountFacesRequest, call: Call) -> pb.CountFacesResponse:
        with call.open(request.gallery) as gallery:
            return pb.CountFacesResponse(faces=len(gallery))

    @needs("read")
    def HasFace(self, request: pb.HasFaceRequest, call: Call) -> pb.HasFaceResponse:
        with call.open(request.gallery) as gallery:
            return pb.HasFaceResponse(stored=request.id in gallery)

    @needs("read")
    def ListIds(self, request: pb.ListIdsRequest, call: Call) -> Iterator[pb.ListIdsResponse]:
        with call.open(request.gallery) as gallery:
            among = read_filter(request.among)
            if not (request.page_size or request.page_token):
                return answers.write_ids(gallery.ids(among=among))
            [ids], next_token = self._page(
                gallery, request, ("ids", among), lambda: [sorted(gallery.ids(among=among))]
            )
        return ending_in(answers.write_ids(ids), next_token)

    @needs("read")
    def GetFaces(self, request: pb.GetFacesRequest, call: Call) -> Iterator[pb.GetFacesResponse]:
        call.faces = len(request.ids)
        with call.open(request.gallery) as gallery:
            faces = gallery.faces(request.ids[:])
        return (pb.GetFacesResponse(faces=some) for some in answers.write_faces(faces))

    @needs("read")
    def GetCodes(self, request: pb.GetCodesRequest, call: Call) -> Iterator[pb.GetCodesResponse]:
        call.faces = len(request.ids)
        with call.open(request.gallery) as gallery:
            read = gallery.protected_codes if request.protected else gallery.codes
            return blocks_of(read(request.ids[:]), pb.GetCodesResponse)

    def _store(
        self,
        call: Call,
        as_sent: Message,
        first: pb.AddFacesRequest,
        rest: Iterator[pb.AddFacesRequest],
        method_of: Callable[[Gallery], Callable[..., Added]],
    ) -> pb.AddFacesResponse:
        """The stream is read before the receipt is opened, so a stalled try blocks no other."""
        write, name = write_of(call, first.request_id, as_sent), call.note(first.gallery.name)
        if write is not None and (answer := self._receipts.answer_to(write)) is not None:
            return pb.AddFacesResponse.FromString(answer)
        with call.open(first.gallery) as gallery:
            faces = gather(chain([first], rest))

            def store() -> pb.AddFacesResponse:
                added = method_of(gallery)(**faces)
                call.faces = added.new + added.replaced
                return pb.AddFacesResponse(added=added.new, replaced=added.replaced)

            return self._once(call, write, name, store, pb.AddFacesResponse)
