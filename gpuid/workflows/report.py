"""The figures, and one HTML page that holds them and needs no other file."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gpuid import __version__
from gpuid._extras import require
from gpuid._messages import recording, warn
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows.csv_files import write_csv
from gpuid.workflows.sections import Columns, Picture, Section, Sheet

Run: TypeAlias = tuple[HidalgoResult, Columns]  # with its table of regions

_DPI = 110
_OWN_COLUMNS, _MOST_COLUMNS = 10, 10  # those of every kind of input, and those that fit the page
_FAULTS_OF_THE_MACHINE = (ImportError, MemoryError, OSError)


def write_sheets(folder: Path, sections: Sequence[Section]) -> None:
    """The sections' CSV files, and the other files that they write themselves."""
    for section in sections:
        for sheet in section.sheets:
            if sheet.name:
                write_csv(folder / f"{sheet.name}.csv", sheet.columns)
        if section.write:
            section.write(folder)


def write_page(
    folder: Path,
    title: str,
    sections: Sequence[Section],
    notes: Sequence[str],
    run: Run | None = None,
) -> None:
    """The PNG files and report.html, or a warning if their packages are not installed."""
    try:
        files = render(title, sections, notes, run)
    except ModuleNotFoundError as error:
        return warn(f"no figures or report were written: {error}")
    for name, content in files.items():
        (folder / name).write_bytes(content)


def render(
    title: str, sections: Sequence[Section], notes: Sequence[str], run: Run | None
) -> dict[str, bytes]:
    jinja2 = require("jinja2", "plots")
    pngs = {}
    with recording() as said:
        for picture in (picture for section in sections for picture in section.pictures):
            try:
                pngs[picture.name] = _png(picture)
            except _FAULTS_OF_THE_MACHINE:
                raise
            except Exception as error:  # one figure must not cost the whole run
                warn(f"{picture.name}.png could not be drawn: {error!r}")
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        **(_heading(*run) if run else {}),
        title=title,
        notes=[*notes, *said],
        version=__version__,
        sections=[
            part
            for part in sections
            if part.text or part.pictures or any(sheet.title for sheet in part.sheets)
        ],
        cells=_cells,
        pngs={name: base64.b64encode(png).decode() for name, png in pngs.items()},
    )
    files = {f"{name}.png": png for name, png in pngs.items()}
    return files | {"report.html": page.encode(errors="replace")}


def _heading(result: HidalgoResult, regions: Columns) -> dict[str, object]:
    return {
        "result": result,
        "regions": [Sheet(None, None, table, n_shown=result.K) for table in _narrow(regions)],
        # What follows the title and the table in the result's own summary.
        "findings": replace(result, notes=()).summary().splitlines()[2 + result.K :],
    }


def _narrow(columns: Columns) -> Iterator[Columns]:
    """A table in parts that fit the page. Each repeats the first column."""
    key, *names = columns
    starts = range(_OWN_COLUMNS, len(names), _MOST_COLUMNS) if len(names) > _MOST_COLUMNS else ()
    for start, stop in pairwise([0, *starts, len(names)]):
        yield {name: columns[name] for name in (key, *names[start:stop])}


def _png(picture: Picture) -> bytes:
    # A bare Figure needs no display, and leaves the state of pyplot alone.
    figure = require("matplotlib.figure", "plots").Figure(
        (11 if picture.wide else 5.5, picture.height or 3.6), _DPI, layout="constrained"
    )
    picture.draw(ax=(ax := figure.add_subplot()))
    if picture.wide and not picture.height and ax.get_aspect() != "auto":
        figure.set_figheight(min(11, 9.6 * ax.get_data_ratio() * ax.get_aspect() + 0.1))
        figure.set_layout_engine("compressed")  # or a legend beside it would be cut off
    png = io.BytesIO()
    canvas = require("matplotlib.backends.backend_agg", "plots").FigureCanvasAgg(figure)
    canvas.print_png(png, pil_kwargs={"compress_level": 3})  # savefig would draw it twice
    return png.getvalue()


def _cells(sheet: Sheet) -> list[tuple[str, ...]]:
    shown = (np.asarray(values)[: sheet.n_shown].tolist() for values in sheet.columns.values())
    return list(zip(*(map(_cell, values) for values in shown), strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "–" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
