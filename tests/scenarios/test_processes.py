"""Enrolment and rotation among real processes."""

import gc
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pytest

from facebits import DuplicateError, Embedder, Gallery, Key
from facebits_core.errors import WrongKeyError
from facebits_indexer import survey
from tests.serving import numbered, random_codes

OLD_KEY, NEW_KEY = Key(b"o" * 32), Key(b"n" * 32)

RIVAL = """
import sys, facebits
gallery = facebits.Gallery.open(sys.argv[1])
print(flush=True)
for line in sys.stdin:
    name, code = line.split()
    try:
        gallery.enrol(name, codes=memoryview(bytes.fromhex(code)))
        print("enrolled", flush=True)
    except facebits.DuplicateError as error:
        print(error.conflicts[0].match.subject, flush=True)
"""

# Rotates copy n in a child that is killed just before its nth step on the file system, until one
# gets through. Forking spares each child its imports.
KILLED_AT_EVERY_STEP = """
import itertools, os, shutil, signal, sys
from facebits import Gallery, Key
original, old, new = sys.argv[1], Key(b"o" * 32), Key(b"n" * 32)
Gallery.open(shutil.copytree(original, f"{original}.warm"), old).rotate_key(new)
for last in itertools.count():
    copy = shutil.copytree(original, f"{original}-{last}")
    if not os.fork():
        gallery, steps = Gallery.open(copy, old), itertools.count()
        def step(event, _):
            if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"):
                if next(steps) == last:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(step)
        gallery.rotate_key(new)
        os._exit(0)
    if (status := os.wait()[1]) != signal.SIGKILL:
        sys.exit(bool(status))
"""


def test_of_two_processes_that_enrol_one_face_exactly_one_succeeds(tmp_path):
    command = [sys.executable, "-c", RIVAL, tmp_path / "people"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        Gallery.create(tmp_path / "people") as gallery,
        subprocess.Popen(command, **pipes) as rival,
    ):
        rival.stdout.readline()
        for turn, code in enumerate(random_codes(30)):
            print(f"theirs-{turn}", code.tobytes().hex(), file=rival.stdin, flush=True)
            try:
                gallery.enrol(f"mine-{turn}", codes=code)
                mine = "enrolled"
            except DuplicateError as error:
                mine = error.conflicts[0].match.subject
            outcome = mine, rival.stdout.readline().strip()
            assert outcome in [("enrolled", f"mine-{turn}"), (f"theirs-{turn}", "enrolled")]
        assert len(gallery) == 30


def test_an_enrolment_leaves_its_survey_for_the_next_to_open_the_gallery(tmp_path, monkeypatch):
    surveys, take, codes = [], survey._take, random_codes(202)
    monkeypatch.setattr(survey, "_WORTH_KEEPING", 0)
    monkeypatch.setattr(survey, "_take", lambda *args: surveys.append(1) or take(*args))
    with Gallery.create(tmp_path / "people") as gallery:
        gallery.add(numbered(200), codes=codes[:200])
    for row in (200, 201):
        with Gallery.open(tmp_path / "people") as gallery:
            gallery.enrol(str(row), codes=codes[row])
        gc.collect()  # nothing of the gallery stays in memory
    assert len(surveys) == 1


def test_a_rotation_killed_at_any_step_leaves_one_key_and_nothing_under_the_other(tmp_path):
    ids, codes = numbered(300), random_codes(300, 256)
    with Gallery.create(tmp_path / "people", Embedder.default(256), OLD_KEY) as gallery:
        gallery.add([*ids, "gone"], codes=np.concatenate([codes, ~codes[:1]]))
        if find_spec("faiss"):
            gallery.build_index("ivf", recall=0.5)
        gallery.remove("gone")
    subprocess.run([sys.executable, "-c", KILLED_AT_EVERY_STEP, tmp_path / "people"], check=True)

    outcomes = set()
    for copy in tmp_path.glob("people-*"):
        key, other = OLD_KEY, NEW_KEY
        with suppress(WrongKeyError), Gallery.open(copy, NEW_KEY):
            key, other = NEW_KEY, OLD_KEY
        with pytest.raises(WrongKeyError):
            Gallery.open(copy, other)
        with Gallery.open(copy, key) as gallery:
            assert gallery.ids() == ids
            np.testing.assert_array_equal(gallery.codes(ids), codes)
        files = b"".join(file.read_bytes() for file in copy.rglob("*") if file.is_file())
        assert key.protect(codes[0]).tobytes() in files
        traces = [*other.protect(codes[::30]), *other.protect(~codes[:1]), *codes[::30]]
        assert not any(bytes(trace) in files for trace in [*traces, key.secret, other.secret])
        outcomes.add(key)
    assert outcomes == {OLD_KEY, NEW_KEY}
