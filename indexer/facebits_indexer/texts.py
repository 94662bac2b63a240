"""Many strings as one run of bytes, so that a million of them need no Python loop."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from facebits_core.arrays import Bytes, Rows

Texts: TypeAlias = Bytes  # UTF-8, with a NUL after each string


def pack(strings: Iterable[str]) -> Texts:
    return np.frombuffer("\0".join([*strings, ""]).encode(), np.uint8)


def unpack(texts: Texts) -> list[str]:
    return str(texts.data, "utf-8").split("\0")[:-1]


def boundaries(texts: Texts) -> Rows:
    """String i and its NUL are texts[boundaries[i] : boundaries[i + 1]]."""
    return np.concatenate([[0], np.flatnonzero(texts == 0) + 1])
