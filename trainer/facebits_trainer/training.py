"""A whole run: hold people out, learn from the others, and wrap the best result as an embedder."""

import hashlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from facebits_core.devices import as_device
from facebits_core.errors import InputError, UnavailableError
from facebits_embedder.cuda import find_gpu
from facebits_embedder.embedder import Embedder
from facebits_embedder.face_models import describe_network
from facebits_trainer import nn4, sampling
from facebits_trainer.checkpoint import Checkpoint
from facebits_trainer.descent import Descent
from facebits_trainer.full_recipe import FullRecipe
from facebits_trainer.learners import FloatNetwork, Learner, PaperRecipe
from facebits_trainer.onnx_network import from_onnx, to_onnx
from facebits_trainer.population import Population
from facebits_trainer.settings import Epoch, Observer, Settings
from facebits_trainer.training_set import Part, TrainingSet
from facebits_trainer.validation import Rates, Verdict, judge, mean_fnmr, rates_of

FITTED = "Embedder.fit"

_EMBEDDINGS_SAMPLED = 16_384  # for the mean and the spread of faces
_CROPS_SAMPLED = 1024
_CROPS_FOR_CENTRE = 256


class Result(NamedTuple):
    embedder: Embedder
    epoch: Epoch  # the best one
    floats: Rates  # like the verdicts, on the held-out people
    verdicts: dict[str, Verdict]
    chosen: str  # which of them is `embedder`


def choose_device(name: str | None, threads: int) -> torch.device:
    torch.set_num_threads(threads)
    name = as_device(name)
    if name == "cuda":
        return find_gpu()
    if name == "auto" and torch.cuda.is_available() and _agrees_with_cpu(gpu := find_gpu()):
        return gpu
    return torch.device("cpu")


def _agrees_with_cpu(device: torch.device) -> bool:
    """torch also lists a GPU that it has no kernels for."""
    square = torch.arange(64.0).view(8, 8)
    try:
        there = square.to(device)
        return torch.allclose((there @ there).cpu(), square @ square)
    except RuntimeError:
        return False


def train(
    data: TrainingSet,
    settings: Settings,
    checkpoint_path: Path,
    observer: Observer,
    device: torch.device,
) -> Result:
    """Resumes from the checkpoint if there is one. Remove that once the result is safe."""
    people = np.unique_inverse(data.subjects).inverse_indices
    seen, unseen = (
        Part(data.faces, people, rows)
        for rows in sampling.split(data.name, data.subjects, settings.seed)
    )
    most = _EMBEDDINGS_SAMPLED if settings.approach == "frozen" else _CROPS_SAMPLED
    sample = seen.take(sampling.across_people(seen.people, most, settings.seed))
    if not np.ptp(sample.faces, axis=0).any():
        raise InputError(
            f"Cannot train on {data.name}: every face has the same embedding or picture."
        )
    learner = _learner(data, settings, sample).to(device)
    checkpoint = Checkpoint(checkpoint_path, {"data": _digest(data), **asdict(settings)})
    observer.started(seen, unseen)

    def validate() -> float:
        return mean_fnmr(learner.scores(learner.embed(unseen.faces)), unseen.people)

    try:
        epoch = Descent(learner, seen, settings, checkpoint, validate).run(observer)
    except torch.OutOfMemoryError:
        raise UnavailableError("The GPU is out of memory. Try a lower --batch-size.") from None
    return _result(learner, epoch, data, settings, sample, unseen)


def _learner(data: TrainingSet, settings: Settings, sample: Part) -> Learner:
    torch.manual_seed(settings.seed)
    if settings.approach == "frozen":
        population = Population(sample.faces, sample.people)
        if settings.recipe == "paper":
            return PaperRecipe(None, population.mean, settings.bits)
        return FullRecipe(population, settings)
    network = nn4.nn4_small2() if data.network is None else from_onnx(data.network)
    floats = FloatNetwork(network)
    if settings.approach == "network":
        return floats
    if settings.approach == "end-to-end":
        return PaperRecipe(network, np.zeros(nn4.DIMENSIONS, np.float32), settings.bits)
    some = sample.faces[:: -(-len(sample.rows) // _CROPS_FOR_CENTRE)]
    return PaperRecipe(network, floats.embed(some).mean(axis=0), settings.bits)


def _result(
    learner: Learner,
    epoch: Epoch,
    data: TrainingSet,
    settings: Settings,
    sample: Part,
    unseen: Part,
) -> Result:
    known, embeddings = learner.embed(sample.faces), learner.embed(unseen.faces)
    binarisers = learner.binarisers(Population(known, sample.people), settings)
    allowed = list(binarisers)
    with suppress(InputError):  # without labels, a weak network's faces may pass for a few people
        binarisers[FITTED] = Embedder.fit(known, settings.bits, seed=settings.seed).binariser
    verdicts = {name: judge(each, embeddings, unseen.people) for name, each in binarisers.items()}
    contenders = verdicts if settings.recipe == "best" else allowed
    chosen = min(contenders, key=lambda name: verdicts[name].rescored.fnmr)

    model, network = data.model, data.network
    if learner.network is not None:
        network = to_onnx(learner.network)
        model = describe_network(network, data.alignment)
    embedder = Embedder.of(
        binarisers[chosen], embeddings, unseen.people, model=model, network=network
    )
    floats = rates_of(embeddings @ embeddings.T, unseen.people)
    return Result(embedder, epoch, floats, verdicts, chosen)


def _digest(data: TrainingSet) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(data.faces).data)
    digest.update(data.subjects.tobytes() + (data.network or b""))
    return digest.hexdigest()
