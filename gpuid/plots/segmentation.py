"""Plots of a result of `hidalgo`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._validation import as_rows, check_choice
from gpuid.backend import backend_of, to_host
from gpuid.dimension.pca import principal_plane
from gpuid.neighbors.options import Data
from gpuid.plots.style import axes, colours, plain, region_legend
from gpuid.segmentation.result import HidalgoResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {"d": "dimension", "p": "share of points"}
_MOST_POINTS = 10_000
_MOST_VALUES = 5_000_000
_MOST_DRAWS = 500


def _draws(result: HidalgoResult, parameter: Literal["d", "p"]) -> np.ndarray:
    """(region, chain, draw), all NaN for an empty region."""
    trace = np.moveaxis(result.trace[check_choice("parameter", parameter, tuple(_LABELS))], 2, 0)
    return np.where(result.empty[:, None, None], np.nan, trace)


@shared_parameters
def posteriors(
    result: HidalgoResult, parameter: Literal["d", "p"] = "d", ax: Axes | None = None
) -> Axes:
    """Each region's draws of its dimension or its share, scaled to one height.

    Parameters
    ----------
    parameter : {"d", "p"}
        Whether to draw the dimensions or the shares.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ax = gpuid.plots.posteriors(result)
    """
    ax = axes(ax)
    for draws, colour in zip(_draws(result, parameter), colours(result.K), strict=True):
        if np.isfinite(draws).any():
            counts, edges = np.histogram(draws[np.isfinite(draws)], bins=25)
            ax.stairs(counts / counts.max(), edges, fill=True, color=colour, alpha=0.6)
            ax.stairs(counts / counts.max(), edges, color=colour)
    ax.set(xlabel=_LABELS[parameter], ylabel="posterior density, scaled", yticks=[])
    region_legend(ax, result)
    return ax


@shared_parameters
def traces(
    result: HidalgoResult, parameter: Literal["d", "p"] = "d", ax: Axes | None = None
) -> Axes:
    """Every chain's draws. Chains that agree lie on top of each other.

    Parameters
    ----------
    parameter : {"d", "p"}
        Whether to draw the dimensions or the shares.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ax = gpuid.plots.traces(result, "p")
    """
    ax = axes(ax)
    for draws, colour in zip(_draws(result, parameter), colours(result.K), strict=True):
        shown = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_DRAWS))
        ax.plot(shown, draws[:, shown].T, color=colour, linewidth=0.6, alpha=0.6)
    ax.set(xlabel="draw", ylabel=_LABELS[parameter])
    region_legend(ax, result)
    return ax


@shared_parameters
def regions(
    result: HidalgoResult, X: Data, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Up to 10,000 of the points, coloured by region.

    Parameters
    ----------
    X : (N, D) array
        The data, or any embedding of it. Two columns are drawn as they are, and more as their first
        two principal components.
    names : sequence of str, optional
        The names of its columns.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ax = gpuid.plots.regions(result, X)
    """
    ax = axes(ax)
    names = getattr(X, "columns", None) if names is None else names
    X, labels = as_rows(X, checked=False), to_host(result.labels)
    if len(X) != len(labels):
        raise ValueError(f"X must have the result's {len(labels):,} rows, got shape {X.shape}")
    n_shown = min(len(X), _MOST_POINTS, max(1000, _MOST_VALUES // X.shape[1]))
    # A random order, so that no region is painted over the others.
    shown = np.random.default_rng(0).choice(len(X), n_shown, replace=False)
    points = to_host(X[backend_of(X).asarray(shown)])
    names = [f"column {j}" for j in range(X.shape[1])] if names is None else list(names)
    if X.shape[1] == 1:
        points, names = np.c_[shown, points], ["row", *names]
    elif X.shape[1] > 2:
        settings = result.settings if result.settings.get("n_features") == X.shape[1] else {}
        points = principal_plane(
            points, settings.get("metric", "euclidean"), settings.get("period")
        )
        names = ["principal component 1", "principal component 2"]
        ax.set(xticks=[], yticks=[])
    size = np.clip(30_000 / n_shown, 3, 20)
    x, y = points.T
    ax.scatter(x, y, s=size, c=colours(result.K)[labels[shown]], linewidths=0, rasterized=True)
    ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    region_legend(ax, result)
    return ax


@shared_parameters
def regions_over(
    result: HidalgoResult,
    x: ArrayLike,
    y: ArrayLike,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Up to 10,000 of the points over two variables, coloured by region.

    Parameters
    ----------
    x, y : (N,) array
        The value of each variable at each row.
    names : sequence of str, optional
        The names of the two variables.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ax = gpuid.plots.regions_over(result, X[:, 0], X[:, 2], names=("x", "z"))
    """
    names = names or [str(getattr(x, "name", "x")), str(getattr(y, "name", "y"))]
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError(f"x and y must be 1-D and alike, got {np.shape(x)} and {np.shape(y)}")
    return regions(
        result, np.column_stack([to_host(v).astype(np.float64) for v in (x, y)]), names, ax
    )
