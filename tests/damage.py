"""`python -m tests.damage TRIALS`: spoil a gallery's files in seeded ways, and then use it.

Each use must give the answer of the sound gallery, or a StorageError. A crash ends the run.
"""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from facebits import Filter, Gallery
from facebits_core.errors import StorageError
from tests.changes import BITS, small_embedder

KINDS = ("head", "page", "any bit", "zeros", "noise", "outdated page", "cut", "other file")
_FACES = 4400  # more than one record's
_CODES = np.random.default_rng(0).integers(0, 256, (_FACES, BITS // 8), np.uint8)
_IDS = [f"face-{row}" for row in range(_FACES)]
_SOME = slice(7, None, 97)  # a few faces of every record


class Victim:
    """A gallery with branch pages, long values and free pages, whose last change is a removal."""

    def __init__(self, folder):
        self._sound, self.path = folder / "sound", folder / "damaged"
        with Gallery.create(self._sound, small_embedder(), threads=1) as gallery:
            [data] = self._sound.glob("*/data.mdb")
            self._earlier = []
            for rows in np.split(np.arange(_FACES), [4200, *range(4370, _FACES, 3)]):
                gallery.add(
                    [_IDS[row] for row in rows],
                    codes=_CODES[rows],
                    subjects=[f"subject-{row // 2}" for row in rows],
                    metadata=[None if row % 97 != 7 else {"site": int(row % 3)} for row in rows],
                )
            gallery.build_index("ivf", recall=0.5)
            for id_ in _IDS[_SOME][:4]:
                self._earlier.append(data.read_bytes())
                gallery.remove(id_)
            self.page = gallery._handle.generation().store.page_size
        self.data = self.renew()
        self.answers = self.use()
        assert StorageError not in self.answers

    def renew(self):
        shutil.rmtree(self.path, ignore_errors=True)
        shutil.copytree(self._sound, self.path)
        [data] = self.path.glob("*/data.mdb")
        return data

    def spoil(self, kind, random):
        file = self.data
        if kind == "other file":
            others = sorted(p for p in self.path.rglob("*") if p.is_file() and p.stat().st_size)
            file = random.choice([other for other in others if other != self.data])
            kind = random.choice(["any bit", "cut"])
        content = np.fromfile(file, np.uint8)
        if kind == "cut":
            size = random.integers(len(content))
            with file.open("r+b") as opened:
                opened.truncate(random.choice([0, size, size // self.page * self.page]))
            return
        if kind == "any bit":
            content[random.integers(len(content))] ^= 1 << random.integers(8)
        else:
            self._spoil_page(content.reshape(-1, self.page), kind, random)
        with file.open("r+b") as opened:
            opened.write(content)

    def _spoil_page(self, pages, kind, random):
        with_headers = np.flatnonzero(pages.view("<i8")[:, 0] == np.arange(len(pages)))
        page = pages[random.choice(with_headers)]
        if kind == "head":
            pages[random.integers(2), random.integers(152)] ^= 1 << random.integers(8)
        elif kind == "page":  # in its header, or in or just after the header of one of its entries
            shorts = page.view("<u2")
            entries = shorts[8 : shorts[6] // 2] if shorts[5] in (1, 2) else []
            start = random.choice([0, *entries[entries < self.page - 64]] if len(entries) else [0])
            page[start + random.integers(random.choice([8, 24, 64]))] ^= 1 << random.integers(8)
        elif kind == "outdated page":  # as if one write had never reached the disk
            old = np.frombuffer(self._earlier[random.integers(len(self._earlier))], np.uint8)
            old = old.reshape(-1, self.page)
            number = random.choice(np.flatnonzero((old != pages[: len(old)]).any(axis=1)))
            pages[number] = old[number]
        else:
            sector = page.reshape(-1, 512)[random.choice([0, -1])]
            sector[:] = 0 if kind == "zeros" else random.integers(256, size=512)

    def use(self):
        try:
            gallery = Gallery.open(self.path, threads=1)
        except StorageError:
            return [StorageError]
        with gallery:
            answers = [_attempt(call, gallery) for call in (Gallery.check, *READS, _write)]
        return [*answers, _attempt(_reopen, self.path)]

    def judge(self, answers):
        """What came of the damage."""
        for answer, sound in zip(answers, self.answers, strict=False):
            assert answer in (sound, StorageError)
        if StorageError not in answers:
            return "harmless"
        assert answers[0] is StorageError, "The check missed it."
        return "refused on opening" if len(answers) == 1 else "found by check"


READS = (
    len,
    lambda gallery: gallery.search(codes=_CODES[_SOME], k=2).ids,
    lambda gallery: gallery.search(codes=_CODES[7], among=Filter(metadata={"site": 1})).ids,
    lambda gallery: gallery.faces(_IDS[_SOME][4:]),
    lambda gallery: gallery.codes(_IDS[_SOME][4:]).tobytes(),
    lambda gallery: gallery.search(codes=_CODES[_SOME][4:], k=1, method="ivf").ids,
)


def _write(gallery):
    gallery.add(["new", _IDS[-1]], codes=~_CODES[:2], subjects=["subject-9", "newcomer"])
    gallery.remove(_IDS[:3])
    return gallery.faces(["new", *_IDS[-2:]])


def _reopen(path):
    with Gallery.open(path, threads=1) as gallery:
        return gallery.check(), gallery.ids()[-30:]


def _attempt(call, argument):
    try:
        return call(argument)
    except StorageError:
        return StorageError


def trials(victim, kind, seeds):
    outcomes = Counter()
    for seed in seeds:
        victim.renew()
        victim.spoil(kind, np.random.default_rng(seed))
        try:
            outcomes[victim.judge(victim.use())] += 1
        except Exception as error:
            error.add_note(f"after damage of the kind {kind!r}, with seed {seed}")
            raise
    return outcomes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        gallery = Victim(Path(scratch))
        for kind in KINDS:
            print(
                kind, dict(trials(gallery, kind, range(int(sys.argv[1]) // len(KINDS)))), flush=True
            )
