"""How long a contact sheet of 10,000 clusters takes to write, to open and to scroll.

    python -m benchmarks.contact_sheet PHOTO_FOLDER [--clusters 10000] [--faces 3]

The faces are synthetic, and each is said to be the middle of another photo of the folder.
"""

import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import click
import numpy as np

from facebits import Embedder, Gallery
from facebits_core.results import Box, Origin
from tests.browser import opened
from tests.people import Crowd

# Milliseconds until a frame is drawn with a crop in it.
FIRST_CROP = """(function wait() {
  if (document.images[0]?.complete) requestAnimationFrame(() => (window.shown = performance.now()));
  else requestAnimationFrame(wait);
})()"""
# The milliseconds of each frame, while scrolling that many pixels a frame.
SCROLL = """async (step) => {
  const frame = () => new Promise(requestAnimationFrame), times = [];
  scrollTo(0, 0);
  for (let n = 0, last = await frame(); n < 100; n++) {
    scrollBy(0, step || document.body.scrollHeight / 100);
    const now = await frame();
    times.push(now - last);
    last = now;
  }
  return times;
}"""
SEARCH = """(text) => {
  const start = performance.now(), box = document.getElementById("search");
  box.value = text;
  box.dispatchEvent(new Event("input"));
  return performance.now() - start;
}"""


def origins_in(photos: Path, scratch: Path):
    """The folder under ever new names, so that no photo is decoded for two faces at once."""
    paths = [str(path.relative_to(photos)) for path in sorted(photos.rglob("*.jpg"))]
    for number in count():
        (alias := scratch / f"photos-{number}").symlink_to(photos.absolute())
        yield from (Origin(str(alias), path, Box(78, 68, 94, 120)) for path in paths)


@click.command()
@click.argument("photos", type=click.Path(exists=True, path_type=Path))
@click.option("--clusters", default=10_000)
@click.option("--faces", default=3, help="Of each cluster.")
def main(photos: Path, clusters: int, faces: int) -> None:
    owners = np.arange(clusters * faces) // faces
    with tempfile.TemporaryDirectory() as scratch:
        path, sheet = Path(scratch, "gallery"), Path(scratch, "sheet.html")
        with Gallery.create(path, Embedder.default()) as gallery:
            gallery.add(
                [f"face {n}" for n in range(len(owners))],
                embeddings=Crowd().photos(owners),
                origins=list(islice(origins_in(photos, Path(scratch)), len(owners))),
            )
            gallery.cluster()
        start = time.perf_counter()
        command = ["-m", "facebits", "cluster", path, "--new-only", "--report", sheet]
        subprocess.run([sys.executable, *command], check=True)
        print(
            f"Written in {time.perf_counter() - start:.1f} s, {sheet.stat().st_size / 1e6:.0f} MB"
        )

        (blank := Path(scratch, "blank.html")).touch()
        with opened(blank) as (page, _):
            page.add_init_script(FIRST_CROP)
            page.goto(sheet.as_uri())
            page.wait_for_function("() => window.shown")
            loaded = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventEnd")
            print(f"First faces after {page.evaluate('shown'):.0f} ms, all after {loaded:.0f} ms")
            for how, step in (("Scrolling", 60), ("Dragging the scroll bar", 0)):
                median, slow = np.percentile(page.evaluate(SCROLL, step), [50, 95])
                print(f"{how}: {median:.0f} ms a frame, 95% within {slow:.0f} ms")
            times = [page.evaluate(SEARCH, text) for text in ("f", "face 12", "face 1234")]
            print("Searching:", ", ".join(f"{each:.0f}" for each in times), "ms")


if __name__ == "__main__":
    main()
