"""Keys, and what can be handed to a server in their place. docs/security.md defines the scheme."""

import hashlib
import os
import re
import secrets
import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from facebits_core.arrays import Codes
from facebits_core.errors import ExistsError, InputError, StorageError
from facebits_core.inputs import as_codes, as_path, as_whole, check_name
from facebits_core.shuffles import BlockShuffle, Shuffle

_SECRET_BYTES = 32
_MAX_FILE_BYTES = 1024
_FINGERPRINT = re.compile("[0-9a-f]{16}")
_SCRYPT_COST = 2**17  # 128 MiB. Changing it would change every key made from a password.


@dataclass(frozen=True, slots=True)
class KeyLabel:
    """What a gallery records of its key. It is no secret."""

    fingerprint: str
    salt: str | None = None  # of a key made from a password

    def __post_init__(self) -> None:
        if not isinstance(self.fingerprint, str) or not _FINGERPRINT.fullmatch(self.fingerprint):
            raise InputError("A key's fingerprint is 16 hexadecimal digits in lower case.")
        if self.salt is not None:
            check_name(self.salt, "The salt")


class Key:
    """A tenant's secret. It gives revocation and separation; it is not encryption."""

    def __init__(self, secret: bytes, salt: str | None = None) -> None:
        if not isinstance(secret, bytes) or len(secret) != _SECRET_BYTES:
            raise InputError(f"A key is {_SECRET_BYTES} bytes. Make one with Key.generate().")
        self.secret = secret
        self.fingerprint = self._derive("fingerprint", 8).hex()
        self.label = KeyLabel(self.fingerprint, salt)
        self._shuffles: dict[int, Shuffle] = {}

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(_SECRET_BYTES))

    @classmethod
    def from_password(cls, password: str, salt: str | None) -> Self:
        """By scrypt. A `salt` of None draws a new one, and so makes a new key.

        A gallery records the salt: `from_password(password, gallery.info().key_salt)` is its key.
        """
        check_name(salt := secrets.token_hex(16) if salt is None else salt, "The salt")
        if not isinstance(password, str) or not password:
            raise InputError("The password must be a string that is not empty.")
        # Keyboards differ in whether an accent is a character of its own.
        typed = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
        secret = hashlib.scrypt(
            typed, salt=salt.encode(), n=_SCRYPT_COST, r=8, p=1, maxmem=2**28, dklen=_SECRET_BYTES
        )
        return cls(secret, salt)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        path = as_path(path, "path")
        try:
            with path.open(encoding="utf-8-sig") as file:
                return cls(bytes.fromhex(file.read(_MAX_FILE_BYTES)))
        except OSError as error:
            raise InputError(f"{path}: cannot read the key: {error.strerror}.") from None
        except ValueError:
            raise InputError(f"{path} is no key file, which holds 64 hexadecimal digits.") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. Another key is never overwritten."""
        path = as_path(path, "path")
        try:
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(self.secret.hex(), file=file, flush=True)
                os.fsync(file.fileno())
        except FileExistsError:
            raise ExistsError(f"{path} exists. Save the key under another name.") from None
        except OSError as error:
            raise StorageError(f"{path}: cannot write the key: {error.strerror}.") from None

    def protect(self, codes: ArrayLike) -> Codes:
        table = as_codes(codes)
        return self.shuffle(8 * table.shape[1]).apply(table)

    def unprotect(self, codes: ArrayLike) -> Codes:
        table = as_codes(codes)
        return self.shuffle(8 * table.shape[1]).inverse.apply(table)

    def shuffle(self, bits: int) -> Shuffle:
        """Each bit draws a number, and the bits are sorted by these; ties keep their order."""
        if bits not in self._shuffles:
            drawn = np.frombuffer(self._derive(f"permutation {bits}", 4 * bits), ">u4")
            # Sorting pairs is several times faster than a stable argsort, and a server does this
            # for every call.
            pairs = np.sort(drawn.astype(np.uint64) << 32 | np.arange(bits, dtype=np.uint64))
            mask = np.frombuffer(self._derive(f"mask {bits}", bits // 8), np.uint8)
            self._shuffles[bits] = Shuffle(pairs.view(np.int64) & 0xFFFF_FFFF, mask)
        return self._shuffles[bits]

    def block_shuffle(self, bits: int, block: int = 1) -> BlockShuffle:
        """The paper's scheme for codes of that length, with key bits that follow from this key."""
        blocks = -(-as_whole(bits, "bits", 8) // as_whole(block, "block", 1))
        drawn = np.frombuffer(self._derive("blocks", -(-blocks // 8)), np.uint8)
        return BlockShuffle(np.unpackbits(drawn, count=blocks), block)

    def __repr__(self) -> str:
        return f"<Key {self.fingerprint}>"

    def _derive(self, purpose: str, size: int) -> bytes:
        return hashlib.shake_256(self.secret + f"facebits {purpose}".encode()).digest(size)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Protected:
    """Codes under a key, with its fingerprint, for a gallery that is not given the key itself."""

    codes: Codes
    fingerprint: str

    @classmethod
    def of(cls, codes: ArrayLike, key: Key) -> Self:
        """From plain codes."""
        return cls(require_key(key).protect(codes), key.fingerprint)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class KeyChange:
    """Takes stored codes straight from one key to another. It gives neither key away."""

    old_fingerprint: str
    new: KeyLabel
    shuffle: Shuffle

    @classmethod
    def between(cls, old: Key, new: Key, bits: int) -> Self:
        if as_whole(bits, "bits", 8) % 8:
            raise InputError(f"bits must be a multiple of 8, not {bits:,}.")
        shuffle = require_key(old).shuffle(bits).inverse.then(require_key(new).shuffle(bits))
        return cls(old.fingerprint, new.label, shuffle)


def require_key(key: object) -> Key:
    if not isinstance(key, Key):
        raise InputError(f"key must be a Key, not {type(key).__name__}. See Key.load.")
    return key


def as_key(key: Key | None) -> Key | None:
    return None if key is None else require_key(key)


def key_and_label(key: Key | KeyLabel | None) -> tuple[Key | None, KeyLabel | None]:
    """For a new gallery, whose key may be withheld."""
    return (None, key) if isinstance(key, KeyLabel | None) else (require_key(key), key.label)
