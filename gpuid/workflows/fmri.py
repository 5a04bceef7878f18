"""What a segmentation of a brain adds: maps in the input's format, and what each region is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gpuid import plots
from gpuid._extras import require
from gpuid.backend import to_host
from gpuid.dimension.local import LocalDimension, local_dimension
from gpuid.io import Features, VoxelFeatures
from gpuid.io.images.atlases import Parcels, read_atlas
from gpuid.io.images.confounds import Tables
from gpuid.io.images.events import Design, read_events
from gpuid.io.images.scans import Sources
from gpuid.io.images.spaces import Grid, Images, Legend, map_patterns
from gpuid.plots.brain import time_courses
from gpuid.plots.style import colours
from gpuid.workflows import fmri_regions
from gpuid.workflows.analysis import Analysis
from gpuid.workflows.sections import Picture, Section, Sheet, Study

_PARCELS_NAMED = 3


@dataclass(frozen=True)
class VoxelStudy(Study):
    """What to hold the regions of an fMRI run against.

    Attributes
    ----------
    atlas : path, image or list, optional
        A label image, or one for each hemisphere.
    events : path, data frame or list, optional
        A BIDS table of events for each run, with onsets from the file's first volume.
    atlas_map : str or int, optional
        Which map of an atlas that holds several, by its name or its number from 0.

    Examples
    --------
    >>> voxels = gpuid.io.read_bold("bold.nii.gz")
    >>> study = gpuid.workflows.VoxelStudy(atlas="atlas.nii.gz")
    >>> parcels = gpuid.analyze(voxels, study=study).parcel_table
    """

    atlas: Sources | None = None
    events: Tables | None = None
    atlas_map: str | int | None = None

    def checked(self, features: Features) -> _ReadStudy:  # type: ignore[override]
        assert isinstance(features, VoxelFeatures)
        atlas, events, which = self.atlas, self.events, self.atlas_map
        if atlas is None and which is not None:
            raise ValueError("--atlas-map chooses a map of the atlas: give --atlas too")
        parcels = None if atlas is None else read_atlas(atlas, which, features.space, features.mask)
        designs = () if events is None else read_events(events, features.timelines)
        return _ReadStudy(atlas, events, which, parcels, designs)


@dataclass(frozen=True)
class _ReadStudy(VoxelStudy):
    parcels: Parcels | None = None
    designs: Sequence[Design] = ()


class VoxelAnalysis(Analysis):
    """An `Analysis` of fMRI runs.

    Attributes
    ----------
    features : VoxelFeatures
        The voxels or vertices.
    study : VoxelStudy
        The atlas and the events.

    Examples
    --------
    >>> voxels = gpuid.io.read_bold("bold.nii.gz")
    >>> gpuid.analyze(voxels, K=2).images()["labels"].shape
    (16, 15, 12)
    """

    features: VoxelFeatures
    study: _ReadStudy
    unit = "voxels"
    study_type = VoxelStudy
    ranks_features = False
    always_compared = ("structure",)
    outputs = (
        *("mosaic.png", "cortex.png", "local_dimension_map.png", "labels.tsv", "parcels.csv"),
        *("time_courses.csv", "time_courses.png"),
        *map_patterns("labels", "probabilities", "local_dimension"),
    )

    @classmethod
    def applies_to(cls, features: Features) -> bool:
        return isinstance(features, VoxelFeatures)

    def images(self) -> dict[str, Images]:
        """Maps in the input's space and format, with 0 outside what was analysed.

        ``"labels"`` holds region + 1, ``"probabilities"`` has one map for each region, and
        ``"local_dimension"`` is each voxel's own estimate, which does not depend on regions.
        """
        to_image, names = self.features.to_image, [f"region {k}" for k in range(self.result.K)]
        return {
            "labels": to_image(self._labels.astype(np.int16) + 1, ["regions"], self._legend()),
            "probabilities": to_image(to_host(self.result.probabilities).astype("f4"), names),
            "local_dimension": to_image(self._local.astype("f4"), ["local dimension"]),
        }

    @cached_property
    def region_table(self) -> dict[str, np.ndarray]:
        """Each region's dimension, signal quality and response to the task, as in regions.csv."""
        voxels, K = self.features, self.result.K
        found = fmri_regions.quality(voxels, self._labels, K)
        found["leading_share"] = self._courses.shares[:, 0]
        if self.study.designs:
            found |= fmri_regions.activation(voxels.X, self.study.designs, self._labels, K)
        rounded = {name: values.round(4) for name, values in found.items()}
        return super()._region_columns() | {"value_in_map": np.arange(K) + 1} | rounded

    @cached_property
    def parcel_table(self) -> dict[str, np.ndarray]:
        """The columns of parcels.csv, or none without an atlas."""
        if self.study.parcels is None:
            return {}
        K = self.result.K
        return fmri_regions.parcel_columns(self.study.parcels, self._labels, K, self._local)

    @cached_property
    def window(self) -> dict[str, float]:
        """The window in steps along "i", "j", "k" or the "surface"."""
        spacing, width = self.features.spacing, self.neighbors.exclude_window
        automatic = spacing.search("auto")
        positions = to_host(self.neighbors.window.data), to_host(automatic["positions"])
        if width == automatic["exclude_window"] and np.array_equal(*positions):
            return spacing.windows
        return dict.fromkeys(spacing.windows, width)

    @property
    def time_courses(self) -> np.ndarray:
        """The leading principal components of each region's series, of shape (K, 3, volumes)."""
        return self._courses.signals

    @cached_property
    def local_dimension(self) -> LocalDimension:
        """Each voxel's own estimate. Its neighbours lie anywhere, so their mean would blur maps."""
        depth, device = self.neighbors.indices.shape[1], self.result.settings["device"]
        return local_dimension(self.neighbors, n_neighbors=depth, smoothing=0, device=device)

    def local_dimension_map(self) -> np.ndarray:
        """The local dimension in the shape of one volume, with NaN outside the mask."""
        values = np.full(self.features.mask.shape, np.nan, np.float32)
        values[self.features.mask] = self._local
        return values

    @cached_property
    def _labels(self) -> np.ndarray:
        return to_host(self.result.labels)

    @cached_property
    def _local(self) -> np.ndarray:
        return to_host(self.local_dimension.d)

    @cached_property
    def _courses(self) -> fmri_regions.Courses:
        return fmri_regions.leading_courses(self.features.X, self._labels, self.result.K)

    def _legend(self) -> Legend:
        shades = enumerate(colours(self.result.K).tolist())
        return {0: ("???", (0, 0, 0, 0))} | {k + 1: (f"region {k}", tuple(c)) for k, c in shades}

    def _region_columns(self) -> dict[str, np.ndarray]:
        return self.region_table

    def _write_maps(self, folder: Path) -> None:
        for name, image in self.images().items():
            self.features.space.save(image, folder, name, is_labels=name == "labels")
        to_hex = require("matplotlib.colors", "plots").to_hex
        lines = [f"{at}\t{name}\t{to_hex(c)}\n" for at, (name, c) in self._legend().items() if at]
        (folder / "labels.tsv").write_text("".join(["index\tname\tcolor\n", *lines]))

    def _sections(self) -> Iterator[Section]:
        yield self._maps_section()
        yield self._signals_section()
        if self.parcel_table:
            yield self._atlas_section()
        yield from super()._sections()

    def _maps_section(self) -> Section:
        voxels, pictures = self.features, []
        is_grid, several = isinstance(voxels.space, Grid), (~self.result.empty).sum() > 1
        if several and is_grid:
            caption = "Axial slices from bottom to top, with the regions over the mean image."
            draw = partial(plots.mosaic, self.result, voxels)
            pictures.append(Picture("mosaic", caption, draw, wide=True))
        elif several and voxels.meshes:
            draw = partial(plots.cortex, self.result, voxels)
            pictures.append(Picture("cortex", "The regions on the mesh.", draw, wide=True))
        if is_grid or voxels.meshes:
            draw = partial(plots.brain_map, self.local_dimension_map(), voxels.space, voxels.meshes)
            caption = "The local dimension, which does not depend on the regions."
            pictures.append(Picture("local_dimension_map", caption, draw, wide=True))
        measured, unit, text = dict(voxels.spacing.measured), voxels.space.unit, ""
        detail = f"The noise is smooth over {in_steps(measured)} (FWHM)."
        if any(self.window.values()):
            detail += (
                f" Nearby {unit} can be alike for that reason alone, so those within "
                f"{in_steps(self.window)} of each other do not count as neighbours."
            )
        if self.neighbors.n_thinned:
            text = (
                f"The images are smooth, so only {len(self.neighbors.rows):,} {unit} are fitted. "
                "Each of the others takes the region of one nearby."
            )
        facts = {"window": self.window, "smoothness": measured, "n_volumes": voxels.X.shape[1]}
        return Section(
            "The regions in the brain", text, facts, [], pictures, self._write_maps, detail=detail
        )

    def _signals_section(self) -> Section:
        table, courses, timelines = self.region_table, self._courses, self.features.timelines
        held = np.unique(self._labels)
        volumes = np.flatnonzero(np.concatenate([timeline.kept for timeline in timelines]))
        columns = {"volume": volumes} | {
            f"region_{k}_course_{j + 1}": signal.round(4)
            for k in held
            for j, signal in enumerate(courses.signals[k])
        }
        draw = partial(time_courses, courses.signals[:, 0], courses.shares[:, 0], volumes)
        caption = "Each region's leading time course, and the share of its variance that it holds."
        return Section(
            "What the regions are",
            "\n".join(_described({name: table[name][k] for name in table}) for k in held),
            {"region_table": table},
            [Sheet("time_courses", None, columns)],
            [Picture("time_courses", caption, draw, wide=True, height=1 + 0.9 * len(held))],
        )

    def _atlas_section(self) -> Section:
        table, lines = self.parcel_table, []
        for k in np.unique(self._labels):
            shares = table[f"in_region_{k}"] * table["size"] / self.result.sizes[k]
            largest = [at for at in np.argsort(-shares)[:_PARCELS_NAMED] if shares[at] > 0]
            named = ", ".join(f"{shares[at]:.0%} in parcel {table['parcel'][at]}" for at in largest)
            lines.append(f"Region {k} lies {named or 'outside the atlas'}.")
        caption = "The mean local dimension of each parcel, and the share of it in each region."
        sheet = Sheet("parcels", "Parcels", table, caption)
        return Section("The regions in the atlas", "\n".join(lines), sheets=[sheet])


def in_steps(widths: Mapping[str, float]) -> str:
    """Such as "1.4 × 1.4 × 1 voxels and 2.5 mesh edges"."""
    grid = " × ".join(f"{widths[axis]:.2g}" for axis in "ijk" if axis in widths)
    parts = [f"{grid} voxels"] if grid else []
    parts += [f"{widths['surface']:.2g} mesh edges"] if "surface" in widths else []
    return " and ".join(parts)


def _described(region: Mapping[str, float]) -> str:
    parts = [f"a temporal SNR of {region['tsnr']:.0f}"] if np.isfinite(region["tsnr"]) else []
    if "edge_share" in region:
        parts.append(f"{region['edge_share']:.0%} of its voxels at the mask's edge")
    parts.append(f"{region['leading_share']:.0%} of its variance in one time course")
    listed = f"{', '.join(parts[:-1])}, and {parts[-1]}" if len(parts) > 2 else " and ".join(parts)
    text = f"Region {region['region']} has {listed}."
    if "task_share" in region:
        text += (
            f" In a GLM of the task, {region['task_share']:.1%} of it is active "
            f"(z > {fmri_regions.ACTIVE_Z})."
        )
    return text
