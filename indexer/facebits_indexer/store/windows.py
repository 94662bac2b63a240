"""A table of int32 rows that, unlike a column, may change. A record is one window of rows."""

from typing import Any

import lmdb
import numpy as np
from numpy.typing import NDArray

from facebits_indexer.store.columns import WINDOW
from facebits_indexer.store.records import seal, unseal


class Windows:
    """It never shrinks, and whoever writes it keeps its count of rows."""

    def __init__(self, table: Any, width: int) -> None:
        self._table, self._width = table, width

    def read(self, txn: lmdb.Transaction, rows: int) -> NDArray[np.int32]:
        records = (
            unseal(txn.get(start.to_bytes(8), db=self._table), start)
            for start in range(0, rows, WINDOW)
        )
        return np.frombuffer(b"".join(records), "<i4").reshape(rows, self._width)

    def write(self, txn: lmdb.Transaction, rows: NDArray[np.int32]) -> None:
        """Only the windows that differ reach the disk."""
        for start in range(0, len(rows), WINDOW):
            record = seal(rows[start : start + WINDOW].astype("<i4").tobytes(), seed=start)
            if record != bytes(txn.get(start.to_bytes(8), db=self._table) or b""):
                txn.put(start.to_bytes(8), record, db=self._table)
