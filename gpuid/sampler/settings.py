"""Check the sampler's arguments, and its need of memory, before any work starts."""

import math
import secrets
from dataclasses import replace
from numbers import Real
from typing import Any

from gpuid.backend import CPU, Backend, memory
from gpuid.loops.layout import LANES, MAX_K
from gpuid.sampler.driver import Schedule
from gpuid.sampler.model import N_NEIGHBORS, POTTS, PUBLISHED, Model
from gpuid.validation import check_choice, check_integer

_PRIOR_RANGE = (1e-100, 1e9)
_LIKELY_K = 8  # what K="auto" plans memory for


def check_K(K: Any) -> int | None:
    """K as an integer, or None for ``"auto"``."""
    if isinstance(K, str):
        check_choice("K, if not an integer,", K, ("auto",))
        return None
    if check_integer("K", K, 1) > MAX_K:
        raise ValueError(f"K must be at most {MAX_K}, got {K}")
    return int(K)


def make_schedule(n_chains: Any, n_warmup: Any, n_draws: Any, seed: Any) -> Schedule:
    return Schedule(
        n_chains=check_integer("n_chains", n_chains, 1),
        n_warmup=None if n_warmup is None else check_integer("n_warmup", n_warmup, 0),
        n_draws=None if n_draws is None else check_integer("n_draws", n_draws, 1),
        seed=secrets.randbits(32) if seed is None else check_integer("seed", seed, 0),
    )


def make_model(name: str, **options: Any) -> Model:
    """The named model, with each option that is not None in place of its default."""
    check_choice("model", name, (POTTS.name, PUBLISHED.name))
    given = {key: _CHECKS[key](key, value) for key, value in options.items() if value is not None}
    model = replace(PUBLISHED if name == PUBLISHED.name else POTTS, **given)
    for key in ("d_max", "d_max_mass", "zeta_prior"):
        if key in given and not model.published:
            raise ValueError(f"{key} applies only to model='published'")
    if model.d_max_mass and "d_max" not in given:
        raise ValueError("d_max_mass needs d_max, the dimension that has the mass")
    return replace(model, may_loosen=False) if given.keys() & {"q", "zeta"} else model


def _number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not low <= float(value) < high:
        raise ValueError(f"{name} must be in [{low:g}, {high:g}), got {value}")
    return float(value)


def _pair(name: str, value: Any) -> tuple[float, ...]:
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise TypeError(f"{name} must be a pair of positive numbers, got {value!r}")
    return tuple(_number(f"each part of {name}", part, *_PRIOR_RANGE) for part in value)


def _links(name: str, value: Any) -> int:
    if check_integer(name, value, 1) > N_NEIGHBORS:
        raise ValueError(f"{name} must be at most {N_NEIGHBORS}, got {value}")
    return int(value)


_CHECKS: dict[str, Any] = {
    "q": _links,
    "zeta": lambda name, value: _number(name, value, 0.5, 1),
    "d_prior": _pair,
    "p_prior": lambda name, value: _number(name, value, *_PRIOR_RANGE),
    "d_max": lambda name, value: _number(name, value, 0.1, 1e9),
    "d_max_mass": lambda name, value: _number(name, value, 0, 1),
    "zeta_prior": _pair,
}


def require_memory(
    backend: Backend, n: int, K: int | None, model: Model, schedule: Schedule, list_width: int = 0
) -> None:
    """Refuse a run that cannot fit, beside neighbour lists that are still to be found.

    The byte counts are upper bounds, and a test holds them to that.
    """
    K, n_groups = K or _LIKELY_K, math.ceil(schedule.n_chains / LANES)
    building = 64 * model.q + 80
    drawing = 20 * model.q + 160 + K * (20 * n_groups + 44)
    advice = "use fewer rows, a smaller K or at most four chains"
    memory.require(
        backend,
        n * (16 * list_width + max(building, drawing)),
        f"sampling {n:,} points with K = {K}",
        advice,
    )
    trace = 320 * K * LANES * n_groups * (schedule.n_draws or 1)
    memory.require(CPU, trace, "the trace", "lower n_draws or n_chains")
