"""Shuffle keys: a bit permutation and a mask, both of which keep Hamming distances."""

import hashlib
import os
import secrets
from pathlib import Path
from typing import Self

import numpy as np

from facebits_core.arrays import Codes, Rows
from facebits_core.errors import ExistsError, InputError, StorageError

_SECRET_BYTES = 32
_BITS_AT_ONCE = 1 << 20  # unpacked, they stay in cache


class Key:
    """A tenant's secret. It gives revocation and separation; it is not encryption."""

    def __init__(self, secret: bytes) -> None:
        if not isinstance(secret, bytes) or len(secret) != _SECRET_BYTES:
            raise InputError(f"A key is {_SECRET_BYTES} bytes. Make one with Key.generate().")
        self.secret = secret
        self.fingerprint = self._derive("fingerprint", 8).hex()
        self._shuffles: dict[int, tuple[Rows, Codes]] = {}

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(_SECRET_BYTES))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls(bytes.fromhex(Path(path).read_text("utf-8-sig")))
        except OSError as error:
            raise InputError(f"{path}: cannot read the key: {error.strerror}.") from None
        except ValueError:
            raise InputError(f"{path} is no key file, which holds 64 hexadecimal digits.") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. Another key is never overwritten."""
        try:
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(self.secret.hex(), file=file, flush=True)
                os.fsync(file.fileno())
        except FileExistsError:
            raise ExistsError(f"{path} exists. Save the key under another name.") from None
        except OSError as error:
            raise StorageError(f"{path}: cannot write the key: {error.strerror}.") from None

    def protect(self, codes: Codes) -> Codes:
        order, mask = self._shuffle(codes.shape[1])
        return _permute(codes, order) ^ mask

    def unprotect(self, codes: Codes) -> Codes:
        order, mask = self._shuffle(codes.shape[1])
        return _permute(codes ^ mask, np.argsort(order))

    def __repr__(self) -> str:
        return f"<Key {self.fingerprint}>"

    def _shuffle(self, width: int) -> tuple[Rows, Codes]:
        if width not in self._shuffles:
            bits = 8 * width
            ranks = np.frombuffer(self._derive(f"permutation {bits}", 8 * bits), ">u8")
            mask = np.frombuffer(self._derive(f"mask {bits}", width), np.uint8)
            self._shuffles[width] = np.argsort(ranks, kind="stable"), mask
        return self._shuffles[width]

    def _derive(self, purpose: str, size: int) -> bytes:
        return hashlib.shake_256(self.secret + f"facebits {purpose}".encode()).digest(size)


def _permute(codes: Codes, order: Rows) -> Codes:
    permuted = np.empty_like(codes)
    step = max(1, _BITS_AT_ONCE // len(order))
    for start in range(0, len(codes), step):
        bits = np.unpackbits(codes[start : start + step], axis=1)
        permuted[start : start + step] = np.packbits(bits.take(order, axis=1), axis=1)
    return permuted
