"""Names for the array types that cross module boundaries."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Embeddings: TypeAlias = NDArray[np.float32]  # [faces, dimensions]
Codes: TypeAlias = NDArray[np.uint8]  # [faces, bits // 8], first bit highest, as np.packbits
Distances: TypeAlias = NDArray[np.int32]  # Hamming
Rows: TypeAlias = NDArray[np.int64]  # positions in a gallery or a batch
Bytes: TypeAlias = NDArray[np.uint8]
Words: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
