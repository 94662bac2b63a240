"""Who probes show, as messages and back. Writers yield parts; readers take them joined."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from facebits_core.results import (
    Candidate,
    Conflict,
    GroupPhoto,
    Identification,
    TurnedAway,
    Verification,
)
from facebits_proto import pb
from facebits_proto.arguments import read_box, write_box
from facebits_proto.parts import FIELD_BYTES, by_counts, cut_into_stream, message_sizes, text_sizes

_PIECE_BYTES = 1024  # of a picture


class _Columns:
    """Candidates, a field at a time."""

    def __init__(self, candidates: Iterable[Candidate]) -> None:
        self._columns = list(zip(*candidates, strict=True)) or [()] * len(Candidate._fields)
        self.sizes = text_sizes(self._columns[0]) + text_sizes(self._columns[1]) + 3 * FIELD_BYTES

    def message(self, run: slice) -> pb.Candidates:
        subjects, ids, distances, scores, chances = (column[run] for column in self._columns)
        return pb.Candidates(
            subjects=subjects, ids=ids, distances=distances, scores=scores, chances=chances
        )


def _read_candidates(message: pb.Candidates) -> list[Candidate]:
    columns = message.subjects, message.ids, message.distances, message.scores, message.chances
    return list(map(Candidate._make, zip(*(column[:] for column in columns), strict=True)))


def write_identification(result: Identification) -> Iterator[pb.Identification]:
    named = [subject or "" for subject in result.subjects]
    counts = list(map(len, result.candidates))
    candidates = _Columns(chain.from_iterable(result.candidates))
    for run in cut_into_stream(text_sizes(named) + FIELD_BYTES, candidates.sizes):
        yield pb.Identification(
            subjects=named[run],
            counts=counts[run],
            candidates=candidates.message(run),
            threshold=result.threshold,
            radius=result.radius,
            rescored=result.rescored,
            method=result.method,
        )


def read_identification(answer: pb.Identification) -> Identification:
    return Identification(
        [subject or None for subject in answer.subjects[:]],
        by_counts(_read_candidates(answer.candidates), answer.counts),
        answer.threshold,
        answer.radius,
        answer.rescored,
        answer.method,
    )


def write_group(photo: GroupPhoto) -> Iterator[pb.IdentifyGroupResponse]:
    for part in write_identification(photo):
        yield pb.IdentifyGroupResponse(identification=part)
    boxes = list(map(write_box, photo.boxes))
    poor = [pb.TurnedAway(box=write_box(box), reason=why) for box, why in photo.turned_away]
    picture = photo.picture or b""
    pieces = [picture[at : at + _PIECE_BYTES] for at in range(0, len(picture), _PIECE_BYTES)]
    piece_sizes = np.full(len(pieces), _PIECE_BYTES + FIELD_BYTES)
    for run in cut_into_stream(message_sizes(boxes), message_sizes(poor), piece_sizes):
        yield pb.IdentifyGroupResponse(
            boxes=boxes[run], turned_away=poor[run], picture=[b"".join(pieces[run])]
        )


def read_group(answer: pb.IdentifyGroupResponse) -> GroupPhoto:
    return GroupPhoto.of(
        read_identification(answer.identification),
        list(map(read_box, answer.boxes)),
        [TurnedAway(read_box(face.box), face.reason) for face in answer.turned_away],
        b"".join(answer.picture) or None,
    )


def write_verification(result: Verification) -> Iterator[pb.VerifyResponse]:
    candidates = _Columns(result.candidates)
    for run in cut_into_stream(candidates.sizes + 2 * FIELD_BYTES):
        yield pb.VerifyResponse(
            matches=result.matches[run],
            candidates=candidates.message(run),
            thresholds=result.thresholds[run],
            rescored=result.rescored,
        )


def read_verification(answer: pb.VerifyResponse) -> Verification:
    candidates = _read_candidates(answer.candidates)
    return Verification(answer.matches[:], candidates, answer.thresholds[:], answer.rescored)


def write_conflicts(conflicts: list[Conflict]) -> Iterator[pb.EnrolFacesResponse]:
    ids = [conflict.id for conflict in conflicts]
    matches = _Columns(conflict.match for conflict in conflicts)
    for run in cut_into_stream(text_sizes(ids) + matches.sizes):
        yield pb.EnrolFacesResponse(duplicate_ids=ids[run], matches=matches.message(run))


def read_conflicts(answer: pb.EnrolFacesResponse) -> list[Conflict]:
    return list(map(Conflict, answer.duplicate_ids[:], _read_candidates(answer.matches)))
