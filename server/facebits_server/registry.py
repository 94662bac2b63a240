"""The record of a root's tenants: one JSON file, which a running server follows.

While the file exists, every call needs a token.
"""

import fcntl
import hashlib
import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from facebits_core.errors import InputError, NotFoundError, StorageError
from facebits_core.files import private, replacing
from facebits_indexer.store.folder import Folder

Scope: TypeAlias = Literal["read", "write", "admin"]

SCOPES: tuple[Scope, ...] = get_args(Scope)  # each includes those before it
REGISTRY_FILE = ".tenants.json"  # no gallery's name starts with a dot
_EDITING_LOCK = ".tenants.lock"
_FORMAT = 1
_NAME = re.compile("[a-z0-9][a-z0-9_-]{0,62}")  # in one case, as some file systems ignore it


@dataclass(frozen=True)
class Token:
    digest: str
    scope: Scope
    label: str
    created: str

    def __post_init__(self) -> None:
        if self.scope not in SCOPES:
            raise InputError(f"A token's scope is read, write or admin, not {self.scope!r}.")

    @property
    def id(self) -> str:
        """What lists and the audit record call it. It is no secret."""
        return self.digest[:12]


@dataclass(frozen=True)
class Quotas:
    """None is no limit."""

    faces: int | None = None
    galleries: int | None = None
    disk_bytes: int | None = None
    calls_a_second: float | None = None

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            if limit is not None and not 0 <= limit < float("inf"):
                raise InputError(f"The quota of {name} must be 0 or more, not {limit}.")


@dataclass
class Record:
    name: str
    id: str = field(default_factory=lambda: secrets.token_hex(16))  # a name may be used again
    quotas: Quotas = field(default_factory=Quotas)
    tokens: list[Token] = field(default_factory=list)
    # By fingerprint. New galleries get the last; there are others only during a rotation.
    key_files: dict[str, str] = field(default_factory=dict)
    removing: bool = False


@dataclass
class Registry:
    tenants: dict[str, Record] = field(default_factory=dict)
    monitor: Token | None = None  # reads every tenant's metrics, and nothing else

    def tenant(self, name: str) -> Record:
        if name not in self.tenants or self.tenants[name].removing:
            raise NotFoundError(f"There is no tenant {name!r}. See `facebits tenants list`.")
        return self.tenants[name]


def check_tenant_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a tenant. A name is 1 to 63 lower-case letters, digits, - "
            "and _, and starts with a letter or a digit."
        )


def digest_of(secret: str) -> str:
    """A token is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def read_registry(root: Path) -> Registry | None:
    """None if the root has never had a tenant."""
    path = root / REGISTRY_FILE
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > _FORMAT:
            raise StorageError(f"{path} has a newer format than this facebits. Upgrade facebits.")
        registry = Registry(monitor=stored["monitor"] and Token(**stored["monitor"]))
        for fields in stored["tenants"]:
            check_tenant_name(fields["name"])
            fields["quotas"] = Quotas(**fields["quotas"])
            fields["tokens"] = [Token(**token) for token in fields["tokens"]]
            registry.tenants[fields["name"]] = Record(**fields)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StorageError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError):
        raise StorageError(f"{path} is damaged. Restore a copy of it.") from None
    return registry


@contextmanager
def editing(root: Path) -> Iterator[Registry]:
    """One editor at a time. The changes are stored unless the block raises."""
    with open(root / _EDITING_LOCK, "a", opener=private) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        Folder(root).hand_over(root / _EDITING_LOCK)
        registry = read_registry(root) or Registry()
        yield registry
        stored = {
            "format": _FORMAT,
            "tenants": [asdict(record) for record in registry.tenants.values()],
            "monitor": registry.monitor and asdict(registry.monitor),
        }
        with replacing(root / REGISTRY_FILE) as file:
            Folder(root).hand_over(Path(file.name))
            file.write(json.dumps(stored, indent=1).encode())
