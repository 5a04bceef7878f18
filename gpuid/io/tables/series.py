"""The series in a table, such as firms over the years or the walkers of a simulation."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpuid.io.tables.columns import DATE, SERIES, STEPS, Roles, rises
from gpuid.io.tables.table import Table, is_whole

_UNLIKELY = 10  # coincidences that chance would give, where a column has none
_ENTERED_TWICE = 0.01  # of those coincidences, since real panels hold a few rows twice
_PROBES, _FEWEST_PROBES, _MOST_SERIES = 200, 50, 200
_NEARLY_ALL = 0.9  # by chance, at most two rows in three have their nearest at the next time


class Marks(NamedTuple):
    """The columns that tell each row's time and its series."""

    time: str | None
    series: str | None


def time_column(table: Table, roles: Roles) -> str | None:
    """A clock goes before a count of steps, and that before the finest date."""
    clocks = [
        name
        for name, role in roles.items()
        if role == "time" and table.values(name).dtype != object
    ]
    if clocks:
        return min(clocks, key=lambda name: bool(STEPS.fullmatch(name)))
    named = (name for name in _undeclared(table, roles) if roles[name] and DATE.fullmatch(name))
    dates = {name: times for name in named if (times := _times(table, name)) is not None}
    if len(dates) == 1:
        return next(iter(dates))
    return max(dates, key=lambda name: len(np.unique(dates[name])), default=None)


def _undeclared(table: Table, roles: Roles) -> list[str]:
    """The columns that the format leaves open, with measurements last."""
    names = (name for name in roles if name not in table.roles)
    return sorted(names, key=lambda name: roles[name] is None)


def _times(table: Table, name: str | None) -> np.ndarray | None:
    """A column as values that sort by time. Unread dates go in the order of first appearance."""
    if name is None:
        return None
    values = table.values(name)
    if (times := _read_times(values)) is not None:
        return times
    return _numbered(values) if (values == values[-1]).sum() > 1 else None  # no series otherwise


def _read_times(values: np.ndarray) -> np.ndarray | None:
    """Numbers, or dates in ISO's form. In others, 01/02 may be either of two days."""
    if values.dtype.kind in "iufMm":
        return values
    import pyarrow

    with suppress(pyarrow.ArrowException):
        pyarrow.array(values[:20]).cast(pyarrow.timestamp("ns"))  # a cast is slow to fail
        return pyarrow.array(values).cast(pyarrow.timestamp("ns")).to_numpy(zero_copy_only=False)
    return None


def find_marks(table: Table, roles: Roles) -> Marks:
    """A column names the series if its own name says so, or if it and the time identify a row."""
    time = time_column(table, roles)
    times, names = _times(table, time), _undeclared(table, roles)
    if times is not None and not (times[1:] > times[:-1]).all():
        tick = np.unique(times, return_inverse=True)[1]
        at_once = np.flatnonzero(tick == np.bincount(tick).argmax())
        for name in names:
            if _identifies(table.values(name), tick, at_once):
                return Marks(time, name)
    if time is not None and _read_times(table.values(time)[:20]) is None:
        time = None  # alone, unread dates do not show where time goes back
    named = (name for name in names if roles[name] and SERIES.fullmatch(name))
    return Marks(time, next(named, None))


def _identifies(values: np.ndarray, tick: np.ndarray, at_once: np.ndarray) -> bool:
    """Whether names or whole numbers repeat often, but hardly ever at one time."""
    if values.dtype.kind not in "iufOUS" or (values.dtype.kind == "f" and not is_whole(values)):
        return False
    if _numbered(values[at_once]).max() + 1 < 0.9 * len(at_once):  # this settles most columns
        return False
    series = _numbered(values)
    by_chance = _tied_pairs(series) * _tied_pairs(tick) / (len(tick) ** 2 / 2)
    n_repeated = np.count_nonzero(np.diff(np.sort(series * len(tick) + tick)) == 0)
    return bool(by_chance >= _UNLIKELY and n_repeated <= _ENTERED_TWICE * by_chance)


def _tied_pairs(numbers: np.ndarray) -> float:
    counts = np.bincount(numbers).astype(np.float64)
    return float(counts @ (counts - 1) / 2)


def _numbered(values: np.ndarray) -> np.ndarray:
    """Equal values get one number, in the order in which they first appear."""
    changes = np.r_[True, values[1:] != values[:-1]]
    numbers: dict[object, int] = {}
    firsts = [numbers.setdefault(value, len(numbers)) for value in values[changes].tolist()]
    return np.array(firsts)[changes.cumsum() - 1]


def series_lengths(table: Table, marks: Marks) -> np.ndarray | None:
    """The rows of each series, if they follow each other in time. Otherwise None."""
    times = _times(table, marks.time)
    if times is None:
        back = ahead = np.zeros(len(table) - 1, bool)
    else:
        back, ahead = times[1:] < times[:-1], times[1:] > times[:-1]
    if marks.series is not None:
        steps = np.diff(_numbered(table.values(marks.series)))
        fewer, more = sorted([back[steps == 0].sum(), ahead[steps == 0].sum()])
        if (steps >= 0).all() and fewer <= more / 4:  # the latest may come first
            return _lengths(steps > 0)
        back |= steps != 0
    # A simulation's clock may be printed too coarsely to rise at every frame.
    is_coarse = table.holds_frames and back.sum() <= 0.1 * len(back)
    if times is not None and (is_coarse or (rises(times) and back.mean() <= 0.25)):
        return _lengths(back)
    return None


def _lengths(is_last: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(np.r_[True, is_last, True]))


def sorted_by_series(
    table: Table, marks: Marks, features: Sequence[str], sort: bool | None
) -> tuple[Table, np.ndarray | None]:
    """The table and the lengths of its series. Series that are mixed up are sorted only on
    request, since results would then not be in the order of the file."""
    if len(table) < 2:
        return table, np.array([len(table)])
    lengths, times = series_lengths(table, marks), _times(table, marks.time)
    if times is None or (lengths is not None and (times[1:] != times[:-1]).mean() > 0.75):
        return table, lengths
    tick = np.unique(times, return_inverse=True)[1]
    series = _turns(tick) if marks.series is None else _numbered(table.values(marks.series))
    rows, nearest = _nearest_now_or_next(table, features, tick, series)
    if len(rows) >= _FEWEST_PROBES and np.mean(tick[nearest] > tick[rows]) > _NEARLY_ALL:
        if sort is False:
            return table, None
        known = marks.series is not None or np.mean(series[nearest] == series[rows]) > _NEARLY_ALL
        if not (sort and known):
            which = f"each {marks.series!r}" if marks.series else "several series"
            cure = "Sort them by series and time (--sort-series)"
            raise ValueError(
                f"the rows of {which} move on in small steps of {marks.time!r}, but are mixed "
                "with each other, which would give the dimension of their paths. "
                f"{cure if known else 'Give each series its own file, or a column that names it'}, "
                "or take them as independent (--no-sort-series)"
            )
    if not sort:
        return table, lengths
    table.notes.append(f"The rows are sorted into {series.max() + 1:,} series, each by time.")
    return table.take(np.lexsort((tick, series))), np.bincount(series)


def _turns(tick: np.ndarray) -> np.ndarray:
    """For each row, how many before it have its time."""
    order, turns = np.argsort(tick, kind="stable"), np.empty_like(tick)
    turns[order] = np.arange(len(tick)) - np.searchsorted(tick[order], tick[order])
    return turns


def _nearest_now_or_next(
    table: Table, features: Sequence[str], tick: np.ndarray, series: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and the nearest to each among those of its own time and of the next."""
    rows = np.flatnonzero(series < _MOST_SERIES)
    rows = rows[np.argsort(tick[rows], kind="stable")]
    counts = np.bincount(tick[rows], minlength=tick.max() + 2)
    starts = np.r_[0, counts.cumsum()]
    usable = rows[(counts[tick[rows]] > 1) & (counts[tick[rows] + 1] > 0)]
    probes = np.random.default_rng(0).permutation(usable)[:_PROBES]
    columns = [table.values(name) for name in features[:: 1 + len(features) // 50]]
    nearest = np.empty_like(probes)
    for i, row in enumerate(probes):
        others = rows[starts[tick[row]] : starts[tick[row] + 2]]
        others = others[others != row]
        squares = sum((values[others].astype(np.float64) - values[row]) ** 2 for values in columns)
        nearest[i] = others[np.argmin(squares)]
    return probes, nearest
