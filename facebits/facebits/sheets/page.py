"""The contact sheet: one HTML file that loads nothing, and draws only the rows in view.

Users' text travels as JSON and is only ever set as text. The crops follow the script, in pieces,
so that the first screen shows while the rest is still being read.
"""

import json
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple

import jinja2

from facebits.sheets.crops import crop_all
from facebits.sheets.originals import Faults, Originals
from facebits_core.results import Origin

_HERE = Path(__file__).parent
_CROPS_A_PIECE = 128


class Tile(NamedTuple):
    id: str
    subject: str | None
    caption: str
    flagged: bool
    origin: Origin | None


class Card(NamedTuple):
    title: str
    note: str
    size: int  # faces, of which some may have no tile
    doubt: float  # orders the cards for review, highest first
    tiles: list[Tile]


class Sheet(NamedTuple):
    title: str
    notes: list[str]
    order: str  # what the cards' order is called
    flag: str  # what a flagged tile is
    cards: list[Card]


def write(file: BinaryIO, sheet: Sheet, originals: Originals, threads: int) -> Faults:
    origins = {tile.origin: tile.id for card in sheet.cards for tile in card.tiles if tile.origin}
    crops = crop_all(origins, originals, threads)
    # In the order shown. A fault's number is negative, and 0 stands for a face with no photo.
    numbers = {origin: 1 + n for n, origin in enumerate(filter(crops.files.get, origins))}
    faults = {fault: -1 - n for n, fault in enumerate(dict.fromkeys(crops.faults.values()))}

    def described(tile: Tile) -> list[object]:
        origin = tile.origin
        crop = (numbers.get(origin) or faults[crops.faults[origin[:2]]]) if origin else 0
        return [tile.id, tile.subject or "", tile.caption, int(tile.flagged), crop]

    content = {
        "cards": [[*card[:4], list(map(described, card.tiles))] for card in sheet.cards],
        "faults": list(faults),
        "cropsAPiece": _CROPS_A_PIECE,
    }
    script, style = ((_HERE / f"page.{kind}").read_text("utf-8") for kind in ("js", "css"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    parts = environment.from_string((_HERE / "page.html").read_text("utf-8")).generate(
        sheet=sheet,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        style=style,
        content=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
        pieces=_pieces([crops.files[origin] for origin in numbers]),
    )
    file.writelines(part.encode(errors="backslashreplace") for part in parts)
    return crops.faults


def _pieces(files: list[bytes]) -> Iterator[str]:
    for start in range(0, len(files), _CROPS_A_PIECE):
        yield b" ".join(map(b64encode, files[start : start + _CROPS_A_PIECE])).decode()
