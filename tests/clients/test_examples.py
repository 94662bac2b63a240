"""The Node example, and the examples in the docs, against a real server."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from facebits import Client
from facebits_proto import pb
from facebits_server.handlers import GalleryService
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.photos import collins, hopper, mirrored, write_folder
from tests.serving import FREE_PORT
from tests.tenancy import add_tenant, certificates

TOP = Path(__file__).parents[2]
NODE = TOP / "clients" / "node"


def examples(page, language):
    text = (TOP / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def output_of(command, folder, **variables):
    """Without proxies, so that every call goes straight to the test's server."""
    environment = {name: v for name, v in os.environ.items() if "proxy" not in name.lower()}
    run = subprocess.run(
        command, cwd=folder, env=environment | variables, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture
def photos(tmp_path):
    named = {"ada.jpg": collins(), "grace.jpg": hopper(), "visitor.jpg": mirrored(collins())}
    return write_folder(tmp_path / "photos", named)


@pytest.fixture(params=["plain", "tls"])
def served(request, tmp_path):
    """Makes a server, and gives the variables that a client needs for it."""
    root, settings, variables = tmp_path / "root", Settings(), {}
    if request.param == "tls":
        files = certificates(tmp_path / "tls")
        settings = Settings(tls_cert=files.server, tls_key=files.server_key)
        variables = {"FACEBITS_TOKEN": add_tenant(root, "acme"), "FACEBITS_CA": str(files.ca)}
    return lambda models=None: Server(root, FREE_PORT, settings, models=models), variables


def test_the_node_example(served):
    if not shutil.which("node") or not (NODE / "node_modules").is_dir():
        pytest.skip("needs Node, and `npm ci` in clients/node")
    serve, variables = served
    with serve() as server:
        address = server.address.replace("127.0.0.1", "localhost")  # Node wants a name for TLS
        printed = output_of(["node", "example.js", address], NODE, **variables)
    assert printed == "Added 4 faces.\nThe probes show Grace and nobody.\nThere are 3 people.\n"


def test_the_grpcurl_examples(served, photos, models):
    path = os.pathsep.join([os.environ["PATH"], str(TOP / ".tools" / "bin")])
    if not shutil.which("grpcurl", path=path):
        pytest.skip("needs grpcurl, which .ci/run installs where there is micromamba")
    script = "".join(
        block for block in examples("grpc.md", "sh") if re.search("^call", block, re.M)
    )
    serve, variables = served
    if variables:
        [flags] = re.findall(r"put `(-cacert .*?)`", (TOP / "docs" / "grpc.md").read_text())
        script = script.replace("-plaintext", flags)
        shutil.copy(variables["FACEBITS_CA"], photos / "ca.pem")
    with serve(models) as server:
        script = script.replace("127.0.0.1:50051", server.address)
        printed = output_of(["bash", "-ec", script], photos, PATH=path, **variables)

    description, _, rest = printed.partition("\n{}\n")  # which is what CreateGallery answers
    assert all(f"rpc {method.name} " in description for method in pb.SERVICE.methods)
    added, identified, *watched, clustered, page = json.loads(f"[{rest}]".replace("}\n{", "},{"))
    assert added == {"added": "2"}
    assert identified["identification"]["subjects"] == ["Ada"]
    assert watched[-1]["job"]["state"] == "JOB_STATE_DONE"
    assert sorted(clustered["clusters"]["names"].values()) == ["Ada", "Grace"]
    assert page["ids"] == ["ada-1"]
    assert page["next_page_token"]


def test_the_python_examples(tmp_path, photos, models):
    first, job, awaiting = examples("clients.md", "python")
    script = first + "".join(f"    {line}\n" for line in job.splitlines()) + awaiting
    with Server(tmp_path / "root", FREE_PORT, models=models) as server:
        script = script.replace("127.0.0.1:50051", server.address)
        lines = output_of([sys.executable, "-c", script], photos).splitlines()
        with Client(server.address) as client:
            assert [job.state for job in client.jobs()] == ["done"]
    assert (lines[0], lines[-1]) == ("['Ada']", "[['Ada'], ['Ada']]")


def test_the_docs_give_each_methods_file_and_scope():
    listed = {}
    for line in re.findall(r"^\| `[a-z]+` \|.*", (TOP / "docs" / "grpc.md").read_text(), re.M):
        [file], *cells = (re.findall(r"`(\w+)`", cell) for cell in line.split("|")[1:-1])
        for scope, names in zip(["read", "write", "admin"], cells, strict=True):
            listed |= dict.fromkeys(names, (file, scope))
    assert listed == {
        method.name: (
            Path(method.input_type.file.name).stem,
            getattr(GalleryService, method.name).needs.scope,
        )
        for method in pb.SERVICE.methods
    }
