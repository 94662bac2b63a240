"""Face model files, from a folder or from their makers' repositories on the Hugging Face hub."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from facebits_core.errors import UnavailableError


class ModelFile(NamedTuple):
    repository: str
    hashes: dict[str, str]  # SHA-256 by file name; the first is the one to download

    @property
    def name(self) -> str:
        return next(iter(self.hashes))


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


def read_model_files(files: list[ModelFile], folder: Path | None) -> list[bytes]:
    """With a folder, the network is never touched."""
    try:
        return [
            _read_checked(file, _download(file) if folder is None else _find(file, folder))
            for file in files
        ]
    except UnavailableError as error:
        wanted = " and ".join(
            f"{file.name} from https://huggingface.co/{file.repository}" for file in files
        )
        raise UnavailableError(
            f"{error} Put {wanted} in a folder, and name it with --models or FACEBITS_MODELS."
        ) from None


def _find(file: ModelFile, folder: Path) -> Path:
    for name in file.hashes:
        if os.path.isfile(folder / name):  # noqa: PTH113 (Path's raises in a forbidden folder)
            return folder / name
    raise UnavailableError(f"There is no {file.name} in {folder}.")


def _read_checked(file: ModelFile, path: Path) -> bytes:
    try:
        weights = path.read_bytes()
    except OSError as error:
        raise UnavailableError(f"{path} cannot be read: {error.strerror}.") from None
    if hashlib.sha256(weights).hexdigest() != file.hashes[path.name]:
        raise UnavailableError(f"{path} is not the published file: its SHA-256 differs.")
    return weights


def _download(file: ModelFile) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # Its variable would come too late in a program that has already loaded the library.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        cached = try_to_load_from_cache(file.repository, file.name)
        if isinstance(cached, str):  # downloading would ask the hub for news on every run
            return Path(cached)
        return Path(hf_hub_download(file.repository, file.name, token=False))
    except Exception as error:  # the hub, its HTTP client and its storage share no base class
        raise UnavailableError(
            f"The face models could not be downloaded ({type(error).__name__})."
        ) from None
