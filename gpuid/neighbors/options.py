"""The options of a search, which every estimator takes as keywords and passes on as one value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from numpy.typing import ArrayLike

from gpuid import backend
from gpuid._storage.checkpoint import Checkpoint, PathLike, fingerprint
from gpuid._validation import lengths_of
from gpuid.backend import Device

if TYPE_CHECKING:
    from dask.distributed import Client

# Rows of numbers in any of the forms that `knn` lists, most of which share no base class.
Data: TypeAlias = object
MetricName: TypeAlias = Literal[
    "euclidean", "periodic", "cosine", "correlation", "precomputed", "precomputed_squared"
]
PRECOMPUTED = ("precomputed", "precomputed_squared")
Period: TypeAlias = ArrayLike | Sequence[float | None] | None
Width: TypeAlias = int | Literal["auto"] | None
EngineName: TypeAlias = Literal["auto", "builtin", "faiss", "approximate"]
Cluster: TypeAlias = "Client | None"


@dataclass(frozen=True, eq=False)
class SearchOptions:
    """The keywords of `knn`."""

    metric: MetricName | None = None
    period: Period = None
    exclude_window: Width = None
    trajectory_lengths: ArrayLike | None = None
    positions: ArrayLike | None = None
    engine: EngineName = "auto"
    device: Device = "auto"
    client: Cluster = None
    progress: bool | None = None
    checkpoint: PathLike | None = None
    representatives: ArrayLike | None = None

    @property
    def metric_name(self) -> MetricName:
        """The metric of a new search. A graph brings its own, unless ``metric`` is set."""
        return "euclidean" if self.metric is None else self.metric

    def lengths(self, X: Data) -> ArrayLike | None:
        """The rows of each trajectory: as given, or those of a list of arrays."""
        if self.trajectory_lengths is None and self.positions is None:
            return None if self.metric in PRECOMPUTED else lengths_of(X)
        return self.trajectory_lengths

    def open_checkpoint(self, X: Data, **job: object) -> Checkpoint:
        """The checkpoint of a job, known by its data and by all that decides its result."""
        if self.checkpoint is None:
            return Checkpoint.open(None, X, {})
        places = {"trajectory_lengths": self.lengths(X), "positions": self.positions}
        places["representatives"] = self.representatives
        identity = {
            "metric": self.metric_name,
            "period": self.period,
            "exclude_window": self.exclude_window,
            **{name: value is not None and fingerprint(value) for name, value in places.items()},
            "approximate": self.engine == "approximate",
            "device": backend.default_backend().name if self.device == "auto" else self.device,
        }
        return Checkpoint.open(self.checkpoint, X, identity | job)
