"""Make the features of new rows as those of earlier rows were made."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gpuid._validation import as_matrix
from gpuid.backend import Array, backend_of
from gpuid.io.features import Features, Recipe, as_list, listing
from gpuid.io.tables import read_anndata, read_table
from gpuid.io.trajectories import read_trajectories
from gpuid.io.trajectories.formats import needs_topology, topology_file
from gpuid.io.trajectories.templates import Template

# By reader, the keywords that say how to open new files, and leave the features as they are.
_OPENING = {
    "tables": ("stride", "drop_missing", "key", "decimal", "encoding"),
    "trajectories": ("top", "stride", "timestep"),
    "AnnData": (),
}
# The keywords that change the values of features, but not their names.
_HIDDEN = ("contact_cutoff", "obsm", "layer", "standardize")


def needs_reading(data: Any) -> bool:
    """Whether this is files, trajectories or AnnData, and no rows of numbers."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    is_object = any(hasattr(first, name) for name in ("obsm", "topology", "universe"))
    return isinstance(first, str | os.PathLike) or (is_object and not hasattr(first, "to_numpy"))


def read_alike(
    recipe: Recipe, columns: Sequence[str], data: Any, opening: Mapping[str, Any]
) -> Features:
    """Read new data with the reader and the options of a recipe. It is not yet scaled."""
    for name in opening.keys() - _OPENING[recipe.reader]:
        flag = name.replace("_", "-")
        raise ValueError(f"--{flag} does not apply, because the fit was made on {recipe.reader}")
    options, sources = {**recipe.options, **opening}, as_list(data)
    try:
        if recipe.reader == "trajectories":
            if "top" not in options and recipe.topology and any(map(needs_topology, sources)):
                options["top"] = _unchanged(*recipe.topology)
            fitted = [Template(**recipe.molecule)] if recipe.molecule else []
            return read_trajectories([*fitted, *sources], **options)
        if recipe.reader == "AnnData":
            return read_anndata(sources, columns=columns, **options)
        if not all(isinstance(source, Path) for source in sources):
            raise ValueError("give the names of files, or an array of the features")
        if options.get("transpose"):
            return read_table(sources, **options)
        return read_table(sources, columns=columns, sort_series=False, **options)
    except ValueError as error:
        raise ValueError(
            f"the new data cannot be read like the fitted {recipe.reader}: {error}"
        ) from error


def _unchanged(name: str, digest: str) -> Path:
    path = Path(name)
    if not path.is_file() or topology_file(path) != (name, digest):
        raise ValueError(f"the fit's topology, {path}, is gone or has changed: give one (--top)")
    return path


def matched(recipe: Recipe, columns: Sequence[str], new: Features) -> Array:
    """The fitted columns of new features, in their order and on their scale."""
    own = new.recipe
    if own.reader == recipe.reader and own.options:  # and so they were read, and no bare array
        for name in _HIDDEN:
            if (now := own.options.get(name)) != (then := recipe.options.get(name)):
                raise ValueError(
                    f"the new data was read with {name}={now!r}, and the fitted with {then!r}"
                )
    X = as_matrix(new.X, "the new data")
    backend = backend_of(X)
    if own.scale is not None:
        X = X * backend.asarray(own.scale)
    if (places := _places(recipe, columns, new)) != list(range(X.shape[1])):
        X = X[:, backend.asarray(places)]
    return X if recipe.scale is None else X / backend.asarray(recipe.scale)


def _places(recipe: Recipe, columns: Sequence[str], new: Features) -> list[int]:
    """Columns go by name. Those of a bare array go by position, so their number must fit."""
    width, place = new.recipe.width, {name: j for j, name in enumerate(new.columns)}
    missing = [name for name in columns if name not in place]
    if width == len(new.columns) == len(columns) and (missing or width != recipe.width):
        return list(range(width))
    if width is not None and width != recipe.width:
        expected = recipe.width or len(columns)
        raise ValueError(f"the new data has {width:,} columns, and the fitted data {expected:,}")
    if missing:
        cure = ", which had no names: give a bare array" if recipe.width else ""
        if recipe.molecule:
            cure = ": give it as trajectories, and fit only on atoms that it has (--select)"
        raise ValueError(
            f"the new data lacks the columns {listing(missing)} of the fitted data{cure}"
        )
    return [place[name] for name in columns]
