"""Exact nearest neighbours.

`knn` and `distinct_neighbors` ask a *source* (coordinates, a distance matrix or ready-made lists)
for neighbours. For coordinates, an *engine* proposes candidates in low precision, and the *proof*
ranks them in float64 and searches again wherever it cannot show that none is missing. For the
estimators, `selection.select_independent` decides which rows count.
"""

from gpuid.neighbors.distinct import DistinctNeighbors, distinct_neighbors
from gpuid.neighbors.graph import NeighborGraph
from gpuid.neighbors.nearest import knn

__all__ = ["DistinctNeighbors", "NeighborGraph", "distinct_neighbors", "knn"]
