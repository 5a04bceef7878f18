"""Regions along trajectories."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._validation import known_values
from gpuid.backend import to_host
from gpuid.explain.kinetics import Kinetics
from gpuid.io import Features
from gpuid.io.clock import UNKNOWN_UNIT, Clock
from gpuid.plots.style import axes, colours, legend, plain, region_legend
from gpuid.segmentation.result import HidalgoResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BINS, _MOST_BANDS = 300, 60
_MOST_NAMES = 16
_MOST_DOTS = 6000


def _time_axis(time: np.ndarray, unit: str) -> tuple[np.ndarray, str]:
    for larger in ("ns", "µs") if unit == "ps" else ():
        if time.max() >= 5000:
            time, unit = time / 1000, larger
    return time, {"frames": "frame", UNKNOWN_UNIT: "time"}.get(unit) or f"time ({plain(unit)})"


@shared_parameters
def timeline(result: HidalgoResult, frames: Features, ax: Axes | None = None) -> Axes:
    """One band for each trajectory, whose height is split among the regions visited at a time.

    Parameters
    ----------
    frames : Features
        The frames that were analysed.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> analysis = gpuid.analyze(frames, K=2)
    >>> ax = gpuid.plots.timeline(analysis.result, frames)
    """
    ax, clock = axes(ax), Clock.of(frames)
    time, label = _time_axis(clock.time, clock.unit)
    step = float(np.median(np.abs(np.diff(time)))) or 1.0
    start, stop = time.min() - step / 2, time.max() + step / 2
    n_steps, n_runs = round((stop - start) / step), len(clock.lengths)
    n_bins = min(n_steps, _MOST_BINS)
    n_bands = min(n_runs, _MOST_BANDS)  # more trajectories share their bands
    bins = ((time - start) / (stop - start) * n_bins).astype(int).clip(0, n_bins - 1)
    cells = (clock.trajectory * n_bands // n_runs * n_bins + bins) * result.K
    counts = np.bincount(cells + to_host(result.labels), minlength=n_bands * n_bins * result.K)
    counts = counts.reshape(n_bands, n_bins, result.K)
    tops = counts.cumsum(axis=2) / counts.sum(axis=2, keepdims=True).clip(1)
    # Heights beyond 0 and 1 are the gap between bands, and index K is no colour at all.
    heights = np.linspace(1.06, -0.06, 300 // n_bands)
    pixels = (tops[:, None] < heights[:, None, None]).sum(axis=3)
    pixels[:, heights <= 0] = result.K
    image = np.vstack([colours(result.K), np.zeros(4)])[pixels.reshape(-1, n_bins)]
    extent = start, stop, n_runs - 0.5, -0.5
    ax.imshow(image, extent=extent, aspect="auto", interpolation="nearest")
    if n_runs == 1:
        ax.set_yticks([])
    elif n_runs <= _MOST_NAMES:
        ax.set_yticks(range(n_runs), [plain(name, 24) for name in clock.short_names])
    else:
        ax.set_ylabel("trajectory")
    ax.set_xlabel(label)
    region_legend(ax, result)
    return ax


@shared_parameters
def time_series(
    result: HidalgoResult,
    frames: Features,
    variable: str | ArrayLike,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A variable against time, coloured by region. Trajectories follow each other.

    Parameters
    ----------
    frames : Features
        The frames that were analysed.
    variable : str or (N,) array
        The name of a feature or of a column of ``frames.rows``, or a value for each frame.
    name : str, optional
        The label of the axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> analysis = gpuid.analyze(frames, K=2)
    >>> ax = gpuid.plots.time_series(analysis.result, frames, frames.columns[0])
    """
    ax, clock = axes(ax), Clock.of(frames)
    if isinstance(variable, str):
        name, variable = name or variable, frames.variable(variable)
    values, is_known = known_values(variable, len(clock.time), name or "variable")
    time, ends = clock.time, np.cumsum(clock.lengths)[:-1]
    # A trajectory that starts its clock again begins where the last one ended.
    overlaps = (time[ends - 1] - time[ends] + (clock.step or 0)).clip(0)
    time, label = _time_axis(time + np.r_[0, overlaps.cumsum()][clock.trajectory], clock.unit)
    rows = np.flatnonzero(is_known)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _MOST_DOTS), replace=False)
    shades = colours(result.K)[to_host(result.labels)[rows]]
    size = float(np.clip(12_000 / max(len(rows), 1), 3, 12))
    ax.scatter(time[rows], values[rows], size, shades, linewidths=0, rasterized=True)
    for end in ends if len(ends) < _MOST_BANDS else ():
        ax.axvline(time[end], color="0.6", linewidth=0.6)
    ax.margins(x=0.005)
    ax.set_xlabel(f"{label}, with the trajectories end to end" if overlaps.any() else label)
    ax.set_ylabel(plain(name or ""))
    region_legend(ax, result)
    return ax


@shared_parameters
def dwell_times(kinetics: Kinetics, ax: Axes | None = None) -> Axes:
    """The share of each region's visits that outlast a time. One rate gives a straight line.

    Parameters
    ----------
    kinetics : Kinetics
        What `region_kinetics` returned, or the ``kinetics`` of an analysis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> ax = gpuid.plots.dwell_times(gpuid.analyze(frames, K=2).kinetics)
    """
    ax, visits = axes(ax), kinetics.visits
    durations, label = _time_axis(visits["duration"], kinetics.time_unit)
    has_exit = np.r_[np.diff(visits["trajectory"]) == 0, False]
    shown, shades = (
        np.flatnonzero(kinetics.n_exits * kinetics.metastable),
        colours(len(kinetics.n_exits)),
    )
    for k in shown:
        # Kaplan and Meier's estimate, in which a visit that a run's end cuts short lasts as long.
        times, places = np.unique(durations[visits["region"] == k], return_inverse=True)
        remaining = np.bincount(places)[::-1].cumsum()[::-1]
        staying = np.cumprod(1 - np.bincount(places, has_exit[visits["region"] == k]) / remaining)
        ax.step(np.r_[0, times], np.r_[1, 1, staying[:-1]], where="pre", color=shades[k])
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
    ax.set(xlim=(0, None), ylim=(min(0.09, ax.get_ylim()[0]), 1.1))
    ax.set_xlabel("frames" if label == "frame" else label)
    ax.set_ylabel("share of visits that last longer")
    legend(ax, [f"{k} ({kinetics.n_exits[k]:,})" for k in shown], shades[shown], "region (exits)")
    return ax
