from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path

import click

from facebits.commands import options, protocols
from facebits.commands.extras import needing_train_extra
from facebits.commands.output import count, print_line, progress
from facebits_core.files import replacing

Paths = tuple[Path, Path]

_two_paths = partial(click.option, type=options.PATH, nargs=2, multiple=True)


@click.command()
@click.argument("training", type=options.PATH)
@click.argument("test", type=options.PATH)
@protocols.pairs
@protocols.groups
@click.option(
    "--aligned",
    type=click.Choice(["training", "test"]),
    multiple=True,
    help="A folder that holds aligned crops; may be repeated.",
)
@_two_paths(
    "--end-to-end",
    metavar="FILE TEST",
    help="An embedder of approach (a), and the test photos or its network's embeddings of them; "
    "may be repeated.",
)
@_two_paths(
    "--fine-tuned", metavar="FILE TEST", help="Likewise, of approach (b) with a fine-tuned network."
)
@_two_paths(
    "--baseline",
    metavar="TRAINING.npz TEST.npz",
    help="Both sets as embedded by a network that was trained on floats.",
    multiple=False,
)
@_two_paths(
    "--also",
    metavar="TRAINING.npz TEST.npz",
    help="Both sets as embedded by a further face model, for the classical schemes; repeatable.",
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    default=3,
    metavar="N",
    help="Auto-encoders to train and average at each length.",
)
@click.option(
    "--epochs", type=click.IntRange(min=1), metavar="N", help="Of each.  [default: as for train]"
)
@click.option(
    "--key-trials",
    type=click.IntRange(1, 10_000_000),
    default=250_000,
    metavar="N",
    help="Pairs of each kind for the analysis of keys.",
)
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE.md",
    callback=options.ending_in(".md"),
    help="Write the tables as Markdown too.",
)
@options.model
@options.alignment
@options.models
@options.threads
def papers(
    training: Path,
    test: Path,
    pairs: Path | None,
    groups: Path | None,
    aligned: tuple[str, ...],
    end_to_end: tuple[Paths, ...],
    fine_tuned: tuple[Paths, ...],
    baseline: Paths | None,
    also: tuple[Paths, ...],
    seeds: int,
    epochs: int | None,
    key_trials: int,
    out: Path | None,
    model: str | None,
    alignment: str | None,
    models: Path | None,
    threads: int,
) -> None:
    """Rebuild the two papers' tables, beside their printed figures.

    Auto-encoders and intervals are learnt from TRAINING and measured on TEST, which shows other
    people. Each is a folder with one folder of photos a person, or a .npz file with embeddings
    and subjects.
    """
    from facebits.commands.model_choice import ModelChoice
    from facebits.commands.paper_sets import Sets
    from facebits.commands.reading import Reading
    from facebits_trainer.evaluation.markdown import render_markdown
    from facebits_trainer.evaluation.papers.bench import Coded
    from facebits_trainer.evaluation.papers.drozdowski import drozdowski_tables
    from facebits_trainer.evaluation.papers.hmani import Hmani
    from facebits_trainer.evaluation.papers.printed import LENGTHS

    with needing_train_extra("facebits evaluate measures embedders without it."):
        from facebits_trainer.evaluation.papers.auto_encoders import train_auto_encoder

    reading = Reading()
    sets = Sets(protocols.ProtocolFiles(pairs, groups, reading), aligned, models, threads, reading)
    with replacing(out) if out else nullcontext() as file:
        extractors = [sets.extractor(training, test, ModelChoice(model, alignment, models))]
        extractors += [sets.extractor(*paths, listed=False) for paths in also]
        floats = sets.extractor(*baseline) if baseline else None
        networks = [[sets.coded(*paths) for paths in kind] for kind in (fine_tuned, end_to_end)]
        pretrained, auto_encoders = extractors[0], []
        with progress("Training auto-encoders", len(LENGTHS) * seeds) as advance:
            for bits, seed in product(LENGTHS, range(seeds)):
                binariser = train_auto_encoder(pretrained.training, bits, seed, epochs, threads)
                auto_encoders.append(Coded(pretrained.bench, binariser))
                advance(1)
        with progress("Measuring"):
            hmani = Hmani(pretrained, auto_encoders, networks[0], networks[1], floats)
            named = [(each.name, each) for each in extractors]
            named += [("baseline", floats)] if floats else []
            tables = hmani.tables(key_trials) + drozdowski_tables(named)
        if file:
            file.write(render_markdown(tables))
    print_line(
        f"The auto-encoders' figures are means over {count(seeds, 'seed')}. An empty cell was not "
        'measured, and a "-" means that the set is too small to tell.'
    )
    protocols.print_tables(tables)
    reading.finish()
