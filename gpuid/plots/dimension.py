"""Plots of dimension: the ratios, and dimension against scale."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid.backend import to_host
from gpuid.dimension import DimensionComparison, ScaleResult, TwoNNResult
from gpuid.dimension.two_nn import fit_coordinates
from gpuid.plots.style import axes, colours, legend, plain
from gpuid.segmentation.result import HidalgoResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 2000
_MOST_NAMES = 40


@shared_parameters
def twonn_fit(result: TwoNNResult, ax: Axes | None = None) -> Axes:
    """The ratios' empirical distribution, which is a line of slope d if one dimension fits.

    Parameters
    ----------
    result : TwoNNResult
        What `twonn` returned.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> ax = gpuid.plots.twonn_fit(gpuid.twonn(X))
    """
    ax = axes(ax)
    x, y = map(to_host, fit_coordinates(result.log_mu))
    # Even steps along y keep every point of the sparse tail.
    shown = np.unique(np.searchsorted(y, np.linspace(0, y[-1], _MOST_POINTS)))
    data, line = colours(2)
    ax.plot(x[shown], y[shown], ".", color=data, markersize=4, label="points")
    label = f"d = {result.d:.2f} ({result.method})"
    ax.plot([0, y[-1] / result.d], [0, y[-1]], color=line, label=label)
    ax.set(xlabel="log μ", ylabel="−log(1 − F(μ))")
    ax.legend(frameon=False, loc="lower right")
    return ax


@shared_parameters
def scales(*results: ScaleResult, ax: Axes | None = None) -> Axes:
    """Dimension against scale.

    Parameters
    ----------
    *results : ScaleResult
        What `decimation` or `gride` returned. Each gets a curve.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> ax = gpuid.plots.scales(gpuid.gride(X), gpuid.decimation(X))
    """
    ax = axes(ax)
    for result, colour in zip(results, colours(len(results)), strict=True):
        ax.fill_between(result.scale, *result.interval.T, color=colour, alpha=0.2, linewidth=0)
        ax.plot(result.scale, result.d, "o-", color=colour, label=result.method)
    _radius_axis(ax, np.concatenate([result.scale for result in results]))
    ax.set(xlabel="distance to neighbours", ylabel="dimension")
    ax.set_ylim(0, 1.1 * max(result.interval.max() for result in results))
    ax.legend(frameon=False, loc="lower right")
    return ax


@shared_parameters
def radius_curves(result: HidalgoResult, ax: Axes | None = None) -> Axes:
    """Each region's dimension against radius. Curves that coincide differ only in density.

    A diamond marks ``d`` at the typical distance to a nearest neighbour, and a dashed line marks
    the plateau.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ax = gpuid.plots.radius_curves(result)
    """
    if result.radius_curves is None:
        raise ValueError("this result is from gpuid 0.1, which kept no curves: run hidalgo again")
    ax, curves = axes(ax), result.radius_curves
    plateaus = np.full(result.K, np.nan) if result.d_plateau is None else result.d_plateau
    labels, shown = [], np.flatnonzero(~result.empty)
    for k, colour in zip(shown, colours(result.K)[shown], strict=True):
        radius, d, error = (curves[name][k] for name in ("radius", "d", "error"))
        ax.fill_between(radius, d - 2 * error, d + 2 * error, color=colour, alpha=0.2, linewidth=0)
        ax.plot(radius, d, "o-", color=colour, markersize=3)
        ax.scatter(radius[0], result.d[k], color=colour, marker="D")
        labels.append(f"{k}: d = {result.d[k]:.1f}")
        if np.isfinite(plateaus[k]):
            ax.hlines(plateaus[k], radius[0], radius[-1], color=colour, linestyle="--", linewidth=1)
            labels[-1] += f", plateau {plateaus[k]:.1f}"
    _radius_axis(ax, curves["radius"][np.isfinite(curves["d"])])
    ax.set(xlabel="radius", ylabel="dimension at that radius", ylim=(0, None))
    legend(ax, labels, colours(result.K)[shown], "region")
    return ax


@shared_parameters
def dimension_profile(result: DimensionComparison, ax: Axes | None = None) -> Axes:
    """Each group's d and plateau, with 95% intervals. A line joins sets, such as layers.

    Parameters
    ----------
    result : DimensionComparison
        What `compare_dimensions` returned.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> ax = gpuid.plots.dimension_profile(gpuid.compare_dimensions(X, truth))
    """
    ax, places = axes(ax), np.arange(len(result.groups))
    line = "" if result.common_radius else "-"
    series = [("d", f"o{line}", 0.0, result.d, result.d_interval)]
    if np.isfinite(result.d_plateau).any():
        series.append(("plateau", "s", 0.15, result.d_plateau, result.d_plateau_interval))
    for (label, style, shift, d, interval), colour in zip(series, colours(2), strict=False):
        ax.vlines(places + shift, *interval.T, color=colour, linewidth=1)
        ax.plot(places + shift, d, style, color=colour, markersize=4, label=label)
    shown = places[:: -(-len(places) // _MOST_NAMES)]
    names = [plain(name, 24) for name in result.groups[shown]]
    ax.set_xticks(shown, names)
    if len(names) * max(map(len, names)) > 45:
        ax.set_xticks(shown, names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set(xlim=(-0.5, len(places) - 0.5), ylim=(0, None), ylabel="dimension")
    if not result.common_radius:
        ax.set_ylabel(f"dimension at {result.n_points[0]:,} points")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _radius_axis(ax: Axes, radii: np.ndarray) -> None:
    if len(radii) and radii.max() > 10 * radii.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(require("matplotlib.ticker", "plots").FormatStrFormatter("%g"))
