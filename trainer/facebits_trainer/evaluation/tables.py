"""An evaluation as tables of plain text, for the terminal and for the report."""

from typing import NamedTuple

from facebits_trainer.evaluation.code_measures import NEIGHBOURS
from facebits_trainer.evaluation.evaluating import Evaluation
from facebits_trainer.evaluation.key_analysis import KeyAnalysis, Linkability
from facebits_trainer.evaluation.rates import FMRS, FPIRS, Rates

UNKNOWN = "-"
_FEW_PAIRS = 1000


class Table(NamedTuple):
    title: str
    note: str
    labels: int  # how many columns name the row; the others are figures
    headings: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.2%}"


def scheme_name(keys: KeyAnalysis) -> str:
    return "permutation and mask" if keys.block is None else f"shuffle, block {keys.block:,}"


def summary(evaluation: Evaluation) -> str:
    counts = evaluation.counts
    sampled = f", sampled from {counts.faces_read:,}" if counts.faces < counts.faces_read else ""
    mated = counts.trials[0]
    rough = f"Its {mated:,} mated pairs give only rough rates. " if mated < _FEW_PAIRS else ""
    return (
        f"{counts.faces:,} faces of {counts.subjects:,} subjects{sampled}. {rough}"
        f'A "{UNKNOWN}" means that the set is too small to tell.'
    )


def all_tables(evaluation: Evaluation) -> list[Table]:
    return rate_tables(evaluation) + code_tables(evaluation) + key_tables(evaluation)


def rate_tables(evaluation: Evaluation) -> list[Table]:
    counts, ways = evaluation.counts, _ways(evaluation)
    return [
        Table(
            "Pairs",
            "{:,} mated and {:,} non-mated pairs, ".format(*counts.pairs)
            + ("as given." if counts.pairs_given else "drawn at random.")
            + " Each fold is judged at the best threshold of the others.",
            2,
            ["Embedder", "Score", "Accuracy", "Standard error", "EER"],
            [
                [*way, *map(percent, (rates.accuracy, rates.accuracy_error, rates.pairs_eer))]
                for way, rates in ways
            ],
        ),
        Table(
            "Verification",
            "{:,} mated and {:,} non-mated pairs, drawn from the whole set.".format(*counts.trials),
            2,
            ["Embedder", "Score", "EER", *(f"FNMR at FMR {100 * fmr:g}%" for fmr in FMRS)],
            [
                [*way, *map(percent, (rates.eer, *rates.fnmr_at_fmr.values()))]
                for way, rates in ways
            ],
        ),
        Table(
            "Development and evaluation",
            "The two sets share no subject. Each group's threshold is that of its own EER.",
            3,
            ["Embedder", "Score", "Group", "Development EER", "Evaluation HTER"],
            [
                [
                    *way,
                    each.group or "(everybody)",
                    *map(percent, (each.development_eer, each.evaluation_hter)),
                ]
                for way, rates in ways
                for each in rates.groups
            ],
        ),
        Table(
            "Identification",
            f"{counts.enrolled:,} subjects enrolled with one face each, {counts.mated_probes:,} "
            f"mated probes and {counts.strangers:,} strangers' probes. One person under two "
            "names counts as a false match, which spoils the lowest rates first.",
            2,
            ["Embedder", "Score", "Rank-1", *(f"FNIR at FPIR {100 * fpir:g}%" for fpir in FPIRS)],
            [
                [*way, *map(percent, (rates.rank_one, *rates.fnir_at_fpir.values()))]
                for way, rates in ways
            ],
        ),
    ]


def code_tables(evaluation: Evaluation) -> list[Table]:
    floats = evaluation.floats
    costs = (f"{cost:,}" for cost in (8 * floats.bytes, floats.bytes, floats.instructions))
    return [
        Table(
            "Size, balance and entropy",
            "Instructions are for one comparison. Summed entropy takes the bits to be independent; "
            "degrees of freedom do not.",
            1,
            [
                *("Embedder", "Bits", "Bytes", "Instructions", "Ones", "Ones by position"),
                *("Summed entropy", "Degrees of freedom"),
            ],
            [["(none)", *costs, "", "", "", ""]]
            + [
                [
                    each.name,
                    *(f"{cost:,}" for cost in (each.bits, each.bytes, each.instructions)),
                    percent(each.ones),
                    " to ".join(map(percent, each.ones_range)),
                    f"{each.summed_entropy:,.1f}",
                    f"{each.degrees_of_freedom:,.1f}" if each.degrees_of_freedom else UNKNOWN,
                ]
                for each in evaluation.embedders
            ],
        ),
        Table(
            "Neighbour order",
            "How much of the floats' order survives, around a sample of faces.",
            2,
            ["Embedder", "Score", "Random triples kept", f"{NEIGHBOURS} nearest kept"],
            [
                [each.name, score, percent(order.triples), percent(order.nearest)]
                for each in evaluation.embedders
                for score, order in (
                    ("Hamming", each.hamming_order),
                    ("re-scored", each.rescored_order),
                )
            ],
        ),
    ]


def key_tables(evaluation: Evaluation) -> list[Table]:
    schemes = [
        ([each.name, scheme_name(keys)], keys)
        for each in evaluation.embedders
        for keys in each.keys
    ]
    if not schemes:
        return []
    return [
        Table(
            "A key for each user",
            "First the accuracy over the pairs above. Then, at the radius of the plain codes' EER, "
            "own faces rejected, and impostors accepted with neither factor or with one stolen.",
            2,
            [
                *("Embedder", "Scheme", "Accuracy", "If key stolen", "Radius", "Rejected"),
                *("Accepted", "If face stolen", "If key stolen"),
            ],
            [[*scheme, *_scenarios(keys)] for scheme, keys in schemes],
        ),
        Table(
            "Diversity and irreversibility",
            "Upper bounds on one face's distinct templates and on the codes behind one template, "
            "then the score between a face and its decoded template. Keys are not encryption.",
            2,
            ["Embedder", "Scheme", "Templates", "Codes", "Decoded with key", "without"],
            [
                [
                    *scheme,
                    *(f"2^{log2:.0f}" for log2 in (keys.diversity_log2, keys.guesses_log2)),
                    *(f"{s:z.3f}" for s in (keys.likeness_with_key, keys.likeness_without_key)),
                ]
                for scheme, keys in schemes
            ],
        ),
        Table(
            "Unlinkability",
            f"D_sys at w = 1, from {schemes[0][1].trials:,} scores of each kind under two keys: 0 "
            "is unlinkable, 1 fully linkable. An unlinkable scheme gets about the noise floor.",
            2,
            ["Embedder", "Scheme", "By distance", "Noise floor", "By weight", "Noise floor"],
            [
                [*scheme, *_linkability(keys.by_distance), *_linkability(keys.by_weight)]
                for scheme, keys in schemes
            ],
        ),
    ]


def _ways(evaluation: Evaluation) -> list[tuple[list[str], Rates]]:
    ways = [(["(none)", "floats"], evaluation.floats.rates)]
    for each in evaluation.embedders:
        ways += [([each.name, "Hamming"], each.hamming), ([each.name, "re-scored"], each.rescored)]
    return ways


def _scenarios(keys: KeyAnalysis) -> list[str]:
    return [
        percent(keys.accuracy),
        percent(keys.accuracy_stolen_key),
        f"{keys.radius:,}",
        percent(keys.false_rejects),
        percent(keys.false_accepts),
        percent(keys.false_accepts_stolen_face),
        percent(keys.false_accepts_stolen_key),
    ]


def _linkability(linkability: Linkability) -> list[str]:
    return [f"{linkability.d_sys:.4f}", f"{linkability.noise_floor:.4f}"]
