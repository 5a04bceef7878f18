"""Work out what a search needs before it starts, and cut it into blocks that fit."""

from typing import Any

from gpuid.backend import CPU, Backend, memory

_NEGLIGIBLE = 2**26  # bytes that are not worth asking about
_SHARE = 0.7  # of the free memory
_FIXED = 2**26  # batches of candidates, and temporary pieces
_SMALLEST_BLOCK = 2**12


def require_lists(home: Backend, n_queries: int, k: int) -> int:
    """The bytes of the result, or a MemoryError."""
    n_bytes = n_queries * (16 * k + 32)
    if n_bytes > _NEGLIGIBLE:
        advice = "ask for fewer neighbours or use fewer rows"
        advice += "" if home == CPU else ", or pass device='cpu'"
        memory.require(home, n_bytes, f"Storing {k} neighbours of {n_queries:,} rows", advice)
    return n_bytes


def block_rows(source: Any, n_queries: int, n_data: int, k: int, copied: bool) -> int:
    """How many rows of a `Coordinates` source to search at once."""
    X, backend, n = source.X, source.backend, max(n_queries, n_data)
    result = require_lists(source.home, n_queries, k)
    dtype = source.metric.dtype_for(X.dtype)
    prepared = X.shape[1] * dtype.itemsize
    in_place = not copied and X.flags.c_contiguous and X.dtype == dtype
    in_place = in_place and source.output_backend == backend and source.metric.name == "euclidean"
    # The frame's points and panels (in float64, should a second search need that), and the order.
    index = 16 * X.shape[1] + 8 * k + 160
    whole = index + (0 if in_place else 2 * prepared) + (0 if source.home == backend else 16 * k)
    if n * whole < _NEGLIGIBLE:
        return n
    free = memory.free_bytes(backend) - (result if source.home == backend else 0)
    budget = int(_SHARE * free) - _FIXED
    if n * whole <= budget:
        return n
    # A block of queries beside the data, and the lists that are being merged.
    per_row = index + 4 * X.shape[1] + 3 * prepared + 120 * k
    if budget < per_row * min(n, _SMALLEST_BLOCK):
        need = int((per_row * min(n, _SMALLEST_BLOCK) + _FIXED) / _SHARE) + 1
        need += result if source.home == backend else 0
        memory.require(backend, need, "The neighbour search", "use fewer rows or columns")
    return -(-n // -(-n // max(budget // per_row, _SMALLEST_BLOCK)))
