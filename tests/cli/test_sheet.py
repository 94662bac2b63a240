import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from facebits import Embedder, Gallery
from facebits.sheets import page as sheet_page
from facebits_core import limits
from facebits_core.results import Box, Origin
from tests.albums import album, photo
from tests.browser import opened
from tests.people import Crowd
from tests.photos import collins, hopper, mirrored, write_folder

HOSTILE = '</script><!--<img src=x onerror="alert(1)">{{ 7*7 }}\u202e&amp;'


def crops_in(path):
    pieces = re.findall(r'type="text/plain">(.*?)</script>', Path(path).read_text())
    return [Image.open(io.BytesIO(base64.b64decode(crop))) for crop in " ".join(pieces).split()]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    blank = tmp_path_factory.mktemp("page") / "blank.html"
    blank.touch()
    with opened(blank) as (page, events):
        page.on("pageerror", lambda error: events.append(str(error)))
        yield page, events


@pytest.fixture
def show(browser):
    """Opens a file, and afterwards checks that it asked for nothing and logged nothing."""
    page, events = browser
    events.clear()
    files = []

    def go(name):
        files.append(Path(name).absolute().as_uri())
        page.goto(files[-1])
        return page

    yield go
    assert [event for event in events if not event.startswith("data:")] == files


def test_doubtful_members_come_first_and_names_stay_text(facebits, show, monkeypatch):
    monkeypatch.setattr(sheet_page, "_CROPS_A_PIECE", 2)
    faces = [(0, HOSTILE, f"a{n}.png") for n in range(4)] + [(1, HOSTILE, "wrong.png")]
    faces += [(2, "Zoë_Ash", "z.png"), (2, None, "gone.png"), (2, None, None), (3, None, "x.png")]
    photo("photos/wrong.png", "blue")
    album("<b>g", faces)
    Path("photos/gone.png").unlink()
    assert "gone.png: cannot be read" in facebits("cluster <b>g --report g.html", code=3).stderr
    assert str(Path.cwd()) not in Path("g.html").read_text()

    page = show("g.html")
    assert page.title() == page.inner_text("h1") == "People in <b>g"
    assert page.locator("h2 bdi").all_text_contents() == [HOSTILE, "Zoë_Ash", "#2"]
    first = page.locator(".tile").first
    assert (first.get_attribute("title"), first.get_attribute("class")) == ("f4", "tile flagged")
    assert page.locator(".flagged").count() == 1
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [96] * 7
    red, _, blue = Image.open(io.BytesIO(first.screenshot())).getpixel((48, 48))[:3]
    assert (red < 30, blue > 220) == (True, True)

    page.click(".fault")
    assert "cannot be read" in page.inner_text("dialog")
    page.click("#close")
    page.fill("#search", "ZOE ash")
    assert page.locator("h2 bdi").all_text_contents() == ["Zoë_Ash"]
    page.fill("#search", "")
    page.check("#flagged")
    assert page.inner_text("#count") == "Showing 1 of 3"


def test_ten_thousand_clusters_draw_only_what_is_in_view(facebits, show):
    owners = np.append(np.arange(10_000), np.zeros(99, int))
    with Gallery.create("g", Embedder.default(128)) as gallery:
        ids, subjects = [f"f{n}" for n in range(len(owners))], [f"p{n:04}" for n in owners]
        gallery.add(ids, embeddings=Crowd().photos(owners), subjects=subjects)
    facebits("cluster g --keep-subjects --new-only --report g.html")
    page = show("g.html")
    assert page.inner_text("#count") == "Showing 10,000 of 10,000"
    page.click(".more")
    page.wait_for_selector("text=Show fewer")
    assert page.locator(".more").count() == 0
    page.select_option("#order", "title")
    page.keyboard.press("Escape")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.wait_for_selector("h2 >> text=p9999")
    assert page.locator(".tile").count() < 200
    page.fill("#search", "f10098")
    assert page.locator(".found").get_attribute("title") == "f10098"


def test_a_full_sheet_says_what_it_leaves_out(facebits, show, monkeypatch):
    album("g", [(0, None, None)] * 9 + [(n, None, None) for n in (1, 1, 2, 3)])
    monkeypatch.setattr(limits, "MAX_SHEET_FACES", 7)
    facebits("cluster g --report g.html")
    page = show("g.html")
    assert "room for 7 of the 13 faces" in page.inner_text("header")
    assert page.locator(".more").inner_text().split("\n")[0] == "+5"


def test_duplicates_stand_side_by_side(facebits, show):
    album("a", [(0, "Ann", "a.png"), (0, "Anne", "b.png"), (1, "Bob", "c.png")])
    facebits("duplicates a --report a.html")
    page = show("a.html")
    assert page.locator(".caption").all_text_contents() == ["Anne", "Ann"]
    assert page.locator("img").count() == 2


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_crop_is_of_the_upright_photo_and_has_no_tags(facebits, orientation):
    image = Image.new("RGB", (2400, 1600), "white")
    image.paste("blue", (1600, 200, 2200, 800))
    tags = Image.Exif()
    tags.update({0x0112: orientation, 0x010E: "at home"})
    (image if orientation == 1 else image.rotate(90, expand=True)).save("a.jpg", exif=tags)
    origin = Origin(str(Path.cwd()), "a.jpg", Box(1600, 200, 600, 600))
    with Gallery.create("g", Embedder.default()) as gallery:
        gallery.add("a", embeddings=Crowd().strangers(1), origins=origin)
    facebits("cluster g --report g.html")
    [crop] = crops_in("g.html")
    is_blue = np.asarray(crop)[..., 0] < 128
    assert is_blue[16:80, 16:80].all()
    assert is_blue.mean() == pytest.approx(1 / 1.35**2, abs=0.04)
    assert not crop.getexif()


def test_a_photo_that_changed_since_it_was_indexed_is_not_shown(facebits, models):
    write_folder(Path("photos"), {"a.jpg": collins(), "b.jpg": hopper(), "c.jpg": hopper()})
    facebits("index photos g --models", str(models))
    write_folder(Path("photos"), {"a.jpg": mirrored(hopper()), "b.jpg": hopper()})
    result = facebits("cluster g --report g.html --folders out", code=3)
    assert re.findall(r"(\w.jpg): it has changed", result.stderr) == ["a.jpg"]
    assert len(crops_in("g.html")) == len(list(Path("out").glob("*/*"))) == 2


def test_an_origin_yields_a_crop_of_a_photo_or_nothing(facebits):
    Path("secret.txt").write_text("swordfish")
    photo("a.png")
    here, box = str(Path.cwd()), Box(40, 20, 40, 40)
    origins = [
        Origin(here, "secret.txt", box),
        Origin(here, ".", box),
        Origin(here, "a\0.png", box),
        Origin("", "a.png", box),
        Origin(here, "./a.png", Box(500, 500, 40, 40)),
        Origin(here, "././a.png", Box(10, 10, -5, 0)),
        Origin(here, "./././a.png", Box(0, 0, 10**400, 1)),
        Origin(here, "a.png", box),
    ]
    with Gallery.create("g", Embedder.default()) as gallery:
        gallery.add(list("abcdefgh"), embeddings=Crowd().strangers(8), origins=origins)
    assert facebits("cluster g --report g.html", code=3).stderr.count("Skipped") == 7
    assert len(crops_in("g.html")) == 1
    assert "swordfish" not in Path("g.html").read_text()
