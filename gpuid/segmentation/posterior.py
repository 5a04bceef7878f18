"""Pool the chains' draws, and put the components in order."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from gpuid._validation import row_pieces
from gpuid.backend import Array, backend_of, to_host
from gpuid.backend import sampler_arrays as at
from gpuid.backend.reductions import count_labels
from gpuid.backend.sampler_arrays import Draws
from gpuid.dimension.radii import random_rows
from gpuid.dimension.ratios import pair_inflation, refuse_ties
from gpuid.segmentation.diagnostics import Verdict, judge
from gpuid.segmentation.problem import Problem
from gpuid.segmentation.runs import Chains, matching

_MIN_SIZE = 3  # fewer points give no dimension
_FLICKER = 0.01  # the largest share that an empty region may have


@dataclass(frozen=True)
class Posterior:
    """Regions are in order of rising dimension, with the empty ones last. Those have NaN for d."""

    trace: dict[str, np.ndarray]
    visits: Array  # (component, n) uint32: in how many draws each swept point had each label
    empty: np.ndarray
    order: np.ndarray  # the sampler's component behind each region, even an empty one if it has any
    label_d: np.ndarray  # the dimensions that the labels' weights use
    agreement: float
    acceptance: float
    verdict: Verdict

    def probabilities(self, problem: Problem) -> Array:
        """(n, K) in the original numbering."""
        xp = problem.backend.xp
        table = xp.zeros((problem.n_points, len(self.empty)))
        for region, component in enumerate(self.order):
            table[:, region] = self.visits[component][problem.graph.places]
        table /= xp.maximum(table.sum(axis=1, keepdims=True), 1)
        return table


def pool(
    problem: Problem, runs: list[Chains], K: int | None, n_chains: int, seed: int
) -> Posterior:
    """What the first ``n_chains`` chains have drawn: K regions, or all that are not empty."""
    totals, draws, agreement = _aligned(problem, runs, n_chains)
    labels, n_components = _most_visited(totals)[problem.graph.places], len(totals)
    labelled = count_labels(labels, n_components) >= _MIN_SIZE
    held = draws.sizes >= min(_MIN_SIZE, draws.sizes.max(axis=2).min())
    empty = held.mean(axis=(0, 1)) < min(0.5, held.mean(axis=(0, 1)).max())
    empty &= draws.sizes.mean(axis=(0, 1)) < max(_MIN_SIZE, _FLICKER * problem.n_points)
    d, p = problem.model.reported(draws, _inflations(problem, labels, n_components, seed), seed)
    d, label_d = (_without_prior_draws(own, held) for own in (d, draws.d))

    n_held = int((~empty).sum())
    order = np.lexsort((d.mean(axis=(0, 1)), empty))[: K or n_held]
    spare = (K or n_held) - len(order)
    is_empty = np.arange(K or n_held) >= n_held
    d, label_d = (
        np.where(is_empty, np.nan, own[..., np.pad(order, (0, spare))]) for own in (d, label_d)
    )
    trace = {"d": d, "p": np.pad(p[..., order], ((0, 0), (0, 0), (0, spare)))}
    if problem.model.zeta_prior:
        trace["zeta"] = draws.zeta
    refusals = np.diff(draws.rejections, axis=1)
    return Posterior(
        trace=trace,
        visits=totals,
        empty=is_empty,
        order=order,
        label_d=label_d.mean(axis=(0, 1)),
        agreement=agreement,
        acceptance=1 - refusals.sum() / max(refusals.size, 1) / (len(problem.graph.colours) - 1),
        verdict=judge(
            trace, agreement, np.pad(labelled[order], (0, spare)), problem.model.share_band
        ),
    )


def _most_visited(visits: Array) -> Array:
    xp = backend_of(visits).xp
    labels = xp.empty(visits.shape[1], np.uint8)
    for points in row_pieces(len(labels), len(visits)):  # argmax would copy the whole table
        labels[points] = visits[:, points].argmax(axis=0)
    return labels


def _aligned(problem: Problem, runs: list[Chains], n_chains: int) -> tuple[Array, Draws, float]:
    """Summed visits (K, n), the draws, and the chains' least overlap."""
    traces = [Draws.joined(run.blocks, axis=1) for run in runs]
    samples = [to_host(run.totals.take(problem.sample, axis=1)) for run in runs]
    n_draws = min(run.n_draws for run in runs)  # they differ only after Ctrl-C
    pooled = problem.backend.xp.zeros(runs[0].totals.shape[:2], np.uint32)
    chains, shares, so_far = [], [], np.zeros(samples[0].shape[:2])
    for chain in range(n_chains):
        number, lane = divmod(chain, at.LANES)
        own = samples[number][:, :, lane]
        order = matching(so_far, own)
        for row, component in zip(pooled, order, strict=True):
            row += runs[number].totals[component, :, lane]
        so_far += own[order]
        chain_draws = traces[number].take(slice(lane, lane + 1), slice(n_draws))
        chains.append(chain_draws.relabelled(partial(np.take, indices=order, axis=2)))
        shares.append(own[order] / runs[number].n_draws)
    overlaps = (np.minimum(*pair).sum(axis=0).mean() for pair in combinations(shares, 2))
    return pooled, Draws.joined(chains, axis=0), float(min(overlaps, default=1.0))


def _inflations(problem: Problem, labels: Array, K: int, seed: int) -> np.ndarray:
    """Each component's `variance_inflation`, on a sample. One that is full of ties is an error."""
    nearest, rows = (
        problem.nearest.ravel(),
        problem.backend.asarray(random_rows(problem.n_points, seed)),
    )
    ends = rows, nearest[rows]
    own, theirs = (to_host(labels[end]) for end in ends)
    log_mu, their_log_mu = (to_host(problem.log_mu[end]) for end in ends)
    shared = (to_host(nearest[ends[1]]) == to_host(rows)) & (own == theirs)
    inflations = np.ones(K)
    for k in np.unique(own):
        members = own == k
        # Far outliers have ties too, but with neighbours outside their region.
        refuse_ties(np.where(theirs[members] == k, log_mu[members], np.inf))
        inflations[k] = pair_inflation(log_mu[members], their_log_mu[members], shared[members])
    return inflations


def _without_prior_draws(draws: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Where a component held too few points, repeat its draws from when it held enough."""
    draws = draws.copy()
    for k in range(draws.shape[2]):
        own, informed = draws[..., k], held[..., k]
        if informed.any():
            own[~informed] = np.resize(own[informed], (~informed).sum())
    return draws
