"""What a run is asked to do and what it reports. Importing this loads no torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

from facebits_trainer.training_set import Part

Approach: TypeAlias = Literal["frozen", "fine-tune", "end-to-end", "network"]
Recipe: TypeAlias = Literal["best", "full", "paper"]

_FACES_SEEN = 400_000  # by an auto-encoder alone, past which it gains little
_MOST_EPOCHS = 30


@dataclass(frozen=True)
class Settings:
    approach: Approach
    recipe: Recipe
    bits: int
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int

    @classmethod
    def usual(cls, approach: Approach, faces: int) -> Self:
        if approach == "frozen":
            epochs = min(-(-_FACES_SEEN // faces), _MOST_EPOCHS)
            return cls(approach, "best", 1024, epochs, 256, 1e-3, 0)
        rate = 3e-4 if approach == "fine-tune" else 1e-3
        return cls(approach, "paper", 1024, _MOST_EPOCHS, 48, rate, 0)


class Epoch(NamedTuple):
    number: int
    loss: float
    error: float  # on unseen people


class Observer:
    """Is told how a run goes. This one keeps quiet."""

    def started(self, seen: Part, unseen: Part) -> None: ...

    def training(self, steps: int) -> AbstractContextManager[Callable[[int], None]]:
        """Yields what to call with the number of steps done since the last call."""
        return nullcontext(lambda steps: None)

    def resumed(self, epochs: list[Epoch]) -> None: ...

    def validated(self, epoch: Epoch) -> None: ...
