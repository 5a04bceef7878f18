"""Which pairs of rows may not be neighbours."""

from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuid._validation import MAX_ROWS, as_array
from gpuid.backend import Array, Backend, backend_of, to_host

TRAJECTORY_GAP = 2**33  # more than any window spans
Choice: TypeAlias = Literal["always", "if_frames", "never"]


class Window:
    """Leaves out a pair whose positions differ by at most ``width`` on every axis.

    A width of 0 with row numbers as positions leaves out only a row itself, and -1 nothing. Row
    numbers may be given as a range, which becomes an array only where it is read.
    """

    def __init__(self, width: int, queries: Array | range, data: Array | range) -> None:
        self.width, self._queries, self._data = width, queries, data

    @classmethod
    def among(cls, positions: Array | range, width: int) -> "Window":
        """For rows that are searched against each other."""
        return cls(min(width, MAX_ROWS), positions, positions)

    @classmethod
    def itself(cls, n_rows: int) -> "Window":
        """Leaves out only each row itself."""
        return cls.among(range(n_rows), 0)

    @classmethod
    def nothing(cls, n_queries: int, n_data: int) -> "Window":
        return cls(-1, range(n_queries), range(n_data))

    @cached_property
    def data(self) -> Array:
        """(n_data, axes) int64."""
        return _spelled_out(self._data, backend_of(self._data))

    @cached_property
    def queries(self) -> Array:
        """(n_queries, axes) int64."""
        if self._queries is self._data:
            return self.data
        return _spelled_out(self._queries, backend_of(self._queries))

    @property
    def n_queries(self) -> int:
        return len(self._queries)

    @property
    def n_axes(self) -> int:
        return 1 if isinstance(self._data, range) else self._data.shape[1]

    def select(
        self, queries: Array | slice = slice(None), data: Array | slice = slice(None)
    ) -> "Window":
        return Window(self.width, _chosen(self._queries, queries), _chosen(self._data, data))

    def to(self, backend: Backend) -> "Window":
        data = _spelled_out(self._data, backend)
        queries = data if self._queries is self._data else _spelled_out(self._queries, backend)
        return Window(self.width, queries, data)

    @cached_property
    def most_left_out(self) -> int:
        """The most data rows that one query can lose."""
        span, axes = max(0, 2 * self.width + 1), self.n_axes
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


def _spelled_out(positions: Array | range, backend: Backend) -> Array:
    array = backend.asarray(positions)
    return array[:, None] if isinstance(positions, range) else array


def _chosen(positions: Array | range, rows: Array | slice) -> Array | range:
    if not isinstance(positions, range):
        return positions[rows]
    if isinstance(rows, slice):
        return positions[rows]
    return (np.asarray(rows, np.int64) * positions.step + positions.start)[:, None]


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
