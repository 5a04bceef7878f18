"""Fetch rows of an array as a task, touching only the chunks that hold them."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import dask.array
import numpy as np
from dask.delayed import Delayed

from gpuid.backend import Array, backend_of, to_host
from gpuid.distributed.workers import constant, task
from gpuid.neighbors.coordinates import take_rows
from gpuid.validation import as_array

# Takes a slice, or row numbers in rising order.
Reader: TypeAlias = Callable[[slice | np.ndarray], Delayed]


def reader(X: Any) -> Reader:
    """The reader of a Dask array, or of an array in this process."""
    if not isinstance(X, dask.array.Array):
        return lambda rows: constant(to_host(take_rows(X, rows)))
    chunks = X.rechunk({1: -1}).to_delayed().ravel()
    return partial(_read, chunks, np.cumsum([0, *X.chunks[0]]))


def _read(chunks: np.ndarray, starts: np.ndarray, rows: slice | np.ndarray) -> Delayed:
    if isinstance(rows, slice):
        rows = np.arange(rows.start, rows.stop)
    parts = []
    for chunk, start, (a, b) in zip(
        chunks, starts, pairwise(np.searchsorted(rows, starts)), strict=False
    ):
        if a < b:
            own = rows[a:b] - start
            is_run = own[-1] - own[0] == b - a - 1
            parts.append(task(_take, chunk, rows=slice(own[0], own[-1] + 1) if is_run else own))
    return task(_join, *parts)


def _take(chunk: Any, rows: slice | np.ndarray) -> Array:
    return take_rows(as_array(chunk), rows)


def _join(*parts: Array) -> Array:
    return backend_of(parts[0]).xp.concatenate(parts)
