"""Summaries, laid out as plain text or as HTML. A summary is a sequence of blocks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TypeAlias


@dataclass(frozen=True)
class Table:
    """Columns of text by their titles. Those in ``numeric`` are aligned to the right."""

    columns: Mapping[str, Sequence[str]]
    numeric: tuple[str, ...] = ()

    def rows(self) -> list[tuple[str, ...]]:
        return [tuple(self.columns), *zip(*self.columns.values(), strict=True)]


Block: TypeAlias = Table | Sequence[str]  # a table, or sentences with a line for each


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(
        "\n".join(_aligned(block) if isinstance(block, Table) else block)
        for block in blocks
        if block
    )


def _aligned(table: Table) -> Iterator[str]:
    rows = table.rows()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if title in table.numeric else "<" for title in table.columns]
    return ("  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows)


def as_html(blocks: Iterable[Block]) -> str:
    """All text is escaped, since the names of groups and variables are users' own."""
    return "\n".join(
        _html_table(block)
        if isinstance(block, Table)
        else f"<p>{'<br>'.join(map(escape, block))}</p>"
        for block in blocks
        if block
    )


def _html_table(table: Table) -> str:
    sides = ["right" if title in table.numeric else "left" for title in table.columns]

    def row(tag: str, cells: tuple[str, ...]) -> str:
        tagged = (
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    titles, *rows = table.rows()
    body = "\n".join(row("td", cells) for cells in rows)
    return f"<table><thead>{row('th', titles)}</thead><tbody>\n{body}\n</tbody></table>"


def counted(n: int, noun: str) -> str:
    return f"one {noun}" if n == 1 else f"{n:,} {noun}s"
