"""Tables of nuisance signals, with one row for each volume of a run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gpuid._messages import note
from gpuid.io.features import as_list, listing
from gpuid.io.images import bids
from gpuid.io.tables import load_table

if TYPE_CHECKING:
    from pandas import DataFrame

Table: TypeAlias = "str | os.PathLike[str] | DataFrame | np.ndarray"
Tables: TypeAlias = "Table | Sequence[Table]"

_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
DEFAULT_COLUMNS = (*_MOTION, *(f"{name}_derivative1" for name in _MOTION), "white_matter", "csf")
_DISPLACEMENT = "framewise_displacement"
_HEAD_RADIUS_MM = 50
_NAMES_BEFORE_FMRIPREP_1_2 = {
    **dict(zip(("X", "Y", "Z", "RotX", "RotY", "RotZ"), _MOTION, strict=True)),
    **{"WhiteMatter": "white_matter", "CSF": "csf", "FramewiseDisplacement": _DISPLACEMENT},
    **{"stdDVARS": "std_dvars", "non-stdDVARS": "dvars"},
}
_UNSTEADY = ("non_steady_state", "NonSteadyState")


def table_columns(table: Table, what: str) -> tuple[str, dict[str, np.ndarray]]:
    """The name and the columns of a file, a data frame or an array."""
    if isinstance(table, Path):
        return table.name, dict(load_table(table).columns)
    if isinstance(table, np.ndarray):
        return what, {str(j): column for j, column in enumerate(table.reshape(len(table), -1).T)}
    if not hasattr(table, "keys"):
        raise TypeError(f"{what} must be a file, a data frame or an array, got {table!r}")
    return what, {str(name): np.asarray(column) for name, column in table.items()}  # type: ignore[union-attr]


def one_for_each_run(tables: Tables, n_runs: int, what: str) -> list[Table]:
    listed = as_list(tables)
    if len(listed) != n_runs:
        raise ValueError(f"give one table of {what} for each run: {len(listed)} for {n_runs} runs")
    return listed


def numbers(columns: Mapping[str, np.ndarray], name: str, table: str) -> np.ndarray:
    """One column as floats, with NaN for BIDS's n/a."""
    if name not in columns:
        raise ValueError(f"{table} has no column {name!r}, only {listing(list(columns))}")
    values = columns[name]
    if values.dtype.kind in "OU":
        values = np.where(np.isin(values.astype(str), ("n/a", "", "None", "<NA>")), "nan", values)
    try:
        return values.astype(np.float64)
    except ValueError as error:
        raise ValueError(f"column {name!r} of {table} must hold numbers ({error})") from error


@dataclass(frozen=True)
class Confounds:
    name: str
    columns: Mapping[str, np.ndarray]
    n_volumes: int

    @classmethod
    def read(cls, table: Table, n_volumes: int) -> Confounds:
        name, columns = table_columns(table, "the table of confounds")
        if (n_rows := len(next(iter(columns.values()), ()))) != n_volumes:
            raise ValueError(f"{name} has {n_rows:,} rows, but its run has {n_volumes:,} volumes")
        if "RotX" in columns:
            columns = {_NAMES_BEFORE_FMRIPREP_1_2.get(old, old): v for old, v in columns.items()}
        return cls(name, columns, n_volumes)

    def chosen(self, patterns: Sequence[str] | None) -> list[str]:
        """The columns that are named, or the usual ones of fMRIPrep's whole table, or else all."""
        if patterns is not None:
            return list(dict.fromkeys(name for one in patterns for name in self._matching(one)))
        if not self._is_whole_fmriprep_table():
            return list(self.columns)
        usual = (name for name in DEFAULT_COLUMNS if name in self.columns)
        return [name for name in usual if not np.isnan(self._numbers(name)).all()]

    def regressors(self, patterns: Sequence[str] | None, kept: np.ndarray) -> np.ndarray:
        """(kept volumes, chosen columns)."""
        names = self.chosen(patterns)
        values = self._matrix(names)
        values[0] = np.where(np.isnan(values[0]), values[1], values[0])  # a first difference
        for volume, column in np.argwhere(~np.isfinite(values) & kept[:, None])[:1]:
            raise ValueError(f"{self.name} has no {names[column]} for volume {volume}")
        note(f"{len(names)} columns of {self.name} are regressed out: {listing(names, 14)}.")
        return values[kept]

    def spikes(self, patterns: Sequence[str] | None) -> np.ndarray:
        """The volumes that a chosen column singles out, so that nothing would be left of them."""
        values = self._matrix(self.chosen(patterns))
        differs = values != np.median(values, axis=0)
        return differs[:, differs.sum(axis=0) == 1].any(axis=1)

    def unsteady(self) -> np.ndarray:
        """The volumes that fMRIPrep marks as taken before the signal had settled."""
        marks = self._matrix([name for name in self.columns if name.startswith(_UNSTEADY)])
        return (marks > 0).sum(axis=1) > 0

    def displacement(self) -> np.ndarray | None:
        """How far the head moved since the volume before, in mm (Power et al., 2012)."""
        if _DISPLACEMENT in self.columns:
            return np.nan_to_num(self._numbers(_DISPLACEMENT))
        if not self.columns.keys() >= set(_MOTION):
            return None
        steps = np.abs(np.diff([self._numbers(name) for name in _MOTION]))
        return np.r_[0, steps[:3].sum(axis=0) + _HEAD_RADIUS_MM * steps[3:].sum(axis=0)]

    def _is_whole_fmriprep_table(self) -> bool:
        """By its name, or by its two forms of DVARS, of which nobody would choose both."""
        is_named = bids.entities(Path(self.name)).get("desc") == "confounds"
        names = self.columns.keys()
        return bool(names & _MOTION) and (is_named or names >= {"dvars", "std_dvars"})

    def _matrix(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self._numbers(name) for name in names]).reshape(-1, self.n_volumes).T

    def _numbers(self, name: str) -> np.ndarray:
        return numbers(self.columns, name, self.name)

    def _matching(self, pattern: str) -> list[str]:
        return [name for name in self.columns if fnmatchcase(name, pattern)] or [pattern]
