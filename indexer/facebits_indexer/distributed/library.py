"""Ray, loaded so that it reports nothing and looks for no public address."""

import os

from facebits_core.errors import UnavailableError

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# On any system, this stops Ray from learning its address by aiming a socket at 8.8.8.8. A program
# that only joins a cluster is told its address. Ray reads it once, and a child that starts a node
# must not inherit it.
_FINDS_ADDRESS = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_was_set = _FINDS_ADDRESS in os.environ
os.environ.setdefault(_FINDS_ADDRESS, "0")
try:
    import ray
except ModuleNotFoundError:
    raise UnavailableError(
        'A Ray cluster needs the "ray" extra: pip install ".[ray]" in the facebits folder.'
    ) from None
finally:
    if not _was_set:
        del os.environ[_FINDS_ADDRESS]

__all__ = ["ray"]
