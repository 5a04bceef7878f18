"""Run the chains: warm up, then draw until they agree, saving checkpoints on the way."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpuid.loops.layout import LANES, RING
from gpuid.progress import progress_bar
from gpuid.sampler import chains, interrupts, runs, search
from gpuid.sampler.posterior import Posterior, pool
from gpuid.sampler.problem import Problem
from gpuid.sampler.runs import Run
from gpuid.storage import Checkpoint

_FIRST_DRAWS = 256
_MOST_DRAWS = 2048
_MOST_UPDATES = 2**29  # of one chain in one round: rounds stop doubling here
_UPDATES_PER_LEG = 2**24  # of one chain, between chances to save and to show progress

Advance = Callable[[list[Run], int, bool, bool], list[Run]]


@dataclass(frozen=True)
class Schedule:
    """How long to run. None leaves a length to the driver."""

    n_chains: int
    n_warmup: int | None
    n_draws: int | None
    seed: int


class Outcome(NamedTuple):
    posterior: Posterior
    k_evidence: dict[str, np.ndarray] | None
    n_warmup: int
    interrupted: bool


class _Phase(NamedTuple):
    n_sweeps: int
    keep: bool
    exact: bool


def _phases(problem: Problem, schedule: Schedule) -> list[_Phase]:
    """Warm-up, then ever longer rounds of draws. A round that fails the checks was warm-up too."""
    n_warmup = schedule.n_warmup
    if n_warmup is None:
        n_warmup = 4 * RING if problem.model.published else RING
    lengths = [schedule.n_draws or _FIRST_DRAWS]
    while not schedule.n_draws and 2 * lengths[-1] <= min(_MOST_DRAWS, _MOST_UPDATES // problem.n):
        lengths.append(2 * lengths[-1])
    warmup = [_Phase(n_warmup // 2, False, False), _Phase(n_warmup - n_warmup // 2, False, True)]
    return warmup + [_Phase(length, True, True) for length in lengths]


def sample(
    problem: Problem,
    K: int | None,
    schedule: Schedule,
    checkpoint: Checkpoint,
    progress: bool | None,
    spread: Advance | None = None,
) -> Outcome:
    """Sample the posterior, choosing K if it is None. ``spread`` advances the runs elsewhere."""
    saved = checkpoint.load("sampler")
    if saved is None:
        current, k_evidence = _begin(problem, K, schedule, progress)
        first_phase = done = 0
    else:
        current = [runs.from_plain(problem, plain) for plain in saved["runs"]]
        k_evidence, first_phase, done = saved["k_evidence"], saved["phase"], saved["done"]

    def advance_here(given: list[Run], *phase: Any) -> list[Run]:
        return [runs.advance(run, problem, *phase) for run in given]

    phases = _phases(problem, schedule)
    leg = RING * min(max(_UPDATES_PER_LEG // (RING * problem.n), 1), 4)
    for number in count(first_phase):
        n_sweeps, keep, exact = phases[number]
        label = "drawing" if keep else "warming up"
        with progress_bar(label, n_sweeps, "sweep", progress) as bar, interrupts.deferring():
            bar.update(done)
            while done < n_sweeps and not interrupts.interrupted():
                if checkpoint.due():
                    state = {"phase": number, "done": done, "k_evidence": k_evidence}
                    plains = [runs.to_plain(problem, run) for run in current]
                    checkpoint.save("sampler", {**state, "runs": plains})
                length = min(leg, n_sweeps - done)
                current = (spread or advance_here)(current, length, keep, exact)
                done += length
                bar.update(length)
            stopped = interrupts.interrupted()
        if keep and current[-1].rows:
            posterior = pool(problem, current, schedule.n_chains, schedule.seed)
            n_warmup = sum(phase.n_sweeps for phase in phases[:number])
            if stopped or posterior.converged or number + 1 == len(phases):
                break
            current = [runs.without_draws(problem, run.group) for run in current]
        elif stopped:
            raise KeyboardInterrupt
        done = 0
    if stopped:
        n_draws = posterior.trace["d"].shape[1]
        warnings.warn(f"interrupted: the result holds {n_draws} draws of each chain", stacklevel=4)
    return Outcome(posterior, k_evidence, n_warmup, stopped)


def _begin(
    problem: Problem, K: int | None, schedule: Schedule, progress: bool | None
) -> tuple[list[Run], dict[str, np.ndarray] | None]:
    k_evidence, groups, seed = None, range(-(-schedule.n_chains // LANES)), schedule.seed
    if K is None:
        with progress_bar("choosing K", None, "start", progress) as bar:
            K, k_evidence = search.choose_K(problem, seed, bar)
    begun = []
    with progress_bar("starting", len(groups) * len(search.RECIPES), "start", progress) as bar:
        for number in groups:
            labels = search.starting_labels(problem, K, seed, number, bar)
            group = chains.init(problem, K, labels, chains.streams(seed, number, 0))
            begun.append(runs.without_draws(problem, group))
    return begun, k_evidence
