"""Giving a gallery that was made from photos another face model, embedder or code length."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows
from facebits_core.errors import InputError, StateError
from facebits_core.ledger import Keys
from facebits_core.progress import Listener, watching
from facebits_embedder.embedder import DEFAULT_MODEL, Embedder, as_bits
from facebits_embedder.face_models import DLIB_MODEL, FaceModel, dlib_embedder, face_model_of
from facebits_indexer import indexes, rewriting, writing
from facebits_indexer.gallery import Gallery
from facebits_indexer.handle import Handle
from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.destination import FITTING_SAMPLE
from facebits_indexer.ingest.refinding import Answer, Refinder, Wanted
from facebits_indexer.ledger.entries import as_table
from facebits_indexer.ledger.files import Freshness
from facebits_indexer.ledger.naming import digest
from facebits_indexer.ledger.stored import entries_of, record
from facebits_indexer.shuffling import shuffled
from facebits_indexer.snapshot import Snapshot

_ROUNDS_UNLOCKED = 3  # each does what was written during the one before; the last holds the lock
_ROWS_AT_ONCE = 1 << 14


class MissingFacesError(StateError):
    """Some faces cannot be re-embedded. `faces` gives each one's id and the reason."""

    def __init__(self, message: str, faces: Iterable[Remark] = ()) -> None:
        super().__init__(message)
        self.faces = list(faces)


@dataclass(frozen=True, slots=True)
class Reembedded:
    faces: int
    dropped: list[Remark]  # by id


def reembed(
    gallery: Gallery,
    embedder: Embedder | None = None,
    *,
    model: FaceModel | None = None,
    bits: int | None = None,
    fit: bool = False,
    drop_missing: bool = False,
    progress: Listener | None = None,
) -> Reembedded:
    """Make every face's code anew from its photo. All else stays, and others may go on working.

    Give an `embedder`, or else any of `model` and `bits`: the shipped embedder for those is taken,
    or if there is none or `fit` is set, one is fitted on the faces. Nothing changes if a face is
    not in its photo any more, unless `drop_missing` allows removing it.
    """
    if not isinstance(gallery, Gallery):
        raise InputError(
            "Re-embedding needs a gallery that was opened on this machine, with its photos, not a "
            f"{type(gallery).__name__}. A server may go on serving it meanwhile."
        )
    if not isinstance(embedder, Embedder | None) or not isinstance(model, FaceModel | None):
        raise InputError("embedder must be an Embedder, and model come from load_face_model.")
    if embedder and (fit or model or bits not in (None, embedder.bits)):
        raise InputError("An embedder has its own face model and length, and is not fitted again.")
    handle, old = gallery._handle, gallery.embedder
    handle.keyring.key(handle.generation())  # before the work rather than after
    bits = old.bits if bits is None else as_bits(bits)
    if not (embedder or fit):
        embedder = _shipped(old, model.name if model else old.model, bits)
    model = model or face_model_of(embedder or old, handle.models, handle.engine.device)
    with watching(progress):
        run = _Run(handle, model, embedder, bits, drop_missing)
        for _ in range(_ROUNDS_UNLOCKED):
            run.catch_up(handle.snapshot())
        with handle.writing() as snapshot:
            run.catch_up(snapshot)
            done = run.swap_in(snapshot)
    indexes.renew(handle.snapshot(), handle.threads)
    return done


def _shipped(old: Embedder, model: str | None, bits: int) -> Embedder | None:
    if (model, bits) == (old.model, old.bits):
        return old
    if model == DEFAULT_MODEL:
        return Embedder.default(bits)
    return dlib_embedder() if model == DLIB_MODEL and bits == dlib_embedder().bits else None


class _Run:
    """A face is known by a *mark*, a digest of its id, origin and code: rows do not last.

    The new codes stay in memory until the swap, so a kill leaves the gallery as it was.
    """

    def __init__(
        self, handle: Handle, model: FaceModel, embedder: Embedder | None, bits: int, drop: bool
    ) -> None:
        self._handle, self._model, self._embedder = handle, model, embedder
        self._bits, self._drop = bits, drop
        self._found: dict[int, NDArray[np.generic]] = {}  # codes, or until the fit, embeddings
        self._missing: dict[int, Remark] = {}
        self._marks: Keys = np.zeros(0, np.uint64)  # by row of `_marked`
        self._marked: Snapshot | None = None

    def catch_up(self, snapshot: Snapshot) -> None:
        """Find whatever faces of the snapshot are not done yet."""
        wanted, old = self._mark(snapshot), snapshot.generation.embedder
        if wanted:
            load_old_model = partial(
                face_model_of, old, self._handle.models, self._handle.engine.device
            )
            freshness, threads = Freshness(entries_of(snapshot)), self._handle.threads
            refinder = Refinder(old, load_old_model, self._model, freshness, threads)
            ids = {each.mark: each.face.id for each in wanted}
            steps: list[Callable[[], Iterable[Answer]]]
            steps = [partial(refinder.look_over, wanted), refinder.recognise, refinder.embed]
            for step in steps:  # the quickest first, so that a refusal comes early
                self._keep(step(), ids)
                self._check(snapshot)
        if self._embedder is None:
            self._fit(old)

    def swap_in(self, snapshot: Snapshot) -> Reembedded:
        """Hold the lock, under which the snapshot was taken and caught up with."""
        assert self._embedder is not None
        handle, embedder, lost = self._handle, self._embedder, self._lost(snapshot)
        if len(lost):
            freshness = Freshness(entries_of(snapshot))
            entries = map(freshness.entry_of, snapshot.faces_at(lost))
            record(snapshot.store, as_table(entry.stale() for entry in entries if entry))
            writing.remove(snapshot, lost)
            snapshot = Snapshot(snapshot.generation)
        key, settings = handle.keyring.key(snapshot.generation), snapshot.store.settings

        def recode(rows: Rows, _: Codes) -> Codes:
            found = [self._found[mark] for mark in self._marks[rows].tolist()]
            codes = np.array(found, np.uint8).reshape(len(rows), embedder.bits // 8)
            return codes if key is None else shuffled(codes, key.shuffle(embedder.bits))

        # Embeddings that name no model would still be the old one's, perhaps of the same width.
        same_model = embedder.model == snapshot.generation.embedder.model
        settings = settings._replace(
            bits=embedder.bits, takes_embeddings=settings.takes_embeddings and same_model
        )
        rewriting.rewrite(handle.folder, snapshot, settings, embedder.to_bytes(), recode)
        return Reembedded(snapshot.faces, [self._missing[m] for m in self._marks[lost].tolist()])

    def _mark(self, snapshot: Snapshot) -> list[Wanted]:
        """Mark the rows that are new, and return their faces that have no answer."""
        grown = self._marked is not None and self._marked.generation is snapshot.generation
        kept = self._marks if grown else self._marks[:0]
        self._marks, self._marked = np.pad(kept, (0, snapshot.rows - len(kept))), snapshot
        live, wanted = len(kept) + np.flatnonzero(snapshot.live_flags(len(kept))), []
        for start in range(0, len(live), _ROWS_AT_ONCE):
            rows = live[start : start + _ROWS_AT_ONCE]
            codes = self._handle.keyring.unprotect(snapshot.generation, snapshot.codes_at(rows))
            for row, face, code in zip(rows, snapshot.faces_at(rows), codes, strict=True):
                mark = self._marks[row] = digest(f"{face.id}\0{face.origin} {code.data.hex()}")
                if mark not in self._found and mark not in self._missing:
                    wanted.append(Wanted(mark, face, code))
        return wanted

    def _keep(self, answers: Iterable[Answer], ids: dict[int, str]) -> None:
        waiting = []
        for mark, found in answers:
            if isinstance(found, str):
                self._missing[mark] = Remark(ids[mark], found)
                continue
            self._found[mark] = found
            waiting.append(mark)
            if len(waiting) == _ROWS_AT_ONCE:
                self._encode(waiting)
                waiting = []
        self._encode(waiting)

    def _encode(self, marks: list[int]) -> None:
        if self._embedder is not None and marks:
            codes = self._embedder.encode(np.array([self._found[mark] for mark in marks]))
            self._found.update(zip(marks, codes, strict=True))

    def _fit(self, old: Embedder) -> None:
        sample = list(self._found.values())[:: 1 + len(self._found) // FITTING_SAMPLE]
        table = np.array(sample, np.float32).reshape(-1, self._model.dimensions)
        try:
            fitted = Embedder.fit(table, self._bits, model=self._model.name)
        except InputError as error:
            raise type(error)(
                f"{error} Name an embedder that `facebits fit` made from other faces."
            ) from None
        self._embedder = replace(fitted, network=old.network if old.model == fitted.model else None)
        self._encode(list(self._found))

    def _lost(self, snapshot: Snapshot) -> Rows:
        rows = snapshot.live_rows()
        return rows[np.isin(self._marks[rows], np.fromiter(self._missing, np.uint64))]

    def _check(self, snapshot: Snapshot) -> None:
        lost = self._lost(snapshot)
        if not len(lost) or (self._drop and len(lost) < snapshot.faces):
            return
        remarks = [self._missing[mark] for mark in self._marks[lost].tolist()]
        advice = (
            "Put the photos back, or bring the gallery up to date with `facebits index --prune`, "
            "or let these faces go with --drop-missing."
            if len(lost) < snapshot.faces
            else "That is all of them: it needs its photos, where they were when it was made."
        )
        raise MissingFacesError(
            f'Gallery "{snapshot.name}" was left as it is, since {len(lost):,} of its faces cannot '
            f"be taken from their photos again. The first is {remarks[0].item!r}: "
            f"{remarks[0].reason} {advice}",
            remarks,
        )
