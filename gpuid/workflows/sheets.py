"""Write columns as a CSV file that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpuid.storage import atomic_write
from gpuid.validation import row_pieces

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, columns: Mapping[str, Any]) -> None:
    arrays = [np.asarray(values) for values in columns.values()]
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(map(_as_text, columns))
        for rows in row_pieces(len(arrays[0]), len(arrays), elements=2**18):
            writer.writerows(zip(*(_cells(values[rows]) for values in arrays), strict=True))
        text.detach()


def _cells(values: np.ndarray) -> list[Any]:
    if values.dtype.kind == "f":
        if (np.abs(values) < 2**53).all() and not (values % 1).any():
            return values.astype(np.int64).tolist()
        # As Python floats, float32 values would show digits that they never had.
        cells = values.astype(object if values.dtype == np.float64 else str)
        cells[np.isnan(values)] = ""
        return cells.tolist()
    if values.dtype.kind in "mMS":
        values = values.astype(str)
    return list(map(_as_text, values.tolist())) if values.dtype.kind in "OU" else values.tolist()


def _as_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return "'" + value if is_formula else value
