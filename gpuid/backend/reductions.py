"""Reductions of masks, labels and scores, on either backend, with their results on the host.

Use these for large arrays that may lie on a GPU. There CuPy's `any`, `all`, `count_nonzero` and
`bincount`, and `sum` and `mean` of masks or narrow integers, each take seconds to compile.
Its `min`, `max` and `sum` of contiguous floats or int64 come compiled, and are cheap.
"""

import numpy as np

from gpuid.backend import CPU, CUDA, Array, backend_of, to_host


def count_labels(labels: Array, K: int) -> np.ndarray:
    """(K,) how many of some labels, all in ``range(K)``, have each value."""
    if backend_of(labels) is CPU or K > 256:
        return np.bincount(to_host(labels).ravel(), minlength=K)
    from gpuid.backend.cuda.counts import count_bytes

    return count_bytes(labels if labels.itemsize == 1 else labels.astype(np.uint8))[:K]


def count_true(mask: Array) -> int:
    return int(np.count_nonzero(mask) if backend_of(mask) is CPU else count_labels(mask, 2)[1])


def any_true(mask: Array) -> bool:
    return count_true(mask) > 0


def all_true(mask: Array) -> bool:
    return count_true(mask) == mask.size


def places_at_ranks(values: Array, ranks: np.ndarray) -> np.ndarray:
    """Where the values of some rising ranks lie. Of equal values any may be given. None is NaN."""
    if backend_of(values) is not CPU:
        return to_host(CUDA.xp.argsort(values, kind="stable")[CUDA.asarray(ranks)])
    return np.argsort(values)[ranks]


def true_places(mask: Array) -> np.ndarray:
    """`flatnonzero`, for masks that are usually all false: then no mask leaves the GPU."""
    return np.flatnonzero(to_host(mask)) if any_true(mask) else np.zeros(0, np.int64)
