from collections.abc import Iterator
from typing import Any

from facebits_core.forms import Given
from facebits_proto import answers, pb, verdicts
from facebits_proto.arguments import as_argument, read_batch, read_demand, read_filter, read_photo
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, given


class SearchHandlers(Handlers):
    @needs("read")
    def Search(self, request: pb.SearchRequest, call: Call) -> Iterator[pb.SearchResponse]:
        options = _options(request, "k", "method")
        found = self._passes.search(call, request.gallery, _probes(request.probes, call), **options)
        return answers.write_neighbours(found)

    @needs("read")
    def RangeSearch(
        self, request: pb.RangeSearchRequest, call: Call
    ) -> Iterator[pb.RangeSearchResponse]:
        probes, options = _probes(request.probes, call), _options(request, "method")
        found = self._passes.range_search(
            call, request.gallery, probes, radius=request.radius, **options
        )
        return answers.write_matches(found)

    @needs("read")
    def Identify(self, request: pb.IdentifyRequest, call: Call) -> Iterator[pb.IdentifyResponse]:
        options = _options(request, "k", "method") | read_demand(request.demand)
        result = self._passes.identify(
            call, request.gallery, _probes(request.probes, call), **options
        )
        parts = verdicts.write_identification(result)
        return (pb.IdentifyResponse(identification=part) for part in parts)

    @needs("read")
    def IdentifyGroup(
        self, request: pb.IdentifyGroupRequest, call: Call
    ) -> Iterator[pb.IdentifyGroupResponse]:
        with call.open(request.gallery) as gallery:
            options = _options(request, "k", "method") | read_demand(request.demand)
            photo = gallery.identify_group(
                read_photo(request.image), annotate=request.annotate, **options
            )
        call.faces = len(photo.boxes)
        return verdicts.write_group(photo)

    @needs("read")
    def Verify(self, request: pb.VerifyRequest, call: Call) -> Iterator[pb.VerifyResponse]:
        claims = {kind: of.names[:] for kind, of in given(request, "subjects", "ids").items()}
        with call.open(request.gallery) as gallery:
            probes = as_argument(_probes(request.probes, call, may_be_stored=False))
            result = gallery.verify(**claims, **probes, **read_demand(request.demand, "fmr"))
        return verdicts.write_verification(result)


def _probes(batch: pb.FaceBatch, call: Call, may_be_stored: bool = True) -> Given:
    probes = read_batch(batch, may_be_stored=may_be_stored)
    call.faces = len(probes.rows)
    return probes


def _options(
    request: pb.SearchRequest
    | pb.RangeSearchRequest
    | pb.IdentifyRequest
    | pb.IdentifyGroupRequest,
    *optional: str,
) -> dict[str, Any]:
    return given(request, *optional) | {"among": read_filter(request.among)}
