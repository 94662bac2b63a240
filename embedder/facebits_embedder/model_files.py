"""Face model files, from a folder or from their makers' repositories on the Hugging Face hub."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from facebits_core.errors import UnavailableError


class ModelFile(NamedTuple):
    repository: str | None  # None: its maker publishes it on dlib.net, not on the hub
    hashes: dict[str, str]  # SHA-256 by file name; the first is the one to download

    @property
    def name(self) -> str:
        return next(iter(self.hashes))

    @property
    def address(self) -> str:
        if self.repository is None:
            return f"https://dlib.net/files/{self.name}.bz2 (unpacked)"
        return f"https://huggingface.co/{self.repository}"


YUNET = ModelFile(
    "opencv/face_detection_yunet",
    {
        "face_detection_yunet_2023mar_int8bq.onnx": (
            "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10"
        ),
        "face_detection_yunet_2023mar.onnx": (
            "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
        ),
    },
)
SFACE = ModelFile(
    "opencv/face_recognition_sface",
    {
        "face_recognition_sface_2021dec_int8bq.onnx": (
            "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee"
        ),
        "face_recognition_sface_2021dec.onnx": (
            "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79"
        ),
    },
)
DLIB_RESNET = ModelFile(
    None,
    {
        "dlib_face_recognition_resnet_model_v1.dat": (
            "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30"
        )
    },
)
DLIB_5_POINTS = ModelFile(
    None,
    {
        "shape_predictor_5_face_landmarks.dat": (
            "c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888"
        )
    },
)
DLIB_68_POINTS = ModelFile(
    None,
    {
        "shape_predictor_68_face_landmarks.dat": (
            "fbdc2cb80eb9aa7a758672cbfdda32ba6300efe9b6e6c7a299ff7e736b11b92f"
        )
    },
)


def find_model_files(files: list[ModelFile], folder: Path | None) -> list[Path]:
    """Paths of the published files, checked. With a folder, the network is never touched."""
    try:
        if folder is not None:
            return [_checked(file, _find(file, folder)) for file in files]
        on_hub = [(file.repository, file) for file in files if file.repository]
        if len(on_hub) < len(files):
            raise UnavailableError("dlib's model files are not on the hub.")
        return [_checked(file, download(repository, file.name)) for repository, file in on_hub]
    except UnavailableError as error:
        wanted = " and ".join(f"{file.name} from {file.address}" for file in files)
        raise UnavailableError(
            f"{error} Put {wanted} in a folder, and name it with --models or FACEBITS_MODELS."
        ) from None


def download(repository: str, name: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # Its variable would come too late in a program that has already loaded the library.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        cached = try_to_load_from_cache(repository, name)
        if isinstance(cached, str):  # downloading would ask the hub for news on every run
            return Path(cached)
        return Path(hf_hub_download(repository, name, token=False))
    except Exception as error:  # the hub, its HTTP client and its storage share no base class
        raise UnavailableError(
            f"{name} could not be downloaded from {repository} ({type(error).__name__})."
        ) from None


def sha256_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnavailableError(f"{path} cannot be read: {error.strerror}.") from None


def _find(file: ModelFile, folder: Path) -> Path:
    for name in file.hashes:
        if os.path.isfile(folder / name):  # noqa: PTH113 (Path's raises in a forbidden folder)
            return folder / name
    raise UnavailableError(f"There is no {file.name} in {folder}.")


def _checked(file: ModelFile, path: Path) -> Path:
    if sha256_of(path) != file.hashes[path.name]:
        raise UnavailableError(f"{path} is not the published file: its SHA-256 differs.")
    return path
