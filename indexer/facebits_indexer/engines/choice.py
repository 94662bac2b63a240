"""Which engine a gallery gets."""

from facebits_core.devices import as_device
from facebits_indexer.engines import CPU, Engine


def engine_for(device: str | None) -> Engine:
    as_device(device)
    return CPU
