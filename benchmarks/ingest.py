"""Bulk indexing of codes and embeddings, beside a plain script on LMDB and FAISS.

    python benchmarks/ingest.py [--faces N] [--formats npz,csv] [--ids sorted|random] [--embeddings]

Each run is a process of its own. "Python" is the time from the file, or from arrays in memory, to
a first search's answer, with all libraries loaded. "Command" is the whole `facebits index` process
against the whole script's. The script has no binariser, so it is left out with --embeddings.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

FORMATS = ("memory", "npz", "npy", "faiss", "parquet", "csv", "jsonl")
COLUMNS = 128  # bytes of a code, and floats of an embedding
ID = "face-{:08}"
DIFFERENT_ROWS = 100_000  # of a text file


def write_file(path: Path, faces: int, sorted_ids: bool, embeddings: bool) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    numbers = np.arange(faces) if sorted_ids else random.permutation(faces)
    ids = list(map(ID.format, numbers.tolist()))
    name = "embedding" if embeddings else "code"
    if embeddings:
        values = random.standard_normal((faces, COLUMNS), np.float32)
    else:
        values = np.frombuffer(random.bytes(faces * COLUMNS), np.uint8).reshape(faces, COLUMNS)
    if path.suffix in (".npz", ".memory"):
        with path.open("wb") as file:
            np.savez(file, ids=ids, **{f"{name}s": values})
    elif path.suffix in (".npy", ".faiss"):
        pq.write_table(pa.table({"id": ids}), f"{path}.parquet")
        (np.save if path.suffix == ".npy" else write_faiss)(path, values)
    elif path.suffix == ".parquet" and embeddings:
        cells = pa.FixedSizeListArray.from_arrays(values.ravel(), COLUMNS)
        pq.write_table(pa.table({"id": ids, name: cells}), path, use_dictionary=False)
    elif path.suffix == ".parquet":
        cells = pa.Array.from_buffers(pa.binary(COLUMNS), faces, [None, pa.py_buffer(values)])
        pq.write_table(pa.table({"id": ids, name: cells}), path)
    else:
        write_text(path, ids, name, values)


def write_faiss(path: Path, codes: np.ndarray) -> None:
    import faiss

    index = faiss.IndexBinaryFlat(8 * COLUMNS)
    index.add(codes)
    faiss.write_index_binary(index, str(path))


def write_text(path: Path, ids: list[str], name: str, values: np.ndarray) -> None:
    """Printing floats is slow, so the first rows' values are used again and again."""
    if name == "code":
        texts, headings = [f'"{code.tobytes().hex()}"' for code in values[:DIFFERENT_ROWS]], [name]
    else:
        texts = [",".join(map(str, row)) for row in values[: DIFFERENT_ROWS // 50]]
        headings = [f"e{column}" for column in range(COLUMNS)]
    with path.open("w") as file:
        if path.suffix == ".csv":
            print("id", *headings, sep=",", file=file)
            form = "%s,%s\n"
        else:
            form = f'{{"id": "%s", "{name}": {"%s" if name == "code" else "[%s]"}}}\n'
        file.writelines(form % (id_, texts[row % len(texts)]) for row, id_ in enumerate(ids))


def load_plainly(path: Path) -> tuple[list[str], np.ndarray]:
    """With the usual library for the format."""
    if path.suffix in (".npz", ".memory"):
        with np.load(path) as arrays:
            return arrays["ids"].tolist(), arrays["codes" if "codes" in arrays else "embeddings"]
    if path.suffix == ".jsonl":
        with path.open() as file:
            rows = [json.loads(line) for line in file]
        ids, codes = [row["id"] for row in rows], [bytes.fromhex(row["code"]) for row in rows]
        return ids, np.frombuffer(b"".join(codes), np.uint8).reshape(-1, COLUMNS)

    import faiss
    import pyarrow.csv
    import pyarrow.parquet as pq

    if path.suffix == ".csv":
        table = pyarrow.csv.read_csv(path)
        codes = b"".join(map(bytes.fromhex, table["code"].to_pylist()))
    elif path.suffix == ".parquet":
        table = pq.ParquetFile(path).read()
        codes = table["code"].combine_chunks().buffers()[1]
    else:
        table = pq.ParquetFile(f"{path}.parquet").read()
        is_array = path.suffix == ".npy"
        codes = np.load(path) if is_array else faiss.read_index_binary(str(path)).reconstruct_n()
    return table["id"].to_pylist(), np.frombuffer(codes, np.uint8).reshape(-1, COLUMNS)


def script(path: Path, folder: Path) -> Callable[[], None]:
    import faiss
    import lmdb

    loaded = load_plainly(path) if path.suffix == ".memory" else None

    def run() -> None:
        ids, codes = loaded or load_plainly(path)
        with lmdb.open(str(folder), map_size=1 << 36) as env, env.begin(write=True) as txn:
            values = codes.view(f"V{COLUMNS}").ravel().tolist()
            txn.cursor().putmulti(zip(map(str.encode, ids), values, strict=True))
        index = faiss.IndexBinaryFlat(8 * COLUMNS)
        index.add(codes)
        index.search(codes[:1], 1)

    return run


def ours(path: Path, folder: Path) -> Callable[[], None]:
    import facebits

    loaded = load_plainly(path) if path.suffix == ".memory" else None

    def run() -> None:
        with facebits.Gallery.create(folder, facebits.Embedder.default()) as gallery:
            if loaded is None:
                facebits.index(path, gallery)
            else:
                form = "codes" if loaded[1].dtype == np.uint8 else "embeddings"
                gallery.add(loaded[0], **{form: loaded[1]})
            gallery.search(codes=np.zeros(COLUMNS, np.uint8), k=1)

    return run


def child(who: str, folder: Path, *paths: Path) -> None:
    """The last file is timed. A small one before it loads the libraries."""
    for number, path in enumerate(paths):
        run = {"script": script, "ours": ours}[who](path, folder / str(number))
        start = time.perf_counter()
        run()
    print(time.perf_counter() - start)


def spawn(*arguments: object) -> tuple[float, str, float]:
    """Seconds, output and peak memory in MB."""
    os.sync()
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE
    ) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, output, usage.ru_maxrss / 1000


def measure(scratch: Path, suffix: str, options: argparse.Namespace) -> dict[str, str]:
    made, kind = scratch / "made", "embeddings" if options.embeddings else "codes"
    small, large = (scratch / f"{n}-{options.ids}-{kind}.{suffix}" for n in (5000, options.faces))
    for path, faces in (small, 5000), (large, options.faces):
        if not path.exists():
            flags = ["--ids", options.ids, *["--embeddings"] * options.embeddings]
            spawn(__file__, "--write", path, "--faces", faces, *flags)
    content = options.faces * (COLUMNS + len(ID.format(0)))

    def best(*arguments: object, inside: bool = False) -> tuple[float, float]:
        runs = []
        for _ in range(options.repeats):
            shutil.rmtree(made, ignore_errors=True)
            made.mkdir()
            seconds, output, peak = spawn(*arguments)
            runs.append((float(output) if inside else seconds, peak))
        return min(runs)

    def compared(seconds: float, *paths: Path) -> str:
        if options.embeddings or options.alone:
            return f"{seconds:.2f} s"
        plain, _ = best(__file__, "--child", "script", made, *paths, inside=len(paths) == 2)
        return f"{seconds:.2f} s, {plain / seconds:.1f}x ({plain:.2f} s)"

    seconds, peak = best(__file__, "--child", "ours", made, small, large, inside=True)
    disk = sum(file.stat().st_blocks * 512 for file in (made / "1").rglob("*"))
    row = {"Source": suffix, "Python": compared(seconds, small, large)}
    row |= {"Peak": f"{peak:,.0f} MB", "Disk": f"{disk / content:.2f}x"}
    if suffix == "memory":
        return row | dict.fromkeys(["Command", "Its peak", "Again"], "")
    command = "-m", "facebits", "index", large, made / "gallery", "--embedder", "default"
    seconds, peak = best(*command)
    again = "" if options.embeddings else f"{spawn(*command)[0]:.2f} s"
    row |= {"Command": compared(seconds, large), "Its peak": f"{peak:,.0f} MB"}
    return row | {"Again": again}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--faces", type=int, default=1_000_000)
    parser.add_argument("--formats", default=",".join(FORMATS))
    parser.add_argument("--ids", choices=["sorted", "random"], default="sorted")
    parser.add_argument("--embeddings", action="store_true")
    parser.add_argument("--alone", action="store_true", help="leave the script out")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="where to work, and keep the input files")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(options.child[0], *map(Path, options.child[1:]))
    if options.write:
        sorted_ids = options.ids == "sorted"
        return write_file(options.write, options.faces, sorted_ids, options.embeddings)
    formats = [f for f in options.formats.split(",") if not (options.embeddings and f == "faiss")]
    for number, suffix in enumerate(formats):
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(options.scratch or Path(scratch), suffix, options)
        for cells in [row, ["---"] * len(row)] * (number == 0) + [row.values()]:
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
