"""The columns of one file, as every format gives them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from pyarrow import ChunkedArray


@dataclass
class Table:
    columns: dict[str, np.ndarray]
    row: np.ndarray | None = None  # each row's place in the file, where some may be left out
    matrix: np.ndarray | None = None  # the first columns, where the file holds them as one array
    roles: dict[str, str | None] = field(default_factory=dict)  # those that the format declares
    periods: dict[str, float] = field(default_factory=dict)
    holds_frames: bool = False  # by a simulation's header
    notes: list[str] = field(default_factory=list)
    # Of a text file's columns of numbers: their spelling, the line of a row by its number, and
    # their values where ``columns`` differs. There NaN is a missing cell, and inf is no number.
    typed: "dict[str, ChunkedArray]" = field(default_factory=dict)
    lines: dict[str, Callable[[int], int]] = field(default_factory=dict)
    numbers: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def add_columns_of(self, other: Self) -> None:
        for part in ("columns", "typed", "lines", "numbers"):
            getattr(self, part).update(getattr(other, part))
        self.notes += other.notes

    def values(self, name: str) -> np.ndarray:
        """A column as numbers, if it is meant to hold them."""
        return self.numbers.get(name, self.columns[name])

    def spelling(self, name: str) -> np.ndarray:
        """A column as the file spells it."""
        if name not in self.typed:
            return self.columns[name]
        from pyarrow.compute import utf8_trim_whitespace

        return utf8_trim_whitespace(self.typed[name]).to_numpy()

    def row_numbers(self) -> np.ndarray:
        return np.arange(len(self)) if self.row is None else self.row

    def describe(self, name: str, i: int) -> str:
        """Where a cell is and what it holds, for a message."""
        row = int(self.row_numbers()[i])
        if name not in self.lines:
            return f"row {row} has {self.values(name)[i]}"
        cell = self.typed[name][i].as_py().strip()[:40]
        return f"line {self.lines[name](row)} has {repr(cell) if cell else 'an empty cell'}"

    def only(self, kept: np.ndarray) -> Self:
        """The rows that these booleans mark."""
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            columns={name: values[rows] for name, values in self.columns.items()},
            row=self.row_numbers()[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
            typed={name: cells.take(rows) for name, cells in self.typed.items()},
            numbers={name: values[rows] for name, values in self.numbers.items()},
        )


def is_whole(values: np.ndarray) -> bool:
    """Whether all the numbers that are not missing are whole."""
    return not any(
        (part != np.round(part))[np.isfinite(part)].any() for part in (values[:99], values)
    )
