"""`analyze`: the one workflow, for every kind of input."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gpuid.comparison import compare_regions, known_values
from gpuid.dimension import gride, one_dimension_test, twonn
from gpuid.dimension.homogeneity import FEWEST_POINTS
from gpuid.io import Features, FrameFeatures, VoxelFeatures
from gpuid.segmentation import segment
from gpuid.validation import as_matrix
from gpuid.workflows.analysis import Analysis
from gpuid.workflows.fmri import VoxelAnalysis
from gpuid.workflows.md import FrameAnalysis

_KINDS: dict[type, type[Analysis]] = {FrameFeatures: FrameAnalysis, VoxelFeatures: VoxelAnalysis}


def analyze(
    features: Any,
    K: int | str = "auto",
    *,
    compare: str | Iterable[str] | Mapping[str, Any] = (),
    **options: Any,
) -> Analysis:
    """Segment what a reader of `gpuid.io` returns, or a plain array, ready to `Analysis.write`.

    Parameters
    ----------
    compare
        Variables to compare the regions by: names from ``features.rows``, or a mapping from names
        to one value per row. Frames that were read with a reference are always compared with it.
    **options
        The keywords of `hidalgo`. They override the reader's ``features.search``.
    """
    if not isinstance(features, Features):
        X = as_matrix(features)
        names = map(str, getattr(features, "columns", range(X.shape[1])))
        features = Features(X, tuple(names), {"row": np.arange(len(X))}, {}, ())
    variables = _variables(features, compare)
    result, neighbors = segment(features.X, K, **features.search_with(options))
    n, depth = neighbors.indices.shape
    is_testable = n >= FEWEST_POINTS and depth >= 3
    return _KINDS.get(type(features), Analysis)(
        features,
        result,
        {name: compare_regions(result, values, name) for name, values in variables.items()},
        twonn(neighbors),
        gride(neighbors, max_neighbors=depth),  # any deeper would be a second search
        one_dimension_test(neighbors, n_neighbors=depth) if is_testable else None,
        neighbors,
    )


def _variables(features: Features, compare: Any) -> dict[str, Any]:
    """The variables to compare by, checked before the long work."""
    rows = features.rows
    variables: dict[str, Any] = {}
    if isinstance(features, FrameFeatures):
        variables = {name: rows[name] for name in ("native_contacts", "rmsd_nm") if name in rows}
    for name in [compare] if isinstance(compare, str) else compare:
        if hasattr(compare, "keys"):
            variables[str(name)] = compare[name]
        else:
            variables[name] = features.variable(name)
    for name, values in variables.items():
        if not known_values(values, len(features.X), name)[1].any():
            raise ValueError(f"every value of {name!r} is missing")
    return variables
