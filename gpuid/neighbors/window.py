"""Which pairs of rows may not be neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuid._validation import MAX_ROWS, as_array
from gpuid.backend import Array, Backend, backend_of, to_host

TRAJECTORY_GAP = 2**33  # more than any window spans
Choice: TypeAlias = Literal["always", "if_frames", "never"]


@dataclass(frozen=True, eq=False)
class Window:
    """Leaves out a pair whose positions differ by at most ``width`` on every axis.

    A width of 0 with row numbers as positions leaves out only a row itself, and -1 nothing.
    """

    width: int
    queries: Array  # (n_queries, axes) int64
    data: Array  # (n_data, axes) int64

    @classmethod
    def among(cls, positions: Array, width: int) -> "Window":
        """For rows that are searched against each other."""
        return cls(min(width, MAX_ROWS), positions, positions)

    @classmethod
    def itself(cls, n_rows: int) -> "Window":
        """Leaves out only each row itself."""
        return cls.among(row_positions(n_rows), 0)

    @classmethod
    def nothing(cls, n_queries: int, n_data: int) -> "Window":
        return cls(-1, np.zeros((n_queries, 1), np.int64), np.zeros((n_data, 1), np.int64))

    def select(
        self, queries: Array | slice = slice(None), data: Array | slice = slice(None)
    ) -> "Window":
        return Window(self.width, self.queries[queries], self.data[data])

    def to(self, backend: Backend) -> "Window":
        return Window(self.width, backend.asarray(self.queries), backend.asarray(self.data))

    @cached_property
    def most_left_out(self) -> int:
        """The most data rows that one query can lose."""
        span, axes = max(0, 2 * self.width + 1), self.data.shape[1]
        if axes == 1 or span <= 1:
            return span
        # With many axes, or few cells filled, the box holds far fewer rows than it has cells.
        most = min(span**axes, len(self.data))
        for axis in to_host(self.data).T:
            ordered = np.sort(axis)
            in_slab = np.searchsorted(ordered, ordered + span) - np.arange(len(ordered))
            most = min(most, int(in_slab.max(initial=0)))
        return most

    def leaves_out(self, indices: Array) -> Array:
        """A mask over data rows, given as (n_queries or 1, k) indices."""
        xp = backend_of(indices).xp
        return (xp.abs(self.data[indices] - self.queries[:, None]) <= self.width).all(axis=2)


class Dependence(NamedTuple):
    """What the user has said about how the rows depend on one another."""

    are_frames: bool = False
    choose: Choice = "never"  # when the window is to be chosen from the data
    has_lengths: bool = False  # if not, the rows may join several trajectories
    representatives: np.ndarray | None = None  # for each row, the one that is fitted in its place


def row_positions(
    n_rows: int, trajectory_lengths: ArrayLike | None = None, positions: ArrayLike | None = None
) -> np.ndarray:
    """Where each row lies in time or space, as (n_rows, axes) integers."""
    if positions is not None:
        if trajectory_lengths is not None:
            raise ValueError("give trajectory_lengths or positions, not both")
        return _checked_positions(to_host(as_array(positions, "positions")), n_rows)
    times = np.arange(n_rows, dtype=np.int64)
    if trajectory_lengths is not None:
        lengths = to_host(as_array(trajectory_lengths, "trajectory_lengths"))
        if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any():
            raise ValueError("trajectory_lengths must be a list of integers, none negative")
        if lengths.sum() != n_rows:
            raise ValueError(f"trajectory_lengths add up to {lengths.sum()}, not to {n_rows} rows")
        times += np.repeat(np.arange(len(lengths)) * TRAJECTORY_GAP, lengths.astype(np.int64))
    return times[:, None]


def _checked_positions(positions: np.ndarray, n_rows: int) -> np.ndarray:
    if positions.ndim not in (1, 2) or len(positions) != n_rows or positions.size == 0:
        raise ValueError(f"positions must have {n_rows} rows, got shape {positions.shape}")
    if positions.dtype.kind not in "iu":
        raise TypeError(f"positions must be integers, got dtype {positions.dtype}")
    return np.array(positions.reshape(n_rows, -1), dtype=np.int64, order="C")
