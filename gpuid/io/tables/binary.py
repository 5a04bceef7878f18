"""Read .npy, .npz, HDF5 and Parquet files."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import ZipFile

import numpy as np

from gpuid._extras import require
from gpuid.backend import CPU, memory
from gpuid.io.features import listing
from gpuid.io.tables.columns import unique_names
from gpuid.io.tables.table import Table

if TYPE_CHECKING:
    from pyarrow import ChunkedArray

BESIDE = "another array"  # the role of a vector that is stored beside the matrix


class _Stored(NamedTuple):
    """An array in an archive, before it is loaded."""

    shape: tuple[int, ...]
    dtype: np.dtype


def read_numpy(path: Path, key: str | None) -> Table:
    """A .npy file is memory-mapped."""
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it is not a NumPy file")
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return array_table(stored)
    with stored:
        if key is None and {"format", "shape", "data"} <= set(stored):
            from scipy.sparse import load_npz

            matrix = load_npz(path)
            n_bytes = matrix.shape[0] * matrix.shape[1] * matrix.dtype.itemsize
            memory.require(CPU, n_bytes, "its dense form", "keep fewer columns.")
            return array_table(matrix.toarray(order="C"))
        arrays = {name: _npy_header(stored.zip, f"{name}.npy") for name in stored}
        return _one_of(arrays, stored.__getitem__, key)


def _npy_header(archive: ZipFile, name: str) -> _Stored:
    npy = np.lib.format
    with archive.open(name) as file:
        is_first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            file
        )
    return _Stored(shape, dtype)


def read_hdf5(path: Path, key: str | None) -> Table:
    h5py = require("h5py", "tables")
    with h5py.File(path, "r") as file:
        names: list[str] = [key.lstrip("/")] if key and key in file else []
        file.visit_links(names.append)
        items = {name: file.get(name) for name in names}
        for name, item in items.items():
            if item is None and key in (None, name, f"/{name}"):
                raise ValueError(f"its link {name!r} is broken: restore the file or the array")
            if item is not None and "pandas_type" in item.attrs:
                raise ValueError("pandas stores its frames in blocks: save this with to_parquet")
        # A second name for an array is no second array.
        datasets = {
            item: name for name, item in reversed(items.items()) if isinstance(item, h5py.Dataset)
        }
        arrays = {
            name: _Stored(item.shape or (), item.dtype) for item, name in reversed(datasets.items())
        }

        def load(name: str) -> np.ndarray:
            item = items[name]
            return (item.asstr() if h5py.check_string_dtype(item.dtype) else item)[()]

        return _one_of(arrays, load, key and key.lstrip("/"))


def read_parquet(path: Path, key: str | None) -> Table:
    """A column of equally long lists of numbers is the matrix, with the other columns beside it."""
    import pyarrow
    import pyarrow.parquet

    stored = pyarrow.parquet.read_table(path)
    index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    columns = dict(zip(unique_names(stored.column_names), stored.columns, strict=True))
    embeddings = [name for name, column in columns.items() if _holds_vectors(column)]
    if embeddings and key not in embeddings and (key is not None or len(embeddings) > 1):
        raise ValueError(f"choose one of its columns of lists (--key): {listing(embeddings)}")
    table = _vectors(columns[key or embeddings[0]]) if embeddings else Table({})
    others = [name for name in columns if name not in embeddings]
    names = unique_names([*table.columns, *others])[len(table.columns) :]
    table.roles |= dict.fromkeys(names if embeddings else (), BESIDE)
    for name, column in zip(names, map(columns.__getitem__, others), strict=True):
        if pyarrow.types.is_decimal(column.type):
            column = column.cast(pyarrow.float64())
        if pyarrow.types.is_integer(column.type) and column.null_count:  # NumPy makes them floats
            table.typed[name] = column.cast(pyarrow.string()).fill_null("")
        if pyarrow.types.is_nested(column.type):
            table.roles[name] = "nested"
        values = column.to_numpy()
        is_label = name in index or pyarrow.types.is_dictionary(column.type)
        table.columns[name] = values.astype(object) if is_label else values
    return table


def _holds_vectors(column: "ChunkedArray") -> bool:
    from pyarrow import compute, types

    kind = column.type
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return False
    lengths = compute.list_value_length(column).drop_null().unique().to_pylist()
    are_numbers = types.is_floating(kind.value_type) or types.is_integer(kind.value_type)
    return are_numbers and len(lengths) == 1 and lengths[0] > 0


def _vectors(column: "ChunkedArray") -> Table:
    from pyarrow import compute

    is_there = column.is_valid().to_numpy()
    known = compute.list_flatten(column).to_numpy().reshape(is_there.sum(), -1)
    if is_there.all():
        return array_table(known)
    matrix = np.full((len(column), known.shape[1]), np.nan, np.result_type(known, np.float32))
    matrix[is_there] = known
    return replace(array_table(matrix), matrix=None)  # so that its cells are checked


def array_table(array: np.ndarray) -> Table:
    """A matrix, whose columns are all features, or a one-dimensional array with named fields."""
    if array.dtype.names and array.ndim == 1:
        return Table({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        cure = "X.reshape(-1, 1)"
        if array.ndim > 2:
            cure = (
                f"X.reshape(len(X), -1) for {len(array):,} points, or X.reshape(-1, X.shape[-1]) "
                f"for points of {array.shape[-1]:,} features"
            )
        raise ValueError(
            f"expected a 2-D array with one row per point, got {array.ndim}-D shape {array.shape}: "
            f"save {cure}"
        )
    columns = {str(j): array[:, j] for j in range(array.shape[1])}
    return Table(columns, matrix=array, roles=dict.fromkeys(columns))


def _one_of(
    arrays: Mapping[str, _Stored], load: Callable[[str], np.ndarray], key: str | None
) -> Table:
    """The named array or the only matrix, with the vectors beside it, or a table of vectors."""
    vectors = [
        name for name, a in arrays.items() if a.shape[1:] in ((), (1,)) and not a.dtype.names
    ]
    if key is None:
        matrices = [name for name, a in arrays.items() if len(a.shape) == 2 or a.dtype.names]
        shapes = {array.shape for array in arrays.values()}
        if len(arrays) > 1 and not matrices and len(shapes) == 1 and len(min(shapes)) == 1:
            return Table({name: load(name) for name in arrays})
        choices = [name for name in matrices if name not in vectors] or matrices or list(arrays)
        key = choices[0] if len(choices) == 1 else None
    if key is None or key not in arrays:
        raise ValueError(f"choose one of its arrays (--key): {listing(list(arrays)) or 'none'}")
    shape, dtype = arrays[key]
    n_bytes = int(np.prod(shape)) * dtype.itemsize
    memory.require(CPU, n_bytes, repr(key), "save it as .npy, which is not loaded.")
    table = array_table(load(key))
    for name in vectors:
        is_pickled = arrays[name].dtype.hasobject and not arrays[name].dtype.metadata
        if (
            arrays[name].shape[:1] == shape[:1]
            and not is_pickled
            and name not in (key, *table.columns)
        ):
            table.columns[name], table.roles[name] = load(name).ravel(), BESIDE
    return table
