"""Run the chains: warm up, then draw until they agree, saving checkpoints on the way."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

from gpuid._messages import progress_bar, warn
from gpuid._storage import Checkpoint
from gpuid.backend import Array
from gpuid.backend.sampler_arrays import LANES, RING
from gpuid.neighbors.options import Cluster
from gpuid.segmentation import chains, runs
from gpuid.segmentation.chains import deferring, interrupted
from gpuid.segmentation.consensus import Choice, Consensus
from gpuid.segmentation.folding import folded
from gpuid.segmentation.models import Potts, model_from
from gpuid.segmentation.options import Options, Schedule
from gpuid.segmentation.posterior import Posterior, pool
from gpuid.segmentation.problem import Problem
from gpuid.segmentation.regions import Regions
from gpuid.segmentation.restarts import Restarts, independent_seeds
from gpuid.segmentation.runs import Advance, Chains

_ROUNDS = (256, 512)  # draws
_SHORT_ROUND = 64  # comes first where sweeps are costly, and where so many points make draws alike
_MANY_POINTS = 2**17
_LONG_ROUNDS = (1024, 2048)
_LONG_ROUND_UPDATES = 2**26  # the most that one may cost a chain
_UPDATES_PER_LEG = 2**24  # of one chain, between chances to save and to show progress


@dataclass
class State:
    """Where a run stands: ``done`` sweeps into its phase."""

    problem: Problem
    runs: list[Chains]
    allowed: Array | None  # what restricts the problem
    choice: Choice | None  # unless the model was run as it is, with a given K
    phase: int = 0
    done: int = 0


class Outcome(NamedTuple):
    posterior: Posterior
    n_warmup: int
    interrupted: bool


class _Phase(NamedTuple):
    n_sweeps: int
    keep: bool
    exact: bool


def _phases(problem: Problem, schedule: Schedule) -> list[_Phase]:
    """Warm-up, then ever longer rounds of draws. A round that fails the checks was warm-up too."""
    n_warmup = problem.model.n_warmup if schedule.n_warmup is None else schedule.n_warmup
    affordable = [length for length in _LONG_ROUNDS if length * problem.n <= _LONG_ROUND_UPDATES]
    short = [_SHORT_ROUND] if problem.n > _MANY_POINTS else []
    lengths = [schedule.n_draws] if schedule.n_draws else [*short, *_ROUNDS, *affordable]
    warmup = [_Phase(n_warmup // 2, False, False), _Phase(n_warmup - n_warmup // 2, False, True)]
    return warmup + [_Phase(length, True, True) for length in lengths]


def start_chains(problem: Problem, consensus: Consensus | None, options: Options) -> State:
    """Put the chains at their starts: on the chosen regions, if the model keeps to those."""
    model, schedule, xp = problem.model, options.schedule, problem.backend.xp
    K, seed = consensus.decisions[0].count if consensus else options.K or 1, schedule.seed
    problem.kept.clear()  # of the restarts
    state = State(problem, [], None, consensus.choice if consensus else None)
    if consensus and model.checks_regions:
        regions = consensus.decisions[0]
        if K > 1:
            state.allowed = regions.allowed()
            if regions.proposal.overlapping and model.may_loosen:
                model = replace(model, zeta=Potts.LOOSE_ZETA)
            state.problem = folded(replace(problem, model=model).restricted(state.allowed), K)
        starts = _starts_on_regions(state.problem, consensus.decisions)
    else:
        starts = _starts_from_restarts(problem, K, seed)
    for number in range(math.ceil(schedule.n_chains / LANES)):
        labels = xp.stack(list(islice(starts, LANES)), axis=1)
        group = chains.init(state.problem, K, labels, chains.streams(seed, number, 0))
        if state.allowed is not None:  # one sweep moves every label to an allowed one
            chains.stepper_of(state.problem, group).step(1)
        state.runs.append(runs.without_draws(state.problem, group))
    return state


def _starts_on_regions(problem: Problem, decisions: list[Regions]) -> Iterator[Array]:
    """The best split of each decision, then the second best of each, and so on without end."""
    for rank in cycle(range(LANES)):
        for decision in decisions:
            labels = decisions[0].renamed(decision.proposal.splits[rank])
            yield labels[problem.graph.rows]


def _starts_from_restarts(problem: Problem, K: int, seed: int) -> Iterator[Array]:
    for own_seed in independent_seeds(seed):
        yield from (one.labels for one in Restarts(problem, own_seed).ranked(K)[:LANES])


def resume(problem: Problem, checkpoint: Checkpoint) -> State | None:
    """The state that was last saved, if any."""
    saved = checkpoint.load("sampler")
    if saved is None:
        return None
    problem = replace(problem, model=model_from(saved["model"]["name"], saved["model"]))
    allowed = None if saved["allowed"] is None else problem.backend.asarray(saved["allowed"])
    if allowed is not None:
        problem = folded(problem.restricted(allowed), len(saved["runs"][0]["tallies"]))
    current = [runs.from_plain(problem, plain) for plain in saved["runs"]]
    choice = saved["choice"] and Choice(*saved["choice"])
    return State(problem, current, allowed, choice, saved["phase"], saved["done"])


def _save(state: State, checkpoint: Checkpoint) -> None:
    saved = {name: value for name, value in vars(state).items() if name != "problem"}
    saved["runs"] = [runs.to_plain(state.problem, run) for run in state.runs]
    checkpoint.save("sampler", {**saved, "model": state.problem.model.to_dict()})


def run_chains(
    state: State,
    options: Options,
    checkpoint: Checkpoint,
    client: Cluster = None,
) -> Outcome:
    """Finish the run. A ``client`` advances groups of chains on its workers."""
    K, schedule, progress = options.K, options.schedule, options.search.progress
    problem, phases = state.problem, _phases(state.problem, schedule)
    leg = RING * min(max(_UPDATES_PER_LEG // (RING * problem.n), 1), 4)

    advance: Advance = partial(runs.advance_all, problem)
    if client and len(state.runs) > 1:
        from gpuid.segmentation.on_cluster import spread_over  # needs Dask

        advance = spread_over(client, problem)

    def finish(n_sweeps: int, keep: bool, exact: bool) -> None:
        with progress_bar(
            "drawing" if keep else "warming up", n_sweeps, "sweep", progress
        ) as count:
            count(state.done)
            while state.done < n_sweeps and not interrupted():
                if checkpoint.due():
                    _save(state, checkpoint)
                length = min(leg, n_sweeps - state.done)
                state.runs = advance(state.runs, length, keep, exact)
                state.done += length
                count(length)

    posterior, n_warmup, n_kept = None, 0, 0
    is_unsettled = state.choice and not state.choice.settled
    with deferring():
        while True:
            finish(*phases[state.phase])
            # After Ctrl-C, the last whole round may hold more draws than this one.
            if (n_draws := state.runs[-1].n_draws) > n_kept:
                posterior = pool(problem, state.runs, K, schedule.n_chains, schedule.seed)
                n_warmup, n_kept = sum(phase.n_sweeps for phase in phases[: state.phase]), n_draws
            state.phase, state.done, stopped = state.phase + 1, 0, interrupted()
            # More draws would not mend a choice of regions that has not settled.
            finished = posterior and (is_unsettled or not posterior.verdict.failure)
            if stopped or finished or state.phase == len(phases):
                break
            for run in state.runs:
                run.forget_draws()
    state.runs.clear()  # the result needs their memory
    problem.kept.clear()
    if posterior is None:
        raise KeyboardInterrupt
    if stopped:
        warn(f"interrupted: the result holds {n_kept} draws of each chain")
    return Outcome(posterior, n_warmup, stopped)
