import subprocess
import sys
from pathlib import Path

PROTO = Path(__file__).parents[2] / "proto"


def test_the_committed_stubs_are_what_the_schema_generates(tmp_path):
    subprocess.run([sys.executable, PROTO / "generate.py", tmp_path], check=True)
    generated = {path.name: path.read_text() for path in tmp_path.iterdir()}
    committed = {path.name: path.read_text() for path in (PROTO / "facebits_proto").glob("*_pb2*")}
    assert committed == generated, "Run `./run dev python proto/generate.py`."
