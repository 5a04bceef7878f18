"""CSV files that are safe to open in a spreadsheet."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gpuid._validation import row_pieces

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER_OR_SIGN = re.compile(r" *([-+]?[\d.,]+([eE][-+]?\d+)?|[-+]) *")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def write_csv(path: Path, columns: Mapping[str, ArrayLike]) -> None:
    arrays = [np.asarray(values) for values in columns.values()]
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.write(",".join(map(_as_text, columns)) + "\r\n")
        for rows in row_pieces(len(arrays[0]), len(arrays), elements=2**18):
            lines = zip(*(_cells(values[rows]) for values in arrays), strict=True)
            file.write("\r\n".join(map(",".join, lines)) + "\r\n")


def stacked(key: str, tables: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Named tables under each other, with the names in the column ``key``. Gaps are None."""
    lengths = [len(next(iter(table.values()))) for table in tables.values()]
    columns = {key: np.repeat(list(tables), lengths)}
    for name in dict.fromkeys(name for table in tables.values() for name in table):
        parts = zip(tables.values(), lengths, strict=True)
        columns[name] = np.concatenate(
            [own.get(name, np.full(n, None)).astype(object) for own, n in parts]
        )
    return columns


def _cells(values: np.ndarray) -> list[str]:
    """Each distinct value is spelt once, which is where the time goes."""
    if values.dtype.kind in "mMS":
        values = values.astype(str)
    if values.dtype.kind in "OU":
        texts = ["" if value is None or value != value else str(value) for value in values.tolist()]
        return list(map({text: _as_text(text) for text in set(texts)}.__getitem__, texts))
    distinct, places = np.unique(values, return_inverse=True)
    if values.dtype.kind == "f" and (np.abs(distinct) < 2**53).all() and not (distinct % 1).any():
        distinct = distinct.astype(np.int64)
    # As Python floats, float32 values would show digits that they never had.
    is_short = distinct.dtype.kind == "f" and distinct.dtype != np.float64
    spelt = np.array(list(map(str, distinct if is_short else distinct.tolist())), dtype=object)
    spelt[distinct != distinct] = ""
    return spelt[places].tolist()


def _as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if text.lstrip(" ").startswith(_FORMULA_STARTS) and not _NUMBER_OR_SIGN.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
