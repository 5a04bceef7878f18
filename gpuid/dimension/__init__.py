"""One dimension for a whole data set: TWO-NN, its relatives across scales, and PCA."""

from gpuid.dimension.homogeneity import HomogeneityResult, one_dimension_test
from gpuid.dimension.pca import PCAResult, pca_dimension
from gpuid.dimension.scales import ScaleResult, decimation, gride
from gpuid.dimension.two_nn import TwoNNResult, twonn

__all__ = [
    "HomogeneityResult",
    "PCAResult",
    "ScaleResult",
    "TwoNNResult",
    "decimation",
    "gride",
    "one_dimension_test",
    "pca_dimension",
    "twonn",
]
