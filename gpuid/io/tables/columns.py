"""Which of a table's columns are features. A name counts only where the values bear it out."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import compress
from typing import TypeAlias

import numpy as np

from gpuid._validation import as_matrix
from gpuid.io.features import listing
from gpuid.io.tables.table import Table, is_whole

Columns: TypeAlias = str | int | Iterable[str | int]
Roles: TypeAlias = dict[str, str | None]  # what each column is, or None for a measurement

_UNIT = r"(\s*[(\[:].*|[ _/]+([fpnuµm]?s|sec|seconds|min|h|days?|id|index|no|number))?\.?"


def _named(words: str, more: str = "") -> re.Pattern[str]:
    return re.compile(rf"(?i:({words}){_UNIT}){more}")


_TIME = _named("time|timestamp|time_?step|frame|step", r"|t|(?i:t[ _(\[]+[fpnuµm]?s[)\]]?)")
STEPS = _named("time_?step|frame|step")
DATE = _named("date|datetime|year|timestamp|time")
SERIES = _named("run|replica|walker|traj|trajectory|series")
_COUNTED = _named("time_?step|frame|step|year")
_NEVER_MEASURED = _named("timestamp|date|datetime")
_INDEX = _named(
    r"#|no\.|nr|index|idx|id|row|serial|unnamed|patient|participant|subject|sample",
    r"|(?i:.*[ _.-]id)|.*[a-z]I[dD]",
)
_LABEL = _named("labels?|class|target|cluster|group|category")
_BIAS = re.compile(
    r"(.*)\.(r?bias|maxbias|transbias|rct|acc|work|force2|neff|nl?ker|zed|\w+_(cntr|work|kappa))"
)
# GROMACS's term for pulling and AWH, or any bias that has the unit of an energy.
_OTHER_BIAS = re.compile(r"COM[ -]Pull[ -]En\b.*|(?i:.*(?<!un)bias.*k(J|cal).?mol\W*)")
_SAMPLE = 1000
_LOWEST = 20_000  # of a long column, the values that show whether it counts


def find_roles(table: Table) -> Roles:
    roles = {
        name: table.roles[name]
        if name in table.roles
        else why_not_a_feature(name, table.values(name))
        for name in table.columns
    }
    if table.holds_frames or "time" in roles.values():
        # A PLUMED action that biases the run reports only on itself.
        actions = set(map(biasing_action, roles))
        roles |= {name: "a bias" for name in roles if {name, name.rpartition(".")[0]} & actions}
    return roles


def biasing_action(name: str) -> str | None:
    """The label of the PLUMED action that wrote a column, if that action biases the run.

    Another program's bias is known by its whole name.
    """
    if _OTHER_BIAS.fullmatch(name):
        return name
    return found[1] if (found := _BIAS.fullmatch(name)) else None


def is_bias_energy(name: str) -> bool:
    return name.endswith((".bias", ".rbias")) or bool(_OTHER_BIAS.fullmatch(name))


@np.errstate(invalid="ignore", over="ignore")  # infinities are named later
def why_not_a_feature(name: str, values: np.ndarray) -> str | None:
    """What a column is, if its type or its values show that it is no measurement."""
    if values.dtype.kind not in "iuf":
        return {"M": "a date", "m": "a duration", "b": "true or false"}.get(
            values.dtype.kind, "text"
        )
    if _TIME.fullmatch(name) and _tell_time(name, values):
        return "time"
    if (DATE.fullmatch(name) and _tell_time(name, values)) or _are_dates(values):
        return "a date"
    if _INDEX.fullmatch(name) and (is_whole(values) or _are_few(values)):
        return "an index"
    if (_LABEL.fullmatch(name) or SERIES.fullmatch(name)) and _are_labels(values):
        return "a label"
    role = _counter_role(values)
    are_quantiles = role == "an index" and values.min() >= 0 and values.max() <= 1
    return None if are_quantiles else role


def rises(values: np.ndarray) -> bool:
    """Whether most steps go up, as those of time do even where it often starts again."""
    return len(values) >= 10 and bool(np.mean(values[1:] > values[:-1]) >= 0.75)


def _tell_time(name: str, values: np.ndarray) -> bool:
    """Whether a column that is named like a time is one, and no measured duration."""
    is_counted = _COUNTED.fullmatch(name) and is_whole(values)
    if _NEVER_MEASURED.fullmatch(name) or is_counted or _counter_role(values) or _are_few(values):
        return True
    # A sorted measurement rises too, but it has ties, or thins out towards its extremes.
    if not rises(values) or (values[1:] == values[:-1]).any():
        return False
    steps = np.diff(np.unique(values).astype(np.float64))
    end = max(len(steps) // 20, 3)
    return bool(max(np.median(steps[:end]), np.median(steps[-end:])) <= 3 * np.median(steps))


def _are_dates(values: np.ndarray) -> bool:
    """Whether values are written like 20240131, which many amounts in a row are not by chance."""
    if len(values) < 10 or not 19e6 < values[0] < 21e6 or not is_whole(values):
        return False
    month, day = values // 100 % 100, values % 100
    is_day = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool(((values > 19e6) & (values < 21e6) & is_day).all())


def _are_few(values: np.ndarray) -> bool:
    return len(np.unique(values)) <= min(20, len(values) / 5)


def _are_labels(values: np.ndarray) -> bool:
    return _are_few(values) or (is_whole(values) and len(np.unique(values)) <= len(values) / 2)


def _counter_role(values: np.ndarray) -> str | None:
    """Whether values are too regular to have been measured, in whatever order they come."""
    lowest = np.partition(values, _LOWEST)[:_LOWEST] if len(values) > _LOWEST else values
    ticks, counts = np.unique(lowest, return_counts=True)
    if len(ticks) < 10:
        return None
    steps, are_distinct = np.diff(ticks.astype(np.float64)), len(ticks) == len(lowest)
    usual = np.sort(steps)[len(steps) // 2]
    if np.mean((np.abs(steps - usual) <= 0.05 * usual) & (np.diff(counts) == 0)) >= 0.9:
        return "an index" if are_distinct else "a counter"
    # Measured whole numbers would have half as many ties as steps of 1.
    return "an index" if are_distinct and is_whole(ticks) and (steps == 1).sum() >= 30 else None


def unequal_scales(X: np.ndarray, names: Sequence[str]) -> list[str]:
    """A note on the features that the widest one drowns."""
    ranges = np.ptp(X[:: 1 + len(X) // _SAMPLE].astype(np.float64), axis=0)
    slight = list(compress(names, (ranges > 0) & (ranges < ranges.max() / 1000)))
    if not slight:
        return []
    return [
        f"Beside {names[int(ranges.argmax())]}, whose range is over 1,000 times theirs, these "
        f"features hardly count: {listing(slight)} (see --standardize)."
    ]


def spread(X: np.ndarray) -> np.ndarray:
    """What to divide each column by, for variance 1."""
    deviation = as_matrix(X).std(axis=0, dtype=np.float64)
    return np.where(deviation > 0, deviation, 1)


def choose(names: Sequence[str], wanted: Columns) -> list[str]:
    """Columns by name, pattern (``phi*``), position from 0, or range of positions (``2:5``)."""
    chosen: list[str] = []
    for item in [wanted] if isinstance(wanted, str | int) else wanted:
        found = _matches(names, item)
        if not found:
            raise ValueError(f"no column matches {item!r}: the columns are {listing(names)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def _matches(names: Sequence[str], item: str | int) -> Sequence[str]:
    if item in names:
        return [str(item)]
    text = str(item).strip()
    if re.fullmatch(r"-?\d{1,18}", text):
        return [names[int(text)]] if -len(names) <= int(text) < len(names) else []
    if ends := re.fullmatch(r"(-?\d{1,18})?:(-?\d{1,18})?", text):
        return names[int(ends[1] or 0) : int(ends[2] or len(names))]
    if "," in text:
        return choose(names, text.split(","))
    return [name for name in names if fnmatchcase(name, text)]


def n_unnamed(names: Sequence[str], chosen: Sequence[str]) -> int | None:
    """How many columns are named by their position, if the chosen ones are."""
    unnamed = {name for position, name in enumerate(names) if name == str(position)}
    return len(unnamed) if unnamed.issuperset(chosen) else None


def unique_names(names: Iterable[str]) -> list[str]:
    """Column names with none twice. A column with no name takes its position, counted from 0."""
    unique: dict[str, None] = {}
    for position, given in enumerate(names):
        name = given.strip() or str(position)
        while name in unique:
            name += "_"
        unique[name] = None
    return list(unique)
