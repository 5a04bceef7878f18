"""Leave out of the sweeps the points whose label cannot change.

A free point needs only the labels of its fixed neighbours, so one fixed point can stand for all
that share its label. The others enter as constants in the tallies. The draws stay exactly the same.
"""

from dataclasses import replace

import numpy as np

from gpuid.backend import to_host
from gpuid.backend.reductions import true_places
from gpuid.backend.sampler_arrays import LANES, PADDING, Points
from gpuid.backend.sampler_loops import sweep_loops
from gpuid.segmentation.graph import ColouredGraph, renumbered
from gpuid.segmentation.problem import Problem

_MOST_FREE = 0.8  # the share of free points up to which folding repays its cost


def folded(problem: Problem, K: int) -> Problem:
    """A `restricted` problem with K labels, with its fixed points folded into one of each label."""
    backend, graph, n = problem.backend, problem.graph, problem.n
    xp, allowed = backend.xp, problem.points.allowed[:n]
    sampled, their_bits = to_host(problem.sample), to_host(allowed[problem.sample])
    if (their_bits & their_bits - 1 > 0).mean() > _MOST_FREE:
        return problem

    itself = xp.arange(n, dtype=np.int32)
    representatives, labels = itself.copy(), xp.zeros((n + PADDING, LANES), np.uint8)
    for k in range(K):
        if len(fixed := sampled[their_bits == 1 << k]):
            is_fixed = allowed == np.uint32(1 << k)
            representatives = xp.where(is_fixed, fixed[0], representatives)
            labels[:n] += (is_fixed * np.uint8(k))[:, None]
    kept_on_host = true_places(representatives == itself)
    kept, places = backend.asarray(kept_on_host), xp.empty(n, np.int32)
    places[kept] = itself[: len(kept)]
    places = places[representatives]

    colours = tuple(np.unique(np.searchsorted(kept_on_host, graph.colours)).tolist())
    edges = renumbered(graph.edges, kept, places)
    padded = backend.asarray(np.r_[kept_on_host, n : n + PADDING])
    points = Points(*(values[padded] for values in problem.points))
    tally = sweep_loops(backend).tally
    return replace(
        problem,
        graph=ColouredGraph(
            edges, colours, graph.rows[kept], places[graph.places], graph.salts[kept]
        ),
        points=points,
        sample=places[problem.sample],
        folded_tallies=tally(graph.edges, problem.points, labels, K)
        - tally(edges, points, labels.take(padded, axis=0), K),
    )
