"""`facebits tenants`, and the settings of `facebits serve`."""

import json

import pytest
from click.testing import CliRunner

from facebits import Gallery, Key
from facebits.cli import main
from facebits.commands.serve import serve
from facebits_server.registry import digest_of, read_registry
from tests.serving import random_codes


def run(*words, code=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_a_backup_from_before_a_new_key_is_pointed_out_and_brought_under_it(tmp_path):
    root, old, new = tmp_path / "root", tmp_path / "old.key", tmp_path / "new.key"
    people, backup = root / "acme/people", tmp_path / "people.backup"
    for file in old, new:
        Key.generate().save(file)
    run("tenants", "add", root, "acme", "--key-file", old)
    with Gallery.create(people, key=Key.load(old)) as gallery:
        gallery.backup(backup)
    assert not run("tenants", "set-key", root, "acme", new).stderr
    run("restore", backup, people, "--replace")
    assert "does not have: people." in run("tenants", "set-key", root, "acme", new).stderr
    run("rotate-key", people, "--key", old, "--new-key", new)
    assert not run("tenants", "set-key", root, "acme", new).stderr


def test_a_tenants_life(tmp_path):
    root = tmp_path / "root"
    first = run("tenants", "add", root, "acme", "--max-faces", 1000, "--rate", 2.5).stdout.strip()
    kiosk = run("tenants", "token", root, "acme", "--label", "kiosk").stdout.strip()
    with Gallery.create(root / "acme/people") as gallery:
        gallery.add(["a", "b"], codes=random_codes(2))
    assert "2 of 1,000" in run("tenants", "list", root).stdout
    run("tenants", "set", root, "acme", "--max-faces", "unlimited", "--max-disk-mb", 5)
    Key.generate().save(tmp_path / "acme.key")
    assert "rotated: 1" in run("tenants", "set-key", root, "acme", tmp_path / "acme.key").stdout

    shown = json.loads(run("tenants", "show", root, "acme", "--json").stdout)
    assert list(shown["quotas"].values()) == [None, None, 5_000_000, 2.5]
    assert [(token["scope"], token["label"]) for token in shown["tokens"]] == [
        ("admin", "first"),
        ("read", "kiosk"),
    ]
    table = run("tenants", "show", root, "acme").stdout
    assert shown["tokens"][1]["id"] in table
    assert kiosk not in table
    run("tenants", "revoke", root, "acme", shown["tokens"][1]["id"])
    assert [token.digest for token in read_registry(root).tenant("acme").tokens] == [
        digest_of(first)
    ]

    assert "--yes" in run("tenants", "remove", root, "acme", code=1).stderr
    assert (root / "acme/people").exists()
    run("tenants", "remove", root, "acme", "--yes")
    assert not (root / "acme").exists()
    assert run("tenants", "list", root, "--json").stdout == ""


def test_mistakes_change_nothing(tmp_path):
    Gallery.create(tmp_path / "people").close()
    for words, reason in [
        (["add", tmp_path, "people"], "not an empty folder"),
        (["add", tmp_path, "../up"], "cannot name a tenant"),
        (["add", tmp_path, "acme", "--max-faces", "-1"], "0 or more"),
        (["add", tmp_path, "acme", "--rate", "nan"], "0 or more"),
        (["add", tmp_path / "people", "acme"], "is a gallery"),
        (["token", tmp_path, "acme"], "has no tenants"),
        (["monitor-token", tmp_path], "has no tenants"),
    ]:
        assert reason in run("tenants", *words, code=1).stderr
    assert read_registry(tmp_path) is None
    assert "people" in run("tenants", "add", tmp_path, "acme").stderr
    for words, reason in [
        (["add", tmp_path, "acme"], "exists"),
        (["remove", tmp_path, "people", "--yes"], "no tenant 'people'"),
        (["revoke", tmp_path, "acme", ""], "no such token"),
    ]:
        assert reason in run("tenants", *words, code=1).stderr
    assert (tmp_path / "people").exists()


def test_an_option_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "serve.toml"
    config.write_text(
        '\ufeffroot = "data"\ndrain = 1\npurge-within = 1\nopen_galleries = 1\naudit = false\n'
    )
    monkeypatch.setenv("FACEBITS_DRAIN", "2")
    monkeypatch.setenv("FACEBITS_PURGE_WITHIN", "2")
    monkeypatch.setenv("FACEBITS_BEHIND_PROXY", "false")
    given = serve.make_context("serve", ["--config", str(config), "--drain", "3"]).params
    assert [given[name] for name in ("drain", "purge_within", "open_galleries")] == [3, 2, 1]
    assert (given["root"], given["audit"], given["behind_proxy"]) == (
        tmp_path / "data",
        False,
        False,
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('client_cA = "ca.pem"', "no setting 'client_cA'"),
        ('client-ca = ""', "is empty"),
        ("listen: here", "not TOML"),
        ("[drain]", "must be a string, a number"),
        ("purge-within = 0", "above 0"),
    ],
)
def test_a_wrong_settings_file_is_refused(tmp_path, text, reason):
    (tmp_path / "serve.toml").write_text(text)
    words = ["serve", tmp_path, "--listen", "127.0.0.1:0", "--config", tmp_path / "serve.toml"]
    assert reason in run(*words, code=1).stderr
