"""The sampler's hot loops. Each is in cpu/ and in cuda/, and mypy holds both to these."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from gpuid.backend import CPU, Array, Backend
from gpuid.backend.sampler_arrays import Edges, Field, Group, Points


class EdgeLoops(Protocol):
    def link(self, nearest: Array, q: int) -> Edges: ...
    def strengths(self, edges: Edges) -> Array: ...
    def scaled_weights(self, edges: Edges, scales: Array) -> Array: ...
    def renumber(self, edges: Edges, rows: Array, places: Array, out: Edges) -> None: ...


class GraphLoops(Protocol):
    def greedy_colours(self, edges: Edges, priorities: Array) -> Array: ...
    def diffuse(self, edges: Edges, values: Array) -> Array: ...
    def connected_components(self, nearest: Array, labels: Array, width: int) -> Array: ...
    def neighbor_mean(self, nearest: Array, values: Array) -> Array: ...
    def spread_bits(self, nearest: Array, bits: Array) -> Array: ...


class StartLoops(Protocol):
    def tally_bins(
        self, edges: Edges, statistic: Array, values: Array, rows: Array, bounds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def bin_lanes(self, values: Sequence[Array], bounds: np.ndarray) -> Array: ...


class SweepLoops(Protocol):
    def overlaps(self, totals: Array, visits: Array, points: Array) -> np.ndarray: ...
    def tally(self, edges: Edges, points: Points, labels: Array, K: int) -> Array: ...
    def sweeper(
        self, edges: Edges, points: Points, colours: tuple[int, ...], group: Group, field: Field
    ) -> Callable[[int], None]: ...


def edge_loops(backend: Backend) -> EdgeLoops:
    if backend is CPU:
        from gpuid.backend.cpu import edges as on_cpu

        return on_cpu
    from gpuid.backend.cuda import edges as on_gpu

    return on_gpu


def graph_loops(backend: Backend) -> GraphLoops:
    if backend is CPU:
        from gpuid.backend.cpu import graph as on_cpu

        return on_cpu
    from gpuid.backend.cuda import graph as on_gpu

    return on_gpu


def start_loops(backend: Backend) -> StartLoops:
    if backend is CPU:
        from gpuid.backend.cpu import starts as on_cpu

        return on_cpu
    from gpuid.backend.cuda import starts as on_gpu

    return on_gpu


def sweep_loops(backend: Backend) -> SweepLoops:
    if backend is CPU:
        from gpuid.backend.cpu import sweeps as on_cpu

        return on_cpu
    from gpuid.backend.cuda import sweeps as on_gpu

    return on_gpu
