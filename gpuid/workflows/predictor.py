"""What a folder of results keeps so that new rows can be labelled: the fitted rows, as arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpuid._messages import note
from gpuid._storage.archive import Archive, read, write_archive
from gpuid._storage.checkpoint import fingerprint
from gpuid.backend import Array, backend_of, to_host
from gpuid.io import Features, VoxelFeatures
from gpuid.io.features import Recipe
from gpuid.loading import load
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.result import HidalgoResult

FILE = "predictor.npz"
MOST_BYTES = 2**30  # that are stored unasked


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A result, with the rows that were fitted and the way in which their features were made."""

    result: HidalgoResult
    X: Array  # (n, D), without repeated and thinned rows
    rows: np.ndarray  # (n,) the number of each among all rows
    columns: tuple[str, ...]
    recipe: Recipe

    @classmethod
    def of(
        cls, features: Features, result: HidalgoResult, neighbors: DistinctNeighbors
    ) -> "Predictor":
        if cause := _obstacle(result, isinstance(features, VoxelFeatures)):
            raise ValueError(cause)
        X, rows = features.X, to_host(neighbors.rows)
        X = X if len(rows) == len(X) else X[backend_of(X).asarray(rows)]
        return cls(result, X, rows, features.columns, features.recipe)

    @classmethod
    def load(cls, folder: Path) -> "Predictor":
        """Nothing in the files is executed."""
        if not (folder / "result.npz").is_file():
            raise FileNotFoundError(f"{folder} is no folder of results: it holds no result.npz")
        result = load(folder / "result.npz")
        if not isinstance(result, HidalgoResult):
            raise ValueError(f"{folder / 'result.npz'} holds a graph, and no regions")
        if not (folder / FILE).is_file():
            cause = "gpuid wrote it before version 0.3.0. Run the analysis again"
            if result.reach is not None:
                cause = "run the analysis again, with --predictor"
            raise ValueError(
                _obstacle(result, (folder / "voxels.csv").exists())
                or f"{folder} lacks {FILE}, which holds the fitted rows: {cause}"
            )
        with Archive(folder / FILE) as archive:
            if archive.kind != "predictor" or archive.content["of"] != _identity(result):
                raise ValueError(
                    f"{folder / FILE} belongs to another result: run the analysis again"
                )
            own = read(archive.content)
        return cls(result, own["X"], own["rows"], own["columns"], Recipe(**own["recipe"]))

    def save(self, folder: Path) -> None:
        content = {"X": self.X, "rows": self.rows, "columns": self.columns}
        content |= {"recipe": self.recipe._asdict(), "of": _identity(self.result)}
        with (folder / FILE).open("wb") as file:
            write_archive(file, "predictor", content)


def write_predictor(
    folder: Path,
    features: Features,
    result: HidalgoResult,
    neighbors: DistinctNeighbors,
    wanted: bool | None,
) -> None:
    """None stores the rows unless they are too many."""
    if wanted is False or _obstacle(result, isinstance(features, VoxelFeatures)):
        return
    n_bytes = len(neighbors.rows) * features.X.shape[1] * features.X.dtype.itemsize
    if wanted or n_bytes <= MOST_BYTES:
        return Predictor.of(features, result, neighbors).save(folder)
    note(
        f"The fitted rows would take {n_bytes / 2**30:,.1f} GiB, so the folder does not hold "
        "them, and cannot label new data (see --predictor)."
    )


def _obstacle(result: HidalgoResult, are_voxels: bool) -> str | None:
    if are_voxels:
        return "the regions of a scan cannot label another, whose columns are other moments in time"
    if result.settings["metric"].startswith("precomputed"):
        return (
            "the fit was made on distances, so it has no features for new rows: "
            "give their distances to `Hidalgo.predict`"
        )
    return None


def _identity(result: HidalgoResult) -> str:
    return fingerprint((result.labels, result.d))
