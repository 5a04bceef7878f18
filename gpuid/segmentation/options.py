"""The options of `hidalgo` as one checked value, and the memory that they call for."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

from gpuid._validation import check_choice, check_integer
from gpuid.backend import CPU, Backend, memory
from gpuid.backend.sampler_arrays import LANES, MAX_K
from gpuid.neighbors.options import SearchOptions
from gpuid.segmentation.models import MODELS, N_NEIGHBORS, Model, Published

Count: TypeAlias = int | Literal["auto"]
Pair: TypeAlias = tuple[float, float]

_PRIOR_RANGE = (1e-100, 1e9)
_CHECK_BYTES = 800  # on the host, for each point that is sampled to compare dimensions
_LIKELY_K = 8  # what K="auto" plans memory for


@dataclass(frozen=True)
class Schedule:
    """How long to run. None leaves a length to the driver."""

    n_chains: int
    n_warmup: int | None
    n_draws: int | None
    seed: int


@dataclass(frozen=True)
class Options:
    K: int | None  # None to have it chosen
    model: Model
    min_k: int  # small data has fewer neighbours to give, and only a q that was chosen is binding
    schedule: Schedule
    search: SearchOptions

    @classmethod
    def checked(
        cls, K: Count, *, model: str = "potts", n_chains: int = 4, n_warmup: int | None = None,
        n_draws: int | None = None, seed: int | None = 0, search: SearchOptions,
        **constants: float | Pair | None,
    ) -> "Options":  # fmt: skip
        """``constants`` that are not None take the place of the model's own."""
        default = MODELS[check_choice("model", model, tuple(MODELS))]
        given = {key: _CHECKS[key](key, v) for key, v in constants.items() if v is not None}
        for key in given.keys() & default.refuses:
            raise ValueError(f"{key} applies only to model='published'")
        if given.get("d_max_mass") and "d_max" not in given:
            raise ValueError("d_max_mass needs d_max, the dimension that has the mass")
        if "zeta" in given or given.get("q", default.q) != default.q:
            given["may_loosen"] = False
        if seed is None and search.checkpoint is not None:
            raise ValueError("a run with a checkpoint needs a seed, so that it can be resumed")
        schedule = Schedule(
            n_chains=check_integer("n_chains", n_chains, 1),
            n_warmup=None if n_warmup is None else check_integer("n_warmup", n_warmup, 0),
            n_draws=None if n_draws is None else check_integer("n_draws", n_draws, 1),
            seed=secrets.randbits(32) if seed is None else check_integer("seed", seed, 0),
        )
        min_k = max(2, given.get("q", Published.q))
        return cls(_count(K), replace(default, **given), min_k, schedule, search)

    @property
    def chooses_regions(self) -> bool:
        """Otherwise the model is sampled as it is, with the K that was given."""
        return self.K is None or (self.K > 1 and self.model.checks_regions)

    def check_fits(self, backend: Backend, n: int, what: str, list_width: int = 0) -> None:
        """Refuse n points that are too few, or too many beside lists that are yet to be found.

        The byte counts are upper bounds, and a test holds them to that.
        """
        if self.K is not None and self.K > n > 0:
            raise ValueError(f"K = {self.K} needs at least {self.K} {what}, but X has {n}")
        K, q, n_groups = (
            self.K or _LIKELY_K,
            self.model.q,
            math.ceil(self.schedule.n_chains / LANES),
        )
        building, choosing, drawing = 12 * q + 60, 190, 80 + K * (20 * n_groups + 8)
        n_bytes = n * (12 * list_width + 8 * q + max(building, choosing, drawing))
        advice = "use fewer rows, a smaller K or at most four chains"
        memory.require(backend, n_bytes, f"sampling {n:,} points with K = {K}", advice)
        trace = 320 * K * LANES * n_groups * (self.schedule.n_draws or 1)
        trace += _CHECK_BYTES * min(n, 2**15)
        memory.require(CPU, trace, "the trace", "lower n_draws or n_chains")


def _count(K: Count) -> int | None:
    if isinstance(K, str):
        check_choice("K, if not an integer,", K, ("auto",))
        return None
    return _at_most("K", K, MAX_K)


def _number(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not low <= float(value) < high:
        raise ValueError(f"{name} must be in [{low:g}, {high:g}), got {value}")
    return float(value)


def _pair(name: str, value: Any) -> tuple[float, ...]:
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise TypeError(f"{name} must be a pair of positive numbers, got {value!r}")
    return tuple(_number(f"each part of {name}", part, *_PRIOR_RANGE) for part in value)


def _at_most(name: str, value: object, most: int) -> int:
    if (number := check_integer(name, value, 1)) > most:
        raise ValueError(f"{name} must be at most {most}, got {value}")
    return number


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "q": lambda name, value: _at_most(name, value, N_NEIGHBORS),
    "zeta": lambda name, value: _number(name, value, 0.5, 1),
    "d_prior": _pair,
    "p_prior": lambda name, value: _number(name, value, *_PRIOR_RANGE),
    "d_max": lambda name, value: _number(name, value, 0.1, 1e9),
    "d_max_mass": lambda name, value: _number(name, value, 0, 1),
    "zeta_prior": _pair,
}
