"""A gallery's results as messages, and back. Writers yield parts; readers take them joined."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from itertools import chain
from typing import Any

import numpy as np

from facebits_core.arrays import Distances
from facebits_core.errors import StateError
from facebits_core.results import (
    Face,
    GalleryInfo,
    IndexInfo,
    Matches,
    Neighbours,
)
from facebits_proto import pb
from facebits_proto.arguments import read_origin, write_origin
from facebits_proto.parts import FIELD_BYTES, by_counts, cut_into_stream, message_sizes, text_sizes


def write_neighbours(found: Neighbours) -> Iterator[pb.SearchResponse]:
    for hits in _write_hits(found.ids, found.distances.ravel()):
        yield pb.SearchResponse(hits=hits, k=found.distances.shape[1])


def read_neighbours(answer: pb.SearchResponse) -> Neighbours:
    hits = answer.hits
    if len(hits.distances) != len(hits.counts) * answer.k:
        raise StateError("The gallery changed size between the calls of one search. Search again.")
    distances = np.array(hits.distances, np.int32).reshape(len(hits.counts), answer.k)
    return Neighbours(by_counts(hits.ids[:], hits.counts), distances)


def write_matches(found: Matches) -> Iterator[pb.RangeSearchResponse]:
    distances = np.concatenate([np.empty(0, np.int32), *found.distances])
    for hits in _write_hits(found.ids, distances):
        yield pb.RangeSearchResponse(hits=hits)


def read_matches(answer: pb.RangeSearchResponse) -> Matches:
    hits = answer.hits
    distances = np.array(hits.distances, np.int32)
    return Matches(by_counts(hits.ids[:], hits.counts), by_counts(distances, hits.counts))


def write_ids(ids: list[str]) -> Iterator[pb.ListIdsResponse]:
    for run in cut_into_stream(text_sizes(ids)):
        yield pb.ListIdsResponse(ids=ids[run])


def write_subjects(names: list[str], counts: list[int]) -> Iterator[pb.ListSubjectsResponse]:
    for run in cut_into_stream(text_sizes(names) + FIELD_BYTES):
        yield pb.ListSubjectsResponse(subjects=names[run], faces=counts[run])


def read_subjects(answer: pb.ListSubjectsResponse) -> dict[str, int]:
    return dict(zip(answer.subjects[:], answer.faces[:], strict=True))


def write_faces(faces: list[Face]) -> Iterator[list[pb.Face]]:
    messages = [
        pb.Face(
            id=face.id,
            subject=face.subject or "",
            metadata_json=json.dumps(face.metadata, ensure_ascii=False),
            origin=face.origin and write_origin(face.origin),
        )
        for face in faces
    ]
    for run in cut_into_stream(message_sizes(messages)):
        yield messages[run]


def read_faces(messages: Iterable[pb.Face]) -> list[Face]:
    return [
        Face(
            face.id, face.subject or None, json.loads(face.metadata_json), read_origin(face.origin)
        )
        for face in messages
    ]


def write_index(index: IndexInfo) -> pb.IndexInfo:
    return pb.IndexInfo(**asdict(index))


def read_index(message: pb.IndexInfo) -> IndexInfo:
    return IndexInfo(**_same_named_fields(message, IndexInfo))


def write_info(info: GalleryInfo) -> pb.GetInfoResponse:
    return pb.GetInfoResponse(**asdict(info))


def read_info(answer: pb.GetInfoResponse) -> GalleryInfo:
    converted: dict[str, Any] = {
        "model": answer.model or None,
        "key_fingerprint": answer.key_fingerprint or None,
        "key_salt": answer.key_salt or None,
        "indexes": tuple(map(read_index, answer.indexes)),
    }
    return GalleryInfo(**_same_named_fields(answer, GalleryInfo) | converted)


def _same_named_fields(message: object, result: type[GalleryInfo | IndexInfo]) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in fields(result)}


def _write_hits(ids_by_probe: list[list[str]], distances: Distances) -> Iterator[pb.Hits]:
    counts, ids = list(map(len, ids_by_probe)), list(chain.from_iterable(ids_by_probe))
    for run in cut_into_stream(np.full(len(counts), FIELD_BYTES), text_sizes(ids) + FIELD_BYTES):
        yield pb.Hits(counts=counts[run], ids=ids[run], distances=distances[run].tolist())
