"""What `duplicates` looks for. The command line's help reads it, so it imports nothing heavy."""

from collections.abc import Iterable

from facebits_core.errors import InputError

SAME_PHOTO, SAME_PERSON = "same-photo", "same-person"
WRONG_SUBJECT, TWO_PEOPLE = "wrong-subject", "two-people"
KINDS = (SAME_PHOTO, SAME_PERSON, WRONG_SUBJECT, TWO_PEOPLE)
KINDS_ACROSS = (SAME_PHOTO, SAME_PERSON)  # between two galleries
CONFIDENCE = 0.8  # the least that is listed, unless another is asked for


def as_kinds(kinds: str | Iterable[str] | None, across: bool) -> list[str]:
    """None stands for all that apply."""
    known = KINDS_ACROSS if across else KINDS
    if kinds is None:
        return list(known)
    listed = list(kinds) if isinstance(kinds, Iterable) and not isinstance(kinds, str) else [kinds]
    if not listed or any(not isinstance(kind, str) or kind not in known for kind in listed):
        where = "Between two galleries, the" if across else "The"
        raise InputError(f"{where} kinds are one or more of {', '.join(known)}, not {kinds!r}.")
    return [kind for kind in known if kind in listed]
