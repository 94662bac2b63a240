"""The GPU's tests and benchmarks. They run from a checkout in which nothing is installed."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / part) for part in ("core", "embedder", "indexer")]
