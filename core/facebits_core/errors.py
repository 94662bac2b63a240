"""Every error that a user can cause. A message says what was wrong, where, and what to do."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `facebits --help` must not wait for NumPy
    from facebits_core.results import Conflict


class FacebitsError(Exception):
    """The base of all facebits errors."""


class InputError(FacebitsError, ValueError):
    """An argument or a file's content cannot be used."""


class PhotoError(InputError):
    """A photo cannot be read, or shows no face."""


class UnreadPhotoError(PhotoError):
    """A photo may well be sound, but cannot be read here and now."""


class LimitError(InputError):
    """An input is past one of the limits in `facebits_core.limits`."""


class QuotaError(LimitError):
    """A server's tenant has no room for this. Nothing was changed."""


class NotFoundError(FacebitsError, LookupError):
    """There is no such gallery, face, subject or file."""


class ExistsError(FacebitsError):
    """Something is already where a gallery, a key, a subject or a face was to be created."""


class DuplicateError(ExistsError):
    """An enrolment was refused, because some of its faces are there as other subjects."""

    def __init__(self, message: str, conflicts: Iterable["Conflict"] = ()) -> None:
        super().__init__(message)
        self.conflicts = list(conflicts)


class WrongKeyError(FacebitsError):
    """The gallery's key is needed and was not given, or another key was."""


class TokenError(FacebitsError):
    """A server needs a token, and was given none or one that is not valid."""


class DeniedError(FacebitsError):
    """The token's scope does not allow the call."""


class StateError(FacebitsError):
    """The call is well formed, but the gallery is not in a state to answer it."""


class StorageError(FacebitsError):
    """Stored data is damaged or of a newer format, or the disk refused a read or a write."""


class UnavailableError(FacebitsError):
    """A face model, an optional package or a server cannot be reached."""


class BusyError(UnavailableError):
    """A server is overloaded, or its tenant is past its rate limit. Nothing was done: try again."""
