"""The choice between the CPU and a GPU, as far as it can be made without importing torch."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from facebits_core.errors import InputError

DEVICES = ("auto", "cpu", "cuda", "faiss-gpu")
VARIABLE = "FACEBITS_DEVICE"

_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))  # the latter under WSL


def as_device(device: str | None) -> str:
    """None stands for the variable's value, or else "auto"."""
    name, given = "device", device
    if given is None:
        name, given = VARIABLE, os.environ.get(VARIABLE) or "auto"
    if given not in DEVICES:
        raise InputError(f"{name} must be one of {', '.join(DEVICES)}, not {given!r}.")
    return given


@cache
def may_have_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(map(Path.exists, _DRIVER_FILES)) and all(map(find_spec, ("torch", "triton")))
