"""`facebits index` beside OpenCV's own YuNet and SFace loop, run in one process a core.

    python benchmarks/photos.py small LFW_FOLDER [--photos N]
    python benchmarks/photos.py large LFW_FOLDER [--photos N] [--faces main|all]
    python benchmarks/photos.py specks LFW_FOLDER
    python benchmarks/photos.py accuracy LFW_FOLDER [--save FILE.npz]

LFW_FOLDER holds images/, and for `accuracy` pairs.txt and sface_reference.npz.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path
from subprocess import PIPE, STDOUT

import click
import cv2
import numpy as np

from facebits import Gallery
from facebits_core import limits
from facebits_embedder import model_files
from facebits_embedder.face_models import embed_photos, load_face_model
from facebits_embedder.onnx_graph import read_graph
from facebits_trainer.evaluation import metrics, protocol_files, protocols

PHONE = (4032, 3024)
LFW_FACE = 105  # pixels, of a photo's 250
LFW = click.argument("lfw", type=click.Path(exists=True, file_okay=False, path_type=Path))


def sample(lfw: Path, count: int) -> list[Path]:
    photos = sorted(lfw.glob("images/*/*.jpg"))
    return [photos[row] for row in np.random.default_rng(0).permutation(len(photos))[:count]]


def phone_photo(people: list[tuple[Path, int]], seed: int) -> bytes:
    """A grainy JPEG of 12 megapixels: photos side by side, each scaled to a size of face."""
    random = np.random.default_rng(seed)
    scene = distribution("scikit-image").locate_file("skimage/data/rocket.jpg")
    pixels = cv2.resize(cv2.imread(str(scene)), PHONE)
    for place, (photo, face) in enumerate(people):
        side = 250 * face // LFW_FACE
        how = cv2.INTER_AREA if side < 250 else cv2.INTER_CUBIC
        left = PHONE[0] * (2 * place + 1) // (2 * len(people)) - side // 2
        top = (PHONE[1] - side) // 2 + random.integers(-100, 100)
        pixels[top : top + side, left : left + side] = cv2.resize(
            cv2.imread(str(photo)), (side, side), interpolation=how
        )
    grain = np.tile(random.normal(0, 4, (PHONE[1] // 8, PHONE[0], 1)).astype(np.int8), (8, 1, 3))
    pixels = cv2.add(pixels, grain, dtype=cv2.CV_8U)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def run_side_by_side(commands: list[list[object]]) -> float:
    start = time.perf_counter()
    children = [
        subprocess.Popen(
            [sys.executable, *map(str, command)], stdout=PIPE, stderr=STDOUT, text=True
        )
        for command in commands
    ]
    for child in children:
        messages = child.communicate()[0]
        if child.returncode not in (0, 3):  # 3: a photo was skipped
            raise click.ClickException(messages)
    return time.perf_counter() - start


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def time_facebits(photos: Path, faces: str) -> tuple[float, int]:
    with scratch_folder() as folder:
        command = ["-m", "facebits", "index", photos, folder / "gallery", "--faces", faces]
        seconds = run_side_by_side([command])
        with Gallery.open(folder / "gallery") as gallery:
            return seconds, len(gallery)


def time_opencv(photos: Path, faces: str, side: int) -> tuple[float, int]:
    models = os.environ.get("FACEBITS_MODELS")
    yunet, sface = model_files.find_model_files(
        [model_files.YUNET, model_files.SFACE], Path(models) if models else None
    )
    loop, cores = Path(__file__).with_name("opencv_loop.py"), limits.THREADS
    with scratch_folder() as folder:
        # OpenCV cannot run the published file, which lists its weights as inputs.
        (folder / "sface.onnx").write_bytes(read_graph(sface.read_bytes()).content)
        shared = [loop, yunet, folder / "sface.onnx", photos, faces, side, cores]
        seconds = run_side_by_side([[*shared, n, folder / f"{n}.npy"] for n in range(cores)])
        return seconds, sum(len(np.load(file)) for file in folder.glob("*.npy"))


def race(contents: list[bytes], faces: str, sides: list[int]) -> None:
    """Whole processes are timed. Starting is what they take for one photo a core."""
    with scratch_folder() as few, scratch_folder() as many:
        for number, content in enumerate(contents):
            for folder in (few, many) if number < limits.THREADS else (many,):
                (folder / f"{number:05}.jpg").write_bytes(content)
        os.sync()  # or the first commits would wait for these files
        time_facebits(few, faces)  # compiles the kernels
        runners = {"facebits index": lambda photos: time_facebits(photos, faces)}
        for side in sides:
            name = f"OpenCV, detecting at {side:,} pixels" if side else "OpenCV"
            runners[name] = lambda photos, side=side: time_opencv(photos, faces, side)

        size = np.mean([len(content) for content in contents]) / 1e6
        print(f"{len(contents):,} photos of {size:.2f} MB, {faces} faces, {limits.THREADS} cores\n")
        print("| | Faces | Seconds | Starting | Photos/s once started | facebits is faster by |")
        print("|---|--:|--:|--:|--:|--:|")
        ours = None
        for name, run in runners.items():
            starting, (seconds, found) = min(run(few)[0], run(few)[0]), run(many)
            rate = (len(contents) - limits.THREADS) / (seconds - starting)
            ours = ours or (rate, seconds)
            ratios = f"{ours[0] / rate:.2f}x, or {seconds / ours[1]:.2f}x with starting"
            print(
                f"| {name} | {found:,} | {seconds:.2f} | {starting:.2f} | {rate:.1f} | {ratios} |"
            )


@click.group()
def main() -> None:
    pass


@main.command()
@LFW
@click.option("--photos", default=2000)
def small(lfw: Path, photos: int) -> None:
    """LFW's own photos, of 250 x 250 pixels."""
    race([photo.read_bytes() for photo in sample(lfw, photos)], "main", [0])


@main.command()
@LFW
@click.option("--photos", default=24)
@click.option("--faces", type=click.Choice(["main", "all"]), default="all")
def large(lfw: Path, photos: int, faces: str) -> None:
    """In turn a portrait, a couple, and groups of three and five."""
    people = iter(sample(lfw, 5 * photos))
    kinds = [[900], [500, 500], [300] * 3, [150] * 5]
    contents = [
        phone_photo([(next(people), face) for face in kinds[n % len(kinds)]], n)
        for n in range(photos)
    ]
    race(contents, faces, [0, 1280])


@main.command()
@LFW
def specks(lfw: Path) -> None:
    """How small a face may be in 12 megapixels, and how like its own LFW photo it stays."""
    model, people = load_face_model(), sample(lfw, 40)
    known = model.embed(people)
    print("| A face's pixels | Found, of 40 | Mean cosine |\n|--:|--:|--:|")
    for face in (28, 36, 48, 64, 96, 192):
        groups = [phone_photo([(one, face) for one in people[n::5]], n) for n in range(5)]
        found = embed_photos(model, groups, limits.THREADS, all_faces=True)
        embeddings = np.concatenate([each.embeddings for each in found])
        cosines = (known @ embeddings.T).max(axis=1, initial=0)
        right = cosines[cosines > 0.45]
        print(f"| {face} | {len(right)} | {right.sum() / max(1, len(right)):.3f} |", flush=True)


@main.command()
@LFW
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path))
def accuracy(lfw: Path, save: Path | None) -> None:
    """A photo that facebits turns away matches nobody."""
    reference = np.load(lfw / "sface_reference.npz")
    ids, subjects = reference["ids"], reference["subjects"]
    theirs = reference["embeddings"].astype(np.float32)
    ours, model = np.zeros_like(theirs), load_face_model()
    photos = (lfw / "images" / name for name in ids)
    for row, faces in enumerate(embed_photos(model, photos, limits.THREADS, all_faces=False)):
        ours[row] = faces.embeddings.sum(axis=0)
    kept = ours.any(axis=1)
    if save:
        np.savez(
            save, ids=ids[kept], subjects=subjects[kept], embeddings=ours[kept], model=model.name
        )
    cosines = (ours * theirs).sum(axis=1)[kept]
    print(f"Turned away: {(~kept).sum()}. Another face was taken: {(cosines < 0.5).sum()}.")
    print(
        "Cosine to OpenCV's: median {:.4f}, 1% under {:.4f}".format(
            *np.percentile(cosines, [50, 1])
        )
    )

    pairs, _ = protocol_files.locate_pairs(protocol_files.read_pairs(lfw / "pairs.txt"), ids)
    split = protocols.open_set(ids, subjects)
    print(
        "\n| Gallery | Probes | Pair accuracy | Rank-1 | FNIR at FPIR 1% |\n|---|---|--:|--:|--:|"
    )
    sides = {"OpenCV": theirs, "facebits": ours}
    for stored, probing in (("OpenCV",) * 2, ("facebits",) * 2, ("OpenCV", "facebits")):
        gallery, probes = sides[stored], sides[probing]
        scores = (gallery[pairs.stored] * probes[pairs.probes]).sum(axis=1)
        mated = metrics.searches_of(probes[split.mated] @ gallery[split.gallery].T, split.own)
        strangers = (probes[split.strangers] @ gallery[split.gallery].T).max(axis=1)
        shares = (
            metrics.fold_accuracy(scores, pairs.mated, pairs.folds).mean,
            metrics.rank_one(mated),
            metrics.fnir_at_fpir(mated, strangers, 0.01),
        )
        print(f"| {stored} | {probing} | {' | '.join(f'{share:.2%}' for share in shares)} |")


if __name__ == "__main__":
    main()
