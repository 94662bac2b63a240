"""The training loop. A step's batch, noise and rate follow from its number, so a run resumes."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from facebits_core.arrays import Rows
from facebits_core.errors import InputError
from facebits_trainer import sampling
from facebits_trainer.checkpoint import Checkpoint
from facebits_trainer.learners import Learner
from facebits_trainer.settings import Epoch, Observer, Settings
from facebits_trainer.training_set import Part

_WARM_UP = 0.05  # of the steps
_SECONDS_UNSAVED = 300  # the most that a crash loses


class Descent:
    """`validate` gives the learner's error on unseen people."""

    def __init__(
        self,
        learner: Learner,
        examples: Part,
        settings: Settings,
        checkpoint: Checkpoint,
        validate: Callable[[], float],
    ) -> None:
        self._learner, self._examples, self._settings = learner, examples, settings
        self._checkpoint, self._validate = checkpoint, validate
        self._optimiser = torch.optim.Adam(learner.parameters(), fused=True)
        self._batches = math.ceil(len(examples.rows) / settings.batch_size)  # an epoch
        self._steps = self._batches * settings.epochs
        self._step = 0
        self._loss = 0.0  # summed over this epoch's steps so far
        self._epochs: list[Epoch] = []
        self._best: dict[str, Tensor] = {}

    def run(self, observer: Observer) -> Epoch:
        """Leaves the learner as it was after the best epoch. Epoch 0 is the untrained start."""
        if self._checkpoint.path.exists():
            self._restore()
            observer.resumed(self._epochs)
        else:
            observer.validated(self._close_epoch())
        with observer.training(self._steps) as advance, _postponed_stops() as stop:
            advance(self._step)
            saved = time.monotonic()
            for batch in self._remaining_batches():
                self._learn(batch)
                advance(1)
                if at_end := self._step % self._batches == 0:
                    observer.validated(self._close_epoch())
                stopping = stop.is_set()
                if at_end or stopping or time.monotonic() - saved > _SECONDS_UNSAVED:
                    self._save()
                    saved = time.monotonic()
                if stopping:
                    break
        self._learner.load_state_dict(self._best)
        return self._best_epoch()

    def _remaining_batches(self) -> Iterator[Rows]:
        while self._step < self._steps:
            epoch, done = divmod(self._step, self._batches)
            random = np.random.default_rng([self._settings.seed, 1, epoch])
            yield from sampling.batches(self._examples.people, self._batches, random)[done:]

    def _learn(self, batch: Rows) -> None:
        along = (self._step + 0.5) / self._steps
        rate = min(along / _WARM_UP, 1) * (1 + math.cos(math.pi * along)) / 2
        self._optimiser.param_groups[0]["lr"] = rate * self._settings.learning_rate
        random = np.random.default_rng([self._settings.seed, 2, self._step])
        examples = self._examples.take(batch)
        loss = self._learner.train().loss(examples.faces, examples.people, random)
        if not loss.isfinite():
            raise InputError("Training diverged. Try a lower --learning-rate.")
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        self._optimiser.step()
        self._step += 1
        self._loss += loss.item()

    def _close_epoch(self) -> Epoch:
        epoch = Epoch(len(self._epochs), self._loss / self._batches, self._validate())
        self._epochs.append(epoch)
        self._loss = 0.0
        if epoch == self._best_epoch():
            self._best = {name: held.clone() for name, held in self._learner.state_dict().items()}
        return epoch

    def _best_epoch(self) -> Epoch:
        return min(self._epochs, key=lambda epoch: epoch.error)

    def _save(self) -> None:
        moments = {
            f"{number}": own for number, own in self._optimiser.state_dict()["state"].items()
        }
        self._checkpoint.save(
            {"step": self._step, "loss": self._loss, "epochs": self._epochs},
            {"now": self._learner.state_dict(), "best": self._best, **moments},
        )

    def _restore(self) -> None:
        progress, state = self._checkpoint.load()
        self._step, self._loss = progress["step"], progress["loss"]
        self._epochs = [Epoch(*epoch) for epoch in progress["epochs"]]
        self._learner.load_state_dict(state.pop("now"))
        self._best = state.pop("best")
        moments = {int(number): own for number, own in state.items()}
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})


@contextmanager
def _postponed_stops() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM only set the event, and interrupt once the block has ended."""
    stop = threading.Event()
    handlers = {
        number: signal.signal(number, lambda *_: stop.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if stop.is_set():
        raise KeyboardInterrupt
