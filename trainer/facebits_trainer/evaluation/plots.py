"""The report's figures, as SVG. No name of the user's is drawn: the page sets those as text."""

import io
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from facebits_trainer.evaluation.key_analysis import Linkability, local_linkability
from facebits_trainer.evaluation.metrics import Shares
from facebits_trainer.evaluation.rates import Rates

_MATED, _NON_MATED = "#0072b2", "#d55e00"
_TICKS = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99])
_FEWEST_SCORES = 200  # at one value, under which D(s) is mostly noise


def colour(position: int) -> str:
    """Of the embedder at that position: ten strong colours, then their pale twins."""
    lap, place = divmod(position % 20, 10)
    return to_hex(colormaps["tab20"](2 * place + lap))


def det(title: str, floats: Rates, embedders: Sequence[Rates]) -> bytes:
    axes = _axes(title, "False match rate (%)", "False non-match rate (%)", height=3.9)
    curves = [np.array(rates.det).T for rates in (floats, *embedders)]
    axes.plot(*_deviates(curves[0]), color="black", linestyle="dashed", zorder=3)
    for position, curve in enumerate(curves[1:]):
        axes.plot(*_deviates(curve), color=colour(position))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_deviates(_TICKS), [f"{100 * tick:g}" for tick in _TICKS])
    fmr, fnmr = np.concatenate(curves, axis=1)
    left = np.clip(fmr.min(), _TICKS[0], 0.05)
    top = np.clip(fnmr[fmr >= left].max(), 0.2, _TICKS[-1])
    axes.axis((*_deviates([left, 0.5]), *_deviates([0.001, top])))
    axes.grid(color="0.9")
    return _svg(axes)


def histogram(title: str, rates: Rates) -> bytes:
    axes = _axes(title, "Score", "Density")
    counts = rates.histogram
    _densities(axes, np.array(counts.edges), counts.mated, counts.non_mated)
    return _svg(axes)


def linkability(title: str, score: str, measured: Linkability) -> bytes:
    axes = _axes(f"{title}: D_sys = {measured.d_sys:.4f}", score, "Density")
    mated, non_mated = measured.mated, measured.non_mated
    _densities(axes, np.arange(-0.5, len(mated), dtype=np.float64), mated, non_mated)
    local = local_linkability(mated, non_mated)
    twin = axes.twinx()
    twin.plot(np.where(np.add(mated, non_mated) >= _FEWEST_SCORES, local, np.nan), color="black")
    twin.set(ylim=(0, 1), ylabel="D(s), the black line")
    return _svg(axes)


def _axes(title: str, across: str, up: str, height: float = 3.0) -> Axes:
    figure = Figure((5.4, height))
    place = (0.135, 0.52 / height, 0.755, 1 - 0.85 / height)  # the margins hold the labels
    return figure.add_axes(place, title=title, xlabel=across, ylabel=up)


def _densities(axes: Axes, edges: Shares, mated: list[int], non_mated: list[int]) -> None:
    for label, counts, fill in (("Non-mated", non_mated, _NON_MATED), ("Mated", mated, _MATED)):
        density = np.array(counts) / sum(counts) / np.diff(edges)
        axes.fill_between(
            edges, np.append(density, 0), step="post", facecolor=fill, alpha=0.5, label=label
        )
    held = np.flatnonzero(np.add(mated, non_mated))
    axes.set(xlim=(edges[held[0]], edges[held[-1] + 1]), ylim=(0, 1.15 * axes.get_ylim()[1]))
    axes.legend(loc="upper center", ncols=2, frameon=False)


def _deviates(rates: ArrayLike) -> Shares:
    """A DET plot's scale, on which normal scores give straight lines."""
    return np.asarray(np.vectorize(NormalDist().inv_cdf)(np.clip(rates, 1e-7, 1 - 1e-7)))


def _svg(axes: Axes) -> bytes:
    file = io.BytesIO()
    # Text stays text, and the same figures give the same bytes.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "facebits"}):
        axes.figure.figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
