"""An unfinished run on disk, in the embedder's checksummed safetensors container."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from facebits_core.errors import InputError
from facebits_core.files import replacing
from facebits_embedder import embedder_file

State = dict[str, dict[str, Tensor]]  # named groups of named tensors


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: dict[str, Any]  # all that decides the result, which a resumed run must share

    def save(self, progress: dict[str, Any], state: State) -> None:
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous().numpy()
            for group, members in state.items()
            for name, tensor in members.items()
        }
        blob = embedder_file.pack({"run": self.run, "progress": progress}, tensors)
        with replacing(self.path) as file:
            file.write(blob)

    def load(self) -> tuple[dict[str, Any], State]:
        try:
            description, tensors = embedder_file.unpack(self.path.read_bytes())
            run, progress = description["run"], description["progress"]
        except (ValueError, KeyError):
            raise InputError(
                f"{self.path} is damaged, or is no checkpoint. Remove it to start afresh."
            ) from None
        if changes := [
            "other data" if name == "data" else f"{name.replace('_', ' ')} {run.get(name)}"
            for name, value in self.run.items()
            if run.get(name) != value
        ]:
            raise InputError(
                f"{self.path} is the checkpoint of a run with {', '.join(changes)}. Repeat that "
                "run's command to finish it, or remove the file to start afresh."
            )
        state: State = {}
        for key, array in tensors.items():
            group, _, name = key.partition("/")
            state.setdefault(group, {})[name] = torch.tensor(array)
        return progress, state
