"""Tables 2 to 4 of Drozdowski et al."""

from collections.abc import Sequence
from typing import TypeAlias

from facebits_trainer.evaluation.code_measures import float_instructions, hamming_instructions
from facebits_trainer.evaluation.papers import printed
from facebits_trainer.evaluation.papers.bench import Extractor, Scored, cell
from facebits_trainer.evaluation.tables import Table
from facebits_trainer.labelled import Labelled

Named: TypeAlias = Sequence[tuple[str, Extractor]]


def drozdowski_tables(extractors: Named) -> list[Table]:
    return [_table_2(extractors), _table_3(extractors), _table_4()]


def _table_2(extractors: Named) -> Table:
    def sizes(faces: Labelled) -> list[str]:
        return [f"{len(set(faces.subjects.tolist())):,}", f"{len(faces.ids):,}"]

    rows = [[f"Paper, {name}", *figures] for name, *figures in printed.DROZDOWSKI_2]
    for name, extractor in extractors:
        plan = extractor.bench.plan
        rows.append([f"{name}, training", *sizes(extractor.training), "", ""])
        rows.append([f"{name}, test", *sizes(plan.faces), *(f"{n:,}" for n in plan.trials.counts)])
    return Table(
        "Drozdowski et al., Table 2: the data",
        "The paper learns its intervals from AR, and tests on the other two.",
        1,
        ["Set", "Subjects", "Faces", "Mated pairs", "Non-mated pairs"],
        rows,
    )


def _table_3(extractors: Named) -> Table:
    floats = [cell([each.bench.floats()], Scored.eer) for _, each in extractors]
    rows = [["floats", "", "", *printed.DROZDOWSKI_3_FLOATS, *floats]]
    for row in printed.DROZDOWSKI_3:
        scheme, quantisation, bits = row[:3]
        coded = (each.classical(scheme, int(bits), quantisation) for _, each in extractors)
        rows.append([*row, *(cell([each], Scored.eer) for each in coded)])
    return Table(
        "Drozdowski et al., Table 3: EER",
        "In percent, by Hamming distance. The bits are for 128 floats.",
        3,
        [
            *("Encoding", "Quantisation", "Bits"),
            *("FERET, FaceNet", "OpenFace", "FRGC, FaceNet", "OpenFace"),
            *(f"Ours, {name}" for name, _ in extractors),
        ],
        rows,
    )


def _table_4() -> Table:
    def counted(label: str) -> int:
        if label == "floats":
            return float_instructions(printed.FLOATS)
        return hamming_instructions(int(label))

    return Table(
        "Drozdowski et al., Table 4: instructions a comparison",
        "By the paper's rule, which knows no vector instructions.",
        1,
        ["Bits", "Paper", "Ours"],
        [[*row, str(counted(row[0]))] for row in printed.DROZDOWSKI_4],
    )
