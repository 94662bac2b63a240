"""What `train` shows while it runs, and at the end."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from facebits.commands.output import print_line, print_table, progress, say
from facebits_trainer.settings import Epoch, Observer
from facebits_trainer.training_set import Part
from facebits_trainer.validation import Rates

if TYPE_CHECKING:
    from facebits_trainer.training import Result


class Commentary(Observer):
    def __init__(self, epochs: int, device: str, checkpoint: Path) -> None:
        self._epochs, self._device, self._checkpoint = epochs, device, checkpoint

    def started(self, seen: Part, unseen: Part) -> None:
        say(f"Training on {_size(seen)} ({self._device}); validating on {_size(unseen)}.")

    def training(self, steps: int) -> AbstractContextManager[Callable[[int], None]]:
        return progress("Training", steps)

    def resumed(self, epochs: list[Epoch]) -> None:
        say(f"Resuming from {self._checkpoint}, past epoch {epochs[-1].number}.")

    def validated(self, epoch: Epoch) -> None:
        stage = f"Epoch {epoch.number}/{self._epochs}: loss {epoch.loss:.4f},"
        say(f"{stage if epoch.number else 'Untrained:'} FNMR {epoch.error:.2%} on unseen people")


def print_result(result: Result, out: Path) -> None:
    rows = [["floats", "cosine", *_cells(result.floats)]]
    for name, verdict in result.verdicts.items():
        rows.append([name, "Hamming", *_cells(verdict.hamming)])
        rows.append([name, "re-scored", *_cells(verdict.rescored)])
    print_line("On the unseen people. FNMR is the mean at FMR 10%, 1%, 0.1% and 0.01%.")
    print_table(["Embedder", "Compared by", "EER", "FNMR"], rows)
    print_line(f"Wrote {out}: {result.embedder.bits:,} bits, {result.chosen}.")
    if result.epoch.number:
        say(f"Epoch {result.epoch.number} did best.")
    else:
        say("Note: no epoch beat the untrained start, so that was kept. More people may help.")


def _size(part: Part) -> str:
    return f"{len(part.rows):,} faces of {len(set(part.people.tolist())):,} people"


def _cells(rates: Rates) -> list[str]:
    return [f"{rates.eer:6.2%}", f"{rates.fnmr:6.2%}"]
