"""What is in the cells of a text table. Arrow parses the numbers, however people spell them."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuid.io.tables.table import Table, is_whole

_MISSING = ["", "-", "–", ".", "?", "na", "n/a", "nan", "-nan", "null", "none", "#n/a"]
_UNIT = r"(\d)(\s+[A-Za-zÀ-ωµ][\wÀ-ω/^²³]*|°\w?)\s*$"
_CODE = r"^(0\d+|\d{16,})$"  # a postcode or a serial number, which a float would change
# To the plain spelling: no currency, and a minus in front, where accountants write (1) or 1-.
_TIDY = {r"[$€£¥]": "", "[−–]": "-", r"^\s*(?:\((.*)\)|(.*\d.*)-)\s*$": r"-\1\2", "[dD]": "e"}


def _parse(cells: pa.ChunkedArray, decimal: str) -> np.ndarray:
    """Cells as float64, with NaN where there is no number."""
    if decimal == ",":  # points then stand between thousands
        for old, new in ((".", "'"), (",", ".")):
            cells = pc.replace_substring(cells, old, new)
    for tidy in (lambda text: text, pc.utf8_trim_whitespace):
        with suppress(pa.ArrowInvalid):
            tidy(cells[:20]).cast(pa.float64())  # a cast is slow to fail
            return tidy(cells).cast(pa.float64()).to_numpy()
    cells = pc.utf8_normalize(cells, "NFKC")
    for pattern, plain in _TIDY.items():
        cells = pc.replace_substring_regex(cells, pattern, plain)
    whole = r"(\d+|[1-9]\d{0,2}([, '’]\d{2,3})*[, '’]\d{3})"
    number = rf"^\s*[-+]?\s*({whole}(\.\d*)?|\.\d+)([eE][-+]?\d+)?[\s%]*$"
    digits = pc.replace_substring_regex(cells, r"[\s,'’%]", "")
    values = pc.if_else(pc.match_substring_regex(cells, number), digits, "nan").cast(pa.float64())
    return values.to_numpy() * np.where(pc.match_substring(cells, "%").to_numpy(), 0.01, 1)


def _are_missing(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(_MISSING)).to_numpy()


class Sample:
    """Some rows, and what is in each cell. The arrays have the shape (rows, width)."""

    def __init__(self, rows: Sequence[list[str]], width: int) -> None:
        self.cells = np.array([(row + [""] * width)[:width] for row in rows], dtype=object)
        flat, shape = pa.chunked_array([self.cells.ravel()], pa.string()), self.cells.shape
        bare = pc.replace_substring_regex(flat, _UNIT, r"\1")
        self.point, self.comma = (_parse(bare, mark).reshape(shape) for mark in ".,")
        self.is_number = np.isfinite(self.point) | np.isfinite(self.comma)
        self.has_unit = pc.not_equal(bare, flat).to_numpy().reshape(shape)
        self.is_word = ~self.is_number & ~_are_missing(flat).reshape(shape)
        self.is_whole = pc.utf8_is_digit(flat).to_numpy().reshape(shape)
        self.is_code = pc.match_substring_regex(flat, _CODE).to_numpy().reshape(shape)

    def numeric_columns(self, rows: np.ndarray | slice) -> np.ndarray:
        are_codes = self.is_code.any(axis=0) & (self.is_whole == self.is_number)[rows].all(axis=0)
        n_numbers, n_words = self.is_number[rows].sum(axis=0), self.is_word[rows].sum(axis=0)
        return ~are_codes & (n_numbers >= n_words.clip(1))

    def code_columns(self) -> np.ndarray:
        """Which columns have more different words than numbers, as one of 4, f and r has."""
        columns = zip(self.cells.T, self.is_word.T, self.is_number.T, strict=True)
        return np.array(
            [
                len(set(cells[words])) > len(set(cells[numbers])) > 0
                for cells, words, numbers in columns
            ]
        )

    def are_data(self, numeric: np.ndarray, is_ragged: np.ndarray) -> np.ndarray:
        """Which rows are no title or remark. One bad cell must not make a row pass for that."""
        n_numbers, has_words = self.is_number[:, numeric].sum(1), self.is_word[:, numeric].any(1)
        return np.where(has_words, (2 * n_numbers >= numeric.sum()) & ~is_ragged, n_numbers > 0)

    def decimal_mark(self, numeric: np.ndarray, delimiter: str) -> str:
        """The decimal mark that these columns show. ``1,234`` alone shows none, and is refused."""
        cells, point, comma = (a[:, numeric].ravel() for a in (self.cells, self.point, self.comma))
        if (np.isnan(point) != np.isnan(comma)).any():
            return "." if np.isnan(point).sum() <= np.isnan(comma).sum() else ","
        for i in np.flatnonzero(np.isfinite(point) & (point != comma)):
            # Programs write points everywhere, but a spreadsheet that separates by ";" does not.
            if "," in cells[i] or delimiter == ";":
                both = f"{cells[i]!r} may be {point[i]:g} or {comma[i]:g}"
                raise ValueError(f"{both}: give the decimal mark (--decimal)")
        return "."


def holds_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether a column that is nearly empty has numbers in its first filled cells."""
    filled = cells.filter(~_are_missing(cells))[:100].to_pylist()
    return bool(filled and Sample([[cell] for cell in filled], 1).numeric_columns(slice(None))[0])


def column_table(
    name: str, cells: pa.ChunkedArray, decimal: str | None, line_of: Callable[[int], int]
) -> Table:
    """A table of one column. Without a ``decimal`` mark, it is text."""
    table = Table({})
    if decimal:
        values = _parse(cells, decimal)
        table.columns[name], table.typed[name], table.lines[name] = values, cells, line_of
        if max(values.max(), -values.min()) < 2**53:
            return table
        is_missing = _are_missing(cells)
        table.numbers[name] = np.where(np.isnan(values) & ~is_missing, np.inf, values)
        # Whole numbers among which some are words, or too long for a float, are carried as text.
        if ((np.abs(values) < 2**53) | is_missing).all() or not is_whole(values):
            return table
    text = pc.utf8_trim_whitespace(cells)
    if pc.max(pc.binary_length(text)).as_py():
        table.columns[name] = text.to_numpy()
    elif not name.isdecimal():
        table.notes.append(f"The column {name!r} is empty.")
    return table
