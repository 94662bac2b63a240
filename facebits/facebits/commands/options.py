"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from facebits_core.keys import Key

# Whatever opens a path reports what is wrong with it, in the same words as to a Python caller.
PATH = click.Path(path_type=Path, readable=False)
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


def ending_in(suffix: str) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """Check an output's name, so that swapped arguments never overwrite a photo."""

    def check(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path is not None and path.suffix.lower() != suffix:
            raise click.BadParameter(f"{path} must end in {suffix}.")
        return path

    return check


def _threads_or_default(context: click.Context, option: click.Parameter, given: int | None) -> int:
    from facebits_core import limits

    return given or limits.THREADS


def _load_key(context: click.Context, option: click.Parameter, path: Path | None) -> "Key | None":
    from facebits_core.keys import Key

    return None if path is None else Key.load(path)


gallery = click.argument("gallery_path", metavar="GALLERY", type=PATH)

threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    callback=_threads_or_default,
    help="Threads to work on.  [default: FACEBITS_THREADS, else the usable cores]",
)

models = click.option(
    "--models",
    type=PATH,
    metavar="FOLDER",
    help="Where the face model files are.  [default: FACEBITS_MODELS, else the Hugging Face hub]",
)

key = click.option(
    "--key", type=PATH, metavar="FILE", callback=_load_key, help="The key of a keyed gallery."
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")

subjects = click.option(
    "--subjects",
    type=click.Choice(["folders"]),
    help="Name each photo's subject after the first folder of its path.",
)

faces = click.option(
    "--faces",
    type=click.Choice(["main", "all"]),
    help="Which faces a photo gives.  [default: main if it has a subject, else all]",
)
