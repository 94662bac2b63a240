"""Test faces under the papers' protocols, and single figures measured on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, Self, TypeAlias, TypeVar

from facebits_core.errors import InputError
from facebits_embedder.binariser import Binariser
from facebits_embedder.embedder import DEFAULT_MODEL, Embedder
from facebits_embedder.face_models import BUILT_IN
from facebits_embedder.fitting import require_people
from facebits_embedder.frame import unit_rows
from facebits_embedder.quantiser import Quantiser
from facebits_trainer.evaluation import code_measures, metrics
from facebits_trainer.evaluation.comparators import Comparator, Cosine, Hamming, split_scores
from facebits_trainer.evaluation.key_analysis import keyed_accuracies
from facebits_trainer.evaluation.papers import printed
from facebits_trainer.evaluation.plan import Plan, make_plan
from facebits_trainer.evaluation.protocol_files import Member
from facebits_trainer.evaluation.protocols import Pairs, balanced_pairs
from facebits_trainer.evaluation.rates import group_rates
from facebits_trainer.evaluation.tables import UNKNOWN
from facebits_trainer.labelled import Labelled

Protocol: TypeAlias = Literal["LFW", "MOBIO"]
PROTOCOLS: tuple[Protocol, ...] = ("LFW", "MOBIO")
Run = TypeVar("Run")

_LFW_PAIRS = 3000  # of each kind


@dataclass(frozen=True, eq=False)
class Bench:
    plan: Plan
    pairs: Mapping[Protocol, Pairs]

    @classmethod
    def of(cls, faces: Labelled, pairs: Pairs | None, members: Mapping[str, Member] | None) -> Self:
        """Without `pairs`, as many are drawn as LFW has."""
        plan = make_plan(faces, pairs, members)
        subjects = plan.faces.subjects
        few = plan.pairs if plan.pairs_given else balanced_pairs(subjects, _LFW_PAIRS)
        return cls(plan, {"LFW": few, "MOBIO": balanced_pairs(subjects)})

    def floats(self) -> "Scored":
        unit = unit_rows(self.plan.faces.embeddings)
        return Scored(self, Cosine(unit, unit))


class Scored:
    """The test faces under one way of comparing them. Rates are in percent, as in the papers."""

    def __init__(self, bench: Bench, comparator: Comparator) -> None:
        self.bench, self.comparator = bench, comparator

    def accuracy(self, protocol: Protocol) -> float:
        pairs = self.bench.pairs[protocol]
        scores = self.comparator.each(pairs.probes, pairs.stored)
        return 100 * metrics.fold_accuracy(scores, pairs.mated, pairs.folds).mean

    def eer(self) -> float:
        return 100 * metrics.eer(*split_scores(self.comparator, self.bench.plan.trials))

    def hter(self, group: str | None) -> float | None:
        splits = {split.group: split for split in self.bench.plan.splits}
        if group not in splits:
            return None
        share = group_rates(self.comparator, splits[group]).evaluation_hter
        return None if share is None else 100 * share


class Coded(Scored):
    """By the Hamming distance between a binariser's codes."""

    def __init__(self, bench: Bench, binariser: Binariser) -> None:
        self.binariser = binariser
        self.codes = binariser.encode(bench.plan.faces.embeddings)
        super().__init__(bench, Hamming(self.codes))

    def rescored(self) -> Scored:
        probes = self.binariser.project(self.bench.plan.faces.embeddings)
        return Scored(self.bench, Cosine(probes, self.binariser.reconstruct(self.codes)))

    def shuffled_accuracy(self, protocol: Protocol) -> float:
        pairs, seed = self.bench.pairs[protocol], self.bench.plan.seed
        return 100 * keyed_accuracies(self.codes, pairs, block=1, seed=seed)[0]

    def ones(self) -> float:
        return float(code_measures.share_of_ones(self.codes).mean())

    def entropy(self) -> float:
        return code_measures.summed_entropy(code_measures.share_of_ones(self.codes))

    def freedom(self) -> float | None:
        _, non_mated = split_scores(self.comparator, self.bench.pairs["MOBIO"])
        return code_measures.degrees_of_freedom(non_mated)


@dataclass(frozen=True, eq=False)
class Extractor:
    """One face model's embeddings: some to learn from, and others to measure on."""

    training: Labelled
    bench: Bench

    def __post_init__(self) -> None:
        sets = self.training, self.bench.plan.faces
        if len({each.embeddings.shape[1] for each in sets}) > 1 or (
            len({each.model for each in sets} - {None}) > 1
        ):
            held = (
                f"{each.name} holds {each.embeddings.shape[1]:,} floats a face from "
                f"{each.model or 'an unnamed model'}"
                for each in sets
            )
            raise InputError(f"{', but '.join(held)}. Embed both with one face model.")
        require_people(len(set(self.training.subjects.tolist())), len(self.training.ids))

    @property
    def model(self) -> str | None:
        return self.training.model or self.bench.plan.faces.model

    @property
    def name(self) -> str:
        return self.model if self.model in BUILT_IN else self.bench.plan.faces.name

    @property
    def own_name(self) -> str:
        return "Default" if self.model == DEFAULT_MODEL else "Fitted"

    @cached_property
    def own(self) -> dict[int, Coded]:
        """By length: the embedder that facebits would use for this face model."""
        embedders = (
            Embedder.default(bits)
            if self.model == DEFAULT_MODEL
            else Embedder.fit(self.training.embeddings, bits)
            for bits in printed.LENGTHS
        )
        return {each.bits: Coded(self.bench, each.binariser) for each in embedders}

    def classical(self, scheme: str, length: int, quantisation: str | None) -> Coded:
        """`length` is the papers', for 128 floats. Other models get as many bits a float."""
        embeddings = self.training.embeddings
        bits = -(-length // printed.FLOATS * embeddings.shape[1] // 8) * 8
        return Coded(self.bench, Quantiser.fit(embeddings, scheme.lower(), bits, quantisation))


def cell(runs: Sequence[Run], measure: Callable[[Run], float | None], digits: int = 2) -> str:
    """The mean over the runs; empty where there is none."""
    figures = [measure(run) for run in runs]
    known = [figure for figure in figures if figure is not None]
    if len(known) < len(figures):
        return UNKNOWN
    return f"{fmean(known):.{digits}f}" if known else ""
