"""What each kind of job does. A task goes to disk and to other processes, so it is bytes."""

from collections.abc import Iterator, Sequence
from typing import Any

from facebits_core.duplicate_kinds import CONFIDENCE, as_kinds
from facebits_core.errors import InputError
from facebits_core.grouping import Grouping, as_grouping
from facebits_core.inputs import as_share
from facebits_indexer.gallery import Gallery
from facebits_indexer.indexes import check_kind
from facebits_proto import answers, groupings, pb
from facebits_server.registry import Scope


def checked(task: pb.Task, galleries: int) -> tuple[str, bytes]:
    """Its kind and its bytes. A task that is sure to fail is refused before it is queued."""
    kind = task.WhichOneof("kind")
    if kind is None:
        raise InputError("Give the task as one of cluster, duplicates, build_index and check.")
    if galleries > 1 and kind != "duplicates":
        raise InputError("Only a search for duplicates takes another gallery.")
    task.DiscardUnknownFields()
    options = _options(task)
    match kind:
        case "cluster":
            as_grouping(**Grouping()._asdict() | options)
        case "duplicates":
            kinds = as_kinds(options.get("kinds"), across=galleries > 1)
            task.duplicates.kinds[:] = kinds  # each once, so that the task is small
            as_share(options.get("confidence", CONFIDENCE), "confidence")
        case "build_index":
            check_kind(task.build_index.kind)
            if "recall" in options:
                as_share(options["recall"], "recall")
    return kind, task.SerializeToString()


def scope_of(task: bytes) -> Scope:
    parsed = pb.Task.FromString(task)
    if parsed.HasField("build_index"):
        return "admin"
    return "write" if parsed.HasField("cluster") and not parsed.cluster.ignore_subjects else "read"


def perform(task: bytes, galleries: Sequence[Gallery]) -> Iterator[bytes]:
    """The messages of its result."""
    return (part.SerializeToString() for part in _result(pb.Task.FromString(task), *galleries))


def _result(
    task: pb.Task, gallery: Gallery, other: Gallery | None = None
) -> Iterator[pb.GetJobResultResponse]:
    options = _options(task)
    match task.WhichOneof("kind"):
        case "cluster":
            for clusters in groupings.write_clusters(gallery.cluster(**options)):
                yield pb.GetJobResultResponse(clusters=clusters)
        case "duplicates":
            for rows in groupings.write_duplicates(gallery.duplicates(other, **options)):
                yield pb.GetJobResultResponse(duplicates=rows)
        case "build_index":
            yield pb.GetJobResultResponse(index=answers.write_index(gallery.build_index(**options)))
        case "check":
            yield pb.GetJobResultResponse(checked_faces=gallery.check())


def _options(task: pb.Task) -> dict[str, Any]:
    """The fields that are set. They have the names of the gallery's arguments."""
    [(_, options)] = task.ListFields()
    return {field.name: value for field, value in options.ListFields()}
