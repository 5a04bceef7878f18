"""The data in the form and the order in which the sampler reads it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpuid.backend import Array, Backend, backend_of
from gpuid.backend.reductions import true_places
from gpuid.backend.sampler_arrays import ANY_LABEL, FIXED_POINT, PADDING, Points
from gpuid.dimension.ratios import log_ratios, shell_sums
from gpuid.segmentation.graph import ColouredGraph, colour_graph, link, total_weight
from gpuid.segmentation.models import Model

_SAMPLE = 2**14  # points that choose the starts' cuts and align the labels


@dataclass(frozen=True)
class Problem:
    """A model and its data. Points are numbered as in ``graph``."""

    model: Model
    graph: ColouredGraph
    points: Points
    sample: Array  # some points at random, or all; neither they nor their order follow the layout
    total_weight: int  # of all edges
    log_mu: Array  # (n,) in the original numbering
    nearest: Array  # (n, 1) in the original numbering
    folded_tallies: Array | None = None  # of the points that `folding` has left out

    @property
    def n(self) -> int:
        """The points that are swept."""
        return len(self.graph.rows)

    @property
    def n_points(self) -> int:
        """Those, and any that were folded away."""
        return len(self.graph.places)

    @property
    def backend(self) -> Backend:
        return backend_of(self.graph.rows)

    @cached_property
    def kept(self) -> dict[str, object]:
        """What `chains` keeps for its next call. It is no field, so a copy starts with nothing."""
        return {}

    def restricted(self, allowed: Array) -> "Problem":
        """The problem in which a point may take only the labels whose bits it has in ``allowed``,
        which is (n,) uint32 in the original numbering. Chains must start on such labels.
        """
        own = self.points.allowed.copy()
        own[: self.n] = allowed[self.graph.rows]
        return replace(self, points=self.points._replace(allowed=own))


def prepare(
    indices: Array, distances: Array, model: Model, locality: Array | None = None
) -> Problem:
    """Build the problem from neighbour lists, nearest first."""
    xp, model = backend_of(indices).xp, model.within(indices.shape[1])
    backend_of(indices).expect("segmentation")
    graph = colour_graph(model.weighed(link(indices, model.q)), locality)
    statistic, ratios = shell_sums(distances, model.shells), log_ratios(distances)

    def padded(values: Array, dtype: type[np.integer]) -> Array:
        own = xp.zeros(len(values) + PADDING, dtype)
        own[: len(values)] = values
        return own

    def fixed(values: Array) -> Array:
        return padded(xp.minimum(xp.rint(values[graph.rows] * FIXED_POINT), 2**31 - 1), np.int32)

    allowed = xp.full(len(indices) + PADDING, ANY_LABEL, xp.uint32)
    points = Points(fixed(statistic), fixed(ratios), padded(graph.salts, np.uint32), allowed)
    sample = graph.places
    if len(sample) > _SAMPLE:
        chosen = graph.salts[sample] < xp.uint32(2**32 * _SAMPLE // len(sample))
        sample = sample[xp.asarray(true_places(chosen))]
    nearest, weight = indices[:, :1].astype(xp.int32), total_weight(graph.edges)
    return Problem(model, graph, points, sample, weight, ratios, nearest)
