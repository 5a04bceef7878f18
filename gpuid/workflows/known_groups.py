"""The dimensions of known groups, as a section of an analysis or as files of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gpuid import plots
from gpuid._messages import note, warn
from gpuid.dimension import DimensionComparison, compare_dimensions
from gpuid.dimension.wording import on_pairs
from gpuid.explain.comparison import Comparison
from gpuid.io.features import listing
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows import report
from gpuid.workflows.csv_files import write_csv
from gpuid.workflows.folder import replacing
from gpuid.workflows.sections import Picture, Section, Sheet
from gpuid.workflows.variables import stems

OUTPUTS = ("dimensions.csv", "pairs.csv", "dimensions.png")
_MOST_DRAWN = 12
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
        if not compared.categorical or result.settings["interrupted"]:
            continue
        try:
            dimensions = compare_dimensions(neighbors, variables[name])
        except ValueError as error:  # which must not cost the regions
            note(f"The groups of {name} were not compared in dimension: {error}.")
            continue
        if np.isfinite(dimensions.d).sum() > 1:
            found[name] = replace(dimensions, notes=())  # the run has those of the search
    return found


def section(dimensions: Mapping[str, DimensionComparison], compared: Sequence[str]) -> Section:
    """The files are named after those of the ``compared`` variables."""
    stem_of = dict(zip(compared, stems("compare", compared), strict=True))
    lines, sheets, pictures = [], [], []
    for place, (name, found) in enumerate(dimensions.items()):
        stem, is_shown = stem_of[name], place < _MOST_DRAWN
        titles = (f"Dimension by {name}", f"Pairs by {name}") if is_shown else (None, None)
        sheets.append(Sheet(f"{stem}-dimensions", titles[0], found.table))
        sheets.append(Sheet(f"{stem}-pairs", titles[1], found.named_pairs, n_shown=10))
        if is_shown:
            lines += _in_words(name, found)
            pictures.append(_picture(f"{stem}-dimensions", found))
    facts = {"dimensions": {name: found.to_dict() for name, found in dimensions.items()}}
    return Section("The dimensions of known groups", "\n".join(lines), facts, sheets, pictures)


def _in_words(name: str, found: DimensionComparison) -> list[str]:
    groups = [str(group) for group in found.groups]
    each = [f"{d:.1f} in {group}" for group, d in zip(groups, found.d, strict=True) if d > 0]
    return [f"By {name}, d is {listing(each)}.", *on_pairs(found.pairs, "Groups", groups)]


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
