"""Finding the GPU. torch takes seconds to import, so nothing does before a GPU is wanted."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from facebits_core.errors import UnavailableError

if TYPE_CHECKING:
    import torch


def find_gpu() -> torch.device:
    """The first that CUDA_VISIBLE_DEVICES leaves."""
    try:
        import torch
    except (ImportError, OSError) as error:
        raise cannot_use(f'it needs torch, from the "gpu" extra ({error})') from None
    if not torch.cuda.is_available():
        cause = "torch finds no CUDA GPU" if torch.version.cuda else "this torch is built for CPUs"
        raise cannot_use(cause)
    return torch.device("cuda", 0)


@contextmanager
def explained() -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise cannot_use("the GPU is out of memory") from None
    except RuntimeError as error:  # torch, cuDNN and Triton all report the driver's so
        raise cannot_use(str(error).partition("\n")[0]) from error


def cannot_use(cause: str) -> UnavailableError:
    return UnavailableError(f'Cannot work on cuda: {cause}. Use --device cpu, or device="cpu".')
