"""Regenerate the Python stubs from the schema: `python proto/generate.py [FOLDER]`."""

import sys
import sysconfig
from pathlib import Path

from grpc_tools import protoc

PROTO = Path(__file__).resolve().parent
SCRIPTS = Path(sysconfig.get_path("scripts"))


def generate(folder: Path) -> int:
    schemas = sorted((PROTO / "facebits" / "v1").glob("*.proto"))
    return protoc.main(
        [
            "protoc",
            # Mapped, or the stubs would land in `facebits`, the package of the public names.
            f"--proto_path=facebits_proto={PROTO / 'facebits' / 'v1'}",
            f"--plugin={SCRIPTS / 'protoc-gen-mypy'}",
            f"--plugin={SCRIPTS / 'protoc-gen-mypy_grpc'}",
            f"--python_out={folder}",
            f"--grpc_python_out={folder}",
            f"--mypy_out=quiet:{folder}",
            f"--mypy_grpc_out=quiet,only_sync:{folder}",
            *(f"facebits_proto/{schema.name}" for schema in schemas),
        ]
    )


if __name__ == "__main__":
    sys.exit(generate(Path(sys.argv[1]) if sys.argv[1:] else PROTO))
