"""Run the chains: warm up, then draw until they agree, saving checkpoints on the way."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpuid._messages import ConvergenceWarning, progress_bar, warn
from gpuid._storage import Checkpoint
from gpuid.backend import Array
from gpuid.backend.sampler_arrays import LANES, RING
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation import chains, runs
from gpuid.segmentation.chains import deferring, interrupted
from gpuid.segmentation.models import Potts, model_from
from gpuid.segmentation.options import Schedule
from gpuid.segmentation.posterior import Posterior, pool
from gpuid.segmentation.problem import Problem, prepare
from gpuid.segmentation.radius_check import Columns, Findings
from gpuid.segmentation.regions import Regions, find_regions
from gpuid.segmentation.restarts import Restarts
from gpuid.segmentation.runs import Chains

_ROUNDS = (256, 512)  # draws
_LONG_ROUNDS = (1024, 2048)
_LONG_ROUND_UPDATES = 2**26  # the most that one may cost a chain
_UPDATES_PER_LEG = 2**24  # of one chain, between chances to save and to show progress

Advance = Callable[[list[Chains], int, bool, bool], list[Chains]]


@dataclass
class State:
    """Where a run stands: ``done`` sweeps into its phase."""

    problem: Problem
    runs: list[Chains]
    allowed: Array | None  # what restricts the problem
    k_evidence: Columns | None
    findings: Findings | None  # if the regions were checked before sampling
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
    lengths = [schedule.n_draws] if schedule.n_draws else [*_ROUNDS, *affordable]
    warmup = [_Phase(n_warmup // 2, False, False), _Phase(n_warmup - n_warmup // 2, False, True)]
    return warmup + [_Phase(length, True, True) for length in lengths]


class Choice(NamedTuple):
    K: int
    regions: Regions | None  # if the model samples only regions that passed the check
    k_evidence: Columns | None
    restarts: Restarts


def choose_regions(
    sample: DistinctNeighbors, problem: Problem, K: int | None, seed: int, progress: bool | None
) -> Choice:
    """Decide how many regions there are, and where."""
    model = problem.model
    with progress_bar("starting", None, "start", progress) as count:
        restarts = judges = Restarts(problem, seed, 0, count)
        if K is not None and not (model.checks_regions and K > 1):
            return Choice(K, None, None, restarts)
        if not model.checks_regions:
            lists = sample.indices, sample.distances
            judges = Restarts(prepare(*lists, model.chooser, sample.order), seed, 0, count)
        found = find_regions(judges, sample, K, seed)
    k_evidence = None if K else found.k_evidence(judges)
    return Choice(len(found.groups), found if model.checks_regions else None, k_evidence, restarts)


def start_chains(problem: Problem, choice: Choice, schedule: Schedule) -> State:
    """Put each group's chains at their starts."""
    model, seed, xp = problem.model, schedule.seed, problem.backend.xp
    K, regions, k_evidence, restarts = choice
    state = State(problem, [], None, k_evidence, None)
    if regions:
        state.findings = regions.check.findings(regions.groups)
    if regions and K > 1:
        state.allowed = regions.allowed()
        model = replace(model, zeta=Potts.LOOSE_ZETA) if regions.woven else model
        state.problem = replace(problem, model=model).restricted(state.allowed)
    for number in range(math.ceil(schedule.n_chains / LANES)):
        restarts = Restarts(problem, seed, number, lambda _: None) if number else restarts
        if regions and K > 1:
            labels = regions.starts(restarts)
        else:
            labels = xp.stack([one.labels for one in restarts.ranked(K)[:LANES]], axis=1)
        group = chains.init(state.problem, K, labels, chains.streams(seed, number, 0))
        if state.allowed is not None:  # one sweep moves every label to an allowed one
            chains.stepper_of(state.problem, group).step(1)
        state.runs.append(runs.without_draws(problem, group))
    return state


def resume(problem: Problem, checkpoint: Checkpoint) -> State | None:
    """The state that was last saved, if any."""
    saved = checkpoint.load("sampler")
    if saved is None:
        return None
    problem = replace(problem, model=model_from(saved["model"]["name"], saved["model"]))
    allowed = None if saved["allowed"] is None else problem.backend.asarray(saved["allowed"])
    problem = problem if allowed is None else problem.restricted(allowed)
    current = [runs.from_plain(problem, plain) for plain in saved["runs"]]
    findings = saved["findings"] and Findings(*saved["findings"])
    place = saved["phase"], saved["done"]
    return State(problem, current, allowed, saved["k_evidence"], findings, *place)


def _save(state: State, checkpoint: Checkpoint) -> None:
    saved = {name: value for name, value in vars(state).items() if name != "problem"}
    saved["runs"] = [runs.to_plain(state.problem, run) for run in state.runs]
    checkpoint.save("sampler", {**saved, "model": state.problem.model.to_dict()})


def run_chains(
    state: State,
    K: int | None,
    schedule: Schedule,
    checkpoint: Checkpoint,
    progress: bool | None,
    advance: Advance | None = None,
) -> Outcome:
    """Finish the run, reporting K components if K is given. ``advance`` runs sweeps elsewhere."""
    problem, phases = state.problem, _phases(state.problem, schedule)
    leg = RING * min(max(_UPDATES_PER_LEG // (RING * problem.n), 1), 4)

    def advance_here(given: list[Chains], n_sweeps: int, keep: bool, exact: bool) -> list[Chains]:
        return [runs.advance(run, problem, n_sweeps, keep, exact) for run in given]

    def finish(n_sweeps: int, keep: bool, exact: bool) -> None:
        with progress_bar(
            "drawing" if keep else "warming up", n_sweeps, "sweep", progress
        ) as count:
            count(state.done)
            while state.done < n_sweeps and not interrupted():
                if checkpoint.due():
                    _save(state, checkpoint)
                length = min(leg, n_sweeps - state.done)
                state.runs = (advance or advance_here)(state.runs, length, keep, exact)
                state.done += length
                count(length)

    posterior, n_warmup, n_kept = None, 0, 0
    with deferring():
        while True:
            finish(*phases[state.phase])
            # After Ctrl-C, the last whole round may hold more draws than this one.
            if (n_draws := state.runs[-1].n_draws) > n_kept:
                posterior = pool(problem, state.runs, K, schedule.n_chains, schedule.seed)
                n_warmup, n_kept = sum(phase.n_sweeps for phase in phases[: state.phase]), n_draws
            state.phase, state.done, stopped = state.phase + 1, 0, interrupted()
            if (
                stopped
                or state.phase == len(phases)
                or (posterior and not posterior.verdict.failure)
            ):
                break
            state.runs = [runs.without_draws(problem, run.group) for run in state.runs]
    if posterior is None:
        raise KeyboardInterrupt
    if stopped:
        warn(f"interrupted: the result holds {n_kept} draws of each chain")
    elif posterior.verdict.failure:
        warn(f"the chains have not converged: {posterior.verdict.failure}", ConvergenceWarning)
    return Outcome(posterior, n_warmup, stopped)
