"""Label new points, as one Gibbs update would if they joined the fitted ones."""

from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np

from gpuid.backend import Array, backend_of
from gpuid.graph.ratios import shell_sums
from gpuid.sampler.model import Model

if TYPE_CHECKING:
    from gpuid.results.result import HidalgoResult

# A fitted point is also linked from others, fewer where it is hard to label.
_LINKS_PER_NEIGHBOR = 1.25


def label_probabilities(result: "HidalgoResult", indices: Array, distances: Array) -> Array:
    """(M, K) probabilities. A point at distance 0 repeats a fitted row, and takes that row's."""
    if (
        indices.shape != distances.shape
        or indices.ndim != 2
        or indices.shape[1] < result.n_neighbors
    ):
        raise ValueError(
            f"indices and distances must both have {result.n_neighbors} columns, "
            f"got the shapes {indices.shape} and {distances.shape}"
        )
    backend = backend_of(result.probabilities)
    xp, indices, distances = backend.xp, backend.asarray(indices), backend.asarray(distances)
    settings = {**result.settings, "name": result.model}
    if "zeta" in result.trace:
        settings["zeta"] = result.trace["zeta"].mean()
    model = Model(**{field.name: settings[field.name] for field in fields(Model)})

    n = settings["n_fitted"]
    offset = model.temper * model.shells * np.log(result.label_d)
    offset += model.size_terms(result.p * n + 1, n) - model.size_terms(result.p * n, n)
    offset[result.empty] = -np.inf
    repeats = distances[:, :1] == 0
    evidence = model.temper * shell_sums(xp.where(repeats, 1.0, distances), model.shells)
    support = sum(result.probabilities[indices[:, j]] for j in range(model.q))
    logits = xp.asarray(offset) - evidence[:, None] * xp.asarray(result.label_d)
    logits += support * float(_LINKS_PER_NEIGHBOR * model.coupling / model.edge_unit)
    weights = xp.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return xp.where(repeats, result.probabilities[indices[:, 0]], weights)
