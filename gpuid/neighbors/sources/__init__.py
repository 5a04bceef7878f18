"""What the search needs of its input, whatever form that has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple, Self, TypeVar

import numpy as np

from gpuid._storage import Checkpoint
from gpuid._validation import row_pieces
from gpuid.backend import CPU, Array, Backend
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric, wrapped
from gpuid.neighbors.options import Cluster, Data
from gpuid.neighbors.options import EngineName as EngineName
from gpuid.neighbors.options import MetricName as MetricName
from gpuid.neighbors.options import Period as Period
from gpuid.neighbors.options import SearchOptions as SearchOptions
from gpuid.neighbors.options import Width as Width
from gpuid.neighbors.window import Window

Places = TypeVar("Places", np.ndarray, slice)


class Watch(NamedTuple):
    """How a long search reports and saves its progress."""

    progress: bool | None = False
    checkpoint: Checkpoint = Checkpoint.open(None, None, {})


class Found(NamedTuple):
    """The outcome of searching all rows."""

    lists: Lists
    order: Array | None = None  # of the rows, by locality, on either backend
    recall: float | None = None  # if the search was approximate


class Source(ABC):
    """Points between which distances are known.

    ``rows`` always picks the points that count as data, as a sorted NumPy array of row numbers, or
    None for all. Results number the data by its place in ``rows``, and lie on ``home``.
    """

    n_rows: int
    n_features: int | None = None
    metric: Metric = Metric("precomputed")
    engine = "precomputed"
    has_values = True  # coordinates, and not only distances
    backend: Backend  # where the work runs
    output_backend: Backend  # where the input lay
    home: Backend
    client: Cluster = None  # whose workers hold the rows

    @abstractmethod
    def search(
        self,
        k: int,
        window: Window,
        rows: np.ndarray | None = None,
        queries: np.ndarray | None = None,
    ) -> Lists:
        """The k nearest of ``rows`` to each row in ``queries`` (by default ``rows`` again).

        ``window`` is on the host and has the positions of all rows, on both of its sides.
        """

    @abstractmethod
    def search_new(self, X: Data, k: int, rows: np.ndarray | None) -> Lists:
        """The k nearest of ``rows`` to each row of a user's new array."""

    def search_all(self, k: int, window: Window, rows: np.ndarray | None, watch: Watch) -> Found:
        """`search` for all of ``rows``: the long step, which is watched."""
        return Found(self.search(k, window, rows))

    def on(self, backend: Backend) -> Self:
        """The same points, with later work done on another backend and its results left there."""
        moved = copy(self)
        moved.backend = moved.home = backend
        return moved

    def still_gives(self, lists: Lists) -> bool:
        """Whether the input is as it was when these lists of all its rows were found."""
        return False

    def first_copies(self) -> np.ndarray | None:
        """For each row the first that is identical, if that is cheap to know and any is."""
        return None

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Some rows, on the host, of a source that `has_values`."""
        raise NotImplementedError

    def values_in_pieces(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of an (m, j) array of row numbers, each with its (..., j, D) values."""
        for piece in row_pieces(len(rows), rows.shape[1] * (self.n_features or 1)):
            yield piece, self.values(rows[piece].ravel()).reshape(*rows[piece].shape, -1)

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The distance of each row in ``a`` to its partner in ``b``; NaN where it is unknown."""
        distances = np.empty(len(a))
        for piece, ends in self.values_in_pieces(np.stack([a, b], axis=1)):
            x, y = (self.metric.prepare(ends[:, side], CPU) for side in (0, 1))
            steps = wrapped(x.astype(np.float64) - y, self.metric.periods)
            unit = np.abs(steps).max() or 1  # keeps the squares in range
            distances[piece] = unit * np.linalg.norm(steps / unit, axis=1)
        return distances


def pick(rows: np.ndarray | None, places: Places) -> Places | np.ndarray:
    """The row numbers at some places in ``rows``."""
    return places if rows is None else rows[places]


def is_ragged(lists: Lists) -> bool:
    """Whether some row has too few neighbours. This reduction needs no compiling on a GPU."""
    return bool(np.isinf(float(lists.distances.max())))


def spread(n: int, count: int) -> np.ndarray:
    """Up to ``count`` places out of n, evenly spread."""
    return np.linspace(0, n - 1, min(n, count)).astype(np.int64)
