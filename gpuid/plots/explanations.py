"""Plots of what sets the regions apart, and of how far they hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid.explain.comparison import Comparison
from gpuid.explain.ranking import FeatureRanking
from gpuid.explain.stability import Stability
from gpuid.plots.style import axes, colours, legend, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CATEGORIES = 8
_MOST_FEATURES = 12


@shared_parameters
def comparison(compared: Comparison, ax: Axes | None = None) -> Axes:
    """A variable by region: a histogram for each, or the stacked shares of its categories.

    Parameters
    ----------
    compared : Comparison
        What `compare_regions` returned.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ax = gpuid.plots.comparison(gpuid.compare_regions(result, X[:, 0], "x"))
    """
    ax, present = axes(ax), np.unique(compared.table["region"])
    if compared.edges is None or compared.counts is None:
        _stacked_shares(ax, compared, present)
        return ax
    shades, sizes = colours(compared.n_regions)[present], compared.table["n"]
    sizes = compared.table.get("weight", sizes)
    for shares, shade in zip(compared.counts / sizes[:, None], shades, strict=True):
        ax.stairs(shares, compared.edges, fill=True, color=shade, alpha=0.35)
        ax.stairs(shares, compared.edges, color=shade)
    n_beyond = sizes.sum() - compared.counts.sum()
    beyond = f" ({n_beyond:,.0f} far values are not shown)" if n_beyond >= 1 else ""
    ax.set(xlabel=plain(compared.name) + beyond, ylabel=_share_label(compared))
    legend(ax, list(map(str, present)), shades, "region")
    return ax


@shared_parameters
def ranking(ranked: FeatureRanking, ax: Axes | None = None) -> Axes:
    """Each region's mean and spread in the 12 features that differ most.

    Parameters
    ----------
    ranked : FeatureRanking
        What `rank_features` returned.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ax = gpuid.plots.ranking(gpuid.rank_features(result, X))
    """
    ax, best = axes(ax), ranked.order[:_MOST_FEATURES]
    present = np.flatnonzero(~np.isnan(ranked.mean[:, 0]))
    shades = colours(len(ranked.mean))[present]
    offsets = (np.arange(len(present)) - (len(present) - 1) / 2) * 0.5 / len(present)
    spread = ranked.sd[:, best] / np.where(ranked.whole_sd > 0, ranked.whole_sd, 1)[best]
    for k, offset, shade in zip(present, offsets, shades, strict=True):
        places = np.arange(len(best)) + offset
        ax.errorbar(places, ranked.deviation[k, best], spread[k], fmt="o", color=shade)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    names = [plain(ranked.names[j], 24) for j in best]
    slant, side = (30, "right") if max(map(len, names)) > 9 else (0, "center")
    ax.set_xticks(range(len(best)), names, rotation=slant, ha=side)
    ax.set_ylabel("from the overall mean, in SDs")
    legend(ax, list(map(str, present)), shades, "region")
    return ax


@shared_parameters
def stability(checked: Stability, ax: Axes | None = None) -> Axes:
    """Each region's dimension in each rerun, and how many labels stay.

    Parameters
    ----------
    checked : Stability
        The ``stability`` of an analysis that was run with ``stability=True``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> ax = gpuid.plots.stability(gpuid.analyze(X, stability=True).stability)
    """
    ax, runs = axes(ax), (checked.main, *checked.reruns)
    present = np.flatnonzero(np.isfinite(checked.main.d))
    shades = colours(len(checked.main.d))[present]
    for k, shade in zip(present, shades, strict=True):
        ax.axvline(checked.main.d[k], color=shade, linewidth=0.8)
        ax.plot([run.d[k] for run in runs], range(len(runs)), "o", color=shade)
    for place, run in enumerate(runs):
        ax.plot(run.other_d, [place] * len(run.other_d), "x", color="0.4")
    names = [f"{run.name} ({run.agreement:.0%} of labels stay)" for run in checked.reruns]
    ax.set_yticks(range(len(runs)), [checked.main.name, *names])
    ax.set(xlabel="dimension", xlim=(0, 1.1 * ax.get_xlim()[1]), ylim=(len(runs) - 0.5, -0.5))
    legend(ax, list(map(str, present)), shades, "region")
    return ax


def _share_label(compared: Comparison) -> str:
    how = ", as sampled" * compared.is_biased + ", reweighted" * ("weight" in compared.table)
    return f"share of the region{how}"


def _stacked_shares(ax: Axes, compared: Comparison, present: np.ndarray) -> None:
    counts = compared.table.get("weight", compared.table["n"]).reshape(len(present), -1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    kept = np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[:_MOST_CATEGORIES])
    labels = [plain(value, 24) for value in compared.table["value"][kept]]
    shares = shares[:, kept]
    # Not the colours of the regions, which mean something else.
    shades = list(require("matplotlib", "plots").colormaps["viridis"](np.linspace(0, 1, len(kept))))
    if len(kept) < counts.shape[1]:
        shares = np.c_[shares, 1 - shares.sum(axis=1)]
        labels, shades = [*labels, "others"], [*shades, "0.8"]
    for share, top, shade in zip(shares.T, shares.cumsum(axis=1).T, shades, strict=True):
        ax.bar(present, share, bottom=top - share, color=shade, edgecolor="white")
    ax.set(ylabel=_share_label(compared), ylim=(0, 1))
    ax.set_xticks(present, map(str, present))
    ax.set_xlabel("region, by rising dimension")
    legend(ax, labels[::-1], shades[::-1], plain(compared.name, 24))
