"""Hand the command line's files and options to the reader that they belong to."""

import inspect
import logging
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuid._messages import recording
from gpuid.cli import tables
from gpuid.cli.kinds import Kind
from gpuid.cli.parser import KINDS
from gpuid.io import Features
from gpuid.io.features import as_list, suffix_of
from gpuid.io.tables import load_table
from gpuid.io.tables.columns import why_not_a_feature
from gpuid.neighbors.options import PRECOMPUTED

if TYPE_CHECKING:
    from gpuid.workflows import Study

Options = dict[str, Any]  # as argparse gives them
Variables = tuple[Mapping[str, np.ndarray], dict[str, float]]  # values, and the periods of angles

_SHARED = ("progress", "exclude_window")  # these are options of the search too


def _keywords(kind: Kind) -> list[str]:
    return list(inspect.signature(resolve_name(kind.reader)).parameters)[1:]


def _flag(name: str, value: object) -> str:
    return f"--{'no-' * (value is False)}{name.replace('_', '-')}"


def reader_options(kind: Kind, options: Options, shared: Iterable[str] = ()) -> Options:
    """Take out the options of one kind's reader, and refuse those of the others."""
    shared = {*_SHARED, *shared}
    own = {name: options[name] for name in _keywords(kind) if name in options}
    for name in own.keys() - shared:
        del options[name]
    for other in KINDS:
        for name in (options.keys() & _keywords(other)) - shared:
            flag = _flag(name, options[name])
            raise ValueError(f"{flag} is for {other.name}, but the inputs are {kind.name}")
    return own


def read_inputs(options: Options, outside: list[str], shared: Iterable[str] = ()) -> Features:
    """Read the inputs, and remove their options, but for the ``shared`` ones.

    The ``outside`` columns become no features.
    """
    paths = as_list(options.pop("inputs"))
    kind, *others = dict.fromkeys(
        next(kind for kind in KINDS if kind.claims(path, options)) for path in paths
    )
    if others:
        raise ValueError(f"the inputs mix {kind.name} and {others[0].name}")
    own = reader_options(kind, options, shared)
    if kind is tables.KIND:
        if own.get("standardize") and ("period" in options or options.get("metric") in PRECOMPUTED):
            raise ValueError("--standardize would spoil a period, or precomputed distances")
        own["drop"] = [*own.get("drop", ()), *outside]
    with recording() as shown:
        features = resolve_name(kind.reader)(paths, **own)
    for note in features.notes:
        if note not in shown:
            logging.getLogger("gpuid").info(note)
    return features


def study_names() -> set[str]:
    """The options that some kind of analysis has."""
    from gpuid.workflows import Analysis

    return {field.name for kind in Analysis.kinds() for field in fields(kind.study_type)}


def take_study(options: Options, features: Features) -> "Study":
    """Take out the options of the analysis that suits these features."""
    from gpuid.workflows import Analysis

    study_type = Analysis.kind_for(features).study_type
    given = {name: options.pop(name) for name in study_names() & options.keys()}
    own = {field.name for field in fields(study_type)}
    for name in given.keys() - own:
        raise ValueError(f"{_flag(name, given[name])} does not apply to this kind of input")
    return study_type(**{name: given[name] for name in given.keys() & own})


def read_variables(wanted: Iterable[str], features: Features) -> Variables:
    """Columns by name, and all that files hold. Files with a part of the rows each are joined."""
    found: dict[str, dict[str, np.ndarray]] = {}
    periods: dict[str, float] = {}
    for what in wanted:
        if Path(what).is_file():
            held, own = _variables_in(Path(what), features)
        else:
            held, own = {what: features.variable(what)}, {}
        periods |= own | {f"{name} ({what})": period for name, period in own.items()}
        for name, values in held.items():
            found.setdefault(name, {})[what] = values
    whole = {len(features.X), len(features.X if features.kept is None else features.kept)}
    variables = {}
    for name, parts in found.items():
        if len(parts) == 1:
            (variables[name],) = parts.values()
        elif all(len(values) in whole for values in parts.values()):
            variables |= {f"{name} ({what})": values for what, values in parts.items()}
        else:
            variables[name] = np.concatenate(list(parts.values()))
    return _joined_by_input(variables, found, features, whole), periods


def _joined_by_input(
    variables: dict[str, np.ndarray], files: Mapping[str, Any], features: Features, whole: set[int]
) -> dict[str, np.ndarray]:
    """Join a file for each input. Without a header, each has named its column after itself."""
    parts = {name: own for name, own in variables.items() if np.size(own) not in whole}
    if len(parts) < 2 or sum(map(np.size, parts.values())) not in whole:
        return variables
    inputs = set(features.rows.get("file", features.rows.get("trajectory", ())))
    if not len(parts) == len(inputs) == len({what for name in parts for what in files[name]}):
        return variables
    others = {name: own for name, own in variables.items() if name not in parts}
    return others | {next(iter(parts)): np.concatenate(list(parts.values()), axis=None)}


def _variables_in(path: Path, features: Features) -> Variables:
    """The variables in a map, or in a table with one row per point, without times and indices."""
    for kind in KINDS:
        if (variables := kind.variables(path, features)) is not None:
            return variables, {}
    stem = path.name.partition(".")[0]
    if suffix_of(path) == ".npy":
        return {stem: np.load(path, allow_pickle=False).squeeze()}, {}
    table = load_table(path)
    columns = table.columns
    names = [
        name
        for name, values in columns.items()
        if len(columns) == 1 or why_not_a_feature(name, values) not in ("time", "an index")
    ]
    if not names:
        raise ValueError(f"{path} holds only times and indices")
    titles = {name: f"{stem} {name}" if name.isdecimal() else name for name in names}
    periods = {titles[name]: period for name, period in table.periods.items() if name in titles}
    return {title: columns[name] for name, title in titles.items()}, periods
