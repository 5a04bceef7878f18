"""What the search needs of its input, whatever form that has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuid.backend import Array, Backend, to_host
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.repeats import below_a_gap, group_leaders
from gpuid.neighbors.window import Window


@dataclass(frozen=True)
class Watch:
    """How a long search reports and saves its progress."""

    progress: bool | None = False
    checkpoint: Any = None  # an open gpuid.storage.Checkpoint


class Source(ABC):
    """Points between which distances are known.

    ``rows`` always picks the points that count as data, as a sorted NumPy array of row numbers, or
    None for all. Results number the data by its place in ``rows``, and lie on ``home``.
    """

    n_rows: int
    n_features: int | None = None
    metric = Metric("precomputed")
    engine = "precomputed"
    backend: Backend  # where the work runs
    output_backend: Backend  # where the input lay
    home: Backend
    order: Array | None = None  # of the queries, by locality, in the last watched search
    recall: float | None = None  # likewise, if it was approximate

    @abstractmethod
    def search(
        self,
        k: int,
        window: Window,
        rows: np.ndarray | None = None,
        queries: np.ndarray | None = None,
        watch: Watch | None = None,
    ) -> Lists:
        """The k nearest of ``rows`` to each row in ``queries`` (by default ``rows`` again).

        ``window`` is on the host and has the positions of all rows, on both of its sides.
        """

    @abstractmethod
    def search_new(self, X: Any, k: int, rows: np.ndarray | None) -> Lists:
        """The k nearest of ``rows`` to each row of a user's new array."""

    def move_to(self, backend: Backend) -> None:
        """Do later work on another backend, and leave its results there."""
        self.backend = self.home = backend

    def still_gives(self, lists: Lists) -> bool:
        """Whether the input is as it was when these lists of all its rows were found."""
        return False

    def first_copies(self) -> np.ndarray | None:
        """For each row the first that is identical, if that is cheap to know and any is."""
        return None

    def repeat_leaders(self, lists: Lists, rows: np.ndarray | None) -> np.ndarray | None:
        """For each of ``rows``, the place of the first that it repeats; or None if none does."""
        xp = self.home.xp
        own, places = xp.nonzero(below_a_gap(lists.distances))
        if len(own) == 0:
            return None
        return group_leaders(len(lists.indices), to_host(own), to_host(lists.indices[own, places]))

    def repeats_nearest(self, X: Any, lists: Lists, rows: np.ndarray | None) -> Array:
        """Which new rows repeat their nearest neighbour."""
        return below_a_gap(lists.distances)[:, 0]


def pick(rows: np.ndarray | None, places: Any) -> Any:
    """The row numbers at some places in ``rows``."""
    return places if rows is None else rows[places]
