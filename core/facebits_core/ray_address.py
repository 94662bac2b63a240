"""Naming a Ray cluster, without importing Ray."""

import os
import re

from facebits_core.errors import InputError

VARIABLE = "FACEBITS_RAY"

_ADDRESS = re.compile(r"(?:\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+):([0-9]{1,5})")


def as_ray_address(ray: str | None) -> str | None:
    """None stands for the variable's value, or else for this machine alone, as does "none"."""
    name, given = "ray", ray
    if given is None:
        name, given = f"--ray or {VARIABLE}", os.environ.get(VARIABLE) or "none"
    match = isinstance(given, str) and _ADDRESS.fullmatch(given)
    if given not in ("auto", "none") and not (match and int(match[1]) < 1 << 16):
        raise InputError(
            f"{name} must be the HOST:PORT of a running Ray cluster's head, auto or none, not "
            f"{given!r}. facebits starts no cluster, and does not use Ray Client (ray://)."
        )
    return None if given == "none" else given
