"""Regenerate the Python stubs from the schema: `python proto/generate.py [FOLDER]`."""

import sys
import sysconfig
import tempfile
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PROTO = Path(__file__).resolve().parent
SCRIPTS = Path(sysconfig.get_path("scripts"))
SERVICE = "facebits/v1/gallery.proto"


def generate(folder: Path) -> int:
    topics = sorted(str(path.relative_to(PROTO)) for path in PROTO.glob("facebits/v1/*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        messages = f"--python_out={scratch}", f"--mypy_out=quiet:{scratch}", *topics
        service = f"--grpc_python_out={scratch}", f"--mypy_grpc_out=quiet,only_sync:{scratch}"
        if status := _protoc(*messages) or _protoc(*service, SERVICE):
            return status
        # protoc puts them in `facebits`, which is the package of the public names.
        for stub in Path(scratch).glob("facebits/v1/*"):
            text = stub.read_text().replace("from facebits.v1 import", "from facebits_proto import")
            text = text.replace("DESCRIPTOR, 'facebits.v1.", "DESCRIPTOR, 'facebits_proto.")
            (folder / stub.name).write_text(text)
    return 0


def _protoc(*arguments: str) -> int:
    return protoc.main(
        [
            "protoc",
            f"--proto_path={PROTO}",
            f"--proto_path={files('grpc_tools') / '_proto'}",
            f"--plugin={SCRIPTS / 'protoc-gen-mypy'}",
            f"--plugin={SCRIPTS / 'protoc-gen-mypy_grpc'}",
            *arguments,
        ]
    )


if __name__ == "__main__":
    sys.exit(generate(Path(sys.argv[1]) if sys.argv[1:] else PROTO / "facebits_proto"))
