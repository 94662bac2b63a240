"""Recall against throughput, a panel for each gallery size and form of probe."""

from itertools import groupby, product
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.search.identify import BATCH, Point

_FEWEST_MISSES = 3e-4  # where no miss at all is drawn, as the axis is logarithmic in misses
_RECALLS = {0.5: "50%", 0.1: "90%", 0.01: "99%", 0.001: "99.9%", _FEWEST_MISSES: "all"}
_FORMS = {"codes": "probed with codes", "embeddings": "probed with embeddings, re-scored"}
_STYLES = {
    "facebits exact": ("#1b4f9c", "s"),
    "facebits sieve": ("#1b4f9c", "*"),
    "facebits ivf": ("#2f8fd6", "o"),
    "facebits hnsw": ("#2f8fd6", "^"),
    "FAISS flat": ("#b5402a", "s"),
    "FAISS IVF 1,024": ("#f0b060", "o"),
    "FAISS IVF 4,096": ("#e08030", "o"),
    "FAISS IVF 16,384": ("#b5402a", "o"),
    "FAISS HNSW32": ("#8a5a9c", "^"),
    "USearch HNSW": ("#666666", "v"),
}


def draw(points_by_size: dict[int, list[Point]], threads: int, path: Path) -> None:
    figure = Figure((2 + 4.5 * len(points_by_size), 7.4), dpi=100, layout="constrained")
    legend = {}
    panels = figure.subplots(len(_FORMS), len(points_by_size), squeeze=False)
    for axes, (form, faces) in zip(panels.flat, product(_FORMS, points_by_size), strict=True):
        points = [point for point in points_by_size[faces] if point.form == form]
        for method, group in groupby(points, lambda point: point.method):
            curve, (colour, marker) = list(group), _STYLES[method]
            [legend[method]] = axes.loglog(
                [max(1 - point.recall, _FEWEST_MISSES) for point in curve],
                [point.probes_a_second for point in curve],
                color=colour,
                marker=marker,
                markersize=14 if marker == "*" else 5,
                linestyle="-" if curve[1:] else "",
            )
        axes.set_xticks(list(_RECALLS), list(_RECALLS.values()))
        axes.set(xlim=(0.6, 0.7 * _FEWEST_MISSES), xlabel="Matches of an exact search kept")
        axes.set_title(f"{faces:,} faces, {_FORMS[form]}", size="medium")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.supylabel(f"Probes a second (batches of {BATCH}, {threads} threads)", size="medium")
    figure.legend(legend.values(), legend, loc="outside right center", frameon=False)
    figure.savefig(path)
