"""What every reader returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gpuid._messages import recording


class Recipe(NamedTuple):
    """How features were made, in plain values, so that those of new rows can be made alike."""

    reader: str = "tables"  # or "trajectories" or "AnnData"
    options: dict[str, Any] = {}  # noqa: RUF012 - of the reader, and never changed
    scale: np.ndarray | None = None  # (D,) what each feature was divided by
    width: int | None = None  # of the whole input, if its columns have positions and no names
    topology: tuple[str, str] | None = None  # the path and the SHA-256 of its file
    molecule: dict[str, Any] | None = None  # the fields of a `Template`


@dataclass(frozen=True, repr=False)
class Features:
    """A matrix of features, with what is needed to search it and to label its rows.

    ``gpuid.hidalgo(f.X, K, **f.search)`` analyses it as the workflows do.

    Attributes
    ----------
    X : (N, D) array
        One row for each point.
    columns : tuple of str
        The name of each feature.
    rows : dict of columns
        What each row is, such as its frame and time.
    search : dict
        Keywords for the neighbour search, such as the metric.
    notes : tuple of str
        What was read, and what was left out.
    kept : array of bool, or None
        Which of the input's rows X holds. None if it holds all.
    typed : mapping
        Columns of ``rows`` as the file spells them, for the table of points.
    periods : mapping
        The periods of the variables that are angles but no features.
    recipe : Recipe
        What `gpuid.predict` needs to give new rows the same features.

    Examples
    --------
    >>> table = gpuid.io.read_table("data.csv")
    >>> result = gpuid.hidalgo(table.X, **table.search)
    >>> len(result.labels) == len(table.rows["risk"])
    True
    """

    X: np.ndarray
    columns: tuple[str, ...]
    rows: dict[str, np.ndarray]
    search: dict[str, Any]
    notes: tuple[str, ...]
    kept: np.ndarray | None = field(default=None, kw_only=True)
    typed: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True)
    periods: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    recipe: Recipe = field(default=Recipe(), kw_only=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {' × '.join(map(str, self.X.shape))}>"

    def search_with(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords of ``search``, overridden by the caller's."""
        merged = {**self.search, **options}
        if options.get("metric", "periodic") != "periodic" and "period" not in options:
            merged.pop("period", None)
        if "positions" in options and "representatives" not in options:
            merged.pop("representatives", None)  # which were chosen on the reader's positions
        return merged

    def in_time_if(self, options: Mapping[str, object]) -> Self:
        """These features as frames, if the caller's keywords put the rows in time order."""
        lengths = options.get("trajectory_lengths")
        if "positions" in {*self.search, *options} or (
            lengths is None and not options.get("exclude_window")
        ):
            return self
        if lengths is None:
            lengths = self.search.get("trajectory_lengths", [len(self.X)])
        timed = {"exclude_window": "auto", "trajectory_lengths": lengths}
        return replace(self, search=self.search | timed)

    def of_kept_rows(self, values: ArrayLike, name: str) -> ArrayLike:
        """A variable at the rows of X, if it was given for all the rows of the input."""
        if self.kept is None or (shape := np.shape(values)) == (len(self.X),):
            return values
        if shape != self.kept.shape:
            raise ValueError(
                f"{name!r} must have one value for each of the input's {len(self.kept):,} rows, "
                f"or for each of the {len(self.X):,} that were read, got shape {shape}"
            )
        rows = np.flatnonzero(self.kept)
        if isinstance(values, list | tuple):
            return [values[row] for row in rows]
        return getattr(values, "iloc", values)[rows]  # type: ignore[index]

    def variable(self, name: str) -> np.ndarray:
        """One column of ``rows``, or one feature."""
        if name in self.rows:
            return self.rows[name]
        if name in self.columns:
            return self.X[:, self.columns.index(name)]
        raise ValueError(
            f"no column is named {name!r}: there are {listing([*self.rows, *self.columns])}"
        )


_Keywords = ParamSpec("_Keywords")
_Read = TypeVar("_Read", bound=Features)


def keeps_notes(reader: Callable[_Keywords, _Read]) -> Callable[_Keywords, _Read]:
    """Add the warnings and notes that a reader gives to the ``notes`` of what it returns."""

    @wraps(reader)
    def read(*arguments: _Keywords.args, **keywords: _Keywords.kwargs) -> _Read:
        with recording() as said:
            features = reader(*arguments, **keywords)
        return replace(features, notes=tuple(dict.fromkeys([*features.notes, *said])))

    return read


def as_list(inputs: Any) -> list[Any]:
    """One input or several as a list, with the names of files as checked paths."""
    items = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if not items:
        raise ValueError("no input was given")
    items = [Path(item) if isinstance(item, str | os.PathLike) else item for item in items]
    for item in items:
        if isinstance(item, Path) and not item.exists():
            raise FileNotFoundError(f"{item} does not exist")
    return items


def suffix_of(path: Path) -> str:
    """A file's extension in lower case, looking past ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def listing(names: Sequence[str], limit: int = 12) -> str:
    """Names for a message, shortened when they are many."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
