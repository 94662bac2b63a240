"""The forms in which faces are given, checked as far as that needs no gallery."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from facebits_core import inputs
from facebits_core.errors import InputError
from facebits_core.keys import KeyLabel, Protected

Form: TypeAlias = Literal["images", "embeddings", "codes", "protected", "stored"]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Embedded:
    """Embeddings, with the name of the face model that made them: their width cannot tell."""

    embeddings: ArrayLike
    model: str


class Given(NamedTuple):
    form: Form
    rows: Any  # one a face: a list of photos or ids, or a table of embeddings or codes
    model: str | None = None  # of embeddings, where it was given
    fingerprint: str | None = None  # of protected codes


def given(
    images: inputs.Photos | None,
    embeddings: ArrayLike | Embedded | None,
    codes: ArrayLike | None,
    protected: Protected | None,
    stored: inputs.Names | None = None,
) -> Given:
    if [form is None for form in (images, embeddings, codes, protected, stored)].count(False) != 1:
        raise InputError(
            "Give the faces as exactly one of images=, embeddings=, codes= and protected=, or as "
            "stored= to search by stored faces."
        )
    if images is not None:
        return Given("images", inputs.as_photos(images))
    if isinstance(embeddings, Embedded):
        inputs.check_name(embeddings.model, "The embeddings' model")
        return Given("embeddings", inputs.as_float_table(embeddings.embeddings), embeddings.model)
    if embeddings is not None:
        return Given("embeddings", inputs.as_float_table(embeddings))
    if codes is not None:
        return Given("codes", inputs.as_codes(codes))
    if stored is not None:
        return Given("stored", inputs.as_names(stored, "stored"))
    if not isinstance(protected, Protected):
        raise InputError(
            f"protected must be a Protected, not {type(protected).__name__}, so that it says which "
            "key it is under. See Protected.of(codes, key)."
        )
    fingerprint = KeyLabel(protected.fingerprint).fingerprint
    return Given("protected", inputs.as_codes(protected.codes), fingerprint=fingerprint)


def given_photo(image: inputs.Photo) -> Given:
    photos = inputs.as_photos(image)
    if len(photos) != 1:
        raise InputError(f"Give one photo, not {len(photos):,}.")
    return Given("images", photos)


class Claims(NamedTuple):
    """Whom the probes of a verification are said to show."""

    kind: Literal["subjects", "ids"]
    names: list[str]  # one a probe


def claims(subjects: inputs.Names | None, ids: inputs.Names | None, probes: int) -> Claims:
    if subjects is not None and ids is None:
        kind, names = Claims("subjects", inputs.as_paired_names(subjects, "subjects"))
    elif ids is not None and subjects is None:
        kind, names = Claims("ids", inputs.as_paired_names(ids, "ids"))
    else:
        raise InputError("Say whom to verify against with exactly one of subjects= and ids=.")
    if len(names) not in (1, probes):
        raise InputError(
            f"There are {probes:,} probes but {len(names):,} {kind}. Give one a probe, or one for "
            "all."
        )
    return Claims(kind, names * probes if len(names) == 1 else names)
