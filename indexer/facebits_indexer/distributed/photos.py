"""Reading photos on Ray Data. The workers open the files, and the embeddings come back in order."""

import logging
import os
import pickle
import socket
import warnings
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from facebits_core.errors import UnavailableError
from facebits_embedder.face_models import FaceModel, load_face_model
from facebits_indexer.distributed.connection import Terms, cores_by_node, explaining_failures, join
from facebits_indexer.distributed.library import ray
from facebits_indexer.ingest.photo_batches import File, Reading, read_files

_PHOTOS_A_TASK = 256  # about a second of small ones
_MIN_TASKS_A_CORE = 8  # so that all cores end at about the same time
_TASKS_A_DATASET = 1 << 14  # which bounds the paths in Ray's memory
_RETRIES = 3  # of a task whose worker died, perhaps of one of its photos


def read_on_ray(
    address: str, model: FaceModel, root: str, files: list[File], all_faces: bool
) -> Iterator[Reading]:
    """As `read_files`. Every node must see the folder `root` under that path."""
    from ray import data

    join(address)
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # failures are raised as well
    tasks = _MIN_TASKS_A_CORE * sum(cores_by_node().values())
    size = min(_PHOTOS_A_TASK, -(-len(files) // tasks))
    shared = ray.put((Terms.here(), model.name, model.folder, model.weights))
    work = partial(_read_task, shared, root, all_faces)
    for first in range(0, len(files), size * _TASKS_A_DATASET):
        starts = range(first, len(files), size)[:_TASKS_A_DATASET]
        # Arrow has no type for a path that is not UTF-8, nor for an error.
        rows = [{"photos": pickle.dumps(files[start : start + size])} for start in starts]
        dataset = data.from_items(rows, override_num_blocks=len(rows))
        context = dataset.context
        context.execution_options.preserve_order = context.raise_original_map_exception = True
        context.enable_progress_bars = context.print_on_execution_start = False
        with warnings.catch_warnings(action="ignore"):  # deprecated, but the default is for ever
            dataset = dataset.map(work, num_cpus=1, max_retries=_RETRIES)
        with explaining_failures():
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
                for readings in block["readings"].to_pylist():
                    yield from pickle.loads(readings)


def _read_task(shared: Any, root: str, all_faces: bool, row: dict[str, bytes]) -> dict[str, bytes]:
    if not os.path.isdir(root):  # noqa: PTH112 (Path's raises in a forbidden folder)
        raise UnavailableError(
            f"The Ray node {socket.gethostname()} does not see {root}. Mount the photos under the "
            "same path on every node."
        )
    readings = read_files(_model(shared), pickle.loads(row["photos"]), all_faces, 1)
    return {"readings": pickle.dumps(list(readings))}


@lru_cache(maxsize=1)
def _model(shared: Any) -> FaceModel:
    terms, name, folder, weights = ray.get(shared)
    terms.accept()
    return load_face_model(name, os.environ.get("FACEBITS_MODELS") or folder, weights, device="cpu")
