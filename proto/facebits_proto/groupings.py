"""Clusters and duplicates as messages, and back. Writers yield parts; readers take them joined."""

from collections.abc import Iterable, Iterator

import numpy as np

from facebits_core.results import Clusters, Duplicate
from facebits_proto import pb
from facebits_proto.parts import FIELD_BYTES, cut_into_stream, message_sizes, text_sizes


def write_clusters(groups: Clusters) -> Iterator[pb.Clusters]:
    named, names = list(groups.names), list(groups.names.values())
    sizes = text_sizes(groups.ids) + 2 * FIELD_BYTES, text_sizes(names) + 2 * FIELD_BYTES
    for run in cut_into_stream(*sizes):
        yield pb.Clusters(
            ids=groups.ids[run],
            labels=groups.labels[run].tolist(),
            fits=groups.fits[run].tolist(),
            names=dict(zip(named[run], names[run], strict=True)),
            rescored=groups.rescored,
        )


def read_clusters(answer: pb.Clusters) -> Clusters:
    return Clusters(
        answer.ids[:],
        np.array(answer.labels, np.int64),
        np.array(answer.fits, np.float32),
        dict(sorted(answer.names.items())),
        answer.rescored,
    )


def write_duplicates(found: list[Duplicate]) -> Iterator[list[pb.Duplicate]]:
    messages = [pb.Duplicate(**row._asdict()) for row in found]
    return (messages[run] for run in cut_into_stream(message_sizes(messages)))


def read_duplicates(messages: Iterable[pb.Duplicate]) -> list[Duplicate]:
    return [
        Duplicate(
            row.kind,
            row.group,
            row.confidence,
            row.id,
            row.subject or None,
            row.other_id,
            row.other_subject or None,
            row.distance,
        )
        for row in messages
    ]
