"""Arguments and options that several commands share."""

import os
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from facebits.commands import passwords, servers
from facebits_core import devices, ray_address
from facebits_core.errors import ExistsError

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


def protect_embedder(out: Path, replace: bool) -> None:
    if out.exists() and not replace:
        raise ExistsError(
            f"{out} exists, and codes that it made need it. Add --replace if none do."
        )


def _threads_or_default(context: click.Context, option: click.Parameter, given: int | None) -> int:
    from facebits_core import limits

    return given or limits.THREADS


def exported(variable: str) -> Callable[[click.Context, click.Parameter, str | None], None]:
    """Hand an option on as its variable, to whatever the command opens and to its children."""

    def export(context: click.Context, option: click.Parameter, value: str | None) -> None:
        if value is not None:
            before = os.environ.get(variable, "")
            context.call_on_close(partial(os.environ.update, {variable: before}))
            os.environ[variable] = value

    return export


def key(command: Callable[..., None], *, may_create: bool = False) -> Callable[..., None]:
    """--key and --password, which a command that has a `gallery` gets as one `key`."""

    @click.option("--key", "key_file", type=PATH, metavar="FILE", help="A keyed gallery's key.")
    @click.option(
        "--password",
        is_flag=True,
        help="Make the key from a password: FACEBITS_PASSWORD, or else asked for.",
    )
    @wraps(command)
    def with_key(key_file: Path | None, password: bool, **given: Any) -> None:
        from facebits_core.keys import Key

        if password and key_file:
            raise click.UsageError("Give --key or --password, not both.")
        if password:
            command(key=passwords.key_of(given["gallery_path"], may_create), **given)
        else:
            command(key=Key.load(key_file) if key_file else None, **given)

    return with_key


key_of_new_gallery = partial(key, may_create=True)


class _PlaceType(click.Path):
    def convert(self, value: Any, *_: Any) -> Any:
        return servers.as_place(value)


PLACE = _PlaceType()  # a gallery's folder, or HOST:PORT/NAME


def gallery(command: Callable[..., None]) -> Callable[..., None]:
    """GALLERY, which the command gets as a `Place` to open."""
    argument = click.argument("gallery_path", metavar="GALLERY", type=PLACE)
    return argument(servers.connection_options(command))


threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    callback=_threads_or_default,
    help="Threads to work on.  [default: FACEBITS_THREADS, else the usable cores]",
)

device = click.option(
    "--device",
    type=click.Choice(devices.DEVICES),
    expose_value=False,
    callback=exported(devices.VARIABLE),
    help="auto takes a GPU where there is one and it pays.  [default: FACEBITS_DEVICE, else auto]",
)

ray = click.option(
    "--ray",
    metavar="ADDRESS",
    expose_value=False,
    callback=exported(ray_address.VARIABLE),
    help="Work on the Ray cluster with this head: HOST:PORT, or auto.  "
    "[default: FACEBITS_RAY, else none]",
)

models = click.option(
    "--models",
    type=PATH,
    metavar="FOLDER",
    help="Where the face model files are.  [default: FACEBITS_MODELS, else the Hugging Face hub]",
)

model = click.option(
    "--model",
    metavar="NAME",
    help="The face model: sface, dlib, an ONNX file, or hf://OWNER/REPOSITORY/FILE.onnx.  "
    "[default: the embedder's, else sface]",
)

aligned = click.option("--aligned", is_flag=True, help="The photos are aligned crops already.")

replace = click.option("--replace", is_flag=True, help="Overwrite OUT if it exists.")

alignment = click.option(
    "--alignment",
    type=click.Choice(["arcface", "dlib"]),
    help="How faces are cut out for an ONNX file.  [default: arcface]",
)

index_kind = click.argument("kind", type=click.Choice(["ivf", "hnsw"]))

recall = click.option(
    "--recall",
    type=SHARE,
    metavar="SHARE",
    default=0.99,
    help="The share of an exact search's matches to keep.",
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
