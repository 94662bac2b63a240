import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from facebits_core.errors import UnavailableError
from facebits_embedder.model_files import SFACE, YUNET, find_model_files

FIND_YUNET = "from facebits_embedder.model_files import *; find_model_files([YUNET], None)"


def test_a_missing_file_names_both_files_and_the_option(tmp_path):
    with pytest.raises(UnavailableError) as raised:
        find_model_files([YUNET, SFACE], tmp_path)
    for words in (YUNET.name, SFACE.name, str(tmp_path), "--models", "FACEBITS_MODELS"):
        assert words in str(raised.value)


@pytest.mark.parametrize("name", list(YUNET.hashes))
def test_a_file_of_either_name_is_checked(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UnavailableError, match="SHA-256 differs"):
        find_model_files([YUNET], tmp_path)


@pytest.fixture
def hub(tmp_path):
    """A stand-in for the hub on loopback, which serves the files put in its folder."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(self.headers)
            file = server.folder / self.path.rpartition("/")[2]
            self.body = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if self.body else 403)
            self.send_header("Content-Length", len(self.body))
            self.send_header("ETag", '"1"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)

    def download(script=FIND_YUNET):
        settings = {
            "PATH": os.environ["PATH"],
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_TOKEN": "the-users-own",
        }
        command = [sys.executable, "-c", script]
        return subprocess.run(command, env=settings, capture_output=True, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests, server.download = tmp_path, [], download
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_hub_is_asked_once_and_anonymously(hub, models):
    shutil.copy(models / YUNET.name, hub.folder)
    assert hub.download().returncode == 0
    assert hub.requests
    assert not any("Authorization" in headers for headers in hub.requests)
    hub.requests.clear()
    assert hub.download().returncode == 0
    assert not hub.requests


def test_a_network_is_fetched_by_its_hub_name(hub):
    (hub.folder / "face.onnx").write_text("the weights")
    fetch = "from facebits_embedder.onnx_files import *; print(fetch_network('hf://a/b/onnx/{}'))"
    assert "the weights" in hub.download(fetch.format("face.onnx")).stdout
    assert "give its path" in hub.download(fetch.format("other.onnx")).stderr


def test_a_refusal_by_the_hub_says_what_to_do(hub):
    message = hub.download().stderr.splitlines()[-1]
    for words in ("could not be downloaded", YUNET.name, "--models"):
        assert words in message
