"""Fill lists from products that cuBLAS makes: on wide data that beats the fused kernel."""

from dataclasses import dataclass

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cuda import blocks_for, cupy, launch
from gpuid.backend.cuda.search.halves import Batch, Halves

_FILE = "search_wide.cu"
VARIANTS = [(_FILE, {"SEGMENTS": 1, "WINDOW": 0}), (_FILE, {"SEGMENTS": 32, "WINDOW": 1})]

RUN = 512  # slots, of which a row of products has a whole number
LONGEST_LIST = 1024
_QUERIES = 8448  # one warp each fills an H100
_PRODUCTS = 2**27  # at a time
_WARPS = 4
# The values of cuBLAS's and CUDA's enumerations.
_PLAIN, _TRANSPOSED, _SINGLE, _HALF, _SINGLE_SUMS, _ANY_ALGORITHM = 0, 1, 0, 2, 68, -1


@dataclass(frozen=True)
class Products:
    """The data, in a multiple of ``RUN`` slots."""

    halves: Halves
    longest_list = LONGEST_LIST

    def fill(self, batch: Batch, homes: Array) -> None:
        points, n_queries = self.halves.values, len(batch.rows)
        height = min(n_queries, _QUERIES)
        length = min(len(points), max(1, _PRODUCTS // (height * RUN)) * RUN)
        products = cupy.empty(height * length, np.float32)
        positions, *others, first_own = batch.exclusion
        for top in range(0, n_queries, height):
            queries = batch.halves.values[top : min(top + height, n_queries)]
            own = positions[top:] if batch.windowed else positions
            for first in range(0, len(points), length):
                run = points[first : first + length]
                _multiply(queries, run, products)
                launch(
                    *(_FILE, "select_rows", blocks_for(len(queries), _WARPS), products),
                    *(self.halves.biases[first:], len(run) // 4, first, len(queries)),
                    *(own, *others, first_own + top, batch.size, batch.lists[top:]),
                    block=32 * _WARPS,
                    SEGMENTS=batch.n_segments,
                    WINDOW=int(batch.windowed),
                )


def _multiply(queries: Array, points: Array, out: Array) -> None:
    """Write ``queries @ points.T``, summed in float32. To cuBLAS, our rows are columns."""
    one, zero, width = np.ones(1, np.float32), np.zeros(1, np.float32), points.shape[1]
    left, right, products = (array.data.ptr for array in (points, queries, out))  # type: ignore[attr-defined]
    cupy.cuda.cublas.gemmEx(
        *(cupy.cuda.Device().cublas_handle, _TRANSPOSED, _PLAIN, len(points), len(queries), width),
        *(one.ctypes.data, left, _HALF, width, right, _HALF, width),
        *(zero.ctypes.data, products, _SINGLE, len(points), _SINGLE_SUMS, _ANY_ALGORITHM),
    )
