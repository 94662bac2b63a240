"""The `facebits` command: its subcommands, and what becomes of their errors."""

import io
import os
import sys
from typing import Any

import click

from facebits.commands.backups import backup, check, restore
from facebits.commands.clean import clean
from facebits.commands.cluster import cluster
from facebits.commands.clusters import clusters
from facebits.commands.create import create
from facebits.commands.demo import demo
from facebits.commands.duplicates import duplicates
from facebits.commands.embed import embed
from facebits.commands.enrol import enrol
from facebits.commands.evaluate import evaluate
from facebits.commands.export import export
from facebits.commands.fit import fit
from facebits.commands.galleries import galleries
from facebits.commands.housekeeping import build_index, purge, remove
from facebits.commands.identify import identify
from facebits.commands.index import index
from facebits.commands.info import info
from facebits.commands.jobs import jobs
from facebits.commands.keys import new_key, rotate_key
from facebits.commands.output import Exit, printable, say
from facebits.commands.papers import papers
from facebits.commands.reembed import reembed
from facebits.commands.search import search
from facebits.commands.serve import serve
from facebits.commands.subjects import subjects
from facebits.commands.tenants import tenants
from facebits.commands.train import train
from facebits.commands.verify import verify
from facebits_core.errors import FacebitsError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a name outside the locale's script
        try:
            return super().invoke(context)
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            say("Interrupted.")
            context.exit(Exit.INTERRUPTED)
        except BrokenPipeError:
            _drop_pending_output()
            context.exit(Exit.PIPE_CLOSED)
        except FacebitsError as error:
            say(f"Error: {error}")
        except MemoryError:
            say("Error: out of memory.")
        except OSError as error:
            _drop_pending_output()
            place = f"{error.filename}: " if error.filename else ""
            say(f"Error: {place}{error.strerror or error}.")
        context.exit(Exit.FAILED)


def _drop_pending_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    "facebits",
    cls=_Commands,
    commands=[
        backup,
        build_index,
        check,
        clean,
        cluster,
        clusters,
        create,
        demo,
        duplicates,
        embed,
        enrol,
        evaluate,
        export,
        fit,
        galleries,
        identify,
        index,
        info,
        jobs,
        new_key,
        papers,
        purge,
        reembed,
        remove,
        restore,
        rotate_key,
        search,
        serve,
        subjects,
        tenants,
        train,
        verify,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Exit codes: 0 done, 1 failed, 2 wrong usage, 3 done except for the items listed, "
    "4 no match (verify) or a duplicate (enrol).",
)
@click.version_option(package_name="facebits")
def main() -> None:
    """Face search and clustering on short binary codes."""
