from __future__ import annotations

from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import count, print_line

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@click.option(
    "--embedder",
    "named",
    metavar="default|FILE",
    help="Name one, and the gallery also takes embeddings that record no model.",
)
@click.option("--bits", type=int, metavar="N", help="The code length.  [default: 1024]")
@options.key_of_new_gallery
def create(gallery_path: Place, named: str | None, bits: int | None, key: Key | None) -> None:
    """Make an empty gallery, as `enrol` needs."""
    from facebits_embedder.embedder import Embedder

    embedder = None
    if named == "default":
        embedder = Embedder.default() if bits is None else Embedder.default(bits)
    elif named is not None:
        embedder = Embedder.load(named)
        if bits not in (None, embedder.bits):
            raise click.UsageError(f"{named} makes {embedder.bits:,} bits. Leave out --bits.")
    with gallery_path.create(embedder, key, bits=bits) as gallery:
        print_line(f"Created {gallery_path}, for codes of {count(gallery.embedder.bits, 'bit')}.")
