"""Keys from passwords, which are never arguments: other users can list those."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

import click

from facebits_core.errors import WrongKeyError

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place

_VARIABLE = "FACEBITS_PASSWORD"


def key_of(
    gallery_path: Place, may_create: bool, variable: str = _VARIABLE, question: str = "Password"
) -> Key:
    """The key of a gallery, or a new one for a gallery that does not exist yet."""
    from facebits_core.keys import Key

    if may_create and not gallery_path.exists():
        return new_key(variable)
    with gallery_path.open() as gallery:
        facts = gallery.info()
    if facts.key_salt is None:
        raise WrongKeyError(
            f"{gallery_path} has no password. "
            + ("Give its --key FILE." if facts.key_fingerprint else "Leave out --password.")
        )
    key = Key.from_password(_password(variable, question, is_new=False), facts.key_salt)
    if key.fingerprint != facts.key_fingerprint:
        raise WrongKeyError(f"That is not the password of {gallery_path}.")
    return key


def new_key(variable: str) -> Key:
    from facebits_core.keys import Key

    return Key.from_password(_password(variable, "New password", is_new=True), salt=None)


def _password(variable: str, question: str, is_new: bool) -> str:
    if password := os.environ.get(variable):
        return password
    if not sys.stdin.isatty():
        raise click.UsageError(f"There is no terminal to ask for a password on. Set {variable}.")
    return str(click.prompt(question, hide_input=True, confirmation_prompt=is_new, err=True))
