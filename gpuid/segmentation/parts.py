"""Cut a trial's components into connected parts, and keep those that can stand as a region.

One component may hold both the sparse rim of one cloud and the whole of another. Parts can be told
apart, and put together again, where components cannot.
"""

import numpy as np

from gpuid.backend import Array, backend_of, to_host
from gpuid.backend.sampler_arrays import MAX_K
from gpuid.backend.sampler_loops import graph_loops
from gpuid.neighbors import DistinctNeighbors

_LINKS = 10  # neighbours that connect a part: fewer would cut a curve to pieces
_FEWEST = 20  # points: no more than a list holds say nothing of their own
_LARGE = 0.01  # the share of the points from which a part stands alone
_DUST = 0.1  # unless together they are this share of the points
_CLOSED = 0.9  # the share of its links that a closed part holds
_JUDGED = 2**14  # rows whose links are looked at
_HOPS = 2  # lists of neighbours by which a boundary may still move
_LEANING = 0.3  # of the fall in log d among a part's own points: they end at its boundary too


class Parts:
    """Large parts stand alone. A component's small ones stand together, the closed and the open.

    Attributes
    ----------
    of_pool : the part of each row in ``pool``, or -1 for a loose one
    components : (part,) the component that each was cut from
    touching : (part, part) whether they have links between them
    is_open : (part,) whether many of its links lead out of it
    is_debris : (part,) whether it is made of small, open pieces
    weight : (part,) how far it is from a chance find, as a share of the points: an open part's
        largest piece, all of a closed one and at least 2%, and 1 if nothing touches it
    leaning : (part,) for an open one, how much its log d owes to others' points
    """

    def __init__(self, neighbors: DistinctNeighbors, labels: Array, pool: np.ndarray) -> None:
        backend, (n, k) = neighbors.backend, neighbors.indices.shape
        self._indices, self._labels, links = neighbors.indices, labels, min(_LINKS, k)
        self._roots = graph_loops(backend).connected_components(neighbors.indices, labels, links)
        rows = backend.asarray(pool)
        roots, self.pool_components = to_host(self._roots[rows]), to_host(labels[rows])
        seen, counts = np.unique(roots, return_counts=True)
        sizes, judged = counts * (n / len(pool)), np.searchsorted(seen, roots[:_JUDGED])
        nearest = neighbors.indices.take(rows[:_JUDGED], axis=0).ravel()
        theirs = to_host(self._roots[nearest]).reshape(-1, k)
        inside_all = theirs == roots[:_JUDGED, None]
        inside = inside_all[:, :links]

        components = to_host(labels[backend.asarray(seen)])
        standing = sizes > _FEWEST
        # Around a dense core, a whole cloud of high dimension may link only to the core.
        standing |= np.bincount(components, sizes * ~standing)[components] > _DUST * n
        standing[sizes.argmax()] = True
        large = sizes >= min(_LARGE * n, sizes.max())
        closed = np.bincount(judged, inside.mean(axis=1) - _CLOSED, len(seen)) > 0
        keys = np.where(large, seen, n + 2 * components.astype(np.int64) + closed)[standing]
        _, first, self._numbers = np.unique(keys, True, True)
        self._seen, self.components = seen[standing], components[standing][first]
        self.is_open = ~closed[standing][first]
        self.weight = np.zeros(len(first))
        np.maximum.at(self.weight, self._numbers, sizes[standing] / n)
        whole = np.maximum(np.bincount(self._numbers, sizes[standing] / n), 2 * _LARGE)
        self.weight = np.where(self.is_open, self.weight, whole)
        self.is_debris = self.is_open & ~large[standing][first]
        self.of_pool = self._part_of(roots)
        touching = np.zeros((len(first) + 1,) * 2, bool)
        own, place = np.nonzero(~inside)
        touching[self.of_pool[own], self._part_of(theirs[own, place])] = True
        touching |= touching.T
        self.touching = touching[:-1, :-1]
        self.weight[~touching[:-1].any(axis=1)] = 1
        self.leaning = np.zeros(len(first))
        if self.is_open.any():
            distances = to_host(neighbors.distances.take(rows[:_JUDGED], axis=0))
            self.leaning = self.is_open * self._leaning(distances, inside_all)

    def _leaning(self, distances: np.ndarray, inside: np.ndarray) -> np.ndarray:
        ratios = (distances / distances[:, -1:]).astype(np.float32)  # whose logarithm is quicker
        logs, inside = -np.log(np.maximum(ratios, 1e-30))[:, :-1], inside[:, :-1]
        parts, counts = self.of_pool[:_JUDGED] + 1, inside.sum(axis=1)
        own = np.einsum("ij,ij->i", logs, inside) / np.maximum(counts, 1)
        sums = (
            np.bincount(parts, x * (counts > 0), len(self.is_open) + 1)[1:]
            for x in (own, np.einsum("ij->i", logs) / logs.shape[1])
        )
        own, whole = (np.maximum(total, 1e-9) for total in sums)
        return _LEANING * np.log(own / whole).clip(0)

    def _part_of(self, roots: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self._seen, roots).clip(0, len(self._seen) - 1)
        return np.where(self._seen[places] == roots, self._numbers[places], -1)

    def allowed(self, of_part: np.ndarray, of_component: np.ndarray) -> Array:
        """For each point, a bit for each region within two neighbours, given the parts' regions.

        Farther off, a region could only claim chance clumps, which would swell its share. But a
        part that is open may run all through those it touches. A point that is near no part
        follows its component.
        """
        backend = backend_of(self._roots)
        xp, bit = backend.xp, np.array([*(1 << np.arange(MAX_K)), 0], np.uint32)
        of_root = np.zeros(len(self._roots), np.uint32)
        own = bit[of_part[:-1]]
        visitors = np.bitwise_or.reduce(np.where(self.touching & self.is_open, own, 0), axis=1)
        of_root[self._seen] = (own | visitors)[self._numbers]
        allowed = backend.asarray(of_root)[self._roots]
        for _ in range(_HOPS):
            allowed = graph_loops(backend).spread_bits(self._indices, allowed)
        return xp.where(allowed, allowed, backend.asarray(bit[of_component])[self._labels])
