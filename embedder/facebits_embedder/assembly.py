"""The front end and the network of each face model, put together from their files."""

from pathlib import Path

from facebits_core.errors import InputError
from facebits_embedder import model_files as files
from facebits_embedder.alignment import align
from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Detection
from facebits_embedder.front_end import FrontEnd, Network
from facebits_embedder.onnx_network import OnnxNetwork
from facebits_embedder.yunet import YuNet


def sface(folder: Path | None) -> tuple[FrontEnd, Network]:
    yunet, weights = files.find_model_files([files.YUNET, files.SFACE], folder)
    network = OnnxNetwork(weights.read_bytes())
    return FrontEnd(YuNet(yunet), _align_as_arcface, network.side), network


def dlib_resnet(folder: Path | None) -> tuple[FrontEnd, Network]:
    from facebits_embedder.dlib_models import DlibLandmarks, DlibResNet

    wanted = [files.YUNET, files.DLIB_5_POINTS, files.DLIB_RESNET]
    yunet, points, weights = files.find_model_files(wanted, folder)
    network = DlibResNet(weights)
    return FrontEnd(YuNet(yunet), DlibLandmarks(points).align_for_resnet, network.side), network


def onnx(
    content: bytes, alignment: str, folder: Path | None, name: str
) -> tuple[FrontEnd, Network]:
    try:
        network = OnnxNetwork(content)
    except InputError as error:
        raise InputError(f"{name} is no ArcFace-style face model: {error}") from None
    return front_end(alignment, network.side, folder), network


def front_end(alignment: str, side: int, folder: Path | None) -> FrontEnd:
    if alignment == "arcface":
        [yunet] = files.find_model_files([files.YUNET], folder)
        return FrontEnd(YuNet(yunet), _align_as_arcface, side)
    from facebits_embedder.dlib_models import DlibLandmarks

    yunet, points = files.find_model_files([files.YUNET, files.DLIB_68_POINTS], folder)
    return FrontEnd(YuNet(yunet), DlibLandmarks(points).align_as_openface, side)


def _align_as_arcface(pixels: Pixels, face: Detection, side: int) -> Pixels:
    return align(pixels, face.landmarks, side)
