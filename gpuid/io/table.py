"""A table in memory, whichever format it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Table:
    columns: dict[str, np.ndarray]
    matrix: np.ndarray | None = None  # all the columns, when the file held one array
    faults: dict[str, str] = field(default_factory=dict)  # a column's first cell that is no number
    periods: dict[str, float] = field(default_factory=dict)
    holds_frames: bool = False
    notes: list[str] = field(default_factory=list)


def unique_names(names: Iterable[str]) -> list[str]:
    """Column names with none twice. A column with no name takes its position, counted from 0."""
    unique: dict[str, None] = {}
    for position, given in enumerate(names):
        name = given.strip() or str(position)
        while name in unique:
            name += "_"
        unique[name] = None
    return list(unique)
