"""Embeddings and codes in NumPy's .npy and .npz files."""

import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from facebits_core.errors import InputError, NotFoundError
from facebits_core.inputs import as_codes, as_float_table, as_names, check_name, unusable_embeddings
from facebits_core.results import Box, Origin
from facebits_indexer.ingest.batches import Batch, Remark
from facebits_indexer.ingest.photo_files import as_text

_ROWS_A_BATCH = 1 << 15
_MIN_UNPACKED = 16  # columns; so many packed bytes are never all under 2
_VALUES = ("embeddings", "codes", "arr_0")  # the last is what np.savez calls an unnamed array
_ORIGINS = ("sources", "paths", "boxes")
_KNOWN = (*_VALUES, *_ORIGINS, "ids", "subjects", "model")
_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def write_embeddings(file: BinaryIO, batches: list[Batch], model: str | None) -> None:
    """Write the faces of photos with all that `ArraySource` needs to index them alike."""
    origins = [origin for batch in batches for origin in batch.origins or ()]
    np.savez(
        file,
        ids=np.array([name for batch in batches for name in batch.ids], str),
        embeddings=np.concatenate([batch.values for batch in batches]),
        subjects=np.array([name or "" for batch in batches for name in batch.subjects or ()], str),
        model=np.array(model or ""),
        sources=np.array([origin.source for origin in origins], str),
        paths=np.array([origin.path for origin in origins], str),
        boxes=np.array([origin.box for origin in origins], np.int32),
    )


class ArraySource:
    """A fault of the whole file is raised at once; a fault of one row costs only that row."""

    item = "row"

    def __init__(self, path: Path, model: str | None = None) -> None:
        """`model` is what the user says made it."""
        self.name = str(path)
        self._id_prefix = as_text(path.name)
        try:
            arrays, self._ignored = _load(path)
            self._values = _values(arrays)
            self.items, self.columns = self._values.shape
            self.holds_codes = self._values.dtype == np.uint8
            self.model = _model(arrays, model)
            self._ids = _names(arrays, "ids", self.items)
            self._subjects = _names(arrays, "subjects", self.items)
            self._origins = _origins(arrays, self.items)
        except InputError as error:
            raise type(error)(f"{path}: {error}") from None
        self.numbered = self._ids is None

    def batches(self) -> Iterator[Batch]:
        seen: set[str] = set()
        for start in range(0, self.items, _ROWS_A_BATCH):
            batch = self._batch(range(start, min(start + _ROWS_A_BATCH, self.items)), seen)
            if self._ignored and start == 0:
                reason = f"not read: {', '.join(self._ignored)}. Names go in ids and subjects."
                batch.remarks.insert(0, Remark(self.name, reason, skipped=False))
            yield batch

    def _batch(self, rows: range, seen: set[str]) -> Batch:
        span = slice(rows.start, rows.stop)
        values = (as_codes if self.holds_codes else as_float_table)(self._values[span])
        unusable = {} if self.holds_codes else unusable_embeddings(values.view(np.float32))
        faults = {row: f"its embedding {reason}." for row, reason in unusable.items()}
        subjects = None if self._subjects is None else self._subjects[span].tolist()
        if subjects is not None:
            faults |= _bad_names([name or "-" for name in subjects], "its subject")
        if self._ids is None:
            ids = [f"{self._id_prefix}:{row}" for row in rows]
        else:
            ids = self._ids[span].tolist()
            faults |= _bad_names(ids, "its id")
            faults |= _repeats(ids, faults, seen)

        kept = [row for row in range(len(rows)) if row not in faults]
        return Batch(
            items=len(rows),
            ids=[ids[row] for row in kept],
            values=values[kept] if faults else values,
            subjects=None if subjects is None else [subjects[row] or None for row in kept],
            origins=None if self._origins is None else [self._origins[rows[row]] for row in kept],
            remarks=[
                Remark(f"{self.name}, row {rows[row]} ({ids[row][:80]})", faults[row])
                for row in sorted(faults)
            ],
        )


def _load(path: Path) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """The arrays that we know, and the names of the others."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}, []
        with loaded:
            arrays = {name: np.asarray(loaded[name]) for name in loaded.files if name in _KNOWN}
            return arrays, [name for name in loaded.files if name not in _KNOWN]
    except FileNotFoundError:
        raise NotFoundError(f"{path}: there is no such file.") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    except _DAMAGE as error:
        if "Object arrays" in str(error) or "Python objects" in str(error):
            raise InputError(
                "it holds Python objects, and loading those can run code. Save names as "
                "np.array(names, dtype=str), and embeddings as one array of floats."
            ) from None
        raise InputError("damaged, or not written by np.save or np.savez.") from None


def _values(arrays: dict[str, NDArray[Any]]) -> NDArray[Any]:
    names = [name for name in _VALUES if name in arrays]
    if len(names) != 1:
        raise InputError('it must hold one array named "embeddings", or one named "codes".')
    values = np.atleast_2d(arrays[names[0]])
    if not values.size or values.ndim != 2:
        raise InputError(f"it must hold one row a face, not the shape {arrays[names[0]].shape}.")
    are_codes = names == ["codes"] or (names == ["arr_0"] and values.dtype == np.uint8)
    (as_codes if are_codes else as_float_table)(values[:1])
    if are_codes and values.shape[1] >= _MIN_UNPACKED and values[:_ROWS_A_BATCH].max() == 1:
        raise InputError("its codes are all 0 and 1. Pack them: np.packbits(codes, axis=1).")
    return values


def _model(arrays: dict[str, NDArray[Any]], stated: str | None) -> str | None:
    model = arrays.get("model", np.array(""))
    if model.size != 1 or model.dtype.kind != "U":
        raise InputError('model must be one string, such as "sface".')
    recorded = str(model.item()) or stated
    if stated not in (None, recorded):
        raise InputError(f"it says that {recorded} made it, not {stated}. Leave out --model.")
    return recorded


def _names(arrays: dict[str, NDArray[Any]], what: str, rows: int) -> NDArray[np.str_] | None:
    if what not in arrays:
        return None
    names = arrays[what]
    if names.dtype.kind not in "USiu":
        raise InputError(f"{what} must be strings or whole numbers, not {names.dtype}.")
    if names.size != rows:
        raise InputError(f"it has {rows:,} faces but {names.size:,} {what}; each face needs one.")
    if names.dtype.kind == "S":
        return np.strings.decode(names.ravel(), "utf-8", "backslashreplace")
    return names.ravel().astype(str, copy=False)


def _origins(arrays: dict[str, NDArray[Any]], rows: int) -> list[Origin] | None:
    if not all(name in arrays for name in _ORIGINS):
        return None
    sources, paths, boxes = (arrays[name] for name in _ORIGINS)
    if (sources.shape, paths.shape, boxes.shape) != ((rows,), (rows,), (rows, 4)):
        raise InputError("sources, paths and boxes must each have one row a face.")
    if boxes.dtype.kind not in "iu" or boxes.min() < 0 or boxes.max() > np.iinfo(np.int32).max:
        raise InputError("boxes must be whole numbers of pixels: x, y, width and height.")
    if sources.dtype.kind != "U" or paths.dtype.kind != "U":
        raise InputError("sources and paths must be strings.")
    return list(map(Origin, sources.tolist(), paths.tolist(), map(Box._make, boxes.tolist())))


def _bad_names(names: list[str], what: str) -> dict[int, str]:
    faults: dict[int, str] = {}
    try:
        as_names(names, what)  # all at once, which is far quicker where none is bad
    except InputError:
        for row, name in enumerate(names):
            try:
                check_name(name, what)
            except InputError as error:
                faults[row] = str(error)
    return faults


def _repeats(ids: list[str], faults: dict[int, str], seen: set[str]) -> dict[int, str]:
    repeats: dict[int, str] = {}
    for row, name in enumerate(ids):
        if row in faults:
            continue
        if name in seen:
            repeats[row] = "an earlier row has the same id."
        seen.add(name)
    return repeats
