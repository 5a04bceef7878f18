"""Advance groups of chains on a cluster's workers."""

from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

from gpuid.backend import CPU, Backend
from gpuid.backend.cluster import Workers
from gpuid.neighbors.options import Cluster
from gpuid.segmentation import runs
from gpuid.segmentation.problem import Problem
from gpuid.segmentation.runs import Advance, Chains


def spread_over(client: Cluster, problem: Problem) -> Advance:
    """A replacement for advancing the runs here, with the same outcome."""
    workers = Workers(client)
    shared = workers.share(_moved(problem, CPU))

    def advance(current: list[Chains], n_sweeps: int, keep: bool, exact: bool) -> list[Chains]:
        step = partial(_advance, backend=problem.backend, phase=(n_sweeps, keep, exact))
        plains = workers.map(step, [runs.to_plain(problem, run) for run in current], shared)
        return [runs.from_plain(problem, plain) for plain in plains]

    return advance


def _advance(
    plain: dict[str, Any], problem: Problem, backend: Backend, phase: tuple[int, bool, bool]
) -> dict[str, Any]:
    problem = _moved(problem, backend)
    return runs.to_plain(problem, runs.advance(runs.from_plain(problem, plain), problem, *phase))


def _moved(value: Any, backend: Backend) -> Any:
    """Nested dataclasses and named tuples, with their arrays on another backend."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: _moved(getattr(value, f.name), backend) for f in fields(value)}
        )
    if hasattr(value, "_fields"):
        return type(value)(*(_moved(part, backend) for part in value))
    return backend.asarray(value) if getattr(value, "ndim", 0) else value
