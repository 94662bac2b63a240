"""How an export says which embedder made its codes, and which key they are under."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from facebits_core.errors import InputError, WrongKeyError
from facebits_core.keys import KeyLabel
from facebits_embedder.embedder import Embedder

if TYPE_CHECKING:
    from facebits_indexer.gallery import Gallery

_KINDS = ("default", "named")


class Stamp(NamedTuple):
    named: bool  # the gallery was created with its embedder named, and so takes embeddings
    embedder: str  # its fingerprint
    key: KeyLabel | None

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, *parts = text.split(":", 3)
        if kind not in _KINDS or not parts:
            raise InputError(f"{text[:80]!r} is not what `facebits export` writes as facebits.")
        return cls(kind == "named", parts[0], KeyLabel(*parts[1:]) if parts[1:] else None)

    def __str__(self) -> str:
        key = (self.key.fingerprint, self.key.salt) if self.key else ()
        return ":".join(filter(None, (_KINDS[self.named], self.embedder, *key)))

    def fits(self, embedder: Embedder) -> bool:
        return fingerprint(embedder) == self.embedder

    def require_same(self, export: str, gallery: "Gallery") -> None:
        if not self.fits(gallery.embedder):
            raise InputError(
                f'{export} was exported from a gallery with another embedder than "{gallery.path}"'
                " has, so their codes cannot be compared. It needs a gallery of its own."
            )
        if self.key and self.key.fingerprint != gallery.info().key_fingerprint:
            raise WrongKeyError(
                f'{export} is under the key {self.key.fingerprint}, and gallery "{gallery.path}" '
                "is not. Export it again with --plain, or index it into a new gallery with no "
                "--key or --password."
            )

    def find_embedder(self, export: Path, bits: int) -> Embedder | None:
        """For a new gallery. None stands for the default one, left unnamed."""
        with suppress(InputError):  # there is no default of that length
            if self.fits(default := Embedder.default(bits)):
                return default if self.named else None
        if not (path := embedder_beside(export)).exists():
            raise InputError(
                f"{export} was exported with its embedder, {path.name}, which is not beside it. "
                "Put it there, or give it as --embedder FILE."
            )
        return Embedder.load(path)


def fingerprint(embedder: Embedder) -> str:
    return hashlib.sha256(embedder.to_bytes()).hexdigest()[:16]


def embedder_beside(export: Path) -> Path:
    return export.with_name(f"{export.name}.safetensors")
