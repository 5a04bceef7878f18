"""Work out what a search needs before it starts, and cut it into blocks that fit."""

from typing import Any

import numpy as np

from gpuid.backend import CPU, Backend, memory
from gpuid.neighbors.engines.faiss import GPU_BYTES
from gpuid.neighbors.metrics import CHORDS

_NEGLIGIBLE = 2**26  # bytes that are not worth asking about
_SHARE = 0.7  # of the free memory
_FIXED = 2**26  # batches of candidates, and temporary pieces
_SMALLEST_BLOCK = 2**12


def require_lists(home: Backend, n_queries: int, k: int) -> None:
    """Refuse a result that cannot fit."""
    n_bytes = n_queries * (16 * k + 32)
    if n_bytes > _NEGLIGIBLE:
        advice = "ask for fewer neighbours or use fewer rows"
        advice += "" if home is CPU else ", or pass device='cpu'"
        memory.require(home, n_bytes, f"Storing {k} neighbours of {n_queries:,} rows", advice)


def block_row_bytes(n_features: int, dtype: np.dtype, k: int) -> int:
    """The bytes a row takes when a block of queries meets a block of data, merging included."""
    return _index_bytes(n_features, k) + n_features * (4 + 3 * dtype.itemsize) + 160 * k


def block_rows(source: Any, n_queries: int, n_data: int, k: int, copied: bool) -> int:
    """How many rows of a `Coordinates` source to search at once, beside the allocated result."""
    X, backend, n = source.X, source.backend, max(n_queries, n_data)
    dtype = source.metric.dtype_for(X.dtype)
    in_place = not copied and X.flags.c_contiguous and X.dtype == dtype
    in_place = in_place and source.output_backend is backend and source.metric.name not in CHORDS
    whole = _index_bytes(X.shape[1], k) + (0 if in_place else 2 * X.shape[1] * dtype.itemsize)
    whole += 0 if source.home is backend else 16 * k
    if n * whole < _NEGLIGIBLE:
        return n
    fixed = _FIXED + (GPU_BYTES if backend is not CPU and source.engine != "builtin" else 0)
    untouched = 16 * k * n_queries if backend is CPU else 0  # the host lends pages on first use
    budget = int(_SHARE * (memory.free_bytes(backend) - untouched)) - fixed
    if n * whole <= budget:
        return n
    per_row, smallest = block_row_bytes(X.shape[1], dtype, k), min(n, _SMALLEST_BLOCK)
    if budget < per_row * smallest:
        need = int((per_row * smallest + fixed) / _SHARE) + untouched + 1
        memory.require(backend, need, "The neighbour search", "use fewer rows or columns")
    n_blocks = -(-n // max(budget // per_row, smallest))
    return -(-n // n_blocks)


def _index_bytes(n_features: int, k: int) -> int:
    """A row's point and its copies (in float64, as a second search may need), and its sorting."""
    return 20 * n_features + 8 * k + 200
