from contextlib import nullcontext
from pathlib import Path

import click

from facebits.commands import options
from facebits.commands.output import count, print_table, say, write_csv
from facebits_core.errors import InputError
from facebits_core.files import replacing


@click.command()
@click.argument("source", type=options.PATH)
@click.argument("out", metavar="OUT.npz", type=options.PATH, callback=options.ending_in(".npz"))
@click.option(
    "--dropped",
    "listing",
    type=options.PATH,
    metavar="FILE.csv",
    callback=options.ending_in(".csv"),
    help="Write what went and why to a CSV file, in place of the table.",
)
@options.aligned
@options.model
@options.alignment
@options.models
@options.threads
def clean(
    source: Path,
    out: Path,
    listing: Path | None,
    aligned: bool,
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
) -> None:
    """Drop the wrongly labelled faces of a training set.

    SOURCE is a folder with one folder of photos a person, or a file with embeddings and
    subjects; it stays as it is. Each label keeps its largest cluster, if that has three faces.
    Then run train on OUT, or on the photos with --only OUT.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.reading import Reading
    from facebits_trainer import cleaning
    from facebits_trainer.labelled import read_labelled

    if out.exists() and source.exists() and out.samefile(source):
        raise click.UsageError("OUT is SOURCE, whose dropped faces would be lost. Name a new file.")
    reading, choice = Reading(), ModelChoice(model, alignment, models)
    with replacing(listing) if listing else nullcontext() as sheet, replacing(out) as file:
        faces = read_labelled(
            source,
            choice.load,
            threads,
            aligned=aligned,
            watch=reading.batches,
            array_source=choice.array_source,
        )
        rows, dropped = cleaning.clean(faces)
        if not rows.any():
            raise InputError(
                f"Nothing of {source} would be left: no label has three faces that look alike."
            )
        kept = faces.take(rows)
        kept.write(file)
        if sheet:
            write_csv(sheet, cleaning.Dropped._fields, dropped)
    if dropped and not listing:
        print_table(["Face", "Subject", "Why it went"], dropped)
    labels, left = (len(set(each.subjects.tolist())) for each in (faces, kept))
    say(
        f"Wrote {out}: {count(len(kept.ids), 'face')} in {count(left, 'label')}. "
        f"Dropped {count(len(dropped), 'face')} and {count(labels - left, 'label')}."
    )
    reading.finish()
