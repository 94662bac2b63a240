from collections.abc import Iterator
from typing import Any

from facebits_proto import answers, pb
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, ending_in, once


class SubjectHandlers(Handlers):
    @needs("read")
    def ListSubjects(
        self, request: pb.ListSubjectsRequest, call: Call
    ) -> Iterator[pb.ListSubjectsResponse]:
        with call.open(request.gallery) as gallery:

            def columns() -> list[list[Any]]:
                faces = gallery.subjects()
                return [list(faces), list(faces.values())]

            (names, counts), next_token = self._page(gallery, request, "subjects", columns)
        return ending_in(answers.write_subjects(names, counts), next_token)

    @needs("write")
    @once
    def RenameSubject(
        self, request: pb.RenameSubjectRequest, call: Call
    ) -> pb.RenameSubjectResponse:
        with call.open(request.gallery) as gallery:
            call.faces = gallery.rename_subject(request.subject, request.new_name)
        return pb.RenameSubjectResponse(faces=call.faces)

    @needs("write")
    @once
    def MergeSubjects(
        self, request: pb.MergeSubjectsRequest, call: Call
    ) -> pb.MergeSubjectsResponse:
        with call.open(request.gallery) as gallery:
            call.faces = gallery.merge_subjects(request.subjects[:], into=request.into)
        return pb.MergeSubjectsResponse(faces=call.faces)

    @needs("write", frees=True)
    @once
    def RemoveSubjects(
        self, request: pb.RemoveSubjectsRequest, call: Call
    ) -> pb.RemoveSubjectsResponse:
        with call.open(request.gallery) as gallery:
            call.faces = gallery.remove_subjects(request.subjects[:])
        return pb.RemoveSubjectsResponse(faces=call.faces)
