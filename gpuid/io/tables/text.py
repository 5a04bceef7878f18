"""Read a delimited or whitespace table. Arrow splits the lines, and we drop what is no data."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gpuid.backend.threads import run_tasks
from gpuid.io.features import listing
from gpuid.io.tables.columns import unique_names
from gpuid.io.tables.table import Table
from gpuid.io.tables.text_cells import Sample, column_table, holds_numbers
from gpuid.io.tables.text_layout import COMMENT, WHITESPACE, Layout, find_layout, is_comment

Opener: TypeAlias = Callable[[], pa.NativeFile]

_FOOTER_ROWS = 20
_DIGIT, _SIGN = re.compile(r"\d").search, re.compile("[#@]").search
_NUMBER = re.compile(r"(?i)[^#@a-z]*\d[^#]*|nan?|-").fullmatch
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\W*", re.IGNORECASE)


def first_lines(lines: Iterable[str]) -> list[str]:
    """Enough for 100 rows, or for 10 of a very wide table."""
    head, n_rows, size = [], 0, 0
    for line in lines:
        head.append(line)
        if not is_comment(line) and any(map(str.isalnum, line)):
            n_rows, size = n_rows + 1, size + len(line)
        if n_rows == 100 or (n_rows >= 10 and size > 1e6):
            break
    return head


def read_text(
    lines: Callable[[], Iterable[str]],
    decimal: str | None,
    raw: Opener | None = None,
    name_columns: Callable[[int], Sequence[str]] | None = None,
) -> Table:
    """``lines`` starts at the top at each call, ``raw`` opens the same text as UTF-8, and
    ``name_columns`` takes the place of a header."""
    head = first_lines(lines())
    layout = find_layout(head, may_have_header=name_columns is None)
    cells = _as_it_stands(raw, layout, head) if raw else None
    cells, places = _tidied(lines(), layout) if cells is None else (cells, None)
    n_rows, width = cells.shape
    widths = np.broadcast_to(width, n_rows) if places is None else places[:, 2]

    def row(i: int) -> list[str]:
        return [column[i].as_py().strip() for column in cells.columns]

    def line_of(row_number: int) -> int:
        known = _tidied(lines(), layout)[1] if places is None else places
        return known[np.searchsorted(known[:, 1], row_number), 0]

    skipped, last = [*layout.titles], range(n_rows)[: -_FOOTER_ROWS - 1 : -1]
    for i in takewhile(lambda i: _is_footer(row(i), widths[i] != width, layout), last):
        skipped.insert(len(layout.titles), row(n_rows := i))
    if not n_rows:
        raise ValueError("found no rows of data")
    for line, _, n_values in () if places is None else places[:n_rows][widths[:n_rows] != width]:
        raise ValueError(f"line {line} has {n_values} values, where others have {width}")

    # The first rows may not show what a column holds, or the decimal mark.
    spread = map(row, range(0, n_rows, 1 + n_rows // len(layout.rows)))
    sample = Sample([*layout.rows, *spread], width)
    numeric = layout.numeric | sample.numeric_columns(slice(len(layout.rows), None))
    numeric &= ~sample.code_columns()
    for j in np.flatnonzero(~(sample.is_number | sample.is_word).any(axis=0)).tolist():
        numeric[j] = holds_numbers(cells[j][:n_rows])
    marks = np.where(numeric, decimal or sample.decimal_mark(numeric, layout.delimiter), "")
    headings = name_columns(width) if name_columns else _names(layout, head)
    names = unique_names(headings)
    columns = zip(names, cells[:n_rows].columns, marks.tolist(), strict=True)
    table = Table({}, row=None if places is None else places[:n_rows, 1])
    for part in run_tasks(lambda column: column_table(*column, line_of), columns):
        table.add_columns_of(part)
    if headings[1:] and all(headings[1:]) and not headings[0] and sample.is_whole[:, 0].all():
        table.roles[names[0]] = "an index"  # as pandas and R write it
    if shown := listing([repr(" ".join(row).strip()[:40]) for row in skipped]):
        table.notes.append(f"Lines skipped as titles, units or totals: {shown}.")
    if n_empty := table.row_numbers()[-1] + 1 - n_rows:
        table.notes.append(f"Rows with every cell empty are left out: {n_empty:,}.")
    return table


def _names(layout: Layout, head: Sequence[str]) -> list[str]:
    names, width = [name.removeprefix("# ") for name in layout.header], len(layout.numeric)
    if len(names) == width - 1 > 0 and any(row[-1] for row in layout.rows):
        names.insert(0, "")  # R gives its column of row names no heading
    if not names and layout.delimiter == WHITESPACE:  # NumPy's savetxt writes it as a comment
        comments = "".join(takewhile(lambda line: is_comment(line) or line.isspace(), head))
        names = comments.strip().rpartition("\n")[2].lstrip("# ").split()
        names = names if len(names) == width else []
    return [*names, *[""] * (width - len(names))]


def _split(file: pa.NativeFile, layout: Layout, is_tidy: bool) -> pa.Table:
    names, n_skipped = (
        [*map(str, range(len(layout.numeric)))],
        layout.n_lines_before * (not is_tidy),
    )
    block = min(max(2**22, 2**14 * len(names)), 2**30)
    return arrow_csv.read_csv(
        file,
        arrow_csv.ReadOptions(column_names=names, skip_rows=n_skipped, block_size=block),
        arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=is_tidy),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _as_it_stands(raw: Opener, layout: Layout, head: Sequence[str]) -> pa.Table | None:
    """The cells of a file that holds only rows of data below its header, one to a line."""

    def has_breaks(column: pa.ChunkedArray) -> bool:
        texts = (np.frombuffer(chunk.buffers()[2], np.uint8) for chunk in column.chunks)
        return any(text.min(initial=255) <= ord("\r") for text in texts)

    if layout.delimiter != WHITESPACE and f'{layout.delimiter} "' not in "".join(head):
        with suppress(pa.ArrowInvalid), raw() as file:
            cells, j = _split(file, layout, is_tidy=False), int(layout.numeric.argmax())
            odd = pc.is_in(
                pc.utf8_trim_whitespace(cells[j]), pa.array(["", *layout.header[j:][:1]])
            )
            if not pc.any(odd).as_py() and not any(run_tasks(has_breaks, cells.columns)):
                return cells
    return None


def _tidied(lines: Iterable[str], layout: Layout) -> tuple[pa.Table, np.ndarray]:
    """The cells of the rows of data, made equally wide, and each row's line, number and width."""
    mark, width, spaced = layout.delimiter, len(layout.numeric), layout.delimiter == WHITESPACE
    numbered = islice(enumerate(lines, 1), layout.n_lines_before, None)
    text, places, n_seen = io.BytesIO(), array("q"), 0
    heading = max(layout.header, key=len, default='"')

    def is_row(line: str) -> bool:
        cells = line.split(None if spaced else mark)
        return len(cells) >= width and sum(map(bool, map(_NUMBER, cells))) >= layout.numeric.sum()

    def continued(line: str, number: int) -> Iterator[str]:
        yield line
        for _, more in numbered:
            if is_row(line) and is_row(more):
                raise ValueError(f"a quotation mark on line {number} takes in the rows after it")
            yield more

    for number, line in numbered:
        if spaced:  # where a name in a row may look like a comment
            if _SIGN(line) and (
                len(line.split()) != width or line.lstrip()[:2] in ("# ", "@ ") or not is_row(line)
            ):
                line = COMMENT.sub("", line)
            line = " ".join(line.split()) + "\n"
        own_width = width
        if line.count(mark) != width - 1 or '"' in line or heading in line or not _DIGIT(line):
            reader = csv.reader(continued(line, number), delimiter=mark, skipinitialspace=True)
            row = [cell.strip() for cell in next(reader)]
            if not any(row) or row == layout.header or (len(row) != width and is_comment(line)):
                n_seen += len(row) > 1 and not any(row)
                continue
            own_width = len(row) if spaced or any(row[width:]) else width
            quoted = (cell.replace('"', '""') for cell in (row + [""] * width)[:width])
            line = mark.join(f'"{cell}"' for cell in quoted) + "\n"
        text.write(line.encode())
        places.extend((number, n_seen, own_width))
        n_seen += 1
    if not places:
        raise ValueError("found a header but no rows")
    return _split(pa.BufferReader(text.getbuffer()), layout, True), np.reshape(places, (-1, 3))


def _is_footer(row: list[str], is_ragged: bool, layout: Layout) -> bool:
    """Whether a row at the end is a total or a remark."""
    if _TOTAL.fullmatch(first := next(filter(None, row), "")):  # unless that word is a value
        return not any(first in other for other in layout.rows[:-_FOOTER_ROWS])
    is_data = Sample([row], len(row)).are_data(layout.numeric, np.array([is_ragged]))
    return bool(layout.numeric.any() and not is_data[0])
