"""Find a text table's separator, header row and columns of numbers from its first lines."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import mode
from typing import NamedTuple

import numpy as np

from gpuid.io.tables.text_cells import Sample

WHITESPACE = " "
COMMENT = re.compile(
    r"(^\s*|\s|(?<=\d))#(?!N/A|[A-Z/0]+[!?]).*|^\s*@\s.*"
)  # but not Excel's #DIV/0!
is_comment = COMMENT.match


class Layout(NamedTuple):
    delimiter: str
    numeric: np.ndarray  # whether each column holds numbers
    header: list[str]
    titles: list[list[str]]
    n_lines_before: int
    rows: list[list[str]]  # the first of the data


def _rows(lines: Sequence[str], delimiter: str) -> tuple[list[list[str]], list[int], int]:
    """The rows that are no comments, the lines that they end on, and their usual width."""
    if delimiter == WHITESPACE:
        lines = [" ".join(COMMENT.sub("", line).split()) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    found = [([*map(str.strip, row)], reader.line_num) for row in reader if "".join(row).strip()]
    width = mode([len(row) for row, _ in reversed(found) if not is_comment(row[0])] or [0])
    found = [(row, end) for row, end in found if len(row) == width or not is_comment(row[0])]
    return [row for row, _ in found], [end for _, end in found], width


def _delimiter(lines: Sequence[str]) -> str:
    """The delimiter that leaves most digits inside numbers: a wrong one mangles them."""
    digits: dict[str, int] = {}
    for delimiter in ("\t", ";", "|", ",", WHITESPACE):
        with suppress(csv.Error):  # a long line that this delimiter does not split
            rows, _, width = _rows(lines, delimiter)
            if rows := [row for row in rows[-40:] if len(row) == width > 1]:
                sample = Sample(rows, width)
                splits_text = set(digits) - {","} and sample.is_number.mean() < 0.9
                if not (delimiter == WHITESPACE and splits_text):
                    digits[delimiter] = sum(
                        map(str.isdigit, "".join(sample.cells[sample.is_number]))
                    )
    return max(digits, key=digits.__getitem__, default=WHITESPACE)


def find_layout(lines: Sequence[str], may_have_header: bool) -> Layout:
    spaced = (delimiter := _delimiter(lines)) == WHITESPACE
    rows, ends, width = _rows(lines, delimiter)
    if len(rows) < 2:
        raise ValueError("found no rows of data")
    sample, lacking = Sample(rows, width), width - np.array([len(row) for row in rows])
    numeric = sample.numeric_columns(lacking == 0)
    is_data = sample.are_data(numeric, spaced & (lacking != 0))
    # A heading such as "2 weeks" passes for a number with its unit.
    has_plain_numbers = (sample.is_number & ~sample.has_unit)[:, numeric].any(axis=1)
    may_be_header = ~(is_data & has_plain_numbers) & sample.is_word[:, numeric].any(axis=1)
    may_be_header &= (sample.cells[:, numeric] == "").sum(axis=1) <= 1
    may_be_header &= np.isin(lacking, (0, 1)) | (not spaced)
    headers = np.flatnonzero(
        may_be_header & (sample.is_number[:, numeric].all(axis=1).cumsum() == 0)
    )
    # Below a header may stand its units. Above it, only a title's words can pass for cells.
    at = max(
        headers[:: -1 if spaced else 1].tolist(),
        key=lambda i: (not is_comment(rows[i][0]), len(set(rows[i]) - {""})),
        default=-1 if numeric.any() else 0,
    )
    start = [*is_data, True].index(True, at + 1) if numeric.any() else 1
    if at < 0 and may_have_header and _numbers_the_columns(sample, start, numeric):
        at, start = start, start + 1
    if start == len(rows):
        raise ValueError("found a header but no rows")
    header, titles = rows[at] if at >= 0 else [], [rows[i] for i in range(start) if i != at]
    numeric = np.pad(numeric, (0, max(0, len(header) - width)))
    return Layout(delimiter, numeric, header, titles, [0, *ends][start], rows[start:])


def _numbers_the_columns(sample: Sample, i: int, numeric: np.ndarray) -> bool:
    """Whether a row is a header of numbers: 0, 1, 2, an atlas's labels, or wavelengths."""
    if i + 1 >= len(sample.cells) or (numbers := numeric & sample.is_number[i]).sum() < 2:
        return False
    steps = np.diff(np.where(np.isnan(sample.point), sample.comma, sample.point)[i, numbers])
    # A short run may be chance, above all among rows of whole numbers.
    signs = [np.ptp(steps) == 0, len(steps) >= 4, not sample.is_whole[i + 1, numeric].all()]
    counts_up = sample.is_whole[i, numbers].all() and sum(signs) >= 2
    return steps.min() > 0 and (counts_up or (sample.is_word[i, numeric].any() and len(steps) >= 7))
