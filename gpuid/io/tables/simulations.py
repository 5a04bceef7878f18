"""The headers of PLUMED's COLVAR and GROMACS's .xvg files."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpuid.io.features import listing
from gpuid.io.tables.columns import unique_names
from gpuid.io.tables.table import Table
from gpuid.io.tables.text import read_text
from gpuid.io.tables.text_layout import is_comment

FIELDS = re.compile(r"#!\s+FIELDS\s")
is_grace_command = re.compile(r"@\s*(TYPE |with g|target |title |[xy]axis |s\d+ +legend )").match
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)"
_LIMIT = re.compile(rf"(?i)([-+]?)({_DECIMAL}(?:e[-+]?\d+)?)?\*?(pi)?(?:/({_DECIMAL}))?")


def read_plumed(lines: list[str], decimal: str | None) -> Table:
    """A restart repeats the header, perhaps with other columns, which are matched by name."""
    starts = [i for i, line in enumerate(lines) if "#!" in line and FIELDS.search(line)]
    fields = [FIELDS.split(lines[i])[1].split() for i in starts]
    names = list(dict.fromkeys(name for given in fields for name in unique_names(given)))
    comments = [line.split() for line in lines if line.startswith("#!")]
    cut = [i for i in starts if FIELDS.split(lines[i])[0].strip()]
    for start, stop, given in zip(starts, [*starts[1:], len(lines)], fields, strict=True):
        lines[start] = "\n"
        cut += _drop_cut_line(lines, start, stop)
        for i in range(start, stop) if given != names else ():
            if not is_comment(lines[i]) and (cells := lines[i].split()):
                _check_width(given, len(cells), f"line {i + 1} has")
                by_name = dict(zip(unique_names(given), cells, strict=True))
                lines[i] = " ".join(by_name.get(name, "NA") for name in names) + "\n"
    table = read_text(lambda: lines, decimal, name_columns=partial(_check_width, names))
    limits = {words[2]: words[3] for words in comments if len(words) == 4 and words[1] == "SET"}
    for name in names:
        if f"min_{name}" in limits and f"max_{name}" in limits:
            table.periods[name] = _limit(limits[f"max_{name}"]) - _limit(limits[f"min_{name}"])
    table.roles = {"time": "time"} if "time" in names else {}
    table.holds_frames = True
    return _finished(table, cut)


def _check_width(names: list[str], width: int, place: str = "the rows have") -> list[str]:
    if len(names) != width:
        raise ValueError(f"FIELDS names {len(names)} columns, but {place} {width}")
    return names


def _limit(text: str) -> float:
    found = _LIMIT.fullmatch(text.replace(",", ".").replace("−", "-"))
    if not found or not (found[2] or found[3]) or float(found[4] or 1) == 0:
        raise ValueError(f"the end of a period, {text!r}, is no number or multiple of pi")
    sign, factor, pi, divisor = found.groups()
    return float(sign + (factor or "1")) * (np.pi if pi else 1) / float(divisor or 1)


def _drop_cut_line(lines: list[str], start: int, stop: int) -> list[int]:
    """Blank a block's last row if its writer stopped halfway through, and give its place."""
    tail = range(max(start, stop - 20), stop)
    filled = [i for i in tail if lines[i].strip() and not is_comment(lines[i])]
    if len(filled) < 2:
        return []
    *before, last = (lines[i].split() for i in filled)
    # All that follows the decimal point has one length in a column of a fixed format.
    *lengths, length = (len(cells[-1].partition(".")[2]) for cells in (*before, last))
    is_shorter = length < min(lengths) == max(lengths) or not last[-1][-1].isalnum()
    if len(last) < len(before[-1]) or (is_shorter and not lines[filled[-1]].endswith("\n")):
        lines[filled[-1]] = "\n"
        return [filled[-1]]
    return []


def _finished(table: Table, cut: Sequence[int]) -> Table:
    if cut:
        table.notes.append(
            f"Half-written lines are left out: {listing([str(i + 1) for i in cut])}."
        )
    return table


def read_xvg(lines: list[str], decimal: str | None) -> Table:
    """Sets that ``&`` separates become columns, side by side."""
    commands = [line for line in lines if line.startswith("@")]
    ends = [i for i, line in enumerate(lines) if line.strip() == "&"]
    lines = ["\n" if line.lstrip().startswith(("@", "&")) else line for line in lines]
    cut = _drop_cut_line(lines, ends[-1] if ends else 0, len(lines))
    sets = [
        (start, stop)
        for start, stop in zip([0, *ends], [*ends, len(lines)], strict=True)
        if any(line.strip() and not is_comment(line) for line in lines[start:stop])
    ]

    def labels(what: str) -> list[str]:
        found = (re.match(rf'@\s*{what}\s+"(.*)"', line.replace("\xa0", " ")) for line in commands)
        return [match[1].strip() for match in found if match and match[1].strip()]

    x_label = [*labels(r"xaxis\s+label"), "0"][0]
    y_labels, table = labels(r"yaxis\s+label") or [""], Table({})

    def name_columns(width: int) -> list[str]:
        places = range(max(1, len(table.columns)), max(1, len(table.columns)) + width - 1)
        own = y_labels if len(y_labels) == len(sets) > 1 and width == 2 else []  # a graph each
        names = [[*own[j - 1 : j], *labels(rf"s{j - 1}\s+legend"), str(j)][0] for j in places]
        taken = list(table.columns) or [x_label]
        return [x_label, *unique_names([*taken, *names])[len(taken) :]]

    for start, stop in sets or [(0, 0)]:
        block = ["\n"] * start + lines[start:stop]
        part = read_text(block.__iter__, decimal, name_columns=name_columns)
        if table.columns and not np.array_equal(part.columns[x_label], table.columns[x_label]):
            raise ValueError(
                f"the set after line {start + 1} has other values of {x_label!r} than the first, "
                "so they are no columns of one table"
            )
        table.add_columns_of(part)

    if re.match(r"time\b", x_label, re.IGNORECASE):
        table.roles[x_label], table.holds_frames = "time", True
    for name in table.typed:  # those that hold numbers
        label = x_label if name == x_label else f"{name} {y_labels[0]}"
        if re.search(r"\bdeg(rees?)?\b|°|^\d* ?p[hs]i$", label, re.IGNORECASE):
            table.periods[name] = 360.0
        elif re.search(r"\(rad(ians)?\)", label):
            table.periods[name] = 2 * np.pi
    angles = [name for name in table.periods if name != x_label]
    if len(angles) > 1 and _is_average([table.values(name) for name in angles], labels("title")):
        table.roles[angles[0]] = "the average"
    return _finished(table, cut)


def _is_average(angles: Sequence[np.ndarray], titles: Sequence[str]) -> bool:
    """Whether the first column averages the others, as in the output of ``gmx angle -all``."""
    if any(re.match(r"Average (Angle|Dihedral):", title) for title in titles):
        return True
    first, *others = (np.radians(column[:100].astype(float)) for column in angles)
    means = np.mean(others, axis=0), np.angle(np.exp(1j * np.array(others)).sum(axis=0))
    return any(np.abs(np.exp(1j * first) - np.exp(1j * mean)).max() < 1e-3 for mean in means)
