"""A group's tables, maps and report."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuid import plots
from gpuid._docstrings import shared_parameters
from gpuid._layout import counted
from gpuid._storage import PathLike
from gpuid.io.features import listing
from gpuid.io.images.meshes import Mesh
from gpuid.io.images.spaces import Grid, Images, Space, map_patterns
from gpuid.workflows import report
from gpuid.workflows.csv_files import write_csv
from gpuid.workflows.fmri import VoxelAnalysis
from gpuid.workflows.folder import MANIFEST, replacing
from gpuid.workflows.sections import Columns, Picture, Section, Sheet

_MAPS = ("local_dimension_mean", "local_dimension_sd", "n_subjects")
OUTPUTS = (
    *(MANIFEST, "report.html", "subjects.csv", "regions.csv", "parcels.csv"),
    *("local_dimension_by_parcel.csv", "local_dimension_mean.png", *map_patterns(*_MAPS)),
)


@dataclass(frozen=True, eq=False)
class Subject:
    """What a group keeps of one subject's analysis."""

    row: Mapping[str, float]
    regions: Columns
    parcels: Columns
    space: Space
    meshes: Mapping[str, Mesh]
    mask: np.ndarray
    local_dimension: np.ndarray  # inside the mask
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, analysis: VoxelAnalysis) -> Subject:
        voxels, result = analysis.features, analysis.result
        local = analysis.local_dimension_map()[voxels.mask]
        row = {
            "n_regions": int((~result.empty).sum()),
            "d": round(analysis.twonn.d, 4),
            "converged": bool(result.converged),
            "voxels": len(voxels.X),
            "fitted": len(analysis.neighbors.rows),
            "volumes": voxels.X.shape[1],
            "window": max(analysis.window.values()),
            "smoothness": max(voxels.spacing.measured.values()),
            "tsnr": round(float(np.median(voxels.tsnr)), 2),
        }
        moved = [t.displacement[t.kept] for t in voxels.timelines if t.displacement is not None]
        row |= {"mean_fd": round(float(np.concatenate(moved).mean()), 4)} if moved else {}
        warnings = tuple(note for note in analysis.notes if note.startswith("Warning: "))
        tables = analysis.region_table, analysis.parcel_table
        return cls(row, *tables, voxels.space, voxels.meshes, voxels.mask, local, warnings)


@dataclass(frozen=True, eq=False, repr=False)
class GroupAnalysis:
    """What `analyze_group` returns. That function has an example.

    Attributes
    ----------
    subjects : mapping
        By name, the tables and the local dimension of each subject that was analysed.
    failed : mapping
        By name, why each of the others was not.
    notes : tuple of str
        What was decided for the whole group.
    """

    subjects: Mapping[str, Subject]
    failed: Mapping[str, str]
    notes: tuple[str, ...]

    @cached_property
    def tables(self) -> dict[str, Columns]:
        """Columns for ``pandas.DataFrame``, by the name of their CSV file."""
        done = self.subjects.items()
        rows = {name: {key: np.array([v]) for key, v in one.row.items()} for name, one in done}
        rows |= {name: {"error": np.array([cause])} for name, cause in self.failed.items()}
        tables = {
            "subjects": _stacked(rows),
            "regions": _stacked({name: one.regions for name, one in done}),
        }
        if parcels := {name: one.parcels for name, one in done if one.parcels}:
            tables["parcels"] = _stacked(parcels, missing={"in_region_": 0.0})
            wide = {
                name: dict(
                    zip(own["parcel"].tolist(), own["local_dimension"][:, None], strict=True)
                )
                for name, own in parcels.items()
            }
            tables["local_dimension_by_parcel"] = _stacked(wide)
        return tables

    @cached_property
    def mapped(self) -> list[str]:
        """The subjects of the group's maps: those that lie in the most common space."""
        groups: list[list[str]] = []
        for name, subject in self.subjects.items():
            alike = (g for g in groups if not self.subjects[g[0]].space.difference(subject.space))
            if group := next(alike, None):
                group.append(name)
            else:
                groups.append([name])
        largest = max(groups, key=len)
        return largest if len(largest) > 1 or len(groups) == 1 else []

    @cached_property
    def _maps(self) -> dict[str, np.ndarray]:
        subjects = [self.subjects[name] for name in self.mapped]
        if not subjects:
            return {}
        count, total, squares = np.zeros((3, *subjects[0].space.shape))
        for subject in subjects:
            count += subject.mask
            total[subject.mask] += subject.local_dimension
            squares[subject.mask] += subject.local_dimension.astype(np.float64) ** 2
        mean = total / count.clip(1)
        sd = np.sqrt((squares - total * mean).clip(0) / (count - 1).clip(1))
        return dict(zip(_MAPS, np.array([mean, sd, count], np.float32), strict=True))

    def images(self) -> dict[str, Images]:
        """The mean and standard deviation of local dimension, over the subjects with data."""
        return {name: self._first.space.image(v, [name], None) for name, v in self._maps.items()}

    @property
    def _first(self) -> Subject:
        return self.subjects[self.mapped[0]]

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        n = len(self.subjects)
        lines = [f"{n} of {n + len(self.failed)} subjects were analysed.", *self.notes]
        for name, subject in self.subjects.items():
            regions = zip(subject.regions["d"], subject.regions["share"], strict=True)
            found = [f"{d:.1f} ({share:.0%})" for d, share in regions if np.isfinite(d)]
            lines.append(
                f"{name} has {counted(len(found), 'region')}, of dimension (and share) "
                f"{', '.join(found)}."
            )
            lines += [f"{name}: {warning}" for warning in subject.warnings]
        lines += [f"{name} failed: {cause}" for name, cause in self.failed.items()]
        if unmapped := [name for name in self.subjects if name not in self.mapped]:
            lines.append(
                f"Left out of the group's maps, for lying on other grids: {listing(unmapped)}."
            )
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        rows = {name: subject.row for name, subject in self.subjects.items()}
        subjects = json.loads(json.dumps(rows), parse_constant=lambda name: None)
        return {"subjects": subjects, "failed": dict(self.failed), "notes": list(self.notes)}

    @shared_parameters
    def write(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the group's own files. `analyze_group` has done so beside the subjects' folders.

        Parameters
        ----------
        folder : path
            Where to write.
        """
        with replacing(Path(folder), OUTPUTS, overwrite) as staging:
            for name, columns in self.tables.items():
                write_csv(staging / f"{name}.csv", columns)
            for name, image in self.images().items():
                self._first.space.save(image, staging, name)
            title = f"Intrinsic dimension in {len(self.subjects)} subjects"
            report.write_page(staging, title, [self._section()])
            names = [*sorted(path.name for path in staging.iterdir()), MANIFEST]
            (staging / MANIFEST).write_text(
                json.dumps({**self.to_dict(), "files": names}, indent=1)
            )

    def _section(self) -> Section:
        pictures = []
        if self._maps and (isinstance(self._first.space, Grid) or self._first.meshes):
            mean, _, count = self._maps.values()
            shown = np.where(count >= len(self.mapped) / 2, mean, np.nan)
            draw = partial(plots.brain_map, shown, self._first.space, self._first.meshes)
            caption = "The mean local dimension, where at least half of the subjects have data."
            pictures.append(Picture("local_dimension_mean", caption, draw, wide=True))
        caption = "Each subject's folder holds a report of its own."
        sheets = [
            Sheet(name, name.title(), self.tables[name], caption, 200)
            for name in ("subjects", "regions")
        ]
        return Section("The group", self.summary(), sheets=sheets, pictures=pictures)


def _stacked(tables: Mapping[str, Columns], missing: Mapping[str, float] | None = None) -> Columns:
    """Subjects' tables under each other. A column that one lacks is empty there."""
    lengths = [len(next(iter(table.values()))) for table in tables.values()]
    stacked = {"subject": np.repeat(list(tables), lengths)}
    examples = {name: values for table in tables.values() for name, values in table.items()}
    for name, example in examples.items():
        blank = (missing or {}).get(name.rstrip("0123456789"), np.nan)
        stacked[name] = np.concatenate(
            [
                table.get(name, np.full(n, "" if example.dtype.kind == "U" else blank))
                for table, n in zip(tables.values(), lengths, strict=True)
            ]
        )
    return stacked
