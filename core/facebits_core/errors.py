"""Every error that a user can cause. A message says what was wrong, where, and what to do."""


class FacebitsError(Exception):
    """The base of all facebits errors."""


class InputError(FacebitsError, ValueError):
    """An argument or a file's content cannot be used."""


class PhotoError(InputError):
    """A photo cannot be read, or shows no face."""


class LimitError(InputError):
    """An input is past one of the limits in `facebits_core.limits`."""


class NotFoundError(FacebitsError, LookupError):
    """There is no such gallery, face or file."""


class ExistsError(FacebitsError):
    """Something is already where a gallery or a key was to be created."""


class WrongKeyError(FacebitsError):
    """The gallery's key is needed and was not given, or another key was."""


class StateError(FacebitsError):
    """The call is well formed, but the gallery is not in a state to answer it."""


class StorageError(FacebitsError):
    """Stored data is damaged or of a newer format, or the disk refused a read or a write."""


class UnavailableError(FacebitsError):
    """A face model, an optional package or a server cannot be reached."""
