"""Which photo each stored face came from."""

import json
import threading

import numpy as np

from facebits_core.ledger import Keys
from facebits_indexer import texts
from facebits_indexer.growing import Growing
from facebits_indexer.ledger.naming import photo_key
from facebits_indexer.store.environment import Store


class PhotoMirror:
    """Each row's `photo_key`, or 0 if it has no origin."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock, self._keys = store, threading.Lock(), Growing(np.uint64)

    def up_to(self, rows: int) -> Keys:
        with self._lock, self._store.reading() as txn:
            for piece in self._store.origins.pieces(txn, len(self._keys), rows):
                first = len(self._keys)
                if piece.any():
                    origins = texts.unpack(piece)
                    ids = self._store.ids.take(txn, np.arange(first, first + len(origins)))
                    self._keys.extend(_keys_of(ids, origins))
                else:
                    self._keys.extend(np.zeros(len(piece), np.uint64))
            return self._keys.values[:rows]


def _keys_of(ids: list[str], origins: list[str]) -> Keys:
    parsed = json.loads(f"[{','.join([text or '0' for text in origins])}]")
    pairs = zip(ids, parsed, strict=True)
    keys = [origin and photo_key(origin[0], origin[1], id_) for id_, origin in pairs]
    return np.array(keys, np.uint64)
