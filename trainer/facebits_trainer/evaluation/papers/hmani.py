"""Tables 1 to 6 and A2 of Hmani et al., and the figures of their section 6."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

from facebits_embedder.quantiser import QUANTISATIONS
from facebits_trainer.evaluation import key_analysis
from facebits_trainer.evaluation.key_analysis import KeyAnalysis
from facebits_trainer.evaluation.papers import printed
from facebits_trainer.evaluation.papers.bench import (
    PROTOCOLS,
    Coded,
    Extractor,
    Protocol,
    Scored,
    cell,
)
from facebits_trainer.evaluation.tables import Table

Runs: TypeAlias = Mapping[str, Sequence[Coded]]  # by a row's label; a figure is their mean

_KEYED_BITS = 1024
_THRESHOLD = 0.2  # of Equation 4, as a share of the bits
_PRIOR = 0.2  # the w at which the paper finds D_sys = 0
_VERSIONS = ("Paper, raw", "Paper, cleaned")
_ENTROPIES = ("entropy", "freedom")


@dataclass(frozen=True, eq=False)
class Hmani:
    pretrained: Extractor
    auto_encoders: Sequence[Coded]  # approach (b) on that network, frozen
    fine_tuned: Sequence[Coded]  # approach (b), each with its own network
    end_to_end: Sequence[Coded]  # approach (a), likewise
    baseline: Extractor | None  # nn4.small2 trained on floats

    def tables(self, key_trials: int) -> list[Table]:
        return [
            self._table_1(),
            self._table_2(),
            *map(self._table_3, PROTOCOLS),
            self._table_4(),
            self._table_5(),
            *map(self._table_6, PROTOCOLS),
            self._table_a2(),
            self._section_6(key_trials),
        ]

    @cached_property
    def _frozen(self) -> dict[str, Runs]:
        """The binarisers of the pretrained network, by their columns' name."""
        median = {"median": [self.pretrained.classical("median", printed.FLOATS, None)]}
        return {
            "Auto-encoder": median | _by_length(self.auto_encoders),
            self.pretrained.own_name: _by_length(list(self.pretrained.own.values())),
        }

    def _table_1(self) -> Table:
        runs = dict(_by_length(self.end_to_end))
        floats = [self.baseline.bench.floats()] if self.baseline else []
        if self.baseline:
            runs["median"] = [self.baseline.classical("median", printed.FLOATS, None)]
        rows = []
        for label, *figures in printed.HMANI_1:
            scored = floats if label == "floats" else runs.get(label, [])
            ours = (cell(scored, partial(_accuracy, protocol)) for protocol in PROTOCOLS)
            rows.append([label, *figures, *ours])
        return Table(
            "Hmani et al., Table 1: accuracy of approach (a)",
            "In percent. The first two rows are of a network trained on floats (--baseline), and "
            "the others of networks trained from scratch with their codes (--end-to-end).",
            1,
            ["Bits", "Paper, LFW", "Paper, MOBIO", "Ours, as LFW", "Ours, as MOBIO"],
            rows,
        )

    def _table_2(self) -> Table:
        runs = _by_length(self.end_to_end)
        return Table(
            "Hmani et al., Table 2: entropy of approach (a)",
            "The share of ones, the entropy summed over single bits, and the degrees of freedom.",
            1,
            ["Bits", "Paper, ones", "entropy", "Ours, ones", *_ENTROPIES],
            [[*row, *_entropies(runs.get(row[0], []))] for row in printed.HMANI_2],
        )

    def _table_3(self, protocol: Protocol) -> Table:
        accuracy = partial(_accuracy, protocol)
        floats = cell([self.pretrained.bench.floats()], accuracy)
        fine_tuned = _by_length(self.fine_tuned)
        rows = []
        for row in _of_protocol(printed.HMANI_3, protocol):
            for runs in self._frozen.values():
                coded = runs.get(row[0], [])
                row.append(floats if row[0] == "floats" else cell(coded, accuracy))
                row.append(cell(coded, lambda each: accuracy(each.rescored())))
            if fine_tuned:
                row.append(cell(fine_tuned.get(row[0], []), accuracy))
            rows.append(row)
        ours = [heading for name in self._frozen for heading in (name, "re-scored")]
        return Table(
            f"Hmani et al., Table 3: accuracy of approach (b), as on {protocol}",
            "In percent, by Hamming distance and re-scored. The first two rows are untrained.",
            1,
            ["Bits", *_VERSIONS, *ours, *(["Fine-tuned"] if fine_tuned else [])],
            rows,
        )

    def _table_4(self) -> Table:
        rows = [
            [
                *(label, _pair(figures[:2]), _pair(figures[2:])),
                *(each for runs in self._frozen.values() for each in _entropies(runs[label])),
            ]
            for label, *figures in printed.HMANI_4
        ]
        ours = [each for name in self._frozen for each in (f"{name}, ones", *_ENTROPIES)]
        return Table(
            "Hmani et al., Table 4: entropy of approach (b)",
            "As Table 2. The paper's figures are raw / cleaned.",
            1,
            ["Bits", "Paper, ones", "entropy", *ours],
            rows,
        )

    def _table_5(self) -> Table:
        accuracy, extractor = partial(_accuracy, "LFW"), self.pretrained

        def ours(runs: Sequence[Coded]) -> list[str]:
            rescored = cell(runs, lambda each: accuracy(each.rescored()))
            return [cell(runs, accuracy), rescored, cell(runs, Coded.entropy, 1)]

        floats = cell([extractor.bench.floats()], accuracy)
        rows = [["floats", "", *printed.HMANI_5_FLOATS, floats, *[""] * 5]]
        for row in printed.HMANI_5:
            twins = (extractor.classical(row[0], int(row[1]), each) for each in QUANTISATIONS)
            rows.append([*row, *(figure for twin in twins for figure in ours([twin]))])
        paper = (printed.HMANI_5_AUTO_ENCODER, ["", ""])
        for (name, runs), figures in zip(self._frozen.items(), paper, strict=True):
            rows.append([name, "1024", *figures, *ours(runs["1024"]), *[""] * 3])
        return Table(
            "Hmani et al., Table 5: the classical schemes, as on LFW",
            "Accuracy in percent. Intervals are of equal width, as in the paper, except in the "
            "last three columns. The schemes' bits are for 128 floats.",
            2,
            [
                *("Encoding", "Bits", "Paper", "entropy", "Ours", "re-scored", "entropy"),
                *("Equal-probable", "re-scored", "entropy"),
            ],
            rows,
        )

    def _table_6(self, protocol: Protocol) -> Table:
        shuffled = partial(Coded.shuffled_accuracy, protocol=protocol)
        return Table(
            f"Hmani et al., Table 6: accuracy with a key for each user, as on {protocol}",
            "In percent, under the two-part shuffle with blocks of one bit.",
            1,
            ["Bits", *_VERSIONS, *self._frozen],
            [
                [*row, *(cell(runs.get(row[0], []), shuffled) for runs in self._frozen.values())]
                for row in _of_protocol(printed.HMANI_6, protocol)
            ],
        )

    def _table_a2(self) -> Table:
        groups = [split.group for split in self.pretrained.bench.plan.splits[1:]] or [None]
        columns = {"Ours (a)": _by_length(self.end_to_end)} | self._frozen

        def hters(runs: Sequence[Coded]) -> str:
            return _pair([cell(runs, partial(Coded.hter, group=group)) for group in groups])

        return Table(
            "Hmani et al., Table A2: HTER on the evaluation set",
            "In percent. The paper's figures are women / men on MOBIO. Ours are for "
            f"{_pair([group or 'everybody, since no --groups were given' for group in groups])}.",
            1,
            ["Bits", "Paper (a)", "(b), raw", "(b), cleaned", *columns],
            [
                [
                    label,
                    *(_pair(figures[at : at + 2]) for at in (0, 2, 4)),
                    *(hters(runs.get(label, [])) for runs in columns.values()),
                ]
                for label, *figures in printed.HMANI_A2
            ],
        )

    def _section_6(self, trials: int) -> Table:
        (trained, auto_encoders), (own, owns) = self._frozen.items()
        columns = {
            name: [
                key_analysis.analyse_keys(run.binariser, run.codes, run.bench.plan, block, trials)
                for run in runs[str(_KEYED_BITS)]
            ]
            for name, runs, block in (
                (f"{trained}, shuffle", auto_encoders, 1),
                (f"{own}, shuffle", owns, 1),
                (f"{own}, permutation and mask", owns, None),
            )
        }
        measures: list[tuple[str, str, Callable[[KeyAnalysis], float], int]] = [
            ("Accepted with a stolen face, %", "0", lambda k: 100 * k.false_accepts_stolen_face, 2),
            ("Accuracy with a stolen key, %", "99.12", lambda k: 100 * k.accuracy_stolen_key, 2),
            (f"Templates at t = {_THRESHOLD}, log2", "194", _templates, 0),
            ("Codes behind a template, log2", "1018", lambda k: k.reachable_log2, 0),
            (f"D_sys by distance, w = {_PRIOR}", "0", _linkability_at_prior, 4),
            ("D_sys by distance, w = 1", "0.03", lambda k: k.by_distance.d_sys, 4),
            ("Its noise floor", "", lambda k: k.by_distance.noise_floor, 4),
            ("D_sys by weight, w = 1", "", lambda k: k.by_weight.d_sys, 4),
            ("Its noise floor", "", lambda k: k.by_weight.noise_floor, 4),
        ]
        return Table(
            "Hmani et al., section 6: cancellable templates",
            f"At {_KEYED_BITS} bits, from {trials:,} scores of each kind. As in the paper, the two "
            "counts assume a key as long as is needed; facebits' keys have 256 bits.",
            1,
            ["Measure", "Paper", *columns],
            [
                [label, figure, *(cell(runs, measure, digits) for runs in columns.values())]
                for label, figure, measure, digits in measures
            ],
        )


def _accuracy(protocol: Protocol, scored: Scored) -> float:
    return scored.accuracy(protocol)


def _by_length(runs: Sequence[Coded]) -> dict[str, Sequence[Coded]]:
    lengths = {run.binariser.bits for run in runs}
    return {str(bits): [run for run in runs if run.binariser.bits == bits] for bits in lengths}


def _of_protocol(rows: list[list[str]], protocol: Protocol) -> list[list[str]]:
    at = 1 + 2 * PROTOCOLS.index(protocol)
    return [[row[0], *row[at : at + 2]] for row in rows]


def _entropies(runs: Sequence[Coded]) -> list[str]:
    return [cell(runs, Coded.ones, 3), cell(runs, Coded.entropy, 1), cell(runs, Coded.freedom, 1)]


def _pair(cells: Sequence[str]) -> str:
    return " / ".join(cells) if any(cells) else ""


def _templates(keys: KeyAnalysis) -> float:
    """Equation 4."""
    ball = key_analysis.log2_ball(_KEYED_BITS, int(_THRESHOLD * _KEYED_BITS))
    return max(0, keys.reachable_log2 - ball)


def _linkability_at_prior(keys: KeyAnalysis) -> float:
    scores = keys.by_distance
    return key_analysis.system_linkability(scores.mated, scores.non_mated, _PRIOR)
