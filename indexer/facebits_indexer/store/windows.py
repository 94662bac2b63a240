"""A table of int32 rows that, unlike a column, may change. A record is one window of rows."""

import lmdb
import numpy as np
from numpy.typing import NDArray

from facebits_indexer.store.columns import WINDOW
from facebits_indexer.store.records import Table


class Windows:
    """It never shrinks, and whoever writes it keeps its count of rows."""

    def __init__(self, table: Table, width: int) -> None:
        self._table, self._width = table, width

    def read(self, txn: lmdb.Transaction, rows: int) -> NDArray[np.int32]:
        records = (self._table.get(txn, start.to_bytes(8)) for start in range(0, rows, WINDOW))
        return np.frombuffer(b"".join(records), "<i4").reshape(rows, self._width)

    def write(self, txn: lmdb.Transaction, rows: NDArray[np.int32]) -> None:
        """Only the windows that differ reach the disk."""
        for start in range(0, len(rows), WINDOW):
            key, body = start.to_bytes(8), rows[start : start + WINDOW].astype("<i4").tobytes()
            stored = txn.get(key, db=self._table.handle)
            if stored is None or bytes(self._table.unseal(key, stored)) != body:
                self._table.put(txn, key, body)
