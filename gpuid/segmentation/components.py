"""Cut a proposal into connected components, and keep those that could be part of a region.

One label may hold both the sparse rim of one cloud and the whole of another. Components can be told
apart, and put together again, where labels cannot.
"""

from dataclasses import dataclass

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.backend.sampler_loops import graph_loops
from gpuid.dimension.radii import N_QUERIES, random_rows
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.models import N_NEIGHBORS

SMALL_SHARE = 0.1  # of the points: anything smaller may be a chance find
_ALONE = 0.01  # the share of the points from which a component is judged alone
_LOW_CONDUCTANCE = 0.1  # the most of its links that may lead out of a cloud of its own
_LINKS = N_NEIGHBORS // 2  # neighbours that connect a component: fewer would cut a curve to pieces

LOOSE = -1  # in place of a component


@dataclass(frozen=True)
class Components:
    """A label's small components are judged together, so one entry may stand for many of them."""

    indices: Array  # (n, k) the lists of neighbours that connect them
    of_point: Array  # (n,) the component of each point, or LOOSE
    pool: np.ndarray  # points in random order ...
    of_pool: np.ndarray  # ... and their components
    sizes: np.ndarray
    largest_piece: np.ndarray  # the share of all points that its largest connected piece has
    is_porous: np.ndarray  # whether its conductance is high: many of its links lead out of it
    adjacent: np.ndarray  # (component, component) whether there are links between them
    is_isolated: np.ndarray  # whether none of its links lead out, not even to loose points

    def members(self) -> list[np.ndarray]:
        return [self.pool[self.of_pool == component] for component in range(len(self.sizes))]


def find_components(sample: DistinctNeighbors, labels: Array, seed: int) -> Components:
    """The components of (n,) labels on the neighbour graph, as a random pool of points shows them.

    A *piece* is connected, and is known by its lowest point. A component is one or more pieces.
    """
    backend, (n, k) = sample.backend, sample.indices.shape
    roots = graph_loops(backend).connected_components(sample.indices, labels, _LINKS)
    pool = random_rows(n, seed)
    pool_roots = to_host(roots[backend.asarray(pool)])
    pieces, piece_of_pool, counts = np.unique(pool_roots, return_inverse=True, return_counts=True)
    shares, piece_labels = counts / len(pool), to_host(labels[backend.asarray(pieces)])

    judged = pool[: 4 * N_QUERIES]
    linked = sample.indices.take(backend.asarray(judged), axis=0).ravel()
    their_roots = to_host(roots[linked]).reshape(-1, k)
    leads_out = their_roots != pool_roots[: len(judged), None]
    excess = leads_out[:, :_LINKS].mean(axis=1) - _LOW_CONDUCTANCE
    is_porous = np.bincount(piece_of_pool[: len(judged)], excess, len(pieces)) >= 0

    component_of = _gather_pieces(shares, piece_labels, is_porous, n)
    of_root = np.full(n, LOOSE, np.int16)
    of_root[pieces] = component_of
    of_pool, kept, count = of_root[pool_roots], component_of != LOOSE, component_of.max() + 1

    adjacent = np.zeros((count + 1, count + 1), bool)  # the last row is for the loose points
    adjacent[of_pool[np.nonzero(leads_out)[0]], of_root[their_roots[leads_out]]] = True
    adjacent |= adjacent.T
    largest_piece = np.zeros(count)
    np.maximum.at(largest_piece, component_of[kept], shares[kept])
    return Components(
        indices=sample.indices,
        of_point=backend.asarray(of_root)[roots],
        pool=pool,
        of_pool=of_pool,
        sizes=n * np.bincount(component_of[kept], shares[kept]),
        largest_piece=largest_piece,
        is_porous=np.bincount(component_of[kept], is_porous[kept]) > 0,
        adjacent=adjacent[:-1, :-1],
        is_isolated=adjacent[:-1].sum(axis=1) == 0,
    )


def _gather_pieces(
    shares: np.ndarray, labels: np.ndarray, is_porous: np.ndarray, n: int
) -> np.ndarray:
    """Each piece's component: its own, or one for all small pieces of its label and kind."""
    # A piece with no more points than a list of neighbours says nothing of its own.
    counts = shares * n > N_NEIGHBORS
    # But around a dense core, a whole cloud of high dimension may link only to the core.
    counts |= np.bincount(labels, shares * ~counts)[labels] > SMALL_SHARE
    counts[shares.argmax()] = True
    together = len(shares) + 2 * labels.astype(np.int64) + is_porous
    keys = np.where(shares >= _ALONE, np.arange(len(shares)), together)
    components = np.full(len(shares), LOOSE)
    components[counts] = np.unique(keys[counts], return_inverse=True)[1]
    return components
