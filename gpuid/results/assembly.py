"""Turn the sampler's outcome into a result for the input's own rows."""

import math
from dataclasses import asdict

import numpy as np

from gpuid.backend import to_host
from gpuid.neighbors import DistinctNeighbors
from gpuid.results.result import HidalgoResult
from gpuid.sampler.driver import Outcome, Schedule

_SEARCH_FACTS = ("metric", "period", "exclude_window", "stride", "engine", "n_features", "recall")


def assemble(outcome: Outcome, schedule: Schedule, neighbors: DistinctNeighbors) -> HidalgoResult:
    posterior, xp, output = outcome.posterior, neighbors.backend.xp, neighbors.output_backend
    model, probabilities, trace = outcome.model, posterior.probabilities, posterior.trace
    if len(neighbors.inverse) > len(neighbors.rows):  # rows were repeated, or frames thinned
        probabilities = probabilities[neighbors.inverse]
    d, p = (trace[name].mean(axis=(0, 1)) for name in "dp")
    d_interval, p_interval = (
        np.quantile(trace[name], [0.025, 0.975], axis=(0, 1)).T for name in "dp"
    )
    labels = probabilities.argmax(axis=1)

    settings = {
        **asdict(model),
        **asdict(schedule),
        **{name: getattr(neighbors, name) for name in _SEARCH_FACTS},
        "K": len(d) if outcome.k_evidence is None else "auto",
        "d_max": model.d_max if math.isfinite(model.d_max) else None,
        "n_warmup": outcome.n_warmup,
        "n_draws": trace["d"].shape[1],
        "n_fitted": len(neighbors.rows),
        "device": neighbors.backend.name,
        "interrupted": outcome.interrupted,
    }
    return HidalgoResult(
        **vars(posterior) | {"probabilities": output.asarray(probabilities)},
        model=settings.pop("name"),
        d=d,
        d_interval=d_interval,
        p=p,
        p_interval=p_interval,
        sizes=to_host(xp.bincount(labels, minlength=len(d))),
        labels=output.asarray(labels),
        # Not a matrix product, whose rounding would depend on the number of threads.
        local_d=output.asarray(sum(probabilities[:, k] * float(d[k]) for k in range(len(d)))),
        k_evidence=outcome.k_evidence,
        n_repeats=neighbors.n_repeats,
        settings=settings,
    )
