"""The embedder's file: tensors, a JSON description and a checksum, all in one safetensors."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

FORMAT_VERSION = 1

# Tensors rather than safetensors' own metadata, which its reader of bytes does not return.
_DESCRIPTION = "facebits.description"
_CHECKSUM = "facebits.sha256"


def pack(description: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]) -> bytes:
    text = json.dumps({"version": FORMAT_VERSION, **description}, allow_nan=False)
    content = {**tensors, _DESCRIPTION: np.frombuffer(text.encode(), np.uint8)}
    return safetensors.numpy.save({**content, _CHECKSUM: _checksum(content)})


def unpack(blob: bytes) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The description and the tensors. A ValueError says why the bytes cannot be used."""
    try:
        tensors = safetensors.numpy.load(blob)
        description = json.loads(tensors[_DESCRIPTION].tobytes())
        newer = description["version"] > FORMAT_VERSION
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise ValueError("it is damaged, or was not written by Embedder.save") from None
    if newer:
        raise ValueError(
            f"it has format {description['version']}, and this facebits reads up to "
            f"{FORMAT_VERSION}. Upgrade facebits"
        )
    stored = tensors.pop(_CHECKSUM, np.empty(0))
    if not np.array_equal(stored, _checksum(tensors)):
        raise ValueError("it is damaged (its checksum is wrong). Restore it from a copy")
    del tensors[_DESCRIPTION]
    return description, tensors


def _checksum(tensors: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    digest = hashlib.sha256(safetensors.numpy.save(dict(tensors))).digest()
    return np.frombuffer(digest, np.uint8)
