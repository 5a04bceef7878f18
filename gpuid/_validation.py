"""Turn what users pass into checked arrays and numbers. The input is never changed."""

import sys
from collections.abc import Iterator
from numbers import Integral
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpuid.backend import CPU, CUDA, Array, backend_of, memory, to_host

MAX_ROWS = 2**31 - 2**16  # row numbers are 32-bit in the kernels, and tiles are padded
MAX_MAGNITUDE = 1e290  # so that differences, and distances in any number of columns, stay finite
_PIECE = 2**22  # elements


def check_integer(name: str, value: object, minimum: int) -> int:
    """``value`` as an int, if it is a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def as_matrix(X: object, name: str = "X") -> Array:
    """A finite, real, 2-D NumPy or CuPy array, sharing memory with ``X`` where it can.

    ``X`` may be a NumPy, CuPy, torch or JAX array, a data frame, a sparse matrix, an AnnData
    object, nested lists, or a list of 2-D arrays, which are joined.
    """
    matrix = as_rows(X, name)
    return matrix[:] if isinstance(matrix, SparseRows) else matrix


def as_rows(X: object, name: str = "X", checked: bool = True) -> Array:
    """`as_matrix`, but a sparse matrix stays sparse, and gives dense blocks of rows on demand.

    Without ``checked``, it is for the caller to call `check_finite`.
    """
    X = _unwrapped(X)
    if is_sparse(X) or isinstance(X, SparseRows):
        return cast(Array, X if isinstance(X, SparseRows) else SparseRows(X, name))
    matrix = as_array(X, name)
    check_shape(matrix.shape, name)
    if checked:
        check_finite(matrix, name)
    return matrix


class SparseRows:
    """A checked sparse matrix that can be read like an array, by slices or numbers of rows."""

    ndim = 2
    flags = SimpleNamespace(c_contiguous=False)

    def __init__(self, matrix: Any, name: str = "X") -> None:
        check_shape(matrix.shape, name)
        self._matrix, self._name = matrix.tocsr(), name
        self.shape: tuple[int, int] = matrix.shape
        self.size = self.shape[0] * self.shape[1]
        self.dtype = _real(self._matrix.data, name).dtype
        for place in np.flatnonzero(~(np.abs(self._matrix.data) <= _limit(self.dtype)))[:1]:
            row = int(np.searchsorted(self._matrix.indptr, place, "right")) - 1
            check_finite(self[row : row + 1], name, row)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(
        self, index: slice | np.ndarray | tuple[slice | np.ndarray, slice]
    ) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        block = self._matrix[rows]
        n_bytes = block.shape[0] * block.shape[1] * self.dtype.itemsize
        if n_bytes > 16 * _PIECE:
            advice = "keep fewer columns, or reduce them by PCA"
            memory.require(CPU, n_bytes, f"{self._name} as a dense matrix", advice)
        return block.toarray()[:, columns]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def tocsr(self) -> Any:
        return self._matrix


def lengths_of(X: object) -> list[int] | None:
    """The rows of each array in a list of 2-D arrays, or None for any other input."""
    if isinstance(X, list | tuple) and X and all(getattr(x, "ndim", 0) == 2 for x in X):
        return [part.shape[0] for part in X]
    return None


def as_array(X: Any, name: str = "X") -> Array:
    """A real NumPy or CuPy array of any shape, on the side where ``X`` lies."""
    X = _unwrapped(X)
    if is_sparse(X):
        return SparseRows(X, name)[:]
    if lengths_of(X):
        names = [list(part.columns) for part in X if hasattr(part, "columns")]
        if any(own != names[0] and set(own) == set(names[0]) for own in names):
            raise ValueError(f"the data frames in {name} have their columns in different orders")
        return _joined([as_array(part, f"{name}[{i}]") for i, part in enumerate(X)], name)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan) if np.ma.is_masked(X) else X.data
    if hasattr(X, "columns") and hasattr(X, "to_numpy"):
        X = _frame_values(X, name)
    if hasattr(X, "detach"):  # torch
        X = X.detach()
        if X.is_floating_point() and X.element_size() < 4:
            X = X.float()  # NumPy has no bfloat16
        X = X if X.is_cuda else X.cpu()
    if backend_of(X) is CUDA:
        array = X if isinstance(X, CUDA.xp.ndarray) else CUDA.xp.from_dlpack(X)
    else:
        array = np.asarray(X)
    return _real(array, name)


def _unwrapped(X: Any) -> Any:
    """The matrix of an AnnData object."""
    if hasattr(X, "search") and hasattr(X, "X"):
        raise TypeError("pass `features.X, **features.search`, or give the features to `analyze`")
    if not hasattr(X, "obsm"):
        return X
    return (X.to_memory() if X.isbacked else X).X


def _joined(parts: list[Array], name: str) -> Array:
    for i, part in enumerate(parts):
        if part.shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"{name}[{i}] has {part.shape[1]} columns and {name}[0] has {parts[0].shape[1]}: "
                "the trajectories in a list must have the same features"
            )
    backend = backend_of(parts[0])
    return backend.xp.concatenate([backend.asarray(part) for part in parts])


def _limit(dtype: np.dtype) -> float:
    return min(MAX_MAGNITUDE, float(np.finfo(dtype).max)) if dtype.kind == "f" else MAX_MAGNITUDE


def is_sparse(X: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def check_shape(shape: tuple[int, ...], name: str = "X") -> None:
    if len(shape) != 2:
        advice = f"; for a single feature, use {name}.reshape(-1, 1)" if len(shape) == 1 else ""
        if len(shape) > 2:
            advice = f"; to flatten each point, use {name}.reshape(len({name}), -1)"
        raise ValueError(
            f"{name} must be 2-D, with one row for each point, "
            f"got a {len(shape)}-D array of shape {shape}{advice}"
        )
    if 0 in shape:
        missing = "rows" if shape[0] == 0 else "columns"
        raise ValueError(f"{name} has no {missing} (shape {shape}): at least 1 is needed")
    if shape[0] > MAX_ROWS:
        raise ValueError(f"{name} has {shape[0]:,} rows, and the limit is {MAX_ROWS:,}")


def check_finite(matrix: Array, name: str = "X", first_row: int = 0) -> None:
    """Name the first value that is NaN, infinite or too large to take distances of."""
    if matrix.dtype.kind != "f" or isinstance(matrix, SparseRows):  # which checks itself
        return
    limit = _limit(matrix.dtype)
    for rows in row_pieces(*matrix.shape):
        piece = matrix[rows]
        if -limit <= float(piece.min()) and float(piece.max()) <= limit:
            continue
        piece = to_host(piece)
        row, column = np.argwhere(~(np.abs(piece) <= limit))[0]
        value = piece[row, column]
        kind = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else str(value)
        rule = f"the limit is ±{limit:g}" if np.isfinite(value) else "all values must be finite"
        raise ValueError(
            f"{name} contains {kind} at row {first_row + rows.start + row}, column {column}: {rule}"
            + (". Leave out such rows (for a table, --drop-missing)" if kind == "NaN" else "")
        )


def known_values(values: ArrayLike, n_rows: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A variable as an array of ``n_rows`` values, and which of them are not missing."""
    array = np.array(values, dtype=object) if isinstance(values, list) else to_host(values)
    if array.shape != (n_rows,):
        raise ValueError(
            f"{name!r} must have one value for each of the {n_rows:,} rows, got shape {array.shape}"
        )
    if array.dtype.kind in "fmM":
        return array, np.isfinite(array)
    if array.dtype.kind in "OU":
        blanks = ("", "nan", "None", "<NA>", "NaT", "NA", "N/A")
        return array, np.array([str(value).strip() not in blanks for value in array.tolist()], bool)
    return array, np.ones(n_rows, bool)


def checked_weights(values: ArrayLike, n_rows: int, name: str = "weights") -> np.ndarray:
    """One weight for each row, on the host and with mean 1."""
    weights = finite_numbers(values, n_rows, name)
    if weights.min() < 0:
        raise ValueError(
            f"{name!r} has negative values, which are no weights. Give an energy as the bias "
            "(--bias, with --temperature), and take the exponential of logarithms"
        )
    if not weights.any():
        raise ValueError(f"every value of {name!r} is 0, so no row has any weight")
    weights /= weights.max()
    return weights / weights.mean()


def finite_numbers(values: ArrayLike, n_rows: int, name: str) -> np.ndarray:
    array, known = known_values(values, n_rows, name)
    if not known.all():
        raise ValueError(
            f"{name!r} is missing or infinite in {(~known).sum():,} rows, from row "
            f"{known.argmin()} on: give every row a value, or leave those rows out"
        )
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name!r} must hold numbers") from None


def row_pieces(n_rows: int, n_columns: int, elements: int = _PIECE) -> Iterator[slice]:
    """Runs of rows that are small enough for temporary copies not to matter."""
    step = max(1, elements // max(1, n_columns))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def _frame_values(frame: Any, name: str) -> Any:
    values = frame.to_numpy()
    if values.dtype.kind in "biuf":
        return values
    columns = []
    for place, label in enumerate(frame.columns):
        column = frame.iloc[:, place] if hasattr(frame, "iloc") else frame[label]
        values = column.to_numpy()  # nullable numbers come as floats, with NaN for missing
        if values.dtype.kind not in "biuf" and any(isinstance(value, str) for value in values):
            raise TypeError(f"column {label!r} of {name} holds text, and only numbers are features")
        columns.append(_real(values, f"column {label!r} of {name}"))
    return np.column_stack(columns)


def _real(array: Array, name: str) -> Array:
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}")
    if kind == "O":
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold real numbers: {error}") from None
    if kind == "V" and np.can_cast(array.dtype, np.float32):  # JAX's bfloat16 and its kin
        return array.astype(np.float32)
    if kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return array
