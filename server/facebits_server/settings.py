"""What an operator may set. `facebits serve` has an option for each, and imports this early."""

from dataclasses import dataclass
from pathlib import Path

from facebits_core.errors import InputError

_YEAR = 365 * 86_400


@dataclass(frozen=True, kw_only=True)
class Settings:
    behind_proxy: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    metrics_listen: str | None = None
    audit: bool = True
    audit_days: int | None = None  # None: for ever
    purge_within: float = 3600  # seconds
    drain: float = 25  # seconds; Kubernetes kills after 30
    open_galleries: int = 64
    max_calls: int = 256
    call_memory: int = 1024  # MiB
    stall: float = 60  # seconds
    jobs_at_once: int = 1
    keep_jobs: float = 24 * 3600  # seconds

    def __post_init__(self) -> None:
        if not 0 < self.purge_within <= _YEAR:
            raise InputError("--purge-within takes a number of seconds above 0, and up to a year.")
        for option, seconds in ("--stall", self.stall), ("--keep-jobs", self.keep_jobs):
            if not 0 < seconds <= _YEAR:
                raise InputError(f"{option} takes a number of seconds above 0, and up to a year.")
        if not 0 <= self.drain <= _YEAR:
            raise InputError("--drain takes a number of seconds from 0 up to a year.")


DEFAULTS = Settings()
