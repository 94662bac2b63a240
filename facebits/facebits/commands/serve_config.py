"""Letting a variable or a TOML file stand in for each option of a command."""

import tomllib
from pathlib import Path

import click

from facebits.commands import options
from facebits_core.errors import InputError


def configurable(command: click.Command) -> click.Command:
    """An option beats its variable, which beats the file."""
    config = click.Option(
        ["--config"],
        type=options.PATH,
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=_read_defaults,
        help='A TOML file of these options, such as listen = "127.0.0.1:50051".',
    )
    command.params.append(config)
    for parameter in command.params:
        parameter.envvar = f"FACEBITS_{str(parameter.name).upper()}"
    return command


def _read_defaults(context: click.Context, config: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    known = {option.name: option for option in context.command.params if option is not config}
    context.default_map = {}
    for spelled, value in given.items():
        name = spelled.replace("-", "_")
        if name not in known:  # a misspelt client-ca would leave the server more open than meant
            names = ", ".join(str(name).replace("_", "-") for name in known)
            raise InputError(f"{path}: there is no setting {spelled!r}. There are {names}.")
        if not isinstance(value, str | int | float):
            raise InputError(f"{path}: {spelled} must be a string, a number, true or false.")
        if value == "":
            raise InputError(f"{path}: {spelled} is empty. Give it a value, or leave it out.")
        is_path = known[name].type is options.PATH
        context.default_map[name] = str(path.parent / str(value) if is_path else value)
