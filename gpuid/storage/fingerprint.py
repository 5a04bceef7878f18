"""A digest of a run's input, so that a checkpoint is never resumed on other data."""

import hashlib
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from gpuid.backend import to_host
from gpuid.validation import as_array

_PIECE_BYTES = 1 << 26


def fingerprint(data: Any) -> str:
    """SHA-256 over every value of an array, a sparse matrix, a graph, or a tuple of them."""
    digest = hashlib.sha256()
    for array in _arrays_in(data):
        digest.update(f"{array.shape} {array.dtype}".encode())
        rows = max(1, _PIECE_BYTES * len(array) // max(1, array.nbytes))
        for start in range(0, len(array), rows):
            digest.update(np.ascontiguousarray(to_host(array[start : start + rows])).data)
    return digest.hexdigest()


def _arrays_in(data: Any) -> list[Any]:
    if is_dataclass(data):
        values = (getattr(data, field.name) for field in fields(data))
        data = tuple(value for value in values if getattr(value, "ndim", 0))
    elif hasattr(data, "tocsr"):
        matrix = data.tocsr()
        data = (matrix.indptr, matrix.indices, matrix.data)
    if isinstance(data, tuple):
        return [array for part in data for array in _arrays_in(part)]
    if hasattr(data, "dask"):
        return [data]  # read in pieces
    array = as_array(data, "X")
    return [array if array.ndim else array.reshape(1)]
