"""What a user would do without our kernel. Each gives the k least distances of each probe."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch

from facebits_core.arrays import Codes

Peer = Callable[[Codes], np.ndarray]

_PRODUCTS_AT_ONCE = 1 << 29
_ROWS_A_COPY = 1 << 18


def torch_product(codes: Codes, k: int, device: torch.device) -> Peer:
    """Signs as float16, which is exact up to 2,048 bits and takes 16 times the memory."""
    bits, shifts = 8 * codes.shape[1], torch.arange(8, dtype=torch.uint8, device=device)

    def signs(packed: Codes) -> torch.Tensor:
        ones = torch.tensor(packed, device=device)[:, :, None] >> shifts & 1
        return 1 - 2 * ones.flatten(1).half()

    held = torch.empty((len(codes), bits), dtype=torch.float16, device=device)
    for start in range(0, len(codes), _ROWS_A_COPY):
        held[start : start + _ROWS_A_COPY] = signs(codes[start : start + _ROWS_A_COPY])

    def search(probes: Codes) -> np.ndarray:
        asked, parts = signs(probes), held.split(_PRODUCTS_AT_ONCE // len(probes))
        best = torch.cat([(asked @ part.T).topk(min(k, len(part))).values for part in parts], 1)
        return (bits - best.topk(k).values.int().cpu().numpy()) // 2

    return search


def faiss_flat(codes: Codes, k: int, device: torch.device) -> Peer | None:
    if not find_spec("faiss"):
        return None
    import faiss

    if not hasattr(faiss, "GpuIndexBinaryFlat"):
        return None
    index = faiss.GpuIndexBinaryFlat(faiss.StandardGpuResources(), 8 * codes.shape[1])
    index.add(codes)
    return lambda probes: index.search(probes, k)[0]


PEERS = {"torch product": torch_product, "FAISS GPU flat": faiss_flat}
