"""Key files, passwords and rotation."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from facebits import Key
from facebits_core import keys


@pytest.fixture
def quick_passwords(monkeypatch):
    monkeypatch.setattr(keys, "_SCRYPT_COST", 2**4)


def test_a_gallery_goes_through_every_kind_of_key(facebits, people, monkeypatch, quick_passwords):
    answers = facebits("identify staff staff.npz --json").records
    shown = facebits("new-key first.key").output
    assert "exists" in facebits("new-key first.key", code=1).stderr
    shown += facebits("rotate-key staff --new-key first.key").output
    assert Key.load("first.key").secret.hex() not in shown
    assert facebits("identify staff staff.npz --json --key first.key").records == answers
    assert "needs its key" in facebits("rotate-key staff --no-key", code=1).stderr
    again = facebits("rotate-key staff --key first.key --new-key first.key", code=1)
    assert "has that key already" in again.stderr
    assert "has no password" in facebits("verify staff p0 staff.npz --password", code=1).stderr

    monkeypatch.setenv("FACEBITS_NEW_PASSWORD", "correct horse")
    facebits("rotate-key staff --key first.key --new-password")
    assert "from a password" in facebits("info staff").stdout
    assert "has the key" in facebits("search staff staff.npz --key first.key", code=1).stderr
    assert "FACEBITS_PASSWORD" in facebits("search staff staff.npz --password", code=2).stderr
    monkeypatch.setenv("FACEBITS_PASSWORD", "wrong horse")
    assert "not the password" in facebits("search staff staff.npz --password", code=1).stderr
    monkeypatch.setenv("FACEBITS_PASSWORD", "correct horse")
    assert facebits("identify staff staff.npz --json --password").records == answers
    assert not any(b"horse" in file.read_bytes() for file in Path("staff").rglob("*.*"))

    facebits("rotate-key staff --password --no-key")
    assert facebits("identify staff staff.npz --json").records == answers


def test_one_password_gives_two_galleries_different_keys(facebits, monkeypatch, quick_passwords):
    monkeypatch.setenv("FACEBITS_PASSWORD", "correct horse")
    fingerprints = set()
    for name in ("north", "south"):
        facebits(f"create {name} --password")
        fingerprints.add(facebits(f"info {name} --json").records[0]["key_fingerprint"])
    assert len(fingerprints - {None}) == 2


def test_a_mistyped_gallery_gets_no_new_password(facebits):
    assert "not a gallery" in facebits("search gone probe.npy --password", code=1).stderr


def test_a_typed_password_is_confirmed_and_not_shown(facebits, monkeypatch):
    monkeypatch.delenv("FACEBITS_PASSWORD", raising=False)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "facebits", "create", "staff", "--password"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,  # or it would ask on the terminal that runs the tests
    ) as process:
        os.close(terminal)
        shown = b""
        for awaited in (b"New password:", b"confirmation:", b"Created"):
            while awaited not in shown:
                shown += os.read(screen, 4096)
            if awaited.endswith(b":"):
                os.write(screen, b"correct horse\n")
    os.close(screen)
    assert (process.returncode, b"horse" in shown) == (0, False)
    [facts] = facebits("info staff --json").records
    key = Key.from_password("correct horse", facts["key_salt"])
    assert key.fingerprint == facts["key_fingerprint"]
