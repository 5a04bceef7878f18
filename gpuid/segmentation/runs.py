"""Advance a group of chains and sum their labels, each component known by the points it holds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.backend import sampler_arrays as at
from gpuid.backend.sampler_arrays import LANES, Draws, Group
from gpuid.backend.sampler_loops import sweep_loops
from gpuid.segmentation.chains import init, interrupted, stepper_of
from gpuid.segmentation.problem import Problem

_CARRIED = ("tallies", "parameters", "clock")


class Chains(NamedTuple):
    """Four chains and their draws, each chain's components in one order throughout."""

    group: Group
    totals: Array  # (K, n, LANES) uint32: in how many draws each point had each label
    blocks: list[Draws]

    @property
    def n_draws(self) -> int:
        return sum(block.d.shape[1] for block in self.blocks)

    def forget_draws(self) -> None:
        self.totals.fill(0)
        self.blocks.clear()


Advance = Callable[[list[Chains], int, bool, bool], list[Chains]]


def without_draws(problem: Problem, group: Group) -> Chains:
    xp = problem.backend.xp
    return Chains(group, xp.zeros((len(group.tallies), problem.n, LANES), xp.uint32), [])


def advance(run: Chains, problem: Problem, n_sweeps: int, keep: bool, exact: bool) -> Chains:
    """Run sweeps in place. With ``keep`` they are draws, and are aligned block by block."""
    stepper = stepper_of(problem, run.group)
    # Only on small data can labels switch from one sweep to the next.
    block = min(max(problem.n_points // 8, 1), at.RING) if keep else at.RING
    for done in range(0, n_sweeps, block):
        draws = stepper.step(min(block, n_sweeps - done), counting=keep, exact=exact)
        if keep:
            _keep_block(run, problem, draws)
        if interrupted():
            break
    return run


def advance_all(
    problem: Problem, runs: list[Chains], n_sweeps: int, keep: bool, exact: bool
) -> list[Chains]:
    return [advance(run, problem, n_sweeps, keep, exact) for run in runs]


def _keep_block(run: Chains, problem: Problem, draws: Draws) -> None:
    """Move a block's visits into the totals, each chain's components in their earlier order."""
    xp, totals, visits = problem.backend.xp, run.totals, run.group.visits[:, : problem.n]
    overlaps = sweep_loops(problem.backend).overlaps(totals, run.group.visits, problem.sample)
    orders = np.array([best_order(overlap) for overlap in overlaps])
    for chain, order in enumerate(orders):
        if (order != np.arange(len(order))).any():
            visits[:, :, chain] = visits[:, :, chain][xp.asarray(order)]
    totals += visits
    run.blocks.append(draws.relabelled(lambda field: np.take_along_axis(field, orders[:, None], 2)))
    run.group.visits.fill(0)


def to_plain(problem: Problem, run: Chains) -> dict[str, Any]:
    """A run as NumPy arrays, to store or to send. Points take their original numbers."""
    places = problem.graph.places
    arrays = {name: getattr(run.group, name) for name in ("streams", *_CARRIED)}
    arrays |= {"labels": run.group.labels[places], "totals": run.totals[:, places]}
    return {"blocks": run.blocks, **{name: to_host(array) for name, array in arrays.items()}}


def from_plain(problem: Problem, plain: dict[str, Any]) -> Chains:
    """The inverse of ``to_plain``, with arrays of its own, in this problem's layout."""
    xp, rows = problem.backend.xp, problem.graph.rows
    labels = xp.asarray(plain["labels"])[rows]
    group = init(problem, len(plain["tallies"]), labels, np.array(plain["streams"]))
    for name in _CARRIED:
        getattr(group, name)[...] = xp.asarray(plain[name])
    totals = xp.ascontiguousarray(xp.asarray(plain["totals"])[:, rows])
    return Chains(group, totals, [Draws(*block) for block in plain["blocks"]])


def matching(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For two (K, point) tables of visits: which of the other's components best overlaps each of
    the reference's.
    """
    return best_order(np.einsum("ap,bp->ab", reference, other.astype(np.float64, order="C")))


def best_order(overlap: np.ndarray) -> np.ndarray:
    greedy = np.where(overlap.any(axis=1), overlap.argmax(axis=1), np.arange(len(overlap)))
    if len(set(greedy.tolist())) == len(greedy):  # the usual case needs no slow import
        return greedy
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(overlap, maximize=True)[1]
