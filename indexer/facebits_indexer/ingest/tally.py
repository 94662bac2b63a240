"""How a bulk run is going."""

from collections.abc import Callable
from dataclasses import dataclass, field

from facebits_indexer.ingest.batches import Remark


@dataclass(slots=True)
class Tally:
    """What has been committed so far; it stays true if the run breaks off."""

    new: int = 0
    replaced: int = 0
    removed: int = 0  # faces of photos that have vanished, or that no longer give them
    relabelled: int = 0  # faces whose subject or metadata the source changed
    unchanged: int = 0  # photos or rows that were there already
    lengthened: int = 0  # ids that got their source in front
    listener: Callable[[Remark], object] = field(default=lambda _: None, compare=False)

    def remark(self, *remarks: Remark) -> None:
        for remark in remarks:
            self.listener(remark)
