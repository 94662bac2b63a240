"""A process's actors, one on each node, which all of its galleries share."""

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Any

from facebits_core.errors import UnavailableError
from facebits_indexer.distributed.connection import Terms, cores_by_node, results
from facebits_indexer.distributed.holder import Holder
from facebits_indexer.distributed.library import ray

BITS_A_CALL = 1 << 39  # compared by each of an actor's threads, in about a second
CALLS_AHEAD = 2  # of one search on each actor, so that none idles while results travel

_ATTEMPTS = 4  # at a call whose shard is lost in between
_CALLS_AT_ONCE = 8  # on an actor, so that a lone probe need not wait behind a batch


class Holders:
    """Ray restarts a lost actor, empty, and on another node if its own is gone."""

    def __init__(self) -> None:
        cores, terms = cores_by_node(), Terms.here()
        near = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        # They reserve no CPU, or an idle gallery would keep all other work off the cluster. But
        # Ray places an actor that reserves nothing at random, whichever node it prefers.
        actor = ray.remote(
            num_cpus=0,
            memory=1 << 20,
            max_restarts=-1,
            max_task_retries=-1,  # until `results` gives up, since a lost node is slow to show
            max_concurrency=_CALLS_AT_ONCE,
        )(Holder)
        self.actors: list[Any] = [
            actor.options(scheduling_strategy=near(node, soft=True)).remote(terms, threads)
            for node, threads in cores.items()
        ]
        self.threads = min(cores.values())  # on each, at least
        self.broken = False  # Ray has given an actor up, so later searches need new ones
        self._numbers = itertools.count()
        self._unused: SimpleQueue[int | None] = SimpleQueue()
        threading.Thread(
            target=_drop, args=(self.actors, self._unused), name="facebits-shards", daemon=True
        ).start()
        weakref.finalize(self, self._unused.put, None).atexit = False

    def __len__(self) -> int:
        return len(self.actors)

    def number_for(self, owner: object) -> int:
        """The actors drop the shards of that number when the owner goes."""
        number = next(self._numbers)
        weakref.finalize(owner, self._unused.put, number).atexit = False
        return number

    def results(self, calls: list[Any]) -> list[Any]:
        try:
            return results(calls)
        except UnavailableError as error:
            self.broken |= isinstance(error.__cause__, ray.exceptions.ActorDiedError)
            raise

    def gather(
        self, shards: Iterable[int], call: Callable[[int], Any], fill: Callable[[list[int]], None]
    ) -> list[Any]:
        """An answer from every one of the shards, or else an error. Those that lack data get it."""
        answers = dict.fromkeys(shards)
        lacking = list(answers)
        for attempt in range(_ATTEMPTS):
            if attempt:
                fill(lacking)
            answers.update(zip(lacking, self.results([call(at) for at in lacking]), strict=True))
            if not (lacking := [shard for shard in lacking if answers[shard] is None]):
                return list(answers.values())
        raise UnavailableError(
            "A shard on the Ray cluster is lost as fast as it is loaded, so there is no result. "
            "Its node may be short of memory."
        )


def _drop(actors: list[Any], unused: SimpleQueue[int | None]) -> None:
    """On a thread of its own, since a finaliser can run in the middle of a call to Ray."""
    while (number := unused.get()) is not None and ray.is_initialized():
        for actor in actors:
            actor.drop.remote(number)
