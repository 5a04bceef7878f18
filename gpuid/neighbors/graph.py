"""The result of `knn`."""

import os
from dataclasses import dataclass
from typing import Any, ClassVar

from gpuid.backend import Array


@dataclass(frozen=True, eq=False, repr=False)
class NeighborGraph:
    """Each row's nearest neighbours. Every estimator accepts it in place of the data.

    Attributes
    ----------
    indices, distances : (N, k) int64 and float64
        Nearest first, ties by index, the row itself left out.
    metric, period, exclude_window, engine
        The settings, with each ``"auto"`` resolved.
    n_features : int or None
        The columns of the data, unless the distances were precomputed.
    recall : float or None
        For an approximate search, the share of true neighbours found in a sample of rows.
    """

    indices: Array
    distances: Array
    metric: str = "euclidean"
    period: float | list[float | None] | None = None
    exclude_window: int = 0
    engine: str = "builtin"
    n_features: int | None = None
    recall: float | None = None

    # The search's source, its window and whether that was automatic, so that it can go on.
    # It is no field, so it is neither saved nor pickled.
    origin: ClassVar[Any] = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "origin"}

    def __repr__(self) -> str:
        n, k = self.indices.shape
        recall = "" if self.recall is None else f", recall={self.recall:.3f}"
        return (
            f"NeighborGraph({n:,} rows, k={k}, metric={self.metric!r}, "
            f"exclude_window={self.exclude_window}, engine={self.engine!r}{recall})"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph, without its data, to an .npz file that `gpuid.load` reads."""
        from gpuid.storage import save_object

        save_object(self, path)
