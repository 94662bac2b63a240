from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_line, say, watched

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@click.argument("out", type=options.PATH)
@click.option("--plain", is_flag=True, help="Take a keyed gallery's codes out from under its key.")
@options.replace
@options.key
def export(gallery_path: Place, out: Path, plain: bool, replace: bool, key: Key | None) -> None:
    """Write a gallery's faces to a file.

    OUT ends in .parquet, .csv, .jsonl, .npz, .npy or .faiss. The embedder is written beside it, and
    for the last two also a table of ids, subjects and metadata. Indexing OUT gives the faces back.
    """
    from facebits_indexer.exchange import exporting

    with gallery_path.open(key) as gallery, watched() as listener:
        faces = exporting.export(gallery, out, plain=plain, replace=replace, progress=listener)
        fingerprint = gallery.info().key_fingerprint
    beside = " and ".join(path.name for path in exporting.files_beside(out))
    print_line(f"Wrote {count(faces, 'face')} to {out}, with {beside} beside it.")
    if fingerprint and not plain:
        say(f"Note: the codes are under the key {fingerprint}. --plain takes them out.")
