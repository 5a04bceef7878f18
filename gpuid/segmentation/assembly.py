"""Turn the sampler's outcome into a result for the input's own rows."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from gpuid._messages import ConvergenceWarning, warn
from gpuid.backend import Array
from gpuid.backend.reductions import count_labels
from gpuid.dimension.findings import examine_groups
from gpuid.dimension.verdicts import NO_SIGN, TOO_FEW, Columns
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.repeats import group_leaders
from gpuid.segmentation.options import Options
from gpuid.segmentation.result import HidalgoResult, reach_of
from gpuid.segmentation.sampling import Outcome, State
from gpuid.segmentation.shares import (
    TAILS,
    of_all_rows,
    widened_for_autocorrelation,
    widened_for_decisions,
)

_SEARCH_FACTS = ("metric", "period", "exclude_window", "stride", "engine", "n_features", "recall")


def summarize(
    sample: DistinctNeighbors, state: State, outcome: Outcome, options: Options
) -> HidalgoResult:
    posterior, choice, output = outcome.posterior, state.choice, sample.output_backend
    probabilities = posterior.probabilities(state.problem)
    trace = posterior.trace | {
        "p": of_all_rows(posterior.trace["p"], probabilities, sample.weights)
    }
    labels, K = probabilities.argmax(axis=1), len(posterior.empty)
    n_held = int((~posterior.empty).sum())
    d, p = (trace[name].mean(axis=(0, 1)) for name in "dp")

    findings = examine_groups(sample, labels, [f"region {k}" for k in range(K)])
    pairs = {name: own[findings.pairs["high"] < n_held] for name, own in findings.pairs.items()}
    p_interval = _share_intervals(sample, state, trace["p"], posterior.order[:n_held], labels)
    decisions = {"K": choice.counts, "agreement": choice.agreement} if choice else None
    failure = (
        posterior.verdict.failure and f"the chains have not converged: {posterior.verdict.failure}"
    )
    if choice and not choice.settled:
        failure = f"the choice of regions has not converged: {choice.describe()}"
    if failure and not outcome.interrupted:
        warn(failure, ConvergenceWarning)

    reach = reach_of(sample, labels, K)
    if len(sample.representatives) > len(sample.rows):  # rows were repeated, or thinned
        probabilities, labels = probabilities[sample.inverse], labels[sample.inverse]
    return HidalgoResult(
        model=state.problem.model.name,
        d=d,
        d_interval=np.quantile(trace["d"], TAILS, axis=(0, 1)).T,
        p=p,
        p_interval=p_interval,
        sizes=count_labels(labels, K),
        labels=output.asarray(labels),
        probabilities=output.asarray(probabilities),
        local_d=output.asarray(expected_dimension(probabilities, d)),
        empty=posterior.empty,
        indistinct=_indistinct(pairs, K),
        trace=trace,
        rhat=posterior.verdict.rhat,
        ess=posterior.verdict.ess,
        agreement=posterior.agreement,
        acceptance=posterior.acceptance,
        converged=failure is None,
        k_evidence=choice.k_evidence if choice and options.K is None else None,
        decisions=decisions,
        label_d=posterior.label_d,
        reach=reach,
        n_repeats=sample.n_repeats,
        settings=_settings(sample, state, outcome, options),
        **findings._replace(pairs=pairs)._asdict(),
    )


def expected_dimension(probabilities: Array, d: np.ndarray) -> Array:
    """Not by a matrix product, whose rounding would depend on the number of threads."""
    # What an empty region has of a point goes to the others, in equal parts if that is all of it.
    weights = ((probabilities[:, k] + 1e-12, float(d[k])) for k in range(np.isfinite(d).sum()))
    total, first = next(weights)
    weighted = total * first
    for weight, own in weights:
        total += weight
        weighted += weight * own
    return weighted / total


def _share_intervals(
    sample: DistinctNeighbors, state: State, draws: np.ndarray, order: np.ndarray, labels: Array
) -> np.ndarray:
    p, interval = draws.mean(axis=(0, 1)), np.quantile(draws, TAILS, axis=(0, 1)).T
    held = slice(len(order))
    if len(order) > 1 and not _has_positions(sample):  # voxels are in no order of time
        own = p[held], interval[held]
        interval[held] = widened_for_autocorrelation(*own, labels, sample.are_frames)
    if state.choice and state.problem.model.checks_regions:
        interval[held] = widened_for_decisions(interval[held], state.choice.shares[:, order])
    return interval


def _indistinct(pairs: Columns, K: int) -> tuple[tuple[int, ...], ...]:
    same = (pairs["verdict"] == "same") | np.isin(pairs["reason"], [NO_SIGN, TOO_FEW])
    firsts = group_leaders(K, pairs["low"][same], pairs["high"][same])
    groups = (np.flatnonzero(firsts == first).tolist() for first in np.unique(firsts))
    return tuple(tuple(group) for group in groups if len(group) > 1)


def _has_positions(sample: DistinctNeighbors) -> bool:
    return sample.window.n_axes > 1


def _settings(
    sample: DistinctNeighbors, state: State, outcome: Outcome, options: Options
) -> dict[str, Any]:
    model = state.problem.model
    return {
        **asdict(model),
        **asdict(options.schedule),
        **{name: getattr(sample, name) for name in _SEARCH_FACTS},
        "K": options.K or "auto",
        "d_max": model.d_max if math.isfinite(model.d_max) else None,
        "n_warmup": outcome.n_warmup,
        "n_draws": outcome.posterior.trace["d"].shape[1],
        "has_positions": _has_positions(sample),
        "n_fitted": len(sample.rows),
        "fitted_p": outcome.posterior.trace["p"].mean(axis=(0, 1)).tolist(),
        "device": sample.backend.name,
        "interrupted": outcome.interrupted,
    }
