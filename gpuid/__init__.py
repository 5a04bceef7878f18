"""Split a large data set into regions of different intrinsic dimension.

Public names load on first use, so that importing gpuid stays quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "hidalgo": "gpuid.segmentation",
    "HidalgoResult": "gpuid.results",
    "knn": "gpuid.neighbors",
    "load": "gpuid.storage",
    "NeighborGraph": "gpuid.neighbors",
    "twonn": "gpuid.dimension",
    "TwoNNResult": "gpuid.dimension",
    "decimation": "gpuid.dimension",
    "analyze": "gpuid.workflows",
    "compare_regions": "gpuid.comparison",
    "Hidalgo": "gpuid.estimators",
    "TwoNN": "gpuid.estimators",
    "gride": "gpuid.dimension",
    "one_dimension_test": "gpuid.dimension",
    "pca_dimension": "gpuid.dimension",
}
_SUBMODULES = ("datasets", "io", "plots")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"gpuid.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'gpuid' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES])
