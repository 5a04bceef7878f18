"""The outside variables of an analysis: checked before the long work, and shown by region after."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuid import plots
from gpuid._layout import Table
from gpuid._validation import known_values
from gpuid.backend import to_host
from gpuid.explain.comparison import Comparison, caveats_of, compare_regions, typical_values
from gpuid.explain.reweighting import Reweighting
from gpuid.io import Features
from gpuid.io.tables.columns import unique_names, why_not_a_feature
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows.csv_files import stacked
from gpuid.workflows.sections import Columns, Picture, Section, Sheet

Variables: TypeAlias = str | Iterable[str] | Mapping[str, ArrayLike]
Pairs: TypeAlias = tuple[str, str] | Iterable[tuple[str, str]]

OWN_VARIABLES = ("local_dimension", "local_d", "probability")  # known only after the run
_ROWS_PER_LABEL = 5
_MOST_LISTED, _MOST_DRAWN = 12, 6
_COLUMNS = ("variable", "effect", "region", "value", "n", "weight", "share", "share_as_sampled")


def gather(features: Features, wanted: Variables) -> dict[str, ArrayLike]:
    """Each variable with one value for each row of the features."""
    variables = {}
    for name in [wanted] if isinstance(wanted, str) else wanted:
        if hasattr(wanted, "keys"):
            values = features.of_kept_rows(wanted[name], str(name))  # type: ignore[index]
        else:
            values = features.variable(name)
        if not known_values(values, len(features.X), name)[1].any():
            raise ValueError(f"every value of {name!r} is missing")
        variables[str(name)] = values
    return variables


def compare_all(
    result: HidalgoResult,
    features: Features,
    variables: Mapping[str, ArrayLike],
    labelled: Container[str],
    reweighting: Reweighting | None,
) -> dict[str, Comparison]:
    period = result.settings["period"]
    own = period if isinstance(period, list) else [period] * len(features.columns)
    periods = {**dict(zip(features.columns, own, strict=True)), **features.periods}
    return {
        name: _compared(
            result,
            values,
            name,
            reweighting,
            categorical=name in labelled or _holds_labels(features, name, values) or None,
            period=periods.get(name),
        )
        for name, values in variables.items()
    }


def _compared(
    result: HidalgoResult,
    values: ArrayLike,
    name: str,
    reweighting: Reweighting | None,
    categorical: bool | None,
    period: float | None = None,
) -> Comparison:
    weights = reweighting.weights if reweighting else None
    found = compare_regions(
        result, values, name, categorical=categorical, period=period, weights=weights
    )
    return found.as_sampled() if reweighting and weights is None else found


def _holds_labels(features: Features, name: str, values: ArrayLike) -> bool:
    """Whether whole numbers name things, as in an atlas or a column called "cluster"."""
    array = to_host(values)
    if array.dtype.kind not in "iuf" or (array[np.isfinite(array)] % 1).any():
        return False
    is_map = "positions" in features.search and name not in features.rows
    return (is_map and array.dtype.kind != "f") or why_not_a_feature(name, array) == "a label"


def checked_pairs(
    features: Features, variables: Mapping[str, ArrayLike], wanted: Pairs
) -> tuple[tuple[str, str], ...]:
    listed = list(wanted)
    pairs = []
    for pair in [listed] if listed and isinstance(listed[0], str) else listed:
        if isinstance(pair, str) or len(pair) != 2:
            raise ValueError(f"plot takes pairs of names, such as ('x', 'y'), got {pair!r}")
        x, y = map(str, pair)
        for name in {x, y}.difference(OWN_VARIABLES):
            values = variables[name] if name in variables else features.variable(name)
            try:
                np.asarray(to_host(values), np.float64)
            except (TypeError, ValueError):
                raise ValueError(f"{name!r} holds no numbers, so it cannot be an axis") from None
        pairs.append((x, y))
    return tuple(pairs)


def stems(prefix: str, names: Iterable[str]) -> list[str]:
    """Different and harmless names for files, from users' text."""
    plain = (re.sub(r"\W+", "_", name.lower(), flags=re.A)[:60] for name in names)
    return [f"{prefix}_{stem}" for stem in unique_names(plain)]


def comparison_section(
    result: HidalgoResult,
    comparisons: Mapping[str, Comparison],
    variables: Mapping[str, ArrayLike],
    planes: list[Picture],
    reweighting: Reweighting | None = None,
) -> Section:
    facts = {"effects": {name: compared.effect for name, compared in comparisons.items()}}
    title = "The regions by other variables"
    if not comparisons:
        return Section(title, facts=facts, pictures=planes)
    ranked = sorted(comparisons.values(), key=lambda compared: -compared.effect)
    listed = ranked[:_MOST_LISTED] if (~result.empty).sum() > 1 else []
    as_labels = {
        one.name: _compared(result, variables[one.name], one.name, reweighting, categorical=True)
        for one in listed
        if not one.categorical and _might_be_labels(to_host(variables[one.name]))
    }
    everything = {**comparisons, **{f"{name} (as labels)": one for name, one in as_labels.items()}}
    sheets = [Sheet("comparisons", None, _one_table(everything))]
    if not listed:
        return Section(title, facts=facts, sheets=sheets, pictures=planes)

    how = ", as sampled" * listed[0].is_biased
    lines = [
        "A variable's effect is how well it tells the regions apart, from 0 (not at all) to 1. "
        f"The table gives each region's median or commonest value{how}."
    ]
    if n_more := len(ranked) - len(listed):
        lines.append(f"{n_more:,} more differ less: see comparisons.csv.")
    lines += [line for one in listed for line in caveats_of(one)]
    lines += [
        f"If the numbers in {name} are labels, its effect is {one.effect:.2f} (--compare-labels)."
        for name, one in as_labels.items()
    ]
    pictures, stem_of = [], dict(zip(comparisons, stems("compare", comparisons), strict=True))
    for one in listed[:_MOST_DRAWN]:
        caption = f"The distribution of {one.name} in each region."
        pictures.append(Picture(stem_of[one.name], caption, partial(plots.comparison, one)))
        if one.categorical:
            sheets.append(Sheet(None, f"{one.name}, by region", _counts(one)))
    table = _by_effect(listed, np.flatnonzero(~result.empty).tolist())
    return Section(title, "\n".join(lines), facts, sheets, [*pictures, *planes], table=table)


def _by_effect(listed: list[Comparison], regions: list[int]) -> Table:
    typical = [
        dict(zip(np.unique(one.table["region"]).tolist(), typical_values(one), strict=True))
        for one in listed
    ]
    columns = {
        "variable": [one.name for one in listed],
        "effect": [f"{one.effect:.2f}" for one in listed],
        **{f"region {k}": [own.get(k, "") for own in typical] for k in regions},
    }
    return Table(columns, tuple(columns)[1:])


def _one_table(comparisons: Mapping[str, Comparison]) -> Columns:
    """A row for each variable and region, and for a category one for each value too."""
    tables = {
        name: {"effect": np.full(len(one.table["n"]), one.effect), **one.table}
        for name, one in comparisons.items()
    }
    columns = stacked("variable", tables)
    return {name: columns[name] for name in _COLUMNS if name in columns} | columns


def _might_be_labels(values: np.ndarray) -> bool:
    if values.dtype.kind not in "iuf" or ((known := values[np.isfinite(values)]) % 1).any():
        return False
    return len(np.unique(known)) * _ROWS_PER_LABEL <= len(known)


def _counts(compared: Comparison) -> Columns:
    """One row for each category, with its count in each region, weighted if the rows are."""
    table = compared.table
    regions = np.unique(table["region"])
    counts = table["weight" if "weight" in table else "n"].reshape(len(regions), -1)
    by_region = {f"in region {k}": row for k, row in zip(regions, counts, strict=True)}
    return {"value": table["value"][: counts.shape[1]].astype(str), **by_region}
