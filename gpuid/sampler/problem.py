"""The data in the form and the order in which the sampler reads it."""

from dataclasses import dataclass, replace

from gpuid.backend import Array, Backend, backend_of
from gpuid.graph.colouring import ColouredGraph, colour_graph
from gpuid.graph.edges import balanced, link, scaled
from gpuid.graph.ratios import log_ratios, shell_sums
from gpuid.loops.layout import FIXED_POINT, PADDING, Points
from gpuid.sampler.model import CLUMPY_BELOW_D, Model

_SAMPLE = 2**14  # points that choose the starts' cuts and align the labels
_MAX_STIFFNESS = 2.5


@dataclass(frozen=True)
class Problem:
    """A model and its data. Points are numbered as in ``graph``."""

    model: Model
    graph: ColouredGraph
    points: Points
    sample: Array  # some points at random, or all; neither they nor their order follow the layout
    total_weight: int  # of all edges
    soft_weights: Array  # the edges' weights before stiffening
    log_mu: Array  # (n,) in the original numbering
    nearest: Array  # (n, 1) in the original numbering

    @property
    def n(self) -> int:
        return len(self.graph.rows)

    @property
    def backend(self) -> Backend:
        return backend_of(self.graph.rows)

    def softened(self) -> "Problem":
        """The problem without stiff edges, in which a poor start can still mend."""
        edges = self.graph.edges._replace(weights=self.soft_weights)
        return replace(self, graph=replace(self.graph, edges=edges))


def prepare(
    indices: Array, distances: Array, model: Model, locality: Array | None = None
) -> Problem:
    """Build the problem from neighbour lists, nearest first."""
    xp = backend_of(indices).xp
    edges = link(indices, model.q)
    graph = colour_graph(edges if model.published else balanced(edges, model.q), locality)
    del edges
    evidence, ratios = shell_sums(distances, model.shells), log_ratios(distances)
    soft_weights = graph.edges.weights
    if not model.published:
        stiffness = _stiffness(evidence / model.shells, indices)[graph.rows]
        graph = replace(graph, edges=scaled(graph.edges, xp.sqrt(stiffness)))

    def padded(values: Array) -> Array:
        return xp.concatenate([values, xp.zeros(PADDING, values.dtype)])

    def fixed(values: Array) -> Array:
        scaled = xp.minimum(xp.rint(values[graph.rows] * FIXED_POINT), 2**31 - 1)
        return padded(scaled.astype(xp.int32))

    points = Points(fixed(evidence), fixed(ratios), padded(graph.salts))
    total_weight = int(graph.edges.weights.sum(dtype=xp.int64)) // 2
    sample = graph.places
    if len(sample) > _SAMPLE:
        sample = sample[graph.salts[sample] < xp.uint32(2**32 * _SAMPLE // len(sample))]
    return Problem(
        model,
        graph,
        points,
        sample,
        total_weight,
        soft_weights,
        ratios,
        indices[:, :1].astype(xp.int32),
    )


def _stiffness(inverse_d: Array, indices: Array) -> Array:
    """How much harder to couple each point: more where its neighbours see few dimensions.

    There a chance clump shares its evidence among many points, and has few edges to hold it back.
    """
    nearby = sum(inverse_d[column] for column in indices.T) / indices.shape[1]
    return backend_of(indices).xp.clip(CLUMPY_BELOW_D * nearby, 1, _MAX_STIFFNESS)
