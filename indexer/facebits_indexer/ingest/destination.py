"""The gallery that a bulk run fills: opened, or created with the embedder that the user chose."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Self

import numpy as np

from facebits_core.errors import ExistsError, InputError
from facebits_core.keys import Key
from facebits_embedder.embedder import DEFAULT_MODEL, Embedder
from facebits_embedder.face_models import DLIB_MODEL, dlib_embedder, is_known_model
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.adding import require_compatible
from facebits_indexer.ingest.array_files import ArraySource
from facebits_indexer.ingest.batches import Batch, Source, stamp_of
from facebits_indexer.places import Place

_DEFAULT_BITS = 1024
FITTING_SAMPLE = 100_000  # embeddings, spread over the whole source


class Destination:
    """`embedder` is "default" or a file. A gallery created here and left empty is removed."""

    def __init__(
        self,
        place: Place,
        key: Key | None,
        threads: int,
        embedder: str | None = None,
        fit: bool = False,
        bits: int | None = None,
    ) -> None:
        self._place, self._key, self._threads = place, key, threads
        self._embedder, self._fit, self._bits = embedder, fit, bits
        self._gallery: Gallery | None = None
        self._created = False

    def __enter__(self) -> Self:
        if self._place.exists():
            self._gallery = self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._gallery is None:
            return
        unwanted = self._created and not len(self._gallery)
        self._gallery.close()
        if unwanted:
            self._place.discard()

    @property
    def gallery(self) -> Gallery | None:
        """None while it is still to be created."""
        return self._gallery

    @property
    def embedder(self) -> Embedder | None:
        """None until `prepare`, where it depends on the source."""
        return self._gallery.embedder if self._gallery is not None else self._named()

    def prepare(self, source: Source, batches: Iterable[Batch]) -> tuple[Gallery, Iterable[Batch]]:
        """Return the gallery, and the batches again, since fitting has to read them first."""
        if self._gallery is None:
            fit = self._fit or self._needs_fitting(source)
            if fit:
                if source.holds_codes:
                    raise InputError(f"{source.name} holds codes, and --fit needs embeddings.")
                if not isinstance(source, ArraySource):  # which is read twice, and never held whole
                    batches = list(batches)
            bits = self._bits_or(8 * source.columns if source.holds_codes else _DEFAULT_BITS)
            embedder = self._fitted(source, batches) if fit else self._unfitted(source, bits)
            stamp = stamp_of(source)
            try:
                self._gallery = self._place.create(
                    embedder,
                    self._key or (stamp.key if stamp else None),
                    bits=None if embedder else bits,
                    threads=self._threads,
                )
                self._created = True
            except ExistsError:
                if not self._place.exists():
                    raise
                self._gallery = self._open()  # another run was quicker
        elif self._fit and not self._is_repeated(source, self._gallery.embedder):
            raise self._has_an_embedder(self._gallery.embedder)
        require_compatible(source, self._gallery, vouched=self._embedder is not None)
        return self._gallery, batches

    def _is_repeated(self, source: Source, own: Embedder) -> bool:
        """Where no model's name tells, fitting on the same file again gives the same embedder."""
        if source.model is not None or source.holds_codes or source.columns != own.dimensions:
            return _may_be_fitted_on(source, own)
        with suppress(InputError):
            return self._fitted(source, ()).to_bytes() == own.to_bytes()
        return False

    def _open(self) -> Gallery:
        gallery = self._place.open(self._key, threads=self._threads)
        self._require_same_embedder(gallery.embedder)
        return gallery

    def _needs_fitting(self, source: Source) -> bool:
        """Whether no embedder was named, and none is shipped for the model and the length."""
        if self._embedder is not None or source.holds_codes:
            return False
        if source.model == DLIB_MODEL:
            return self._bits not in (None, dlib_embedder().bits)
        return is_known_model(source.model) and source.model != DEFAULT_MODEL

    def _named(self, default_bits: int = _DEFAULT_BITS) -> Embedder | None:
        if self._embedder is None:
            return None
        if self._embedder == "default":
            return Embedder.default(self._bits_or(default_bits))
        embedder = Embedder.load(self._embedder)
        if self._bits not in (None, embedder.bits):
            raise InputError(f"{self._embedder} makes {embedder.bits:,} bits. Leave out --bits.")
        return embedder

    def _fitted(self, source: Source, batches: Iterable[Batch]) -> Embedder:
        step = -(-source.items // FITTING_SAMPLE)
        batches = source.batches() if isinstance(source, ArraySource) else batches
        sample = np.concatenate([batch.values[::step].copy() for batch in batches])
        if not len(sample):
            raise InputError(f"{source.name}: no usable face was found to fit an embedder on.")
        try:
            return Embedder.fit(sample, self._bits_or(_DEFAULT_BITS), model=source.model)
        except InputError as error:
            raise type(error)(
                f"{source.name}: {error} An embedder that `facebits fit` made from other faces "
                "serves too, as --embedder FILE."
            ) from None

    def _unfitted(self, source: Source, bits: int) -> Embedder | None:
        if named := self._named(bits):
            return named
        if isinstance(source, ArraySource) and source.stamp:
            return source.stamp.find_embedder(source.path, bits)
        if source.model == DLIB_MODEL:
            return dlib_embedder()
        if not source.holds_codes and source.model != DEFAULT_MODEL:
            raise InputError(
                f"{source.name}: its embeddings come from {source.model or 'an unnamed model'}, "
                "so choose what turns them into codes: --fit for any face model, "
                "--model dlib for face_recognition's, --embedder default for SFace, or "
                "--embedder FILE."
            )
        return None

    def _require_same_embedder(self, own: Embedder) -> None:
        named = self._named(own.bits)
        other = named is not None and named.to_bytes() != own.to_bytes()
        if other or self._bits_or(own.bits) != own.bits:
            raise self._has_an_embedder(own)

    def _has_an_embedder(self, own: Embedder) -> InputError:
        return InputError(
            f'Gallery "{self._place}" exists and keeps its own embedder, of {own.bits:,} bits. '
            "Leave out --embedder, --fit and --bits, or index into a new gallery. If it was made "
            "from photos, `facebits reembed` gives it another."
        )

    def _bits_or(self, default: int) -> int:
        return default if self._bits is None else self._bits


def _may_be_fitted_on(source: Source, embedder: Embedder) -> bool:
    """Then --fit is taken for the same command run again, which must carry on."""
    if source.model is None or source.model != embedder.model:
        return False
    with suppress(InputError):  # the default embedder comes in only some lengths
        return embedder.to_bytes() != Embedder.default(embedder.bits).to_bytes()
    return True
