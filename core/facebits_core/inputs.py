"""Checks on what users pass in. Wherever a batch goes, one item alone is a batch of one."""

import io
import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facebits_core import limits
from facebits_core.arrays import Codes, Embeddings, Flags
from facebits_core.errors import InputError, LimitError
from facebits_core.results import Box, Origin

# A file's path, a file's bytes, or RGB pixels uint8[height, width, 3].
Photo: TypeAlias = str | os.PathLike[str] | bytes | NDArray[np.uint8]
Photos: TypeAlias = Photo | Iterable[Photo]
Names: TypeAlias = str | Iterable[str]
Subjects: TypeAlias = str | Iterable[str | None]
Metadata: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any] | None]


class Demand(NamedTuple):
    """What passes. A threshold or a radius takes the place of the rate."""

    fpir: float  # of a verification, which searches one subject, it is the FMR
    threshold: float | None
    radius: int | None

    @property
    def rescores(self) -> bool:
        return self.radius is None


def as_photos(images: Photos) -> list[Photo]:
    alone = (
        not isinstance(images, Iterable)
        or isinstance(images, str | bytes | bytearray | memoryview | io.IOBase)
        or (isinstance(images, np.ndarray) and images.ndim <= 3 and images.dtype.kind not in "OU")
    )
    photos = _in_order([images] if alone else images, "images")
    for position, photo in enumerate(photos):
        if isinstance(photo, np.ndarray):
            if photo.dtype != np.uint8 or photo.ndim != 3 or photo.shape[2] != 3 or not photo.size:
                raise InputError(
                    f"images[{position}] is {photo.dtype}{list(photo.shape)}, "
                    "but pixels must be RGB, uint8[height, width, 3]."
                )
        elif not isinstance(photo, str | os.PathLike | bytes):
            raise InputError(
                f"images[{position}] is of type {type(photo).__name__}. "
                "Give a path, a file's bytes, or RGB pixels as a NumPy array."
            )
    return photos


def photo_name(photo: Photo, position: int) -> str:
    """For messages."""
    return str(photo) if isinstance(photo, str | os.PathLike) else f"images[{position}]"


def as_float_table(embeddings: ArrayLike) -> Embeddings:
    """Check the type and shape alone, for bulk runs that skip `unusable_embeddings`."""
    table = _as_table(embeddings, "embeddings")
    if table.dtype.kind != "f":
        raise InputError(
            f"Embeddings must be floats, not {table.dtype}. Packed bits go in as codes."
        )
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(table, np.float32)


def unusable_embeddings(embeddings: Embeddings) -> dict[int, str]:
    """The rows that have no direction, each with the reason."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.einsum("ij,ij->i", embeddings, embeddings)
    usable: Flags = (squares >= np.finfo(np.float32).tiny) & (squares < np.inf)
    return {
        row: "is a zero vector" if squares[row] < 1 else "holds NaN, infinity or a huge value"
        for row in np.flatnonzero(~usable).tolist()
    }


def as_embeddings(embeddings: ArrayLike) -> Embeddings:
    table = as_float_table(embeddings)
    for row, reason in unusable_embeddings(table).items():
        raise InputError(f"embeddings[{row}] {reason}.")
    return table


def as_codes(codes: ArrayLike) -> Codes:
    table = _as_table(codes, "codes")
    if table.dtype != np.uint8 and len(table):
        raise InputError(
            f"Codes must be uint8, eight bits to a byte as np.packbits makes, not {table.dtype}."
        )
    return np.ascontiguousarray(table, np.uint8)


def as_names(names: Names, what: str) -> list[str]:
    """Check ids or subjects; `what` is the argument's name."""
    listed = _as_list([names] if isinstance(names, str) else names, what)
    if not _all_plainly_good(listed):
        for position, name in enumerate(listed):
            check_name(name, f"{what}[{position}]")
    return listed


def as_paired_names(names: Names, what: str) -> list[str]:
    """Names that belong to faces by their position."""
    return as_names(_in_order([names] if isinstance(names, str) else names, what), what)


def as_subjects(subjects: Subjects, faces: int) -> list[str | None]:
    listed = _in_order([subjects] if isinstance(subjects, str) else subjects, "subjects")
    require_count(listed, "subjects", faces)
    as_names(["-" if subject is None else subject for subject in listed], "subjects")
    return listed


def as_metadata(metadata: Metadata, faces: int) -> list[str]:
    """Each face's metadata as JSON; "" where it has none."""
    listed = _as_list([metadata] if isinstance(metadata, Mapping) else metadata, "metadata")
    require_count(listed, "metadata", faces)
    if plain := _plainly_good_metadata([fields for fields in listed if fields is not None]):
        texts = iter(plain)
        return ["" if fields is None else next(texts) for fields in listed]
    return [
        "" if fields is None else metadata_json(fields, f"metadata[{position}]")
        for position, fields in enumerate(listed)
    ]


def as_origins(origins: Iterable[Origin | None], faces: int) -> list[Origin | None]:
    listed = _in_order([origins] if isinstance(origins, Origin) else origins, "origins")
    require_count(listed, "origins", faces)
    for position, origin in enumerate(listed):
        if origin is not None:
            try:
                source, path, box = origin
                listed[position] = Origin(
                    os.fsdecode(source), os.fsdecode(path), Box(*map(int, box))
                )
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"origins[{position}] must be an Origin or None.") from None
    return listed


def metadata_json(fields: object, where: str) -> str:
    if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
        raise InputError(f"{where} must be a dictionary with strings for keys.")
    try:
        text = _JSON.encode(dict(fields))
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{where} cannot be written as JSON: {error}.") from None
    if size > limits.MAX_METADATA_BYTES:
        raise LimitError(
            f"{where} takes {size:,} bytes as JSON; the limit is {limits.MAX_METADATA_BYTES:,} "
            "(FACEBITS_MAX_METADATA_BYTES)."
        )
    return text


def check_name(name: object, where: str) -> None:
    if not isinstance(name, str):
        raise InputError(f"{where} must be a string, not {type(name).__name__}.")
    if not name or "\0" in name:
        raise InputError(f"{where} is empty or holds a NUL character.")
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise InputError(f"{where} is not valid Unicode: {name!r}.") from None
    if size > limits.MAX_NAME_BYTES:
        raise LimitError(
            f"{where} takes {size:,} bytes of UTF-8; the limit is {limits.MAX_NAME_BYTES:,} "
            "(FACEBITS_MAX_NAME_BYTES)."
        )


def require_count(items: Sequence[object] | NDArray[Any], what: str, ids: int) -> None:
    if len(items) != ids:
        raise InputError(f"There are {ids:,} ids but {len(items):,} {what}; each id needs one.")


def as_destination(to: object) -> Path | BinaryIO:
    """A path, or a file that is open for writing bytes."""
    if hasattr(to, "write") and not isinstance(to, io.TextIOBase):
        return cast(BinaryIO, to)
    return as_path(to, "to")


def as_path(path: Any, what: str) -> Path:
    try:
        checked = Path(path)
    except TypeError:
        raise InputError(f"{what} must be a string or a Path, not {type(path).__name__}.") from None
    if "\0" in str(checked):
        raise InputError(f"{what} cannot hold a NUL character.")
    return checked


def as_whole(value: object, what: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{what} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def as_k(k: object) -> int:
    whole = as_whole(k, "k", 1)
    if whole > limits.MAX_K:
        raise LimitError(f"k is {whole:,}; the limit is {limits.MAX_K:,} (FACEBITS_MAX_K).")
    return whole


def as_share(value: object, what: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise InputError(f"{what} must be above 0 and below 1, not {value!r}.")
    return float(value)


def as_score(value: object, what: str) -> float:
    # A result's threshold is a little over 1 where nothing can pass.
    if not isinstance(value, numbers.Real) or not -1 <= float(value) < 2:
        raise InputError(
            f"{what} is a score from -1 to 1, not {value!r}. A Hamming distance goes in as radius."
        )
    return float(value)


def as_demand(
    rate: float, threshold: float | None, radius: int | None, what: str = "fpir"
) -> Demand:
    if threshold is not None and radius is not None:
        raise InputError("Give a threshold or a radius, not both.")
    return Demand(
        as_share(rate, what),
        None if threshold is None else as_score(threshold, "threshold"),
        None if radius is None else as_whole(radius, "radius", 0),
    )


def _plain_number(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_JSON = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain_number
)


def _all_plainly_good(names: list[Any]) -> bool:
    """`check_name` for a whole batch at once, which spares a million names a Python loop."""
    try:
        sizes = _sizes_between_nuls("\0".join(["", *names, ""]))
    except (TypeError, UnicodeEncodeError):
        return False
    return len(sizes) == len(names) and bool(((sizes > 0) & (sizes <= limits.MAX_NAME_BYTES)).all())


def _plainly_good_metadata(listed: list[Any]) -> list[str] | None:
    """`metadata_json` for a whole batch in one call, or None if any of it needs a closer look."""
    if set(map(type, listed)) != {dict} or set(map(type, chain.from_iterable(listed))) - {str}:
        return None
    try:
        # JSON holds no bare NUL. A "},{" inside one face's metadata shows as too many pieces.
        joined = _JSON.encode(listed)[1:-1].replace("},{", "}\0{")
        sizes = _sizes_between_nuls(f"\0{joined}\0")
    except (TypeError, ValueError, RecursionError):
        return None
    good = len(sizes) == len(listed) and sizes.max() <= limits.MAX_METADATA_BYTES
    return joined.split("\0") if good else None


def _sizes_between_nuls(text: str) -> NDArray[np.intp]:
    return np.diff(np.flatnonzero(np.frombuffer(text.encode(), np.uint8) == 0)) - 1


def _as_list(items: Any, what: str) -> list[Any]:
    if isinstance(items, np.ndarray) and items.ndim == 1:
        return list(items.tolist())
    try:
        iterator = iter(items)
    except TypeError:
        raise InputError(f"{what} must be a list, not {type(items).__name__}.") from None
    return list(iterator)


def _in_order(items: Any, what: str) -> list[Any]:
    """A set would pair names with the wrong faces, and a dictionary would give its keys."""
    if isinstance(items, set | frozenset | Mapping):
        raise InputError(
            f"{what} must be a list in the order of the faces, not a {type(items).__name__}."
        )
    return _as_list(items, what)


def _as_table(values: ArrayLike, what: str) -> NDArray[Any]:
    try:
        table = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {what} differ in length.") from None
    if table.ndim == 1:
        return table.reshape(min(1, table.size), table.size)
    if table.ndim != 2:
        raise InputError(f"{what} must have one row a face, not the shape {table.shape}.")
    return table
