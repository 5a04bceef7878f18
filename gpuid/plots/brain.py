"""Regions where they lie in a brain, and the signals that they follow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid.backend import to_host
from gpuid.io import VoxelFeatures
from gpuid.io.images.meshes import Mesh
from gpuid.io.images.spaces import RIGHT, Grid, Space
from gpuid.plots.style import axes, colours, legend
from gpuid.segmentation.result import HidalgoResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOSAIC_COLUMNS, _MOSAIC_SLICES = 6, 18
_NO_DATA = 0.75  # the grey of a surface outside the mask


@shared_parameters
def mosaic(result: HidalgoResult, voxels: VoxelFeatures, ax: Axes | None = None) -> Axes:
    """Axial slices from bottom to top, with the regions over the mean image.

    Parameters
    ----------
    voxels : VoxelFeatures
        The voxels that were analysed.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> voxels = gpuid.io.read_bold("bold.nii.gz")
    >>> ax = gpuid.plots.mosaic(gpuid.analyze(voxels, K=2).result, voxels)
    """
    if not isinstance(voxels.space, Grid):
        raise ValueError("a mosaic shows volumes: use plots.cortex for surfaces")
    brightest = np.percentile(voxels.mean[voxels.mask], 98)
    is_centred = np.isnan(voxels.tsnr).all()
    grey = voxels.mask * 1.0 if is_centred else (voxels.mean / brightest).clip(0, 1)
    pixels = np.repeat(grey[..., None], 3, axis=3)
    tint = colours(result.K)[to_host(result.labels), :3]
    pixels[voxels.mask] = tint * (0.35 + 0.65 * pixels[voxels.mask])
    ax = _slices(axes(ax), voxels.space, voxels.mask, pixels)
    _label_legend(ax, result)
    return ax


@shared_parameters
def cortex(result: HidalgoResult, vertices: VoxelFeatures, ax: Axes | None = None) -> Axes:
    """The regions on each hemisphere's mesh, from the side and from the middle.

    Parameters
    ----------
    vertices : VoxelFeatures
        The vertices that were analysed, read with a ``mesh``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> vertices = gpuid.io.read_bold("hemi-L_bold.func.gii", mesh="hemi-L.surf.gii")
    >>> ax = gpuid.plots.cortex(gpuid.analyze(vertices, K=2).result, vertices)
    """
    pixels = np.full((vertices.mask.size, 3), _NO_DATA)
    pixels[vertices.mask.ravel()] = colours(result.K)[to_host(result.labels), :3]
    ax = _views(axes(ax), vertices.space, vertices.meshes, pixels)
    _label_legend(ax, result)
    return ax


@shared_parameters
def brain_map(
    values: np.ndarray,
    space: Space,
    meshes: Mapping[str, Mesh] | None = None,
    label: str = "local dimension",
    ax: Axes | None = None,
) -> Axes:
    """Any map of the brain, in slices or on the meshes.

    Parameters
    ----------
    values : array
        The map, in the shape of one volume, with NaN where it has no value.
    space, meshes
        Those of the `VoxelFeatures`.
    label : str
        The text of the colour bar.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> voxels = gpuid.io.read_bold("bold.nii.gz")
    >>> values = gpuid.analyze(voxels, K=2).local_dimension_map()
    >>> ax = gpuid.plots.brain_map(values, voxels.space, voxels.meshes)
    """
    ax, known = axes(ax), np.isfinite(values)
    scale = require("matplotlib.cm", "plots").ScalarMappable(cmap="viridis")
    scale.set_clim(*np.percentile(values[known], [1, 99]))
    pixels = np.full((*values.shape, 3), 0.0 if isinstance(space, Grid) else _NO_DATA)
    pixels[known] = scale.to_rgba(values[known])[:, :3]
    if isinstance(space, Grid):
        _slices(ax, space, known, pixels)
    else:
        _views(ax, space, meshes or {}, pixels)
    ax.figure.colorbar(scale, ax=ax, label=label, shrink=0.7, pad=0.01, fraction=0.05)
    return ax


def time_courses(
    courses: np.ndarray, shares: np.ndarray, volumes: np.ndarray, ax: Axes | None = None
) -> Axes:
    """Each region's leading signal, of (K, volumes), with the share of variance that it holds."""
    ax, shown = axes(ax), np.flatnonzero(np.isfinite(shares))
    for row, k in enumerate(shown):
        line = np.full(volumes[-1] + 1, np.nan)  # volumes that were left out show as gaps
        line[volumes] = (courses[k] - (courses[k].max() + courses[k].min()) / 2) / np.ptp(
            courses[k]
        )
        ax.plot(0.9 * line - row, color=colours(len(shares))[k], linewidth=1)
    ax.set_yticks(-np.arange(len(shown)), [f"region {k}\n{shares[k]:.0%}" for k in shown])
    ax.set_xlabel("volume")
    ax.margins(x=0.01)
    return ax


def _label_legend(ax: Axes, result: HidalgoResult) -> None:
    shown = np.flatnonzero(~result.empty)
    labels = [f"region {k}: d = {result.d[k]:.1f}\n(map value {k + 1})" for k in shown]
    legend(ax, labels, colours(result.K)[shown], "")
    ax.set_anchor("W")  # with a fixed aspect, the layout would push the key off the figure


def _slices(ax: Axes, grid: Grid, mask: np.ndarray, pixels: np.ndarray) -> Axes:
    orientations = require("nibabel.orientations", "fmri")
    turn = orientations.io_orientation(grid.affine)
    mask, pixels = (orientations.apply_orientation(values, turn) for values in (mask, pixels))
    x, y, z = (np.unique(along) for along in np.nonzero(mask))
    z = z[np.linspace(0, len(z) - 1, min(len(z), _MOSAIC_SLICES)).round().astype(int)]
    pixels = pixels[max(0, x[0] - 2) : x[-1] + 3, max(0, y[0] - 2) : y[-1] + 3, z]
    n_columns = min(_MOSAIC_COLUMNS, len(z))
    pixels = np.pad(pixels, ((0, 0), (0, 0), (0, -len(z) % n_columns), (0, 0)))
    width, height = pixels.shape[:2]
    tiles = pixels[:, ::-1].reshape(width, height, -1, n_columns, 3).transpose(2, 1, 3, 0, 4)
    sizes = np.linalg.norm(grid.affine[:3, :3], axis=0)[np.argsort(turn[:, 0])]
    ax.imshow(
        tiles.reshape(-1, n_columns * width, 3), aspect=sizes[1] / sizes[0], interpolation="nearest"
    )
    for side, place, alignment in (("L", 0, "left"), ("R", width - 1, "right")):
        ax.text(place, 0, side, color="white", fontsize="small", ha=alignment, va="top")
    ax.set_axis_off()
    return ax


def _views(ax: Axes, space: Space, meshes: Mapping[str, Mesh], pixels: np.ndarray) -> Axes:
    """Flat, shaded views along x, which take a tenth of the time of Matplotlib's 3-D axes."""
    if not meshes:
        raise ValueError("surfaces are drawn on their mesh: give read_bold one")
    polygons = require("matplotlib.collections", "plots").PolyCollection
    left_edge = 0.0
    for part in (part for part in space.parts if part.name in meshes):
        points, faces = meshes[part.name]
        shades = np.full((len(points), 3), _NO_DATA)
        shades[part.addresses[:, 0]] = pixels[part.places]
        corners = points[faces] - points.mean(axis=0)
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        light = 0.45 + 0.55 * np.abs(normals[:, :1]) / np.linalg.norm(normals, axis=1)[
            :, None
        ].clip(1e-9)
        outward = 1 if part.name == RIGHT else -1
        for view, eye in (("lateral", outward), ("medial", -outward)):
            order = np.argsort(eye * corners[:, :, 0].mean(axis=1))
            flat = corners[order][:, :, 1:] * (eye, 1)
            flat[:, :, 0] += left_edge - flat[:, :, 0].min()
            tints = (shades[faces[:, 0]] * light)[order]
            ax.add_collection(polygons(flat, facecolors=tints, linewidths=0, antialiased=False))
            ax.text(
                left_edge, flat[:, :, 1].min(), f"{part.name}, {view}", fontsize="small", va="top"
            )
            left_edge += 1.04 * np.ptp(points[:, 1])
    ax.autoscale_view()
    ax.margins(0.01, 0.1)
    ax.set_aspect(1)
    ax.set_axis_off()
    return ax
