"""Face search and clustering on short binary codes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from facebits_client.asynchronous import AsyncClient
    from facebits_client.client import Client
    from facebits_core.errors import DuplicateError, FacebitsError
    from facebits_core.filters import Filter
    from facebits_core.forms import Embedded
    from facebits_core.keys import Key, KeyChange, Protected
    from facebits_core.shuffles import BlockShuffle
    from facebits_embedder.embedder import Embedder
    from facebits_embedder.face_models import dlib_embedder, load_face_model
    from facebits_indexer.exchange.exporting import export
    from facebits_indexer.gallery import Gallery
    from facebits_indexer.ingest.indexing import index
    from facebits_indexer.ingest.reembedding import reembed

__all__ = [
    "AsyncClient",
    "BlockShuffle",
    "Client",
    "DuplicateError",
    "Embedded",
    "Embedder",
    "FacebitsError",
    "Filter",
    "Gallery",
    "Key",
    "KeyChange",
    "Protected",
    "dlib_embedder",
    "export",
    "index",
    "load_face_model",
    "reembed",
]

# Loaded on first use, so that a client or `facebits --help` never waits for Numba or OpenCV.
_HOMES = {
    "AsyncClient": "facebits_client.asynchronous",
    "BlockShuffle": "facebits_core.shuffles",
    "Client": "facebits_client.client",
    "DuplicateError": "facebits_core.errors",
    "Embedded": "facebits_core.forms",
    "Embedder": "facebits_embedder.embedder",
    "FacebitsError": "facebits_core.errors",
    "Filter": "facebits_core.filters",
    "Gallery": "facebits_indexer.gallery",
    "Key": "facebits_core.keys",
    "KeyChange": "facebits_core.keys",
    "Protected": "facebits_core.keys",
    "dlib_embedder": "facebits_embedder.face_models",
    "export": "facebits_indexer.exchange.exporting",
    "index": "facebits_indexer.ingest.indexing",
    "load_face_model": "facebits_embedder.face_models",
    "reembed": "facebits_indexer.ingest.reembedding",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'facebits' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
