"""The dimensions of known groups, as a section of an analysis or as files of their own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gpuid import plots
from gpuid._messages import note, warn
from gpuid.dimension import DimensionComparison, compare_dimensions
from gpuid.dimension.pairs import FEWEST_POINTS
from gpuid.dimension.wording import on_all_pairs, on_pairs
from gpuid.explain.comparison import Comparison
from gpuid.io.features import listing
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows import report
from gpuid.workflows.csv_files import stacked, write_csv
from gpuid.workflows.folder import replacing
from gpuid.workflows.sections import Picture, Section, Sheet
from gpuid.workflows.variables import stems

OUTPUTS = ("dimensions.csv", "pairs.csv", "dimensions.png")
_MOST_DRAWN = 6
_FEW_GROUPS = 12  # that fit a narrow figure


def compare_categories(
    result: HidalgoResult,
    neighbors: DistinctNeighbors,
    comparisons: Mapping[str, Comparison],
    variables: Mapping[str, ArrayLike],
) -> dict[str, DimensionComparison]:
    """For each categorical variable in which at least two groups are large enough to be read."""
    found = {}
    for name, compared in comparisons.items():
        if _n_large_groups(compared) < 2 or result.settings["interrupted"]:
            continue
        try:
            dimensions = compare_dimensions(neighbors, variables[name])
        except ValueError as error:  # which must not cost the regions
            note(f"The groups of {name} were not compared in dimension: {error}.")
            continue
        found[name] = replace(dimensions, notes=())  # the run has those of the search
    return found


def _n_large_groups(compared: Comparison) -> int:
    if not compared.categorical:
        return 0
    places = np.unique(compared.table["value"], return_inverse=True)[1]
    return int((np.bincount(places, compared.table["n"]) >= FEWEST_POINTS).sum())


def section(dimensions: Mapping[str, DimensionComparison]) -> Section:
    lines, sheets, pictures = [], [], []
    if dimensions:
        tables = {name: found.table for name, found in dimensions.items()}
        pairs = {name: found.named_pairs for name, found in dimensions.items()}
        sheets.append(Sheet("group_dimensions", None, stacked("variable", tables)))
        sheets.append(Sheet("group_pairs", None, stacked("variable", pairs)))
    for stem, name in zip(stems("compare", dimensions)[:_MOST_DRAWN], dimensions, strict=False):
        found = dimensions[name]
        lines += _in_words(name, found)
        sheets.append(Sheet(None, f"Dimension by {name}", found.table))
        sheets.append(Sheet(None, f"Pairs by {name}", found.named_pairs, n_shown=10))
        pictures.append(_picture(f"{stem}-dimensions", found))
    if (n_more := len(dimensions) - _MOST_DRAWN) > 0:
        lines.append(f"The groups of {n_more:,} more variables are in group_dimensions.csv.")
    facts = {"dimensions": {name: found.to_dict() for name, found in dimensions.items()}}
    return Section("The dimensions of known groups", "\n".join(lines), facts, sheets, pictures)


def _in_words(name: str, found: DimensionComparison) -> list[str]:
    groups = [str(group) for group in found.groups]
    each = [f"{d:.1f} in group {group}" for group, d in zip(groups, found.d, strict=True) if d > 0]
    lines, pairs = [f"The dimensions by {name} are {listing(each) or 'unknown'}."], found.pairs
    if len(groups) > 2:  # then only the differences are spelled out
        lines[0] += f" {on_all_pairs(pairs, 'group', len(groups))}"
        pairs = {key: values[pairs["verdict"] == "different"] for key, values in pairs.items()}
    return [*lines, *on_pairs(pairs, "group", groups)]


def _picture(name: str, found: DimensionComparison) -> Picture:
    caption = (
        "Each group's dimension, with 95% intervals. d moves with a group's size and density, so "
        "judge a difference by its verdict."
    )
    draw = partial(plots.dimension_profile, found)
    return Picture(name, caption, draw, wide=len(found.groups) > _FEW_GROUPS)


def write(found: DimensionComparison, folder: Path, overwrite: bool) -> list[str]:
    """Write the two tables and the figure, and return their names."""
    table, pairs, figure = OUTPUTS
    with replacing(folder, OUTPUTS, overwrite) as staging:
        write_csv(staging / table, found.table)
        write_csv(staging / pairs, found.named_pairs)
        try:
            (staging / figure).write_bytes(report._png(_picture(figure, found)))
        except ModuleNotFoundError as error:
            warn(f"no figure was written: {error}")
        return sorted(path.name for path in staging.iterdir())
