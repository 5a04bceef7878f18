"""Advance a group of chains and keep running sums of their labels."""

from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.loops import layout as at
from gpuid.loops.layout import LANES, Group
from gpuid.sampler import alignment
from gpuid.sampler.chains import Stepper, init
from gpuid.sampler.interrupts import interrupted
from gpuid.sampler.problem import Problem

_CARRIED = ("tallies", "parameters", "clock")


class Run(NamedTuple):
    """Four chains and their draws, each chain's components in one order throughout."""

    group: Group
    totals: Array  # (LANES, K, n) uint32: in how many draws each point had each label
    rows: list[np.ndarray]  # blocks of the trace, each (draw, K, LANES, column)


def without_draws(problem: Problem, group: Group) -> Run:
    xp = problem.backend.xp
    return Run(group, xp.zeros((LANES, len(group.tallies), problem.n), xp.uint32), [])


def advance(run: Run, problem: Problem, n_sweeps: int, keep: bool, exact: bool) -> Run:
    """Run sweeps in place. With ``keep`` they are draws, and are aligned block by block."""
    stepper, visits = Stepper(problem, run.group), run.group.visits[:, : problem.n]
    # Only on small data can labels switch from one sweep to the next.
    block = min(max(problem.n // 8, 1), at.RING) if keep else at.RING
    sample = problem.sample(alignment.SAMPLE)
    for done in range(0, n_sweeps, block):
        rows = stepper.step(min(block, n_sweeps - done), counting=keep, exact=exact)
        if keep:
            sampled = visits[:, sample]
            for lane, totals in enumerate(run.totals):
                order = alignment.matching(totals[:, sample], sampled[:, :, lane])
                for k, own in enumerate(order.tolist()):
                    totals[k] += visits[own, :, lane]
                rows[:, :, lane] = rows[:, order, lane]
            run.rows.append(rows)
            run.group.visits.fill(0)
        if interrupted():
            break
    return run


def to_plain(problem: Problem, run: Run) -> dict[str, Any]:
    """A run as NumPy arrays, to store or to send. Points take their original numbers."""
    places = problem.graph.places
    arrays = {name: getattr(run.group, name) for name in ("streams", *_CARRIED)}
    arrays |= {"labels": run.group.labels[places], "totals": run.totals[:, :, places]}
    return {"rows": run.rows, **{name: to_host(array) for name, array in arrays.items()}}


def from_plain(problem: Problem, plain: dict[str, Any]) -> Run:
    """The inverse of ``to_plain``, with arrays of its own, in this problem's layout."""
    xp, rows = problem.backend.xp, problem.graph.rows
    labels = xp.asarray(plain["labels"])[rows]
    group = init(problem, len(plain["tallies"]), labels, np.array(plain["streams"]))
    for name in _CARRIED:
        getattr(group, name)[...] = xp.asarray(plain[name])
    totals = xp.ascontiguousarray(xp.asarray(plain["totals"])[:, :, rows])
    return Run(group, totals, list(plain["rows"]))
