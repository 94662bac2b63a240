"""The product's limits and settings, each read once from its FACEBITS_* variable."""

import os

from facebits_core.errors import InputError


def _setting(name: str, default: int) -> int:
    text = os.environ.get(f"FACEBITS_{name}") or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"FACEBITS_{name} must be a whole number of 1 or more, not {text!r}.")
    return int(text)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


MAX_PHOTO_PIXELS = _setting("MAX_PHOTO_PIXELS", 250_000_000)
MAX_PHOTO_BYTES = _setting("MAX_PHOTO_BYTES", 100_000_000)
MAX_NAME_BYTES = _setting("MAX_NAME_BYTES", 1024)  # of an id or a subject, in UTF-8
MAX_METADATA_BYTES = _setting("MAX_METADATA_BYTES", 16 * 1024)  # of one face, as JSON
MAX_BITS = _setting("MAX_BITS", 16_384)
MAX_K = _setting("MAX_K", 10_000)
MAX_MATCHES = _setting("MAX_MATCHES", 20_000_000)  # returned by one search, over all its probes
MAX_MESSAGE_BYTES = _setting("MAX_MESSAGE_BYTES", 128 * 1024 * 1024)
MAX_GALLERY_BYTES = _setting("MAX_GALLERY_BYTES", 64 << 30)  # address space that each one maps
MAX_GPU_BYTES = _setting("MAX_GPU_BYTES", 1 << 40)  # of codes that stay on it; more are streamed
MAX_ADD_BYTES = _setting("MAX_ADD_BYTES", 2 * 1024**3)  # of all the messages of one add over gRPC
MAX_SHEET_FACES = _setting("MAX_SHEET_FACES", 50_000)  # shown by one contact sheet
RECEIPT_SECONDS = _setting("RECEIPT_SECONDS", 24 * 3600)  # for which a write may be repeated
RAY_SECONDS = _setting("RAY_SECONDS", 120)  # that a call waits for a shard on a Ray cluster
THREADS = _setting("THREADS", _usable_cores())
