"""`predict`: label new rows by the regions of an earlier analysis."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid._layout import Block, Table, as_html, as_text
from gpuid._messages import progress_bar
from gpuid._storage import PathLike
from gpuid._validation import lengths_of, row_pieces
from gpuid.backend import Array, Device, backend_of, on_gpu_of_input, to_host
from gpuid.io import Features
from gpuid.io.recipes import matched, needs_reading, read_alike
from gpuid.io.tables.columns import unique_names
from gpuid.neighbors.distinct import query_among
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.opening import open_source
from gpuid.neighbors.options import Data, SearchOptions
from gpuid.segmentation.result import most_probable
from gpuid.workflows.analysis import Analysis
from gpuid.workflows.csv_files import write_csv
from gpuid.workflows.folder import replacing
from gpuid.workflows.pipeline import as_features
from gpuid.workflows.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd

OUTPUTS = ("predictions.csv", "predictions.json")
_ROWS_AT_ONCE = 2**20  # so that the neighbour lists stay small


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What `predict` returns, for M rows. The arrays are CuPy arrays when the rows were on a GPU.

    Attributes
    ----------
    labels : (M,)
        Each row's most probable region, or -1 if it lies outside the fitted data.
    probabilities : (M, K)
        Each row's probabilities, which are all 0 if it lies outside.
    distances : (M,)
        The distance to the nearest fitted row, which is 0 for a copy of one.
    features : Features
        The new data, whose ``rows`` say what each row is.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> gpuid.predict(gpuid.analyze(X), X[:2] + 100).outside.tolist()
    [True, True]
    """

    labels: Array
    probabilities: Array
    distances: Array
    features: Features

    @property
    def outside(self) -> Array:
        """(M,) whether each row lies far outside the fitted data."""
        return self.labels < 0

    def to_dict(self) -> dict[str, Any]:
        """The counts, ready for JSON. They are no shares, since the new run may be biased."""
        counts = np.bincount(to_host(self.labels) + 1, minlength=self.probabilities.shape[1] + 1)
        n_outside, *sizes = counts.tolist()
        notes = list(self.features.notes)
        return {"n_rows": len(self.labels), "sizes": sizes, "n_outside": n_outside, "notes": notes}

    def summary(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())

    def _blocks(self) -> list[Block]:
        facts = self.to_dict()
        n_rows, n_outside, sizes = facts["n_rows"], facts["n_outside"], facts["sizes"]
        headline = f"{n_rows - n_outside:,} of {n_rows:,} new rows lie in the fitted regions."
        if n_outside:
            headline += " The others lie far outside the fitted data, and have the region -1."
        columns = {"region": list(map(str, range(len(sizes)))), "rows": [f"{n:,}" for n in sizes]}
        return [[headline], Table(columns, tuple(columns))]

    def __repr__(self) -> str:
        return self.summary()

    def to_pandas(self) -> "pd.DataFrame":
        """One row per new row: what it is, its region and how probable that is."""
        return require("pandas", "tables").DataFrame(self._columns(self.features.rows))

    @shared_parameters
    def write(self, folder: PathLike, *, overwrite: bool = False) -> list[Path]:
        """Write predictions.csv and predictions.json.

        Parameters
        ----------
        folder : path
            Where to write.

        Returns
        -------
        list of Path
            The files that were written.
        """
        folder, (table, facts) = Path(folder).expanduser(), OUTPUTS
        with replacing(folder, OUTPUTS, overwrite) as staging:
            write_csv(staging / table, self._columns({**self.features.rows, **self.features.typed}))
            (staging / facts).write_text(json.dumps(self.to_dict(), indent=1))
        return [folder / name for name in OUTPUTS]

    def _columns(self, rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        found = {
            "region": to_host(self.labels),
            "probability": to_host(self.probabilities).max(axis=1).astype(np.float64).round(4),
            "outside": to_host(self.outside),
            "distance": to_host(self.distances).astype(np.float32),
        }
        names = unique_names([*found, *rows])[len(found) :]
        return dict(zip(names, rows.values(), strict=True)) | found


@shared_parameters
@on_gpu_of_input
def predict(
    results: PathLike | Analysis,
    data: Features | Data,
    *,
    top: PathLike | Sequence[PathLike] | None = None,
    stride: int | None = None,
    timestep: float | None = None,
    drop_missing: bool | None = None,
    key: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    device: Device = "auto",
    progress: bool | None = None,
) -> Prediction:
    """Label new rows by an earlier analysis, with its features, its scaling and its metric.

    Parameters
    ----------
    results : path or Analysis
        A folder of results, or what `analyze` returned.
    data : path, list, Features or array
        Files, trajectories or AnnData, which are read as the fitted ones were. Or rows that have
        been read: `Features` or a data frame, whose columns go by name, or an array of the
        features before any ``standardize``.
    top, stride, timestep, drop_missing, key, decimal, encoding
        As in the readers, for the new files. The topology and the last three are by default
        those of the fit.

    Returns
    -------
    Prediction
        The ``labels`` and ``probabilities`` of the new rows.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.CASES["apart_90_10"]()
    >>> found = gpuid.predict(gpuid.analyze(X[:3000], K=2), X[3000:])
    >>> bool((found.labels == truth[3000:]).mean() > 0.95)
    True
    """
    if isinstance(results, Analysis):
        fitted = Predictor.of(results.features, results.result, results.neighbors)
    elif isinstance(results, str | os.PathLike):
        fitted = Predictor.load(Path(results).expanduser())
    else:
        raise TypeError(
            "results must be a folder of results, or what analyze returns, "
            f"got {type(results).__name__}"
        )
    given = {"top": top, "stride": stride, "timestep": timestep}
    given |= {"drop_missing": drop_missing, "key": key, "decimal": decimal, "encoding": encoding}
    given = {name: value for name, value in given.items() if value is not None}
    if needs_reading(data):
        data = read_alike(fitted.recipe, fitted.columns, data, given)
    elif given:
        raise ValueError(f"{next(iter(given))}= is for files, and these rows have been read")
    features = data if isinstance(data, Features) else as_features(_features_only(data, fitted))
    _check_periods(fitted, features)
    X = matched(fitted.recipe, fitted.columns, features)
    probabilities, distances = _label(fitted, X, device, progress)
    return Prediction(most_probable(probabilities), probabilities, distances, features)


def _features_only(data: Any, fitted: Predictor) -> Data:
    """A data frame's other columns may hold anything."""
    if lengths_of(data):
        return [_features_only(part, fitted) for part in data]
    own = {str(label): label for label in getattr(data, "columns", ())}
    if fitted.recipe.width or own.keys().isdisjoint(fitted.columns):
        return data
    return data[[own[name] for name in fitted.columns if name in own]]


def _check_periods(fitted: Predictor, features: Features) -> None:
    """Degrees in the place of radians would wrap round, and so never lie outside."""
    periods = Metric.resolve(
        "euclidean", fitted.result.settings["period"], len(fitted.columns)
    ).periods
    for name, period in zip(fitted.columns, () if periods is None else periods, strict=False):
        if period < np.inf and not np.isclose(
            own := features.periods.get(name, period), period, 1e-3
        ):
            raise ValueError(
                f"{name!r} has the period {own:g}, but had {period:g} in the fit: convert its unit"
            )


def _label(
    fitted: Predictor, X: Array, device: Device, progress: bool | None
) -> tuple[Array, Array]:
    """Each row's probabilities, and its distance from the nearest fitted row."""
    result, output = fitted.result, backend_of(X)
    search = SearchOptions(result.settings["metric"], result.settings["period"], device=device)
    source = open_source(fitted.X, search, stay=True)
    rows, probabilities, nearest = source.home.asarray(fitted.rows), [], []
    with progress_bar("labelling", len(X), " rows", progress) as count:
        for piece in row_pieces(len(X), 1, _ROWS_AT_ONCE):
            indices, distances = query_among(source, None, X[piece], result.n_neighbors)
            probabilities.append(output.asarray(result.predict_proba(rows[indices], distances)))
            nearest.append(output.asarray(distances[:, 0].copy()))
            count(len(indices))
    return output.xp.concatenate(probabilities), output.xp.concatenate(nearest)
