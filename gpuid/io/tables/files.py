"""Open a file of any format as a table."""

import codecs
import csv
import gzip
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from gpuid.backend import CPU, memory
from gpuid.io.features import suffix_of
from gpuid.io.tables import binary
from gpuid.io.tables.columns import find_roles
from gpuid.io.tables.restarts import latest_copies
from gpuid.io.tables.series import Marks, series_lengths, time_column
from gpuid.io.tables.table import Table

_SIGNS_OF_DAMAGE = (ValueError, OSError, EOFError, LookupError, BadZipFile, zlib.error)
_NOT_READ = {
    (".xls", ".xlsx", ".ods"): "workbooks are not read: save the sheet as CSV",
    (".h5ad",): "it holds AnnData, which gpuid.io.read_anndata reads",
    (".pt", ".pth", ".safetensors", ".pkl", ".pickle"): (
        "tensors and pickles are not read: load it in Python, and pass the array to gpuid.analyze "
        "or save it with numpy.save"
    ),
    (".extxyz",): (
        "it holds the positions of atoms: rename it to .xyz and give a topology (--top), or save "
        "one row of descriptors for each structure as .npy"
    ),
}


@np.errstate(invalid="ignore", over="ignore")  # cells that are not finite are named later
def load_table(
    path: Path, key: str | None = None, decimal: str | None = None, encoding: str = "utf-8-sig"
) -> Table:
    """All the columns of one file. Any extension that is not known to be binary is text."""
    suffix = suffix_of(path)
    try:
        if suffix in (".npy", ".npz"):
            return binary.read_numpy(path, key)
        if suffix in (".h5", ".hdf5", ".hdf", ".he5"):
            return binary.read_hdf5(path, key)
        if suffix in (".parquet", ".pq"):
            return binary.read_parquet(path, key)
        for suffixes, advice in _NOT_READ.items():
            if suffix in suffixes:
                raise ValueError(advice)
        return without_repeats([_read_text(path, decimal, encoding)])[0]
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path}: it is not {error.encoding} text: "
            "save it as UTF-8, or give its encoding (--encoding)"
        ) from error
    except csv.Error as error:
        raise ValueError(f"{path}: a quotation mark is never closed ({error})") from error
    except _SIGNS_OF_DAMAGE as error:
        hint = ". If it holds the positions of atoms, give a topology (--top)" * (suffix == ".xyz")
        raise ValueError(f"{path}: {error}{hint}") from error


def _read_text(path: Path, decimal: str | None, encoding: str) -> Table:
    import pyarrow  # only now, since arrays are read without it

    from gpuid.io.tables import simulations
    from gpuid.io.tables.text import first_lines, read_text

    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    memory.require(CPU, 2 * path.stat().st_size, f"reading {path}", "save it as .npy.")
    is_packed = path.suffix.lower() == ".gz"

    def lines() -> Iterator[str]:
        with (gzip.open if is_packed else open)(path, "rt", encoding=encoding) as file:
            yield from file

    is_pipe = not path.is_file()
    source = list(lines()).__iter__ if is_pipe else lines
    head = first_lines(source())
    if any(map(simulations.FIELDS.match, head)):
        return simulations.read_plumed(list(source()), decimal)
    if suffix_of(path) == ".xvg" or any(map(simulations.is_grace_command, head)):
        return simulations.read_xvg(list(source()), decimal)
    if is_pipe or codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        return read_text(source, decimal)
    return read_text(
        source, decimal, partial(pyarrow.input_stream, path, "gzip" if is_packed else None)
    )


@np.errstate(invalid="ignore")
def without_repeats(tables: Sequence[Table]) -> list[Table]:
    """A simulation's files without the frames that a restart has written again."""
    first = tables[0]
    if not all(table.holds_frames for table in tables):
        return list(tables)
    time = time_column(first, roles := find_roles(first))
    if time is None or series_lengths(first, Marks(time, None)) is None:
        return list(tables)

    def joined(name: str) -> np.ndarray:
        return np.concatenate([table.values(name) for table in tables])

    starts = np.cumsum([len(table) for table in tables[:-1]], dtype=int).tolist()
    measured = [name for name, role in roles.items() if role is None]
    measured = [name for name in measured if all(name in table.typed for table in tables)][:50]
    kept = np.split(latest_copies(joined(time), list(map(joined, measured)), starts), starts)
    for table, own in zip(tables, kept, strict=True):
        if n_repeated := (~own).sum():
            table.notes.append(
                f"A restart writes {n_repeated:,} of the frames again, and the later copies count."
            )
    return [table.only(own) for table, own in zip(tables, kept, strict=True)]
