from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facebits.commands import options, passwords, servers
from facebits.commands.output import Exit, print_json, print_line, print_table, watched

if TYPE_CHECKING:
    from facebits_client.client import Client
    from facebits_client.gallery import RemoteGallery
    from facebits_client.jobs import JobStatus
    from facebits_core.keys import Key
    from facebits_indexer.places import Place

_job = click.argument("job_id", metavar="JOB")


@click.group()
def jobs() -> None:
    """Start, follow and stop long work on a server, at HOST:PORT."""


@jobs.group()
def start() -> None:
    """Start a job on HOST:PORT/NAME, and print its id."""


@start.command("cluster")
@options.gallery
@click.option("--looseness", type=click.FloatRange(-1, 1), default=0.0, help="As for `cluster`.")
@click.option("--new-only", is_flag=True, help="Only place the faces that are in no cluster yet.")
@options.key
def start_cluster(gallery_path: Place, looseness: float, new_only: bool, key: Key | None) -> None:
    """Group the faces by person, and store the clusters."""
    print_line(_open(gallery_path, key).start_cluster(looseness=looseness, new_only=new_only).id)


@start.command("duplicates")
@options.gallery
@options.key
def start_duplicates(gallery_path: Place, key: Key | None) -> None:
    """Find photos and people that are there twice."""
    print_line(_open(gallery_path, key).start_duplicates().id)


@start.command("build-index")
@options.gallery
@options.index_kind
@options.recall
@options.key
def start_build_index(gallery_path: Place, kind: str, recall: float, key: Key | None) -> None:
    """Build an approximate index."""
    print_line(_open(gallery_path, key).start_build_index(kind, recall=recall).id)


@start.command("check")
@options.gallery
def start_check(gallery_path: Place) -> None:
    """Read all of the gallery, and fail if it is damaged."""
    print_line(_open(gallery_path, None).start_check().id)


@jobs.command("list")
@servers.server
@options.as_json
def list_jobs(client: Client, as_json: bool) -> None:
    """List the jobs, the oldest first."""
    _print(client.jobs(), as_json)


@jobs.command()
@servers.server
@_job
@options.as_json
def wait(client: Client, job_id: str, as_json: bool) -> None:
    """Show a job's progress until it ends.

    The exit code is 0 only if it is done. Ctrl-C leaves it running.
    """
    with watched() as listener:
        status = client.job(job_id).wait(progress=listener)
    _print([status], as_json)
    if status.state != "done":
        click.get_current_context().exit(Exit.FAILED)


@jobs.command()
@servers.server
@_job
def result(client: Client, job_id: str) -> None:
    """Wait for a job, and print its result as one JSON object a line."""
    with watched() as listener:
        found = client.job(job_id).result(progress=listener)
    print_json(_records(found))


@jobs.command()
@servers.server
@_job
@options.as_json
def cancel(client: Client, job_id: str, as_json: bool) -> None:
    """Stop a job. One that has finished stays done."""
    _print([client.job(job_id).cancel()], as_json)


@jobs.command()
@servers.server
@_job
@click.option("--key", "key_file", type=options.PATH, metavar="FILE", help="Its gallery's key.")
@click.option("--password", is_flag=True, help="Make that key from a password.")
@click.option("--other-key", type=options.PATH, metavar="FILE", help="Its second gallery's key.")
@options.as_json
def resume(
    client: Client,
    job_id: str,
    key_file: Path | None,
    password: bool,
    other_key: Path | None,
    as_json: bool,
) -> None:
    """Hand a job the key that a restart made the server forget."""
    from facebits.commands.served import ServedPlace
    from facebits_core.keys import Key

    if (password and key_file) or not (password or key_file or other_key):
        raise click.UsageError("Give --key or --password.")
    job = client.job(job_id)
    key, other = (Key.load(file) if file else None for file in (key_file, other_key))
    if password:
        key = passwords.key_of(ServedPlace(client.address, job.status().galleries[0]), False)
    _print([job.resume(key, other)], as_json)


@jobs.command()
@servers.server
@_job
def delete(client: Client, job_id: str) -> None:
    """Stop a job, and erase it and its result."""
    client.job(job_id).delete()
    print_line(f"Deleted job {job_id}.")


def _open(place: Place, key: Key | None) -> RemoteGallery:
    served = servers.on_server(place)
    return served.client.gallery(served.name, key)


def _print(statuses: list[JobStatus], as_json: bool) -> None:
    if as_json:
        print_json(map(_record, statuses))
        return
    rows = [
        (job.id, job.kind, ", ".join(job.galleries), job.state, _time(job), _remark(job))
        for job in statuses
    ]
    print_table(["Job", "Kind", "Gallery", "State", "Created", "Remark"], rows)


def _record(job: JobStatus) -> dict[str, Any]:
    fields = asdict(job) | {"progress": job.progress._asdict()}
    return {name: v.isoformat() if isinstance(v, datetime) else v for name, v in fields.items()}


def _time(job: JobStatus) -> str:
    return f"{job.created.astimezone():%Y-%m-%d %H:%M:%S}" if job.created else ""


def _remark(job: JobStatus) -> str:
    stage, done, total = job.progress
    if job.state != "running":
        return job.error or ""
    return f"{stage}: {done:,} of {total:,}" if total else stage


def _records(found: Any) -> Iterator[object]:
    from facebits_core.results import Clusters

    if isinstance(found, Clusters):
        for id_, label in zip(found.ids, found.labels.tolist(), strict=True):
            yield {"id": id_, "cluster": label, "name": found.names.get(label)}
    elif isinstance(found, list):
        yield from (duplicate._asdict() for duplicate in found)
    else:
        yield {"faces": found} if isinstance(found, int) else asdict(found)
