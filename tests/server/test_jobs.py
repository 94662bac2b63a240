"""What the jobs engine promises. A job is held up by holding its gallery's lock."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest

from facebits import Client, Gallery, Key
from facebits_core import errors
from facebits_indexer.store.folder import Folder
from facebits_server import administration
from facebits_server.jobs import engine, records, runner
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.serving import FREE_PORT, numbered, random_codes, serve_command
from tests.tenancy import add_tenant, all_bytes, eventually

IDS = [f"hidden-{number}" for number in range(6)]
CODES = random_codes(3).repeat(2, axis=0)


def filled(client, name="people", key=None, ids=IDS):
    gallery = client.create_gallery(name, key=key)
    gallery.add(ids, codes=CODES)
    return gallery


def held_up(path):
    return Folder(path).locked()


def reaches(job, state):
    eventually(lambda: job.status().state == state)


def child_of(process):
    def children():
        found = psutil.Process(process).children()
        return [child for child in found if "as_child" in "".join(child.cmdline())]

    eventually(children)
    return children()[0]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_server_takes_its_child_along_and_the_job_waits_for_its_key(root):
    key, faces = Key.generate(), runner.SMALL + 1
    with Gallery.create(root / "people", key=key, bits=128) as gallery:
        gallery.add(numbered(faces), codes=random_codes(faces, 128))
    with held_up(root / "people"), serve_command(root) as (process, address):
        with Client(address) as client:
            job_id = client.gallery("people", key).start_check().id
        child = child_of(process.pid)
        eventually(lambda: child.nice() > psutil.Process(process.pid).nice() or os.nice(0) == 19)
        on_show = all_bytes(root) + "".join([*child.cmdline(), *child.environ().values()]).encode()
        assert key.secret not in on_show
        assert key.secret.hex().encode() not in on_show
        process.kill()
        eventually(lambda: has_ended(child))

    with Server(root, FREE_PORT) as server, Client(server.address) as client:
        job = client.job(job_id)
        assert job.status().state == "waiting_for_key"
        with pytest.raises(errors.WrongKeyError):
            job.resume(Key.generate())
        assert job.resume(None).state == "waiting_for_key"
        job.resume(key)
        assert job.result() == faces
        assert job.status().progress.stage


def test_a_child_that_is_cancelled_interrupted_or_killed(root, client, monkeypatch):
    monkeypatch.setattr(runner, "SMALL", 0)
    people = filled(client)
    with held_up(root / "people"):
        job = people.start_cluster()
        child = child_of(os.getpid())
        assert job.cancel().state == "cancelled"
        assert has_ended(child)
        with pytest.raises(errors.StateError, match="cancelled"):
            job.result()

        job = people.start_cluster()
        (child := child_of(os.getpid())).send_signal(signal.SIGTERM)
        eventually(lambda: not child.is_running())
        child_of(os.getpid()).kill()  # the second try
        with pytest.raises(errors.FacebitsError, match="process failed"):
            job.result()
    assert people.clusters().ids == []


def test_a_childs_refusal_reaches_the_caller_as_it_is(client, monkeypatch):
    monkeypatch.setattr(runner, "SMALL", -1)
    with pytest.raises(errors.StateError, match='"empty" is empty'):
        client.create_gallery("empty").build_index("ivf")


def test_jobs_and_results_outlast_a_restart_and_a_key_file_needs_no_caller(root, tmp_path):
    Key.generate().save(tmp_path / "key")
    token = add_tenant(root, "acme", tmp_path / "key")
    with Server(root, FREE_PORT) as server, Client(server.address, token=token) as client:
        people = filled(client)
        done = people.start_cluster()
        groups = done.result()
        server.jobs.close()
        queued = people.start_cluster()
    with Server(root, FREE_PORT) as server:
        eventually(lambda: len([*root.rglob("*.result")]) == 2)
        with Client(server.address, token=token) as client:
            assert [job.id for job in client.jobs()] == [done.id, queued.id]
            for job in done, queued:
                again = client.job(job.id).result()
                assert (again.ids, again.rescored) == (IDS, True)
                assert np.array_equal(again.labels, groups.labels)


def test_a_job_that_keeps_killing_the_server_is_given_up_and_a_bad_record_is_skipped(root):
    with Server(root, FREE_PORT) as server, Client(server.address) as client:
        filled(client).start_check().wait()
    [(job, place)] = records.load_all(root)
    records.save(replace(job, state="running", finished=None, crashes=2), place)
    place.with_name("other.json").write_text("{")
    with Server(root, FREE_PORT) as server, Client(server.address) as client:
        [status] = client.jobs()
    assert (status.state, status.error[:23]) == ("failed", "The server died 3 times")


@pytest.mark.parametrize("purged", ["people", "other"])
def test_a_purge_of_either_gallery_by_anyone_erases_the_results(root, client, purged):
    people, other = filled(client), filled(client, "other", ids=[f"{id_}b" for id_ in IDS])
    overlap, own = people.start_duplicates(other), client.gallery(purged).start_cluster()
    assert overlap.result()
    assert any(b"hidden" in path.read_bytes() for path in root.rglob(f"*{own.wait().id}.result"))
    with Gallery.open(root / purged) as gallery:
        gallery.remove(gallery.ids())
        gallery.purge()
    for job in overlap, own:
        with pytest.raises(errors.StateError, match="erased"):
            job.result()
    left = [*root.rglob("*.result"), *root.rglob("jobs/*")]
    assert len(left) == 3
    assert not any(b"hidden" in path.read_bytes() for path in left)


def test_a_purge_during_a_job_makes_it_start_over(root, client, monkeypatch):
    people, cluster, runs = filled(client), Gallery.cluster, []

    def cluster_then_purge(gallery, **options):
        runs.append(cluster(gallery, **options))
        if len(runs) == 1:
            people.remove(IDS[0])
            people.purge()
        return runs[-1]

    monkeypatch.setattr(Gallery, "cluster", cluster_then_purge)
    assert people.start_cluster().result().ids == IDS[1:]
    assert IDS[0].encode() not in all_bytes(root)


def test_a_key_that_changes_under_a_queued_job_is_waited_for(root, client):
    old, new = Key.generate(), Key.generate()
    people, ahead = filled(client, key=old), filled(client, "ahead")
    with held_up(root / "ahead"):
        ahead.start_check()
        job = client.job(people.start_cluster().id)
        people.rotate_key(new)
    reaches(job, "waiting_for_key")
    job.resume(new)
    assert job.result().rescored


def test_waiting_for_a_job_ends_if_the_caller_lacks_its_key_too(root, tmp_path, monkeypatch):
    Key.generate().save(tmp_path / "key")
    token, resumed, resume = add_tenant(root, "acme", tmp_path / "key"), [], engine.Jobs.resume

    def counted(*given):
        resumed.append(1)
        assert len(resumed) == 1
        return resume(*given)

    monkeypatch.setattr(engine.Jobs, "resume", counted)
    with Server(root, FREE_PORT) as server, Client(server.address, token=token) as client:
        people, ahead = filled(client), filled(client, "ahead")
        with held_up(root / "acme/ahead"):
            ahead.start_check()
            job = people.start_cluster()
            client.gallery("people").rotate_key(own := Key.generate())
        with pytest.raises(errors.WrongKeyError, match="Resume the job"):
            job.wait()
        resumed.clear()
        job.resume(own)
        assert job.result().rescored


def test_damaged_results_are_refused(root, client):
    job = filled(client).start_cluster()
    job.wait()
    [path] = root.rglob("*.result")
    whole = path.read_bytes()
    for damaged in b"", whole[:3], whole[:-1], whole.replace(b"hidden-1", b"hidden-2"):
        path.write_bytes(damaged)
        with pytest.raises(errors.StorageError, match="damaged"):
            job.result()


def test_jobs_go_with_their_gallery_however_it_goes(root, client):
    for delete in client.delete_gallery, lambda name: shutil.rmtree(root / name):
        job = filled(client).start_cluster()
        job.wait()
        delete("people")
        client.create_gallery("people")
        with pytest.raises(errors.NotFoundError):
            job.status()
        assert client.jobs() == []
        assert b"hidden" not in all_bytes(root)
        client.delete_gallery("people")


def test_removing_a_tenant_stops_its_job(root, monkeypatch):
    monkeypatch.setattr(runner, "SMALL", 0)
    token = add_tenant(root, "acme")
    with Server(root, FREE_PORT) as server, Client(server.address, token=token) as client:
        people = filled(client)
        with ThreadPoolExecutor() as beside, held_up(root / "acme/people"):
            people.start_cluster()
            child = child_of(os.getpid())
            removal = beside.submit(administration.remove_tenant, root, "acme")
            eventually(lambda: has_ended(child))
        removal.result()
    assert not (root / "acme").exists()


def test_jobs_are_limited_in_number_and_expire(root, monkeypatch):
    monkeypatch.setattr(engine, "MAX_UNFINISHED", 3)
    monkeypatch.setattr(engine, "MAX_FINISHED", 2)
    with (
        Server(root, FREE_PORT, Settings(keep_jobs=1000)) as server,
        Client(server.address, retry_seconds=0) as client,
    ):
        people = filled(client)
        with held_up(root / "people"):
            jobs = [people.start_check() for _ in range(3)]
            with pytest.raises(errors.BusyError, match="3 jobs"):
                people.start_check()
            assert jobs[2].cancel().state == "cancelled"
        assert jobs[1].result() == len(IDS)
        assert [job.id for job in client.jobs()] == [jobs[0].id, jobs[1].id]

        later = time.time() + 1001
        monkeypatch.setattr(time, "time", lambda: later)
        server.jobs.tidy()
        assert [*root.rglob("*.result"), *root.rglob("jobs/*")] == []


def test_tenants_take_turns_and_a_small_job_passes_a_large_one(root, monkeypatch):
    tokens = [add_tenant(root, name) for name in ("acme", "rival")]
    with (
        Server(root, FREE_PORT) as server,
        Client(server.address, token=tokens[0]) as acme,
        Client(server.address, token=tokens[1]) as rival,
    ):
        first, second, theirs = filled(acme), filled(acme, "second"), filled(rival)
        with held_up(root / "acme/people"):
            reaches(first.start_check(), "running")
            mine, other = second.start_check(), theirs.start_check()
        assert other.wait().started <= mine.wait().started
        assert other.status().finished <= mine.status().started

        monkeypatch.setattr(runner, "SMALL", 0)
        with held_up(root / "acme/people"):
            reaches(large := first.start_check(), "running")
            assert rival.create_gallery("empty").check() == 0
            large.cancel()
