from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options, passwords
from facebits.commands.output import count, print_line, progress
from facebits_core.errors import InputError

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command("new-key")
@click.argument("path", metavar="FILE", type=options.PATH)
def new_key(path: Path) -> None:
    """Make a random key, in a file that only you can read.

    Keep it outside the gallery, and keep a copy: a lost key cannot be recovered.
    """
    from facebits_core.keys import Key

    key = Key.generate()
    key.save(path)
    print_line(f"Wrote a key to {path}. Its fingerprint is {key.fingerprint}.")


@click.command("rotate-key")
@options.gallery
@options.key
@click.option("--new-key", type=options.PATH, metavar="FILE", help="A file that `new-key` wrote.")
@click.option(
    "--new-password",
    is_flag=True,
    help="Make the new key from a password: FACEBITS_NEW_PASSWORD, or else asked for.",
)
@click.option("--no-key", is_flag=True, help="Store plain codes.")
@options.threads
def rotate_key(
    gallery_path: Place,
    key: Key | None,
    new_key: Path | None,
    new_password: bool,
    no_key: bool,
    threads: int,
) -> None:
    """Store a gallery's codes under another key.

    It needs no photos, and erases the old templates. Afterwards the old key no longer works.
    """
    from facebits_core.keys import Key

    if (new_key is not None) + new_password + no_key != 1:
        raise click.UsageError("Give one of --new-key, --new-password and --no-key.")
    with gallery_path.open(key, threads=threads) as gallery:
        new = Key.load(new_key) if new_key else None
        if new_password:
            new = passwords.new_key("FACEBITS_NEW_PASSWORD")
        if key and new and key.fingerprint == new.fingerprint:
            raise InputError(f"{gallery_path} has that key already. Make another with `new-key`.")
        with progress("Rewriting"):
            gallery.rotate_key(new)
        under = "with no key" if new is None else f"under the key {new.fingerprint}"
        print_line(f"{gallery_path} holds {count(len(gallery), 'face')} {under}.")
