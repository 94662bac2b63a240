"""ArcFace and its kin: users' ONNX networks from aligned crops to embeddings, on OpenCV."""

import cv2
import numpy as np

from facebits_core.arrays import Embeddings
from facebits_core.errors import InputError
from facebits_core.inputs import unusable_embeddings
from facebits_embedder.decoding import Pixels
from facebits_embedder.nets import NetPool
from facebits_embedder.onnx_graph import read_graph

_LEAST_DIMENSIONS = 8  # fewer are an age or a score


class OnnxNetwork:
    """An InputError says why the content is no face network, but not which file it was."""

    def __init__(self, content: bytes) -> None:
        self._graph = read_graph(content)
        self.side = self._graph.side
        buffer = np.frombuffer(self._graph.content, np.uint8)
        self._nets = NetPool(lambda: cv2.dnn.readNetFromONNX(buffer))
        self.dimensions = self._try_out()

    def embed(self, crop: Pixels) -> Embeddings:
        embedding: Embeddings = self._outputs(crop)[0][0].ravel()
        return embedding / np.linalg.norm(embedding)

    def _outputs(self, crop: Pixels) -> list[Embeddings]:
        """One crop at a time, so that an embedding never depends on its neighbours."""
        pixels = crop.astype(np.float32)
        if not self._graph.scales_pixels:
            pixels = (pixels - 127.5) / 127.5
        if not self._graph.channels_last:
            pixels = pixels.transpose(2, 0, 1)
        with self._nets.borrow() as net:
            net.setInput(np.repeat(pixels[None], self._graph.batch, axis=0))
            outputs = net.forward(net.getUnconnectedOutLayersNames())
            return [np.array(output, np.float32) for output in outputs]

    def _try_out(self) -> int:
        noise = np.random.default_rng(0).integers(256, size=(self.side, self.side, 3), dtype="u1")
        try:
            output = self._outputs(noise)[0]
        except (cv2.error, IndexError) as error:
            cause = " ".join(str(getattr(error, "err", "it has no output")).split())[:200]
            raise InputError(f"OpenCV cannot run it ({cause}).") from None
        batch, dimensions = self._graph.batch, max(output.shape[1:], default=0)
        if output.size != batch * dimensions or dimensions < _LEAST_DIMENSIONS:
            raise InputError(
                f"its first output is {list(output.shape)}, not an embedding a picture, "
                f"such as [{batch}, 512]."
            )
        for reason in unusable_embeddings(output.reshape(batch, dimensions)).values():
            raise InputError(f"the embedding that it gives {reason}.")
        return int(dimensions)
