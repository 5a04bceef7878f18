"""The metrics. Each is a Euclidean distance between prepared rows, wrapped in periodic columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from gpuid._validation import MAX_MAGNITUDE, check_choice, row_pieces
from gpuid.backend import CPU, Array, Backend, backend_of, to_host
from gpuid.backend.search_loops import search_loops
from gpuid.neighbors.options import MetricName, Period

METRICS = get_args(MetricName)
CHORDS = ("cosine", "correlation")


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    periods: np.ndarray | None = None  # (D,) float64, infinite where a column is not periodic

    @classmethod
    def resolve(cls, name: str, period: Period, n_columns: int) -> "Metric":
        """Check the ``metric`` and ``period`` arguments. A period alone means periodic."""
        check_choice("metric", name, METRICS)
        if period is None:
            if name == "periodic":
                raise ValueError("metric='periodic' needs a period, such as 2 * np.pi or 360")
            return cls(name)
        if name not in ("euclidean", "periodic"):
            raise ValueError(f"period has no meaning with metric={name!r}")
        return cls("periodic", _periods(period, n_columns))

    @property
    def period(self) -> float | list[float | None] | None:
        """The period as `knn` takes it, in plain Python values."""
        if self.periods is None:
            return None
        listed = [float(period) if np.isfinite(period) else None for period in self.periods]
        return listed[0] if len(set(listed)) == 1 and listed[0] else listed

    def periods_on(self, backend: Backend) -> Array | None:
        return None if self.periods is None else backend.asarray(self.periods)

    def dtype_for(self, dtype: np.dtype) -> np.dtype:
        """The type of prepared rows: float32 where that loses nothing."""
        exact = self.name not in CHORDS and np.can_cast(dtype, np.float32)
        return np.dtype(np.float32 if exact else np.float64)

    def check_rows(self, X: Array, first_row: int = 0) -> None:
        """Refuse rows that have no direction."""
        if self.name not in CHORDS:
            return
        backend = backend_of(X)
        for rows in _pieces(X, backend):
            piece = _EUCLIDEAN.prepare(X[rows], backend)
            flat = search_loops(backend).first_flat_row(piece, self.name == "correlation")
            if flat is not None:
                raise ValueError(
                    f"row {first_row + rows.start + flat} is "
                    f"{'all zeros' if self.name == 'cosine' else 'constant'}, "
                    f"so its {self.name} distance is undefined: remove such rows"
                )

    def prepare(self, X: Array, backend: Backend, beside: np.dtype | None = None) -> Array:
        """Rows as the loops take them: on the backend, C-contiguous, float32 or float64.

        ``beside`` is a type that must fit too.
        """
        xp, dtype = backend.xp, self.dtype_for(X.dtype if beside is None else beside)
        if self.name not in CHORDS:
            if isinstance(X, np.ndarray) and backend is not CPU:  # converted piece by piece
                return backend.asarray(X, dtype)
            return backend.asarray(backend_of(X).xp.ascontiguousarray(X, dtype=dtype))
        unit = xp.empty(X.shape, dtype)
        for rows in _pieces(X, backend):
            piece = _EUCLIDEAN.prepare(X[rows], backend)
            search_loops(backend).unit_rows(piece, self.name == "correlation", unit[rows])
        return unit


_EUCLIDEAN = Metric("euclidean")


def _pieces(X: Array, backend: Backend) -> Iterator[slice]:
    return row_pieces(len(X), X.shape[1], 2**21 if backend is CPU else 2**25)


def wrapped(differences: Array, periods: Array | None) -> Array:
    """Differences taken the short way round in periodic columns."""
    if periods is None:
        return differences
    xp = backend_of(differences).xp
    return differences - xp.rint(differences / periods) * xp.where(xp.isinf(periods), 0, periods)


def _periods(period: Period, n_columns: int) -> np.ndarray:
    try:
        given = np.array(to_host(period), dtype=np.float64)  # None becomes NaN
    except (TypeError, ValueError):
        raise TypeError(
            f"period must be a number, or one for each column, got {period!r}"
        ) from None
    if given.shape not in ((), (n_columns,)):
        raise ValueError(
            f"period must be one number, or one for each of the {n_columns} columns, "
            f"got shape {given.shape}"
        )
    plain = np.isnan(given) | (given == 0) | (given == np.inf)
    if (~plain & ((given < 0) | (given > MAX_MAGNITUDE))).any() or (not given.ndim and plain):
        raise ValueError(f"period must be positive and finite, got {period!r}")
    return np.where(plain, np.inf, given) * np.ones(n_columns)
