"""A job as the running server holds it: its record, its tenant, and the keys that it was sent."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from facebits_core.errors import FacebitsError, StorageError, TokenError
from facebits_core.keys import Key
from facebits_indexer.handle import Handle
from facebits_server.jobs import records, results
from facebits_server.jobs.records import Job
from facebits_server.tenants import Tenant

_log = logging.getLogger("facebits.server")


class Entry:
    def __init__(self, job: Job, tenant: Tenant, place: Path) -> None:
        self.job, self.tenant, self.place = job, tenant, place
        self.galleries = [tenant.folder / name for name in job.galleries]
        self.stop = False  # tells the thread that runs it
        self.keys: dict[str, Key] = {}  # by fingerprint, until it ends

    def exists(self) -> bool:
        """Its record goes with its gallery, whichever process deletes that."""
        return not self.tenant.galleries.closed and os.path.lexists(self.place)

    def give(self, keys: Iterable[Key | None]) -> None:
        self.keys |= {key.fingerprint: key for key in keys if key}

    def fitting_keys(self) -> list[Key | None] | None:
        """One for each gallery as it is now. None if one that the job began with is not at hand."""
        keys: list[Key | None] = []
        for gallery, keyed in zip(self.galleries, self.job.keyed, strict=True):
            wanted = _fingerprint(gallery) if keyed else None
            key = self.keys.get(wanted or "") or self.tenant.galleries.keys.key(wanted)
            if wanted and not key:
                return None
            keys.append(key)
        return keys

    def update(self, **changes: Any) -> None:
        """On disk too, if it can be. Otherwise a restart finds the job as it was, and redoes it."""
        self.job = replace(self.job, **changes)
        try:
            with suppress(TokenError), self.tenant.galleries.lease:
                if self.exists():
                    records.save(self.job, self.place)
        except StorageError as error:
            if self.exists():
                _log.error("Could not record a job", extra={"reason": str(error)})

    def erase_results(self) -> None:
        with suppress(FacebitsError, OSError), self.tenant.galleries.lease:
            results.erase(self.job.id, self.galleries)

    def erase(self) -> None:
        self.erase_results()
        with suppress(FacebitsError, OSError), self.tenant.galleries.lease:
            self.place.unlink()


def _fingerprint(gallery: Path) -> str | None:
    with suppress(FacebitsError):  # the job will meet the same error, and fail with it
        return Handle(gallery, None, None, 1).generation().store.settings.key_fingerprint
    return None
