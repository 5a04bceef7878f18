"""The coordinates in which engines work: centred, scaled, and turned to the principal axes.

Distances in a frame never exceed the true ones by more than a known rounding error.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuid.backend import Array, backend_of, to_host
from gpuid.backend.threads import run_tasks
from gpuid.neighbors.metrics import wrapped
from gpuid.validation import row_pieces

_SAMPLE = 1024
_SKETCH = 48  # directions that a quick look for a flat subspace tries
_NEGLIGIBLE = 1e-11  # a share of the variance that is only rounding
_FAR = 2.0**40  # coordinates are clipped here, which only shortens distances


@dataclass(frozen=True, eq=False)
class Frame:
    centre: Array  # (D,) float64
    scale: float  # a power of two
    axes: Array | None  # (D, width) with orthonormal columns, or None for the data's own
    columns: Array | None  # or else the data's own columns in another order
    periods: Array | None  # (D,) in the data's units
    dtype: Any

    @classmethod
    def fit(
        cls, data: Array, periods: Array | None, dtype: Any = np.float32, turn: bool = True
    ) -> "Frame":
        """With ``turn``, the widest directions come first, and in float32 flat ones are dropped."""
        backend = backend_of(data)
        sample = to_host(data[:: -(-len(data) // _SAMPLE)]).astype(np.float64)
        centre = np.sort(sample[:: -(-len(sample) // 32)], axis=0)
        centre = centre[len(centre) // 2]  # a median, which outliers do not drag away
        cycles = None if periods is None else to_host(periods)
        if cycles is not None:
            centre = _circular_centre(sample, centre, cycles)
        sample = wrapped(sample - centre, cycles)
        reach = float(np.abs(sample).max()) or 1.0
        if cycles is not None:  # so that no angle is ever clipped
            reach = max(reach, cycles[np.isfinite(cycles)].max(initial=0) * 4 / _FAR)
        scale = 2.0 ** -int(np.clip(np.frexp(reach)[1], -1000, 1000))
        axes = columns = None
        if turn and data.shape[1] > 2:
            sample *= scale
            sample -= sample.mean(axis=0)
            if periods is None:
                axes = _principal_axes(sample, len(data), may_drop=dtype == np.float32)
            if axes is None and data.shape[1] > 8:
                columns = np.argsort(-np.einsum("ij,ij->j", sample, sample), kind="stable")
        moved = (None if part is None else backend.asarray(part) for part in (axes, columns))
        return cls(backend.asarray(centre), scale, *moved, periods, dtype)  # type: ignore[call-arg]

    @property
    def width(self) -> int:
        return len(self.centre) if self.axes is None else self.axes.shape[1]

    @property
    def roundoff(self) -> float:
        return float(np.finfo(self.dtype).eps) / 2

    @property
    def own_periods(self) -> Array | None:
        """The periods of the frame's columns."""
        if self.periods is None:
            return None
        periods = self.periods if self.columns is None else self.periods[self.columns]
        return (periods * self.scale).astype(self.dtype)

    def embed(self, rows: Array) -> tuple[Array, Array]:
        """Rows in the frame, and a bound on how far rounding has moved each."""
        xp = backend_of(rows).xp
        points, errors = xp.empty((len(rows), self.width), self.dtype), xp.zeros(len(rows))
        relative = self.roundoff + 2.0**-52 * (len(self.centre) + 2) * np.sqrt(self.width)
        if self.periods is not None:
            relative *= 6  # going round the seam rounds too, and only far from the centre

        def embed_piece(piece: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                moved = rows[piece] - self.centre
                if self.periods is not None:
                    # Wrapping rounds in proportion to the angle before it.
                    errors[piece] = xp.abs(moved).sum(axis=1) * (self.scale * 2.0**-50)
                    moved = wrapped(moved, self.periods)
                moved *= self.scale
                squares = xp.einsum("ij,ij->i", moved, moved)
                if not float(squares.max()) < _FAR**2:
                    moved = xp.clip(moved, -_FAR, _FAR)
                    squares = xp.einsum("ij,ij->i", moved, moved)
                errors[piece] += xp.sqrt(squares) * relative
            if self.axes is not None:
                moved = moved @ self.axes
            points[piece] = moved if self.columns is None else moved[:, self.columns]

        if xp is np and self.axes is None:
            run_tasks(embed_piece, row_pieces(*rows.shape, elements=2**16))
        else:  # the matrix product has threads of its own
            for piece in row_pieces(*rows.shape, elements=2**17 if xp is np else 2**24):
                embed_piece(piece)
        return points, errors

    def floor(self, squares: Array, errors: Array) -> Array:
        """The least true distance from a query, of rows at this squared distance in the frame."""
        xp = backend_of(squares).xp
        lengths = xp.sqrt(squares.astype(np.float64))
        return (lengths * (1 - self._slack) - self._margin(errors)) / self.scale

    def squares(self, distances: Array, errors: Array) -> Array:
        """A squared distance in the frame whose `floor` lies past these true distances."""
        with np.errstate(over="ignore"):
            lengths = (distances * self.scale + 2 * self._margin(errors)) * (1 + 3 * self._slack)
            return (lengths * lengths).astype(self.dtype)

    @property
    def _slack(self) -> float:
        """Covers the sum of squares, the other row's longer lever, and the float64 distance."""
        return (self.width / 2 + 8) * self.roundoff + 2.0**-50 * (len(self.centre) + 2) ** 1.5

    def _margin(self, errors: Array) -> Array:
        """Covers the movement of both rows, and squares that underflow."""
        return 2.5 * errors + 2 * np.sqrt(self.width * float(np.finfo(self.dtype).tiny))


def _circular_centre(sample: np.ndarray, centre: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Centre each periodic column on its mean direction, so that few points lie at the seam."""
    angles = wrapped(sample[::4] - centre, periods) / periods * (2 * np.pi)
    mean = np.arctan2(np.sin(angles).sum(axis=0), np.cos(angles).sum(axis=0))
    return centre + mean / (2 * np.pi) * np.where(np.isinf(periods), 0, periods)


def _principal_axes(sample: np.ndarray, n_rows: int, may_drop: bool) -> np.ndarray | None:
    """The sample's principal axes, or None where finding them would cost more than it saves."""
    n_columns = sample.shape[1]
    if may_drop and n_columns > 2 * _SKETCH and len(sample) > 4 * _SKETCH:
        basis = np.linalg.qr(sample[:: len(sample) // _SKETCH][:_SKETCH].T)[0]
        inside = sample @ basis
        if np.vdot(inside, inside) >= np.vdot(sample, sample) * (1 - _NEGLIGIBLE):
            return basis @ _eigenvectors(inside, may_drop)
    if n_rows < 12 * n_columns or n_columns > 2 * _SAMPLE:
        return None
    return _eigenvectors(sample, may_drop and len(sample) > 2 * n_columns)


def _eigenvectors(sample: np.ndarray, may_drop: bool) -> np.ndarray:
    variances, vectors = np.linalg.eigh(sample.T @ sample)
    flat = int((np.cumsum(variances[:-1]) < _NEGLIGIBLE * variances.sum()).sum()) if may_drop else 0
    return np.ascontiguousarray(vectors[:, flat:][:, ::-1])
