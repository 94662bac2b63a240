"""The front end and the network of each face model, put together from their files."""

from pathlib import Path

from facebits_core.errors import InputError
from facebits_embedder import cuda
from facebits_embedder import model_files as files
from facebits_embedder.alignment import align
from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Detection
from facebits_embedder.front_end import FrontEnd, Network
from facebits_embedder.onnx_network import OnnxNetwork
from facebits_embedder.quality import Judge, Spots
from facebits_embedder.sface import SFace
from facebits_embedder.yunet import YuNet
from facebits_embedder.yunet_network import YuNetNetwork


def sface(folder: Path | None, device: str) -> tuple[FrontEnd, Network]:
    detector, judge, _ = _open(folder, device)
    return FrontEnd(detector, judge, None, judge.network.side), judge.network


def dlib_resnet(folder: Path | None, device: str) -> tuple[FrontEnd, Network]:
    from facebits_embedder.dlib_models import DlibLandmarks, DlibResNet

    detector, judge, (points, weights) = _open(
        folder, device, files.DLIB_5_POINTS, files.DLIB_RESNET
    )
    network = DlibResNet(weights)
    return FrontEnd(detector, judge, DlibLandmarks(points).align_for_resnet, network.side), network


def onnx(
    content: bytes, alignment: str, folder: Path | None, device: str, name: str
) -> tuple[FrontEnd, Network]:
    try:
        network = OnnxNetwork(content)
    except InputError as error:
        raise InputError(f"{name} is no ArcFace-style face model: {error}") from None
    return front_end(alignment, network.side, folder, device), network


def front_end(alignment: str, side: int, folder: Path | None, device: str) -> FrontEnd:
    if alignment == "arcface":
        detector, judge, _ = _open(folder, device)
        return FrontEnd(detector, judge, None if side == SFace.side else _align_as_arcface, side)
    from facebits_embedder.dlib_models import DlibLandmarks

    detector, judge, [points] = _open(folder, device, files.DLIB_68_POINTS)
    return FrontEnd(detector, judge, DlibLandmarks(points).align_as_openface, side)


def _open(
    folder: Path | None, device: str, *others: files.ModelFile
) -> tuple[YuNet, Judge, list[Path]]:
    """What every front end needs, and the paths of `others`. One error names all the files."""
    yunet, weights, *paths = files.find_model_files([files.YUNET, files.SFACE, *others], folder)
    if device == "cuda":
        gpu = cuda.find_gpu()
        from facebits_embedder.gpu_networks import GpuSFace, GpuYuNetNetwork

        detector = YuNet(GpuYuNetNetwork(yunet.read_bytes(), gpu))
        return detector, Judge(GpuSFace(weights.read_bytes(), gpu), Spots.shipped()), paths
    detector = YuNet(YuNetNetwork(yunet.read_bytes()))
    return detector, Judge(SFace(weights.read_bytes()), Spots.shipped()), paths


def _align_as_arcface(pixels: Pixels, face: Detection, side: int) -> Pixels:
    return align(pixels, face.landmarks, side)
