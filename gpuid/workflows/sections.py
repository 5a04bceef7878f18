"""The parts from which every kind of input builds its summary, its files and its report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from gpuid._layout import Table
from gpuid.io import Features

Columns: TypeAlias = Mapping[str, np.ndarray]


class Picture(NamedTuple):
    """A figure of the report, also written as ``name``.png."""

    name: str
    caption: str
    draw: Callable[..., object]  # takes ax=
    wide: bool = False
    height: float | None = None  # in inches, where the usual one does not suit


class Sheet(NamedTuple):
    """A table, written as ``name``.csv if it has a name, and shown if it has a title."""

    name: str | None
    title: str | None
    columns: Columns
    caption: str = ""
    n_shown: int = 20


@dataclass(frozen=True)
class Section:
    """One topic of an analysis."""

    title: str
    text: str = ""  # for the summary and the report, a paragraph to each line
    facts: Mapping[str, object] = field(default_factory=dict)  # for summary.json
    sheets: Sequence[Sheet] = ()
    pictures: Sequence[Picture] = ()
    write: Callable[[Path], object] | None = None  # puts other files into the folder it is given
    table: Table | None = None  # follows the text, in the summary too
    detail: str = ""  # text for the report alone


@dataclass(frozen=True)
class Study:
    """The base of `FrameStudy`, `VoxelStudy` and `CellStudy`, which have examples.

    A study holds the options that only one kind of input has. Each is also a flag of the command.
    """

    def checked(self, features: Features) -> Self:
        """These options with their files read, or an error. It runs before the long work."""
        return self
