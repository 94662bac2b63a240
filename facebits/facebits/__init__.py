"""Face search and clustering on short binary codes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from facebits_client.client import Client
    from facebits_core.errors import FacebitsError
    from facebits_core.filters import Filter
    from facebits_core.keys import Key
    from facebits_embedder.embedder import Embedder
    from facebits_embedder.face_models import load_face_model
    from facebits_indexer.gallery import Gallery

__all__ = ["Client", "Embedder", "FacebitsError", "Filter", "Gallery", "Key", "load_face_model"]

# Loaded on first use, so that a client or `facebits --help` never waits for Numba or OpenCV.
_HOMES = {
    "Client": "facebits_client.client",
    "Embedder": "facebits_embedder.embedder",
    "FacebitsError": "facebits_core.errors",
    "Filter": "facebits_core.filters",
    "Gallery": "facebits_indexer.gallery",
    "Key": "facebits_core.keys",
    "load_face_model": "facebits_embedder.face_models",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'facebits' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
