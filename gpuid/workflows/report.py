"""The figures, and one HTML page that holds them and needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

import numpy as np

from gpuid import __version__
from gpuid._extras import require
from gpuid._layout import as_html
from gpuid._messages import recording, warn
from gpuid.segmentation.summary import Account
from gpuid.workflows.csv_files import write_csv
from gpuid.workflows.sections import Picture, Section, Sheet

_DPI = 110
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
    account: Account | None = None,
    settings: Mapping[str, object] | None = None,
) -> None:
    """The PNG files and report.html, or a warning if their packages are not installed."""
    try:
        files = render(title, sections, account, settings or {})
    except ModuleNotFoundError as error:
        return warn(f"no figures or report were written: {error}")
    for name, content in files.items():
        (folder / name).write_bytes(content)


def render(
    title: str, sections: Sequence[Section], account: Account | None, settings: Mapping[str, object]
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
        title=title,
        account=account,
        warnings=[*(account.warnings if account else ()), *said],
        settings=settings,
        version=__version__,
        sections=[
            part
            for part in sections
            if part.text
            or part.detail
            or part.pictures
            or any(sheet.title for sheet in part.sheets)
        ],
        cells=_cells,
        as_html=as_html,
        pngs={name: base64.b64encode(png).decode() for name, png in pngs.items()},
    )
    files = {f"{name}.png": png for name, png in pngs.items()}
    return files | {"report.html": page.encode(errors="replace")}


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
