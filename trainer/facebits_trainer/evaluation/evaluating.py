"""Embedders beside the floats that they binarise. The fields here are those of the JSON file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from facebits_core.errors import InputError
from facebits_embedder.embedder import Embedder
from facebits_embedder.frame import unit_rows
from facebits_trainer.evaluation import code_measures
from facebits_trainer.evaluation.code_measures import Order
from facebits_trainer.evaluation.comparators import Comparator, Cosine, Hamming, split_scores
from facebits_trainer.evaluation.key_analysis import TRIALS, KeyAnalysis, analyse_keys
from facebits_trainer.evaluation.plan import Plan
from facebits_trainer.evaluation.rates import Rates, measure_rates


@dataclass(frozen=True)
class Counts:
    faces_read: int
    faces: int  # that take part
    subjects: int
    pairs_given: bool  # by a file, rather than drawn
    pairs: tuple[int, int]  # mated and non-mated
    trials: tuple[int, int]
    enrolled: int
    mated_probes: int
    strangers: int


@dataclass(frozen=True)
class FloatResult:
    dimensions: int
    bytes: int
    instructions: int
    rates: Rates


@dataclass(frozen=True)
class EmbedderResult:
    name: str
    kind: str
    bits: int
    bytes: int
    instructions: int
    ones: float  # the share of all bits
    ones_range: tuple[float, float]  # over the positions in a code
    summed_entropy: float
    degrees_of_freedom: float | None
    hamming: Rates
    rescored: Rates
    hamming_order: Order
    rescored_order: Order
    keys: list[KeyAnalysis]


@dataclass(frozen=True)
class Evaluation:
    source: str
    model: str | None
    seed: int
    counts: Counts
    floats: FloatResult
    embedders: list[EmbedderResult]


def evaluate(
    plan: Plan,
    embedders: Mapping[str, Embedder],
    key_trials: int = TRIALS,
    block: int = 1,
    advance: Callable[[int], None] = lambda steps: None,
) -> Evaluation:
    """With no `key_trials`, keys are left out. `advance` hears of each embedder that is done."""
    faces = plan.faces
    for name, embedder in embedders.items():
        require_fitting(faces.name, faces.embeddings.shape[1], faces.model, name, embedder)
    unit = unit_rows(faces.embeddings)
    floats, dimensions = Cosine(unit, unit), unit.shape[1]
    results = []
    for name, embedder in embedders.items():
        results.append(_measure(name, embedder, plan, floats, key_trials, block))
        advance(1)
    rates = measure_rates(floats, plan, split_scores(floats, plan.trials))
    instructions = code_measures.float_instructions(dimensions)
    baseline = FloatResult(dimensions, unit[0].nbytes, instructions, rates)
    return Evaluation(faces.name, faces.model, plan.seed, _counts(plan), baseline, results)


def require_fitting(
    source: str, columns: int, model: str | None, name: str, embedder: Embedder
) -> None:
    models = {model, embedder.model} - {None}
    if columns != embedder.dimensions or len(models) > 1:
        raise InputError(
            f"{source} gives {columns:,} floats a face from {model or 'an unnamed model'}"
            f", but {name} was made for {embedder.dimensions:,} from "
            f"{embedder.model or 'an unnamed model'}. Make an embedder for them with facebits fit."
        )


def _counts(plan: Plan) -> Counts:
    return Counts(
        faces_read=plan.faces_read,
        faces=len(plan.faces.ids),
        subjects=len(set(plan.faces.subjects.tolist())),
        pairs_given=plan.pairs_given,
        pairs=plan.pairs.counts,
        trials=plan.trials.counts,
        enrolled=len(plan.open_set.gallery),
        mated_probes=len(plan.open_set.mated),
        strangers=len(plan.open_set.strangers),
    )


def _measure(
    name: str, embedder: Embedder, plan: Plan, floats: Comparator, key_trials: int, block: int
) -> EmbedderResult:
    embeddings, bits = plan.faces.embeddings, embedder.bits
    codes = embedder.encode(embeddings)
    hamming = Hamming(codes)
    rescored = Cosine(embedder.project(embeddings), embedder.reconstruct(codes))
    mated, non_mated = split_scores(hamming, plan.trials)
    ones = code_measures.share_of_ones(codes)
    blocks = [None, block] if key_trials else []
    return EmbedderResult(
        name=name,
        kind=embedder.binariser.kind,
        bits=bits,
        bytes=bits // 8,
        instructions=code_measures.hamming_instructions(bits),
        ones=float(ones.mean()),
        ones_range=(float(ones.min()), float(ones.max())),
        summed_entropy=code_measures.summed_entropy(ones),
        degrees_of_freedom=code_measures.degrees_of_freedom(non_mated),
        hamming=measure_rates(hamming, plan, (mated, non_mated), bits),
        rescored=measure_rates(rescored, plan, split_scores(rescored, plan.trials)),
        hamming_order=code_measures.kept_order(floats, hamming, len(codes), plan.seed),
        rescored_order=code_measures.kept_order(floats, rescored, len(codes), plan.seed),
        keys=[analyse_keys(embedder.binariser, codes, plan, each, key_trials) for each in blocks],
    )
