"""`read_table`: choose the features among the columns of files, and say what each row is."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from gpuid._validation import check_integer
from gpuid.backend import CPU, memory
from gpuid.backend.threads import run_ranges
from gpuid.io.features import Features, Recipe, as_list, listing
from gpuid.io.tables.binary import BESIDE
from gpuid.io.tables.columns import (
    STEPS,
    Columns,
    Roles,
    choose,
    find_roles,
    n_unnamed,
    spread,
    unequal_scales,
)
from gpuid.io.tables.files import load_table, without_repeats
from gpuid.io.tables.series import find_marks, sorted_by_series
from gpuid.io.tables.table import Table, is_whole


def read_table(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    columns: Columns | None = None,
    drop: Columns = (),
    drop_missing: bool = False,
    standardize: bool = False,
    stride: int = 1,
    sort_series: bool | None = None,
    transpose: bool = False,
    key: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> Features:
    """Read one table or array, or stack several, with one row per point.

    Parameters
    ----------
    paths : path or list
        .npy (memory-mapped), .npz, HDF5, Parquet or text files.
    columns, drop : str or sequence, optional
        The features, and columns that are none: names, patterns such as ``"phi*"``, positions
        from 0, or ranges such as ``"2:5"``. By default every column of an array is a feature, and
        every column of numbers in a table but times, indices and labels. The other columns are
        kept in ``rows``.
    drop_missing : bool
        Leave out the rows in which a feature is missing, and count them in a note.
    standardize : bool
        Scale each feature to variance 1, as columns of different units need. Columns that the
        file declares periodic stay as they are.
    stride : int
        Take every ``stride``-th row of each file, or of each series in it.
    sort_series : bool, optional
        For a table that mixes the rows of several series, as one sorted by time does. True sorts
        the rows by series and time, so that X is no longer in the file's order, and False takes
        them as independent. By default such a table is refused if its series move in small steps.
    transpose : bool
        Make a point of each chosen column, such as a parcel's time series, with its name in
        ``rows["name"]``. ``standardize`` then gives each series mean 0 and variance 1.
    key : str, optional
        The array to take from a .npz or HDF5 file, or the column of lists from a Parquet file.
    decimal, encoding : str
        For text: the decimal mark, where the numbers do not show it, and the encoding.

    Returns
    -------
    Features
        The features in ``X``, and the other columns in ``rows``.

    Examples
    --------
    >>> gpuid.io.read_table("data.csv", columns="x*", drop="x5").columns
    ('x0', 'x1', 'x2', 'x3', 'x4')
    """
    stride, files = check_integer("stride", stride, 1), as_list(paths)
    loaded = [load_table(path, key, decimal, encoding) for path in files]
    first, roles = loaded[0], _shared_roles(files, loaded)
    marks = find_marks(first, roles)
    if marks.series is not None:
        roles[marks.series] = "the series"
    chosen = _features(files[0], first, roles, columns, drop)

    tables, runs, are_in_time = [], [], True
    for path, table in zip(files, without_repeats(loaded) if files[1:] else loaded, strict=True):
        try:
            # The search checks a matrix, which may be mapped, as it reads it.
            if drop_missing or table.matrix is None or BESIDE in map(table.roles.get, chosen):
                table = _complete_rows(table, chosen, drop_missing)
            table, lengths = sorted_by_series(table, marks, chosen, not transpose and sort_series)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        are_in_time &= lengths is not None
        lengths = np.array([len(table)]) if lengths is None else lengths
        if stride > 1:
            table = table.only(np.concatenate([np.arange(n) for n in lengths]) % stride == 0)
        tables.append(table)
        runs.append(-(-lengths // stride))
    X = _stack(tables, chosen)
    notes = [note for table in tables for note in table.notes]
    if others := _left_out(roles, chosen):
        notes.insert(0, f"Columns that are not features: {others}.")
    options: dict[str, object] = {"key": key, "decimal": decimal, "encoding": encoding}
    if transpose:
        points = {"columns": None if columns is None else chosen, "drop": choose([*roles], drop)}
        options = options | points | {"transpose": True, "standardize": standardize or None}
        return _transposed(X, chosen, standardize, notes, Recipe("tables", options, None, len(X)))
    notes.insert(0, f"Read {len(X):,} rows of {len(chosen):,} features: {listing(chosen)}.")

    search: dict[str, object] = {}
    periods = np.array([first.periods.get(name, np.inf) for name in chosen])
    scale = np.where(np.isinf(periods), spread(X), 1) if standardize else None
    if scale is not None:
        X = X / scale
        notes.append("Each feature is scaled to variance 1.")
    elif first.matrix is None:
        notes += unequal_scales(X, chosen)
    if np.isfinite(periods).any():
        search.update(metric="periodic", period=periods)
    time = marks.time if are_in_time and marks.time and roles[marks.time] == "time" else None
    holds_frames = time is not None or (first.holds_frames and marks.time is None)
    if holds_frames:
        search["exclude_window"] = "auto"
    if holds_frames or sum(map(len, runs)) > 1:
        search["trajectory_lengths"] = [int(n) for lengths in runs for n in lengths if n]

    rows = _places(files, tables, runs if holds_frames else [])
    carried, typed = _carried(tables, roles, set(chosen))
    if time and not STEPS.fullmatch(time):
        if time != "time" and "time" in carried:  # another column has that name
            carried["time_"] = typed.pop("time", carried.pop("time"))
        rows["time"] = np.concatenate([table.values(time) for table in tables])
    kept = None
    if len(X) < sum(map(len, loaded)) and not sort_series:
        pairs = zip(loaded, tables, strict=True)
        kept = np.concatenate([np.isin(a.row_numbers(), b.row_numbers()) for a, b in pairs])
    return Features(
        X,
        tuple(chosen),
        rows | carried,
        search,
        tuple(notes),
        kept=kept,
        typed=typed,
        periods=first.periods,
        recipe=Recipe("tables", options, scale, n_unnamed(list(roles), chosen)),
    )


def _shared_roles(files: Sequence[Path], tables: Sequence[Table]) -> Roles:
    """What each column is. Only the vectors beside a matrix may be missing from some files."""
    first = tables[0]
    shared = set(first.columns).intersection(*(table.columns for table in tables))
    for path, table in zip(files, tables, strict=True):
        if differing := [
            n for n in table.columns if n not in shared and table.roles.get(n) != BESIDE
        ]:
            other = next(
                f for f, t in zip(files, tables, strict=True) if differing[0] not in t.columns
            )
            raise ValueError(f"{path} and {other} differ in the columns {listing(differing)}")
        if table.periods and first.periods and table.periods != first.periods:
            raise ValueError(f"{path} and {files[0]} differ in their periods")
    return {name: role for name, role in find_roles(first).items() if name in shared}


def _features(
    path: Path, table: Table, roles: Roles, columns: Columns | None, drop: Columns
) -> list[str]:
    names = list(roles)
    if columns is not None:
        chosen = choose(names, columns)
    else:
        chosen = [name for name in names if roles[name] is None or len(names) == 1]
    listed = [drop] if isinstance(drop, str | int) else drop
    # The reader adds these two to the rows, so they may be named without being in the file.
    dropped = set(
        choose(names, [n for n in listed if n in names or n not in ("file", "trajectory")])
    )
    if not (chosen := [name for name in chosen if name not in dropped]):
        raise ValueError(
            f"{path} has no feature among its columns: {_left_out(roles, []) or 'none'}. "
            "Name the features (--columns)"
        )
    return chosen


def _left_out(roles: Roles, chosen: Sequence[str]) -> str:
    taken = set(chosen)
    return listing(
        [f"{name} ({roles[name] or 'not chosen'})" for name in roles if name not in taken]
    )


def _complete_rows(table: Table, chosen: Sequence[str], drop_missing: bool) -> Table:
    """The rows that have a number for every feature. Only missing cells may be dropped."""
    gaps: dict[str, np.ndarray] = {}
    for name in chosen:
        values = table.values(name)
        if values.dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} does not hold numbers. Leave it out (--drop)")
        if np.isfinite(values).all():
            continue
        if (is_bad := np.isinf(values)).any():
            raise ValueError(
                f"column {name!r}: {table.describe(name, int(is_bad.argmax()))}, which is no "
                "finite number, as the others are spelt. Mend it, or leave the column out (--drop)"
            )
        gaps[name] = np.isnan(values)
    if not gaps:
        return table
    has_gap = np.any(list(gaps.values()), axis=0)
    emptiest = sorted(gaps, key=lambda name: -gaps[name].sum())
    count = f"{has_gap.sum():,} of the {len(table):,} rows"
    are_enough_left = (~has_gap).sum() >= 3
    if drop_missing and are_enough_left:
        table.notes.append(f"Left out {count}, which lack a value of {listing(emptiest)}.")
        return table.only(~has_gap)
    name = emptiest[0]
    raise ValueError(
        f"column {name!r}: {table.describe(name, int(gaps[name].argmax()))}, and features are "
        f"missing in {count}. Leave out {'those rows (--drop-missing), or ' * int(are_enough_left)}"
        f"the columns that have gaps (--drop): {listing(emptiest)}"
    )


def _transposed(
    X: np.ndarray, names: list[str], standardize: bool, notes: list[str], recipe: Recipe
) -> Features:
    notes = [f"Read {len(names):,} columns as points, of {len(X):,} values each.", *notes]
    if standardize:
        X = (X - X.mean(axis=0, dtype=np.float64)) / spread(X)
        notes.append("Each series is scaled to mean 0 and variance 1.")
    rows = {"row": np.arange(len(names)), "name": np.array(names, dtype=object)}
    return Features(X.T, tuple(map(str, range(len(X)))), rows, {}, tuple(notes), recipe=recipe)


def _places(
    files: Sequence[Path], tables: Sequence[Table], runs: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """Each row's file, trajectory and number."""
    rows = {}
    if len(files) > 1:
        rows["file"] = np.repeat(np.array([*map(str, files)], object), [*map(len, tables)])
    if sum(map(len, runs)) > 1:
        short = len({path.name for path in files}) == len(files)
        names = [
            f"{path.name if short else path}{f' ({k + 1})' * (k > 0)}"
            for path, lengths in zip(files, runs, strict=True)
            for k in range(len(lengths))
        ]
        rows["trajectory"] = np.repeat(np.array(names, object), np.concatenate(runs))
    return rows | {"row": np.concatenate([table.row_numbers() for table in tables])}


def _carried(
    tables: Sequence[Table], roles: Roles, chosen: set[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The columns that are no features, and the spelling of those that hold numbers."""
    rows, typed = {}, {}
    for name in (name for name in roles if name not in chosen):
        rows[name] = np.concatenate([table.columns[name] for table in tables])
        if any(name in table.typed for table in tables):
            typed[name] = np.concatenate([table.spelling(name) for table in tables])
            is_code = roles[name] in ("a label", "an index", "the series")
            if rows[name].dtype == object or (is_code and not is_whole(rows[name])):
                rows[name] = typed.pop(name)  # 1.10 is then another code than 1.1
    return rows, typed


def _stack(tables: Sequence[Table], chosen: Sequence[str]) -> np.ndarray:
    matrix = tables[0].matrix
    if len(tables) == 1 and matrix is not None and chosen[0].isdecimal():
        start, stop = int(chosen[0]), int(chosen[0]) + len(chosen)
        if list(chosen) == list(map(str, range(start, stop))):
            return matrix[:, start:stop]  # still mapped
    dtype = np.result_type(np.float32, *{t.values(name).dtype for t in tables for name in chosen})
    ends = np.cumsum([len(table) for table in tables])
    n_bytes = int(ends[-1]) * len(chosen) * dtype.itemsize
    memory.require(CPU, n_bytes, "the table", "save it as one .npy file.")
    X = np.empty((ends[-1], len(chosen)), dtype)
    for table, part in zip(tables, np.split(X, ends[:-1]), strict=True):
        fill = partial(_fill, part, [table.values(name) for name in chosen])
        run_ranges(fill, len(part), max(2**18 // len(chosen), 1024))  # pieces that fit the cache
    return X


def _fill(X: np.ndarray, columns: Sequence[np.ndarray], start: int, stop: int) -> None:
    np.stack([values[start:stop] for values in columns], axis=1, out=X[start:stop])
