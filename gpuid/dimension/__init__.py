"""Dimension without regions: of a whole set, across scales, of each point, and of known groups."""

from gpuid.dimension.comparison import DimensionComparison, compare_dimensions
from gpuid.dimension.local import LocalDimension, local_dimension
from gpuid.dimension.pca import PCAResult, pca_dimension
from gpuid.dimension.scales import ScaleResult, decimation, gride
from gpuid.dimension.two_nn import TwoNNResult, twonn

__all__ = [
    "DimensionComparison",
    "LocalDimension",
    "PCAResult",
    "ScaleResult",
    "TwoNNResult",
    "compare_dimensions",
    "decimation",
    "gride",
    "local_dimension",
    "pca_dimension",
    "twonn",
]
