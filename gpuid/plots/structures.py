"""A molecule's contacts and motion in each region."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid.explain.structures import StructureMaps
from gpuid.plots.style import axes, colours, legend, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MAPS_IN_A_ROW = 3
_MOST_TICKS = 10
_MOST_MARKERS = 60


def _name_atoms(axis: Axis, maps: StructureMaps, rotation: int = 0) -> None:
    """By their residues alone, where each residue has one."""
    residues = [name.rpartition("-")[0] for name in maps.names]
    names = residues if len(set(residues)) == len(residues) else maps.names
    places = range(0, len(names), -(-len(names) // _MOST_TICKS))
    axis.set_ticks(places, [plain(names[i]) for i in places], fontsize="small", rotation=rotation)


@shared_parameters
def contact_maps(maps: StructureMaps, ax: Axes | None = None) -> Axes:
    """A contact map for each region, and with two regions their difference.

    Parameters
    ----------
    maps : StructureMaps
        The ``maps`` of a `FrameAnalysis`.

    Returns
    -------
    matplotlib.axes.Axes
        Those of the first map. The maps take the place of ``ax``.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> ax = gpuid.plots.contact_maps(gpuid.analyze(frames, K=2).maps)
    """
    ax = axes(ax)
    panels = [
        (f"region {k}:\nshare within {maps.cutoff:g} nm", maps.contacts[k], "Greys", 0)
        for k in maps.rows
    ]
    if len(panels) == 2:
        first, second = maps.rows
        difference = maps.contacts[second] - maps.contacts[first]
        panels.append((f"region {second} − region {first}", difference, "RdBu_r", -1))
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None:
        raise ValueError("contact maps need axes that are a subplot")
    ax.remove()
    grid = place.subgridspec(-(-len(panels) // MAPS_IN_A_ROW), min(len(panels), MAPS_IN_A_ROW))
    made = [figure.add_subplot(grid[i]) for i in range(len(panels))]
    for i, (panel, (title, shares, shades, lowest)) in enumerate(zip(made, panels, strict=True)):
        image = panel.imshow(shares, cmap=shades, vmin=lowest, vmax=1, origin="lower")
        panel.set_title(title, fontsize="medium")
        _name_atoms(panel.xaxis, maps, rotation=90)
        if i % MAPS_IN_A_ROW:
            panel.set_yticks([])
        else:
            _name_atoms(panel.yaxis, maps)
        if i >= len(maps.rows) - 1:
            figure.colorbar(
                image, panel.inset_axes((1.04, 0, 0.04, 1)), ticks=[lowest, (lowest + 1) / 2, 1]
            )
    return made[0]


@shared_parameters
def fluctuations(maps: StructureMaps, ax: Axes | None = None) -> Axes:
    """How far each residue moves within each region, after superposition.

    Parameters
    ----------
    maps : StructureMaps
        The ``maps`` of a `FrameAnalysis`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> ax = gpuid.plots.fluctuations(gpuid.analyze(frames, K=2).maps)
    """
    ax, shown = axes(ax), list(maps.rows)
    shades, marker = colours(len(maps.rmsf)), "." if len(maps.names) <= _MOST_MARKERS else ""
    for k in shown:
        ax.plot(np.arange(len(maps.names)), maps.rmsf[k], marker=marker, color=shades[k])
    _name_atoms(ax.xaxis, maps, rotation=90)
    ax.set_ylim(bottom=0)
    ax.set_ylabel("RMSF (nm)")
    legend(ax, list(map(str, shown)), shades[shown], "region")
    return ax
