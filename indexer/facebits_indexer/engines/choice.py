"""Which engine a gallery gets."""

from functools import cache
from typing import TYPE_CHECKING

from facebits_core.devices import as_device, may_have_gpu
from facebits_core.errors import InputError
from facebits_core.ray_address import as_ray_address
from facebits_embedder import cuda
from facebits_indexer.engines import CPU, Engine
from facebits_indexer.engines.auto import AutoEngine
from facebits_indexer.engines.faiss_gpu import FaissGpuEngine

if TYPE_CHECKING:
    from facebits_indexer.gpu.engine import GpuEngine


def engine_for(device: str | None, ray: str | None) -> Engine:
    device = as_device(device)
    if address := as_ray_address(ray):
        if device not in ("auto", "cpu"):
            raise InputError("On a Ray cluster the CPUs do the work. Leave out ray or the device.")
        from facebits_indexer.distributed.engine import engine_on

        return engine_on(address)
    if device == "cuda":
        return _gpu()
    if device == "faiss-gpu":
        return _faiss_gpu()
    return _auto() if device == "auto" and may_have_gpu() else CPU


@cache
def _gpu() -> "GpuEngine":
    device = cuda.find_gpu()
    try:
        from facebits_indexer.gpu.card import Card
        from facebits_indexer.gpu.engine import GpuEngine
    except ImportError as error:
        raise cuda.cannot_use(f'it needs Triton, from the "gpu" extra ({error})') from None
    with cuda.explained():
        return GpuEngine(Card(device))


@cache
def _auto() -> Engine:
    return AutoEngine(_gpu)


_faiss_gpu = cache(FaissGpuEngine)
