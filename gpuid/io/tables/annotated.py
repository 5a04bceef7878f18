"""Features from AnnData, as an object or as an .h5ad file."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gpuid._extras import require
from gpuid._validation import as_array, check_shape, row_pieces
from gpuid.backend import CPU, memory, to_host
from gpuid.io.features import Features, Recipe, as_list, listing
from gpuid.io.tables.columns import Columns, choose, n_unnamed, spread, unique_names

if TYPE_CHECKING:
    from anndata import AnnData
    from h5py import Dataset
    from pandas import DataFrame, Series
    from scipy.sparse import spmatrix

    Stored: TypeAlias = spmatrix | DataFrame | Dataset  # or an array

_ADVICE = "choose an embedding (--obsm), or fewer columns (--columns)."


@dataclass(frozen=True, repr=False)
class CellFeatures(Features):
    """`Features` of AnnData. ``rows`` holds ``obs_name`` and every column of ``obs``.

    Attributes
    ----------
    source : AnnData or path
        The object, or the path of its file.
    representation : str
        What ``X`` was taken from, such as "obsm/X_pca".

    Examples
    --------
    >>> gpuid.io.read_anndata("cells.h5ad", obsm="X_pca").representation
    'obsm/X_pca'
    """

    source: "AnnData | Path"
    representation: str


def is_anndata(data: object) -> bool:
    return hasattr(data, "obsm") and hasattr(data, "obs")


def read_anndata(
    source: "AnnData | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]",
    *,
    obsm: str | None = None,
    layer: str | None = None,
    columns: Columns | None = None,
    drop: Columns = (),
    standardize: bool = False,
) -> CellFeatures:
    """Read one matrix of AnnData, with one row per cell. A file's X is loaded only if chosen.

    Parameters
    ----------
    source : AnnData or path
        An AnnData object, or an .h5ad file.
    obsm, layer : str, optional
        An embedding such as ``"X_pca"``, or a layer, in place of ``X``.
    columns, drop : str or sequence, optional
        As in `read_table`. An embedding's columns have positions, so ``"0:30"`` is the first 30.
    standardize : bool
        Scale each feature to variance 1.

    Returns
    -------
    CellFeatures
        The matrix, with the columns of ``obs`` in its ``rows``.

    Examples
    --------
    >>> gpuid.io.read_anndata("cells.h5ad", obsm="X_pca", columns="0:4").X.shape
    (600, 4)
    """
    if obsm is not None and layer is not None:
        raise ValueError("choose an embedding (--obsm) or a layer (--layer), not both")
    data, *more = as_list(source)
    if more:
        raise ValueError("AnnData is read one file at a time: join them with anndata.concat")
    group, key = ("obsm", obsm) if obsm is not None else ("layers", layer)
    representation = "X" if key is None else f"{group}/{key}"
    with _opened(data) as adata:
        # In newer versions of AnnData, X is also the layer None.
        choices = {part: [*filter(None, getattr(adata, part))] for part in ("obsm", "layers")}
        offer = (
            f"embeddings (--obsm): {listing(choices['obsm']) or 'none'}; "
            f"layers (--layer): {listing(choices['layers']) or 'none'}"
        )
        matrix, obs = None, adata.obs
        with suppress(KeyError):  # which a file without X gives too
            matrix = adata.X if key is None else getattr(adata, group)[key]
        if matrix is None or matrix.shape is None:
            raise ValueError(f"the data has no {representation}. It has {offer}")
        check_shape(matrix.shape, representation)
        labels = getattr(matrix, "columns", range(matrix.shape[1])) if obsm else adata.var_names
        names = unique_names(map(str, labels))
        dropped = set(choose(names, drop))
        chosen = names if columns is None else choose(names, columns)
        chosen = [name for name in chosen if name not in dropped]
        place = {name: j for j, name in enumerate(names)}
        X = _dense(matrix, [place[name] for name in chosen], representation)
    notes = [f"Read {len(X):,} rows of {len(chosen):,} features from {representation}."]
    if key is None and any(choices.values()):
        notes.append(f"The data also has {offer}.")
    scale = spread(X).astype(np.result_type(np.float32, X.dtype)) if standardize else None
    if scale is not None:
        X = X / scale
        notes.append("Each feature is scaled to variance 1.")
    rows = {"obs_name": obs.index.to_numpy(object)}
    rows |= {str(name): _values(column) for name, column in obs.items()}
    recipe = Recipe("AnnData", {"obsm": obsm, "layer": layer}, scale, n_unnamed(names, chosen))
    return CellFeatures(
        X, tuple(chosen), rows, {}, tuple(notes), data, representation, recipe=recipe
    )


@contextmanager
def _opened(data: "AnnData | Path") -> "Iterator[AnnData]":
    """An object as it is, or a file with its X left on the disk."""
    if not isinstance(data, Path):
        if not is_anndata(data):
            raise TypeError(f"expected AnnData or an .h5ad file, got {type(data).__name__}")
        yield data
        return
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the file's age, or of names that repeat
            adata = require("anndata", "anndata").read_h5ad(data, backed="r")
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{data}: it is no readable .h5ad file ({error})") from error
    with closing(adata.file):
        yield adata


def _dense(matrix: "Stored", places: list[int], name: str) -> np.ndarray:
    """Some columns of a matrix, as an array."""
    if hasattr(matrix, "iloc"):
        return as_array(matrix.iloc[:, places], name)
    n_rows, n_columns = matrix.shape
    if isinstance(matrix, np.ndarray) and places == list(range(n_columns)):
        return matrix
    n_bytes = n_rows * len(places) * matrix.dtype.itemsize
    is_in_file = hasattr(matrix, "to_memory")  # and sparse
    if is_in_file:
        n_bytes += matrix.group["data"].nbytes + matrix.group["indices"].nbytes
    memory.require(CPU, n_bytes, f"{name} as a dense matrix", _ADVICE)
    matrix = matrix.to_memory() if is_in_file else matrix
    if hasattr(matrix, "toarray"):
        chosen = matrix if places == list(range(n_columns)) else matrix[:, places]
        return to_host(chosen.toarray(order="C"))
    X = np.empty((n_rows, len(places)), matrix.dtype)
    for rows in row_pieces(n_rows, n_columns):
        X[rows] = to_host(matrix[rows][:, places])
    return X


def _values(column: "Series") -> np.ndarray:
    """Numbers with NaN for a gap, and categories as text, which they stay in a comparison."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    return np.where(column.isna(), "", column.astype(str).to_numpy(object))
