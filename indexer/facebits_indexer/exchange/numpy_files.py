"""NumPy's .npy and .npz files, read some rows at a time: np.load would hold a whole array."""

import json
import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from facebits_core.errors import FacebitsError, InputError
from facebits_core.inputs import as_codes, as_float_table
from facebits_core.results import Box, Origin
from facebits_indexer.exchange.pieces import Contents, Labels, Piece, parse_origins, spans
from facebits_indexer.exchange.stamps import Stamp
from facebits_indexer.ids import Packed
from facebits_indexer.tables import STAMP, readable

_MIN_UNPACKED = 16  # columns; so many packed bytes are never all under 2
_VALUES = ("embeddings", "codes", "arr_0")  # the last is what np.savez calls an unnamed array
_TEXTS = ("ids", "subjects", "metadata", "origins")
_PLACES = ("sources", "paths", "boxes")  # how `embed` writes origins
_KNOWN = (*_VALUES, *_TEXTS, *_PLACES, "model", STAMP)
_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


class NumpyReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _opened(path, check=True) as (arrays, ignored):
            values = _values(arrays)
            rows, columns = math.prod(values.shape[:-1]), values.shape[-1]
            holds_codes = values.dtype == np.uint8
            stamp = _one_string(arrays, STAMP)
            may_be_bits = holds_codes and columns >= _MIN_UNPACKED and not stamp
            if may_be_bits and values.read(min(rows, 99), rows).max() == 1:
                raise InputError(
                    "its codes are all 0 and 1. Pack them: np.packbits(codes, axis=1)."
                )
            _check_labels(arrays, rows)
            note = f"not read: {', '.join(ignored)}. Names go in ids and subjects."
            self.contents = Contents(
                rows,
                columns,
                holds_codes,
                numbered="ids" not in arrays,
                model=_one_string(arrays, "model"),
                stamp=Stamp.parse(stamp) if stamp else None,
                has_origins=all(name in arrays for name in _PLACES),
                notes=(note,) if ignored else (),
            )

    def pieces(self) -> Iterator[Callable[[], Piece]]:
        with _opened(self._path) as (arrays, _):
            values, rows = _values(arrays), self.contents.rows
            placed = _PLACES if all(name in arrays for name in _PLACES) else ()
            labels = {name: arrays[name] for name in (*_TEXTS, *placed) if name in arrays}
            for span in spans(rows, sum(each.size for each in (values, *labels.values())) // rows):
                read = {name: array.read(len(span), rows) for name, array in labels.items()}
                yield partial(_piece, span, values.read(len(span), rows), read)


class _Array:
    """An array in a file, read from its first row on."""

    def __init__(self, file: IO[bytes], file_size: int, stack: ExitStack) -> None:
        is_old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0(file) if is_old else npy.read_array_header_2_0(file)
        self.shape, self._by_column, self.dtype = header
        if self.dtype.hasobject:
            raise InputError(
                "it holds Python objects, and loading those can run code. Save names as "
                "np.array(names, dtype=str), and embeddings as one array of floats."
            )
        self.count = math.prod(self.shape)
        self.size = self.count * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or file.tell() + self.size > file_size:
            raise EOFError
        self._file, self._stack, self._start, self._done = file, stack, file.tell(), 0

    def read(self, count: int, rows: int) -> NDArray[Any]:
        """The next `count` of its `rows`."""
        width = self.count // rows
        if not self._by_column:
            return self._next(count * width).reshape(count, width)
        if isinstance(self._file, zipfile.ZipExtFile):  # which seeks by reading from its start
            copy = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._file, copy)
            self._file, self._start = copy, 0
        table = np.empty((width, count), self.dtype)
        for column in range(width):
            self._file.seek(self._start + (column * rows + self._done) * self.dtype.itemsize)
            table[column] = self._next(count)
        self._done += count
        return table.T

    def _next(self, count: int) -> NDArray[Any]:
        return np.ndarray(count, self.dtype, self._file.read(count * self.dtype.itemsize))


@contextmanager
def _opened(path: Path, check: bool = False) -> Iterator[tuple[dict[str, _Array], list[str]]]:
    """The arrays that we know, and the names of the others."""
    with readable(path), path.open("rb") as file, ExitStack() as stack:
        try:
            if file.peek(len(npy.MAGIC_PREFIX)).startswith(npy.MAGIC_PREFIX):
                yield {"arr_0": _Array(file, path.stat().st_size, stack)}, []
                return
            archive = stack.enter_context(zipfile.ZipFile(file))
            # A checksum is at the end of its array: too late, once rows have been stored.
            if check and archive.testzip():
                raise zipfile.BadZipFile
            members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            arrays = {
                name: _Array(stack.enter_context(archive.open(each)), each.file_size, stack)
                for name, each in members.items()
                if name in _KNOWN
            }
            yield arrays, [name for name in members if name not in _KNOWN]
        except FacebitsError as error:
            raise type(error)(f"{path}: {error}") from None
        except (*_DAMAGE, TypeError):
            raise InputError(f"{path}: damaged, or not written by np.save or np.savez.") from None


def _values(arrays: dict[str, _Array]) -> _Array:
    names = [name for name in _VALUES if name in arrays]
    if len(names) != 1:
        raise InputError('it must hold one array named "embeddings", or one named "codes".')
    values = arrays[names[0]]
    if not values.count or len(values.shape) not in (1, 2):
        raise InputError(f"it must hold one row a face, not the shape {values.shape}.")
    are_codes = names == ["codes"] or (names == ["arr_0"] and values.dtype == np.uint8)
    (as_codes if are_codes else as_float_table)(np.zeros(1, values.dtype))
    return values


def _check_labels(arrays: dict[str, _Array], rows: int) -> None:
    for what in _TEXTS:
        if (names := arrays.get(what)) is None:
            continue
        if names.dtype.kind not in "USiu":
            raise InputError(f"{what} must be strings or whole numbers, not {names.dtype}.")
        if names.count != rows:
            raise InputError(f"it has {rows:,} faces but {names.count:,} {what}; each needs one.")
    if all(name in arrays for name in _PLACES):
        sources, paths, boxes = (arrays[name] for name in _PLACES)
        if (sources.shape, paths.shape, boxes.shape) != ((rows,), (rows,), (rows, 4)):
            raise InputError("sources, paths and boxes must each have one row a face.")
        if boxes.dtype.kind not in "iu":
            raise InputError("boxes must be whole numbers of pixels: x, y, width and height.")
        if sources.dtype.kind != "U" or paths.dtype.kind != "U":
            raise InputError("sources and paths must be strings.")


def _one_string(arrays: dict[str, _Array], name: str) -> str | None:
    if (array := arrays.get(name)) is None:
        return None
    if array.count != 1 or array.dtype.kind != "U":
        raise InputError(f"{name} must be one string.")
    return str(array.read(1, 1).item()) or None


def _piece(span: range, values: NDArray[Any], arrays: dict[str, NDArray[Any]]) -> Piece:
    boxes, ids = arrays.pop("boxes", None), arrays.pop("ids", None)
    texts = {name: _strings(array.ravel()) for name, array in arrays.items()}
    labels = Labels(None if ids is None else _packed(ids.ravel()) or _strings(ids.ravel()))
    if "subjects" in texts:
        labels.subjects = [name or None for name in texts["subjects"]]
    if "metadata" in texts:
        labels.metadata = [
            _metadata(text, row, labels) for row, text in enumerate(texts["metadata"])
        ]
    if "origins" in texts:
        labels.origins = parse_origins(texts["origins"], labels.faults)
    elif boxes is not None:
        places = texts["sources"], texts["paths"], map(Box._make, boxes.tolist())
        labels.origins = list(map(Origin, *places))
        for row in np.flatnonzero(((boxes < 0) | (boxes >= 2**31)).any(axis=1)).tolist():
            labels.faults[row] = "its box is not in pixels: x, y, width and height."
    return Piece(span, values, labels)


def _packed(names: NDArray[Any]) -> Packed | None:
    """Where they are ASCII and valid."""
    if names.dtype.kind != "U" or not names.itemsize:
        return None
    letters = np.ascontiguousarray(names).view(np.uint32).reshape(len(names), -1)
    if letters.max() > 127:
        return None
    padded = np.zeros((len(names), letters.shape[1] + 1), np.uint8)
    padded[:, :-1] = letters
    if letters[:, -1].all():
        return Packed.if_valid(padded.ravel(), len(names))
    used = np.arange(padded.shape[1]) <= np.strings.str_len(names)[:, None]
    return Packed.if_valid(padded[used], len(names))


def _strings(array: NDArray[Any]) -> list[str]:
    if array.dtype.kind == "S":
        return [text.decode(errors="backslashreplace") for text in array.tolist()]
    return array.tolist() if array.dtype.kind == "U" else list(map(str, array.tolist()))


def _metadata(text: str, row: int, labels: Labels) -> Any:
    try:
        return json.loads(text) if text else None
    except (ValueError, RecursionError):
        labels.faults[row] = "its metadata is not JSON."
