"""The default face model: YuNet, five-point alignment and SFace, all on OpenCV."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format

from facebits_core.arrays import Embeddings
from facebits_embedder import alignment
from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Detection
from facebits_embedder.model_files import SFACE, YUNET, read_model_files
from facebits_embedder.nets import NetPool
from facebits_embedder.yunet import FINE_SIDE, YuNet

# All that we need of ONNX's schema: protobuf carries the other fields through untouched.
# The onnx package would take longer to import than all the rest of a command.
_ONNX_SCHEMA = """
    name: "onnx_inputs.proto"
    message_type { name: "Model" field { name: "graph" number: 7 type_name: "Graph" } }
    message_type {
        name: "Graph" field { name: "input" number: 11 type: TYPE_BYTES label: LABEL_REPEATED }
    }
"""


class SFace:
    name = "sface"
    dimensions = 128
    detection_side = FINE_SIDE
    crop_side = alignment.CROP_SIDE

    def __init__(self, folder: Path | None) -> None:
        yunet, sface = read_model_files([YUNET, SFACE], folder)
        self._detector = YuNet(yunet)
        model = np.frombuffer(_without_weights_as_inputs(sface), np.uint8)
        self._nets = NetPool(lambda: cv2.dnn.readNetFromONNX(model))

    def detect(self, pixels: Pixels) -> list[Detection]:
        return self._detector.detect(pixels)

    def align(self, pixels: Pixels, face: Detection) -> Pixels:
        return alignment.align(pixels, face.landmarks)

    def embed(self, crops: list[Pixels]) -> Embeddings:
        embeddings = np.empty((len(crops), self.dimensions), np.float32)
        with self._nets.borrow() as net:
            for embedding, crop in zip(embeddings, crops, strict=True):  # its batch is fixed at 1
                net.setInput(cv2.dnn.blobFromImage(crop))
                embedding[:] = net.forward()[0]
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        return embeddings


def _without_weights_as_inputs(weights: bytes) -> bytes:
    """The published file lists its weights as graph inputs, which OpenCV then waits for."""
    schema = text_format.Parse(_ONNX_SCHEMA, descriptor_pb2.FileDescriptorProto())
    model: Any = message_factory.GetMessages([schema])["Model"].FromString(weights)
    del model.graph.input[1:]
    return bytes(model.SerializeToString())
