"""Advance a group of chains and keep running sums of their labels."""

from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.loops import layout as at
from gpuid.loops.layout import LANES, Group
from gpuid.sampler.alignment import matchings
from gpuid.sampler.chains import Stepper, init
from gpuid.sampler.interrupts import interrupted
from gpuid.sampler.problem import Problem

_CARRIED = ("tallies", "parameters", "clock")


class Run(NamedTuple):
    """Four chains and their draws, each chain's components in one order throughout."""

    group: Group
    totals: Array  # (K, n, LANES) uint32: in how many draws each point had each label
    rows: list[np.ndarray]  # blocks of the trace, each (draw, K, LANES, column)


def without_draws(problem: Problem, group: Group) -> Run:
    xp = problem.backend.xp
    return Run(group, xp.zeros((len(group.tallies), problem.n, LANES), xp.uint32), [])


def advance(run: Run, problem: Problem, n_sweeps: int, keep: bool, exact: bool) -> Run:
    """Run sweeps in place. With ``keep`` they are draws, and are aligned block by block."""
    stepper = Stepper(problem, run.group)
    # Only on small data can labels switch from one sweep to the next.
    block = min(max(problem.n // 8, 1), at.RING) if keep else at.RING
    for done in range(0, n_sweeps, block):
        rows = stepper.step(min(block, n_sweeps - done), counting=keep, exact=exact)
        if keep:
            _keep_block(run, problem, rows)
        if interrupted():
            break
    return run


def _keep_block(run: Run, problem: Problem, rows: np.ndarray) -> None:
    """Move a block's visits into the totals, each chain's components in their earlier order."""
    xp, totals, visits = problem.backend.xp, run.totals, run.group.visits[:, : problem.n]
    before, now = (xp.take(counts, problem.sample, axis=1) for counts in (totals, run.group.visits))
    for lane, order in enumerate(matchings(before, now)):
        if (order != np.arange(len(order))).any():
            visits[:, :, lane] = visits[:, :, lane][xp.asarray(order)]
            rows[:, :, lane] = rows[:, order, lane]
    totals += visits
    run.rows.append(rows)
    run.group.visits.fill(0)


def to_plain(problem: Problem, run: Run) -> dict[str, Any]:
    """A run as NumPy arrays, to store or to send. Points take their original numbers."""
    places = problem.graph.places
    arrays = {name: getattr(run.group, name) for name in ("streams", *_CARRIED)}
    arrays |= {"labels": run.group.labels[places], "totals": run.totals[:, places]}
    return {"rows": run.rows, **{name: to_host(array) for name, array in arrays.items()}}


def from_plain(problem: Problem, plain: dict[str, Any]) -> Run:
    """The inverse of ``to_plain``, with arrays of its own, in this problem's layout."""
    xp, rows = problem.backend.xp, problem.graph.rows
    labels = xp.asarray(plain["labels"])[rows]
    group = init(problem, len(plain["tallies"]), labels, np.array(plain["streams"]))
    for name in _CARRIED:
        getattr(group, name)[...] = xp.asarray(plain[name])
    totals = xp.ascontiguousarray(xp.asarray(plain["totals"])[:, rows])
    return Run(group, totals, list(plain["rows"]))
