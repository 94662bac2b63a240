from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from facebits.commands import options
from facebits.commands.output import Exit, count, print_json, print_line, say, watched

if TYPE_CHECKING:
    from facebits_core.keys import Key
    from facebits_indexer.places import Place


@click.command()
@options.gallery
@click.option("--embedder", "named", metavar="default|FILE", help="The embedder to change to.")
@click.option("--fit", is_flag=True, help="Fit an embedder on the gallery's own faces.")
@click.option("--bits", type=int, metavar="N", help="The new code length.  [default: as it is]")
@click.option(
    "--drop-missing", is_flag=True, help="Remove the faces that cannot be taken from their photos."
)
@options.key
@options.model
@options.alignment
@options.models
@options.device
@options.threads
@options.as_json
def reembed(
    gallery_path: Place,
    named: str | None,
    fit: bool,
    bits: int | None,
    drop_missing: bool,
    key: Key | None,
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
    as_json: bool,
) -> None:
    """Give a gallery of photos another face model, embedder or length.

    Every code is made anew from its photo. Ids, subjects, metadata, clusters and the key stay, and
    the gallery can be searched and written to meanwhile.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits_embedder.embedder import Embedder
    from facebits_indexer.gallery import Gallery
    from facebits_indexer.ingest import reembedding

    if named and (fit or model):
        raise click.UsageError("--embedder takes the place of --fit and --model.")
    with Gallery.open(gallery_path, key, models=models, threads=threads) as gallery:
        embedder = None
        if named == "default":
            embedder = Embedder.default(gallery.embedder.bits if bits is None else bits)
        elif named is not None:
            embedder = Embedder.load(named)
        face_model = ModelChoice(model, alignment, models).load() if model or alignment else None
        try:
            with watched() as listener:
                done = reembedding.reembed(
                    gallery,
                    embedder,
                    model=face_model,
                    bits=bits,
                    fit=fit,
                    drop_missing=drop_missing,
                    progress=listener,
                )
        except reembedding.MissingFacesError as error:
            for id_, reason, _ in error.faces if len(error.faces) < len(gallery) else ():
                say(f"Missing {id_}: {reason}")
            raise
        now = gallery.embedder
    for id_, reason, _ in done.dropped:
        say(f"Dropped {id_}: {reason}")
    if as_json:
        counts = {"faces": done.faces, "dropped": len(done.dropped)}
        print_json([{**counts, "model": now.model, "bits": now.bits}])
    else:
        print_line(
            f"Re-embedded {count(done.faces, 'face')} with {now.model}, in {now.bits:,} bits."
        )
    if done.dropped:
        click.get_current_context().exit(Exit.PARTLY_DONE)
