"""Photos to embeddings, with any face model. Importing this loads no image library."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from facebits_core import limits, progress
from facebits_core.arrays import Embeddings
from facebits_core.devices import as_device
from facebits_core.errors import InputError, PhotoError
from facebits_core.inputs import Photo, Photos, as_path, as_photos, as_whole
from facebits_core.results import Box
from facebits_embedder.detections import PoorFace
from facebits_embedder.embedder import DEFAULT_MODEL, Embedder
from facebits_embedder.lockstep import Stages, attempt_photos
from facebits_embedder.onnx_files import (
    NetworkName,
    check_alignment,
    fetch_network,
    find_network,
    keep_network,
)
from facebits_embedder.parallel import map_ahead

if TYPE_CHECKING:
    from facebits_embedder.decoding import Pixels
    from facebits_embedder.front_end import FrontEnd, Network

Folder: TypeAlias = str | os.PathLike[str] | None  # None: FACEBITS_MODELS, or else the hub

NO_FACE = "no face was found."
DLIB_MODEL = "dlib"
BUILT_IN = (DEFAULT_MODEL, DLIB_MODEL)
DLIB_EMBEDDER_FILE = Path(__file__).with_name("dlib.safetensors")

_KEPT_LOADED = 8  # models; a server may meet any number of networks
_loaded: dict[tuple[str, Path | None, str, int | None], FaceModel] = {}  # the last used last
_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class FaceModel:
    """A front end and a network that belong together. Any thread may use it."""

    name: str  # what an embedder records as its model
    front_end: FrontEnd
    network: Network
    # With the name, what another process needs to load it again. Only an ONNX file has weights.
    folder: Path | None = None
    weights: bytes | None = field(default=None, repr=False)

    @property
    def dimensions(self) -> int:
        return self.network.dimensions

    @property
    def crop_side(self) -> int:
        return self.network.side

    def embed(self, images: Photos, threads: int | None = None) -> Embeddings:
        """Each photo's main face."""
        threads = limits.THREADS if threads is None else as_whole(threads, "threads", 1)
        return embed_main_faces(self, as_photos(images), threads)


class PhotoFaces(NamedTuple):
    """The usable faces of one photo, the most prominent first. There may be none."""

    embeddings: Embeddings
    boxes: list[Box]
    doubtful: bool  # another face is nearly as large and central as the main one
    turned_away: list[PoorFace]  # in the same order

    @property
    def has_main_face(self) -> bool:
        """If the main face was turned away, the first usable one is a bystander's."""
        return bool(self.boxes) and not any(face.main for face in self.turned_away)


def load_face_model(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    folder: Folder = None,
    network: bytes | None = None,
    *,
    alignment: str | None = None,
    device: str | None = None,
) -> FaceModel:
    """`name` is "sface", "dlib", an ONNX file, hf://OWNER/REPOSITORY/FILE.onnx or a model's `name`.

    `network` is the content of the ONNX file that such a `name` stands for. `alignment` is for a
    file, on disk or on the hub: "arcface" unless given, or "dlib". With `device` "cuda", YuNet and
    SFace run on the GPU.
    """
    as_path(name, "The face model's name")  # not its result, which would spoil hf://
    name, device = os.fspath(name), "cuda" if as_device(device) == "cuda" else "cpu"
    if is_known_model(name):
        if alignment is not None:
            raise InputError(f"{name} has an alignment of its own. Only an ONNX file takes one.")
        return _load_once(name, _as_folder(folder), device, network, name)
    content = fetch_network(name)
    pinned = NetworkName.of(content, alignment or "arcface")
    model = _load_once(str(pinned), _as_folder(folder), device, content, name)
    keep_network(pinned, content)
    return model


def face_model_of(
    embedder: Embedder, folder: Folder = None, device: str | None = None
) -> FaceModel:
    """An embedder may come from anyone, so its model's name is never taken for a path or URL."""
    if not is_known_model(embedder.model):
        raise InputError(
            f"The embedder is for {embedder.model or 'an unnamed model'}, which is no known face "
            "model, so it takes no photos. Give embeddings from the model that it was fitted on, "
            "or fit one with model=load_face_model(...).name."
        )
    model = load_face_model(embedder.model, folder, embedder.network, device=device)
    if model.dimensions != embedder.dimensions:
        raise InputError(
            f"The embedder was fitted on embeddings of {embedder.dimensions:,} floats, but names "
            f"{model.name}, which gives {model.dimensions:,}. So it takes no photos."
        )
    return model


def dlib_embedder() -> Embedder:
    """The shipped embedder for dlib's ResNet, of 1024 bits. It needs neither dlib nor weights."""
    return Embedder.load(DLIB_EMBEDDER_FILE)


def is_known_model(name: str | None) -> TypeGuard[str]:
    """Whether the name that an embedder or a file records is one that photos can go through."""
    return name is not None and (name in BUILT_IN or NetworkName.parse(name) is not None)


def describe_network(network: bytes, alignment: str) -> str:
    """The model name to record for an ONNX network."""
    return str(NetworkName.of(network, alignment))


def embed_photos(
    model: FaceModel, photos: Iterable[Photo], threads: int, *, all_faces: bool
) -> Iterator[PhotoFaces | InputError]:
    """Each photo's faces in turn, or why it cannot be read."""

    def embed(photo: Photo) -> Stages[PhotoFaces]:
        found = yield from model.front_end.cut(photo, all_faces)
        is_judge = model.network is model.front_end.judge.network
        rows = found.judged if is_judge else map(model.network.embed, found.crops)
        return PhotoFaces(_table(model, rows), found.boxes, found.doubtful, found.turned_away)

    return attempt_photos(embed, photos, threads)


def embed_main_faces(model: FaceModel, photos: list[Photo], threads: int) -> Embeddings:
    embeddings = np.empty((len(photos), model.dimensions), np.float32)
    for row, faces in enumerate(embed_photos(model, photos, threads, all_faces=False)):
        progress.check()
        photo = photos[row]
        name = photo if isinstance(photo, str | os.PathLike) else f"images[{row}]"
        if isinstance(faces, InputError):
            raise type(faces)(f"{name}: {faces}")
        if not faces.boxes:
            raise PhotoError(f"{name}: {why_no_face(faces.turned_away)}")
        embeddings[row] = faces.embeddings[0]
    return embeddings


def embed_aligned(model: FaceModel, crops: Sequence[Pixels], threads: int = 1) -> Embeddings:
    """Embed faces that are already cut out as the model's front end would. None is turned away."""
    side = model.crop_side
    for row, crop in enumerate(crops):
        if crop.dtype != np.uint8 or crop.shape != (side, side, 3):
            raise InputError(
                f"crops[{row}] is {crop.dtype}{list(crop.shape)}, "
                f"but {model.name} takes RGB crops, uint8[{side}, {side}, 3]."
            )
    return _table(model, map_ahead(model.network.embed, crops, threads))


def aligned_crops(
    photos: Iterable[Photo], alignment: str, side: int, folder: Folder, threads: int
) -> Iterator[Pixels | InputError]:
    """Each photo's main face as uint8[side, side, 3], or why there is none."""
    from facebits_embedder import assembly

    check_alignment(alignment)
    front_end = assembly.front_end(alignment, side, _as_folder(folder), as_device(None))

    def cut(photo: Photo) -> Stages[Pixels]:
        found = yield from front_end.cut(photo, all_faces=False)
        if not found.crops:
            raise PhotoError(why_no_face(found.turned_away))
        return found.crops[0]

    return attempt_photos(cut, photos, threads)


def why_no_face(turned_away: list[PoorFace]) -> str:
    return turned_away[0].describe() if turned_away else NO_FACE


def _table(model: FaceModel, rows: Iterable[Embeddings]) -> Embeddings:
    return np.array(list(rows), np.float32).reshape(-1, model.dimensions)


def _as_folder(folder: Folder) -> Path | None:
    folder = folder or os.environ.get("FACEBITS_MODELS")
    return as_path(folder, "The models' folder").absolute() if folder else None


def _load_once(
    name: str, folder: Path | None, device: str, network: bytes | None, given: str
) -> FaceModel:
    # A network that one of a server's tenants sent must not answer for another's that names it.
    place = name, folder, device, None if network is None else hash(network)
    with _loading:
        model = _loaded.pop(place, None) or _load(name, folder, device, network, given)
        _loaded[place] = model
        if len(_loaded) > _KEPT_LOADED:
            del _loaded[next(iter(_loaded))]
        return model


def _load(
    name: str, folder: Path | None, device: str, network: bytes | None, given: str
) -> FaceModel:
    from facebits_embedder import assembly

    if name == DEFAULT_MODEL:
        return FaceModel(name, *assembly.sface(folder, device), folder)
    if (pinned := NetworkName.parse(name)) is None:
        return FaceModel(name, *assembly.dlib_resnet(folder, device), folder)
    if network is None:
        network = find_network(pinned, folder)
    elif describe_network(network, pinned.alignment) != name:
        raise InputError(f"The embedder's network is not the one that it names, {name}.")
    return FaceModel(
        name, *assembly.onnx(network, pinned.alignment, folder, device, given), folder, network
    )
