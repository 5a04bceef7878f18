"""Loops that prepare rows."""

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, loop
from gpuid.backend.cpu.search.ranking import frozen, or_empty, widened
from gpuid.backend.threads import run_ranges

GRAIN = 2**18  # elements that are worth a thread
_TEAM = 8  # interleaved sums, as on a GPU


def shift_rows(
    rows: np.ndarray,
    columns: np.ndarray,
    centre: np.ndarray,
    periods: np.ndarray | None,
    scale: float,
    far: float,
    out: np.ndarray,
    lengths: np.ndarray,
) -> None:
    def work(start: int, stop: int) -> None:
        how = columns.view(np.uint64), centre, or_empty(periods), scale, far
        _shift_rows(widened(rows[start:stop]), *how, out[start:stop], lengths[start:stop])

    run_ranges(work, len(rows), max(1, GRAIN // rows.shape[1]))


def unit_rows(rows: np.ndarray, centred: bool, out: np.ndarray) -> None:
    def work(start: int, stop: int) -> None:
        _unit_rows(frozen(rows[start:stop]), centred, out[start:stop], np.empty(_TEAM))

    run_ranges(work, len(rows), max(1, GRAIN // rows.shape[1]))


def first_flat_row(rows: np.ndarray, centred: bool) -> int | None:
    flat = (rows == (rows[:, :1] if centred else 0)).all(axis=1)
    return int(flat.argmax()) if flat.any() else None


@loop
def _shift_rows(
    rows: Array,
    columns: Array,
    centre: Array,
    periods: Array,
    scale: float,
    far: float,
    out: Array,
    lengths: Array,
) -> None:
    for i in range(len(rows)):
        square, unwrapped, clearance = 0.0, 0.0, np.inf
        for place in range(len(columns)):
            column = columns[place]
            value = np.float64(rows[i, column]) - centre[column]
            if len(periods) and periods[column] < np.inf:
                unwrapped += simd.absolute(value) * scale
                value -= simd.rint(value / periods[column]) * periods[column]
                room = periods[column] / 2 - simd.absolute(value)
                clearance = room if room < clearance else clearance
            value *= scale
            value = value if value < far else far
            value = value if value > -far else -far
            out[i, place] = value
            square += value * value
        lengths[i, 0], lengths[i, 1], lengths[i, 2] = np.sqrt(square), unwrapped, clearance * scale


@inner
def _team_sum(values: Array, squared: bool, sums: Array) -> float:
    """The sum of values or of their squares, in the order in which a GPU adds them."""
    for part in range(_TEAM):
        sums[part] = 0
    for column in range(len(values)):
        sums[column % _TEAM] += values[column] * values[column] if squared else values[column]
    even = (sums[0] + sums[4]) + (sums[2] + sums[6])
    return even + ((sums[1] + sums[5]) + (sums[3] + sums[7]))


@loop
def _unit_rows(rows: Array, centred: bool, out: Array, sums: Array) -> None:
    n_columns = rows.shape[1]
    for i in range(len(rows)):
        greatest = 0.0
        for column in range(n_columns):
            size = simd.absolute(np.float64(rows[i, column]))
            greatest = size if size > greatest else greatest
        # A power of two keeps the squares in range, and rounds nothing.
        scale = 2.0**-600 if greatest > 2.0**400 else 2.0**700 if greatest < 2.0**-400 else 1.0
        for column in range(n_columns):
            out[i, column] = rows[i, column] * scale
        mean = _team_sum(out[i], False, sums) / n_columns if centred else 0.0
        for column in range(n_columns):
            out[i, column] -= mean
        length = np.sqrt(_team_sum(out[i], True, sums))
        for column in range(n_columns):
            out[i, column] /= length
