"""The choice between the CPU and a GPU, as far as it can be made without importing torch."""

import os

from facebits_core.errors import InputError

DEVICES = ("auto", "cpu", "cuda")
VARIABLE = "FACEBITS_DEVICE"


def as_device(device: str | None) -> str:
    """None stands for the variable's value, or else "auto"."""
    name, given = "device", device
    if given is None:
        name, given = VARIABLE, os.environ.get(VARIABLE) or "auto"
    if given not in DEVICES:
        raise InputError(f"{name} must be auto, cpu or cuda, not {given!r}.")
    return given
