"""One decision on the regions, and where it lets the sampler put each label."""

from dataclasses import dataclass

import numpy as np

from gpuid.backend import Array, backend_of, to_host
from gpuid.backend.sampler_arrays import MAX_K
from gpuid.backend.sampler_loops import graph_loops
from gpuid.segmentation.components import LOOSE, Components
from gpuid.segmentation.diagnostics import MIN_AGREEMENT
from gpuid.segmentation.proposals import Proposal

_HOPS = 2  # lists of neighbours by which a boundary may still move
_BITS = np.array([*(1 << np.arange(MAX_K)), 0], np.uint32)  # for each region, and none for LOOSE


@dataclass(frozen=True)
class Regions:
    count: int
    proposal: Proposal
    components: Components
    of_component: np.ndarray  # each component's region or LOOSE, and LOOSE again for that index
    robust: bool  # whether looser and stricter thresholds leave as many regions

    def is_clear(self) -> bool:
        """Whether another seed is unlikely to decide otherwise."""
        return self.robust and self.restarts_agree()

    def restarts_agree(self) -> bool:
        backend = backend_of(self.components.of_point)
        pool = backend.asarray(self.components.pool)
        best, *others = (to_host(self.renamed(split)[pool]) for split in self.proposal.splits)
        return all((other == best).mean() >= (1 + MIN_AGREEMENT) / 2 for other in others)

    def k_evidence(self) -> dict[str, np.ndarray]:
        """The score for each number of labels, and for the one that was kept, its regions."""
        K, scores = map(np.array, zip(*self.proposal.scores.items(), strict=True))
        n_regions = np.where(self.proposal.n_labels == K, self.count, 0)
        return {"K": K, "score": scores, "n_regions": n_regions}

    def labels(self) -> Array:
        """Each point's region. A loose point goes where most of its label went."""
        backend = backend_of(self.components.of_point)
        own = backend.asarray(self.of_component.astype(np.uint8))[self.components.of_point]
        return backend.xp.where(own < self.count, own, self.renamed(self.proposal.splits[0]))

    def renamed(self, labels: Array) -> Array:
        """Any (n,) labels, each named after the region with which it overlaps most."""
        backend, width = backend_of(labels), self.count + 1
        theirs = to_host(labels[backend.asarray(self.components.pool)]).astype(np.intp)
        cells = theirs * width + self.of_component[self.components.of_pool] % width
        overlap = np.bincount(cells, minlength=MAX_K * width).reshape(MAX_K, width)[:, :-1]
        # A label that is all loose goes to the largest region.
        names = (overlap + overlap.sum(axis=0) / (2 * len(cells))).argmax(axis=1)
        return backend.asarray(names.astype(np.uint8))[labels]

    def allowed(self) -> Array:
        """For each point, a bit for each region that lies within two lists of neighbours.

        Farther off, a region could only claim chance clumps, which would swell its share. But a
        porous component may run all through those next to it.
        """
        backend, components = backend_of(self.components.of_point), self.components
        bits = _BITS[self.of_component]
        visitors = np.where(components.adjacent & components.is_porous, bits[:-1], 0)
        bits[:-1] |= np.bitwise_or.reduce(visitors, axis=1)
        allowed = backend.asarray(bits)[components.of_point]
        for _ in range(_HOPS):
            allowed = graph_loops(backend).spread_bits(components.indices, allowed)
        return backend.xp.where(allowed, allowed, backend.asarray(_BITS)[self.labels()])


def regions_from(
    proposal: Proposal, components: Components, groups: list[list[int]], robust: bool
) -> Regions:
    of_component = np.full(len(components.sizes) + 1, LOOSE)
    for region, group in enumerate(groups):
        of_component[group] = region
    return Regions(len(groups), proposal, components, of_component, robust)
