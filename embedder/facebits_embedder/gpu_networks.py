"""YuNet and SFace on a GPU. A call costs about the same for one picture as for dozens."""

import threading
from concurrent.futures import Future
from queue import SimpleQueue

import numpy as np
import torch

from facebits_core.arrays import Embeddings
from facebits_embedder.convnets.kernels import DENSE
from facebits_embedder.convnets.layers import Step, filtering, float_mixer, stem
from facebits_embedder.convnets.on_torch import TorchNet
from facebits_embedder.convnets.weights import Floats, read_convolutions
from facebits_embedder.decoding import Pixels
from facebits_embedder.lockstep import SMALL_PIXELS, Stages, at_once
from facebits_embedder.sface import CENTRE, SCALE, SFace
from facebits_embedder.yunet_network import YuNetNetwork

_MOST_CROPS = 256
_TRIAL_SIDE = 64


class GpuYuNetNetwork(YuNetNetwork):
    """Small pictures stay on the CPU, where they take less time than the calls to a GPU."""

    def __init__(self, content: bytes, device: torch.device) -> None:
        super().__init__(content)
        self._on_gpu = TorchNet(self.steps, 0, device, _TRIAL_SIDE)

    def heads(self, pixels: Pixels, height: int, width: int) -> list[Floats]:
        if height * width <= SMALL_PIXELS:
            return super().heads(pixels, height, width)
        return self._on_gpu.run(pixels, height, width)


class GpuSFace:
    """In floats. Whichever thread first needs an embedding runs all the crops that are waiting."""

    side, dimensions = SFace.side, SFace.dimensions

    def __init__(self, content: bytes, device: torch.device) -> None:
        first, *body, last = read_convolutions(content)
        steps = [
            stem(first, SCALE),
            *map(filtering, body[::2], [None, *map(float_mixer, body[1::2])]),
            Step(DENSE, mixer=float_mixer(last)),
        ]
        self._network = TorchNet(steps, CENTRE, device, self.side)
        self._waiting: SimpleQueue[tuple[Pixels, Future[Embeddings]]] = SimpleQueue()
        self._running = threading.Lock()

    def embed(self, crop: Pixels) -> Embeddings:
        return at_once(self.in_stages(crop))

    def in_stages(self, crop: Pixels) -> Stages[Embeddings]:
        embedding: Future[Embeddings] = Future()
        self._waiting.put((crop, embedding))
        yield
        while not embedding.done():
            with self._running:
                if not embedding.done():
                    self._run_waiting()
        return embedding.result()

    def _run_waiting(self) -> None:
        batch = [self._waiting.get() for _ in range(min(self._waiting.qsize(), _MOST_CROPS))]
        try:
            # cuDNN plans anew for each shape, so batches come in few sizes.
            crops = np.zeros((1 << (len(batch) - 1).bit_length(), self.side, self.side, 3), "u1")
            crops[: len(batch)] = [crop for crop, _ in batch]
            rows = self._network.run_batch(crops)[0].flatten(1).numpy()
        except BaseException as error:  # other threads wait for these too
            for _, embedding in batch:
                embedding.set_exception(error)
            raise
        for (_, embedding), row in zip(batch, rows, strict=False):
            embedding.set_result(row / np.linalg.norm(row))
