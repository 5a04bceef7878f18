"""Engines propose candidates, and say how far away everything else must be."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from gpuid.backend import CUDA, Array
from gpuid.neighbors.window import Window


class Proposal(NamedTuple):
    rows: Array  # (m,) int64: the queries in this batch
    candidates: Array  # (m, width) int32 rows of the data, or -1
    floor: Array  # (m,) float64: no other row that the window allows is nearer, exactly


class Engine(Protocol):
    retry_width: int  # candidates for its own second try at doubtful rows, or 0 for none

    def propose(
        self, queries: Array, k: int, window: Window, reach: Array | None
    ) -> Iterator[Proposal]:
        """At least k candidates for each query, in batches. Rows past ``reach`` are not wanted."""


def compute_capability() -> int:
    """Of the current GPU, as in 90 for an H100."""
    return int(CUDA.xp.cuda.Device().compute_capability)
