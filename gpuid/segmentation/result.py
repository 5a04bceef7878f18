"""The result of `gpuid.hidalgo`."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuid._extras import require
from gpuid._layout import as_html, as_text
from gpuid._storage import PathLike, save_object
from gpuid.backend import Array, backend_of, on_gpu_of_input, to_host
from gpuid.backend.reductions import count_labels
from gpuid.dimension.findings import some_members
from gpuid.dimension.ratios import shell_sums
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.models import model_from
from gpuid.segmentation.summary import describe

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class HidalgoResult:
    """Regions of different intrinsic dimension, as `hidalgo` returns them.

    The K regions are in order of rising dimension. A result that an earlier version saved has None
    for the fields that it lacked.

    Attributes
    ----------
    d, d_interval : (K,) and (K, 2)
        Each region's dimension at the distance between neighbours, noise included: the posterior
        mean and a 95% interval.
    d_plateau, d_plateau_interval : (K,) and (K, 2)
        Its dimension above the noise, or NaN where its radius curve has no plateau.
    p, p_interval : (K,) and (K, 2)
        Each region's share of the rows, with thinned ones counted and repeats left out. The
        interval allows for the autocorrelation of frames, and for what other ``decisions`` found.
        For a biased run `analyze` reweights both, and without weights it makes them NaN.
    sizes : (K,)
        How many rows have each label.
    labels, probabilities, local_d : (N,), (N, K) and (N,)
        Each row's most probable region, all its probabilities, and its expected dimension.
        They are CuPy arrays when the input was on a GPU.
    empty : (K,) bool
        Regions that hold next to no points. They come last, and have NaN for every dimension.
    indistinct : tuple of tuples
        Groups of regions that are the "same", or in which neither estimate shows a difference.
    trace : dict
        Draws of "d" and "p", each (chain, draw, K), and of "zeta" if it was sampled.
    rhat, ess : dict
        R-hat and the effective sample size of each entry of the trace.
    agreement : float
        The least overlap of two chains' label probabilities, from 0 to 1.
    acceptance : float
        The share of label updates that passed the published model's Metropolis test.
    converged : bool
        Whether independent decisions agree on the regions, and the chains on the labels, the
        dimensions and the shares.
    decisions : dict of columns, or None
        For each independent decision, the "K" regions that it found, and its "agreement" with the
        labels of the first, which is the one reported. None if no regions were chosen.
    k_evidence : dict or None
        With ``K="auto"``, the proposals: their number of labels "K" and their "score". The one
        that was kept has the "n_regions" that merging left of it, and the others have 0.
    radius_curves : dict
        Each region's dimension "d", and its standard "error", against "radius". All are (K, 12),
        with NaN where nothing can be read.
    pairs : dict of columns
        For each two regions that are not empty, a "verdict" and its "reason", with the other
        columns of `DimensionComparison`.
    notes : tuple of str
        What the run decided, and its warnings, which begin with "Warning: ".
    label_d : (K,)
        The dimensions that weigh the labels. In the default model they come from 20 neighbours.
    reach : (K,)
        How far a new row may lie from a region's fitted rows before it counts as outside the data.
    n_repeats : int
        Rows that repeat another, and share its label.
    model : str
        The model's name.
    settings : dict
        Every setting, as it was resolved.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> result.sizes.tolist(), round(result.d[0])
    ([600, 400], 2)
    >>> result.pairs["verdict"].tolist()
    ['different']
    """

    model: str
    d: np.ndarray
    d_interval: np.ndarray
    p: np.ndarray
    p_interval: np.ndarray
    sizes: np.ndarray
    labels: Array
    probabilities: Array
    local_d: Array
    empty: np.ndarray
    indistinct: tuple[tuple[int, ...], ...]
    trace: dict[str, np.ndarray]
    rhat: dict[str, np.ndarray]
    ess: dict[str, np.ndarray]
    agreement: float
    acceptance: float
    converged: bool
    k_evidence: dict[str, np.ndarray] | None
    label_d: np.ndarray
    n_repeats: int
    settings: dict[str, Any]
    radius_curves: dict[str, np.ndarray] | None = None
    pairs: dict[str, np.ndarray] | None = None
    notes: tuple[str, ...] = ()
    d_plateau: np.ndarray | None = None
    d_plateau_interval: np.ndarray | None = None
    decisions: dict[str, np.ndarray] | None = None
    reach: np.ndarray | None = None

    @property
    def K(self) -> int:
        """The number of regions, empty ones included."""
        return len(self.d)

    @property
    def n_neighbors(self) -> int:
        """How many neighbours of each point the model reads."""
        return max(self.settings["q"], self.settings["shells"] + 1)

    @on_gpu_of_input
    def assigned(self, threshold: float = 0.8) -> Array:
        """The labels of the rows whose region is fairly certain.

        Parameters
        ----------
        threshold : float
            The least probability that a row's best region must have.

        Returns
        -------
        (N,) array of int
            Each row's region, or -1.
        """
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be a probability, from 0 to 1, got {threshold}")
        sure = self.probabilities.max(axis=1) >= threshold
        return backend_of(self.labels).xp.where(sure, self.labels, -1)

    @on_gpu_of_input
    def predict_proba(self, indices: Array, distances: Array) -> Array:
        """The label probabilities of new points, from their nearest fitted rows.

        `gpuid.predict` finds those rows for you.

        Parameters
        ----------
        indices, distances : (M, n_neighbors) arrays
            The nearest fitted rows of each new point, and its distances to them.

        Returns
        -------
        (M, K) array
            They are all 0 for a point that lies beyond the ``reach`` of its nearest row's region.
        """
        return label_probabilities(self, indices, distances)

    def summary(self, diagnostics: bool = False) -> str:
        """A table of the regions, the verdicts on them, and how far to trust them.

        Parameters
        ----------
        diagnostics : bool
            Also give the sampler's settings, R-hat and effective sample sizes.

        Returns
        -------
        str
            Text for a reader. Its wording may change, so programs should use `to_dict`.
        """
        return as_text(describe(self).blocks(diagnostics=diagnostics))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(describe(self).blocks())

    def save(self, path: PathLike) -> None:
        """Write everything to one .npz file, which `gpuid.load` reads."""
        save_object(self, "HidalgoResult", path)

    def to_dict(self) -> dict[str, Any]:
        """All but the per-row arrays and the trace, as values that JSON can hold."""
        large = ("labels", "probabilities", "local_d", "trace")
        small = {name: value for name, value in vars(self).items() if name not in large}
        text = json.dumps({"K": self.K, **small}, default=lambda value: value.tolist())
        return json.loads(text, parse_constant=lambda name: None)

    def to_pandas(self) -> "pd.DataFrame":
        """A data frame with a row for each input row: its label, local d and probabilities."""
        columns = {"label": to_host(self.labels), "local_d": to_host(self.local_d)}
        for k, column in enumerate(to_host(self.probabilities).T):
            columns[f"probability_{k}"] = column
        return require("pandas", "tables").DataFrame(columns)

    def to_arviz(self) -> Any:
        """The trace as ArviZ's inference data."""
        arviz = require("arviz", "arviz")
        shape = {
            "coords": {"component": np.arange(self.K)},
            "dims": {"d": ["component"], "p": ["component"]},
        }
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=self.trace, **shape)
        return arviz.from_dict({"posterior": self.trace}, **shape)


# A fitted point is also linked from others, fewer where it is hard to label.
_LINKS_PER_NEIGHBOR = 1.25
# Fresh rows pass the quantile once in a hundred. The margin keeps those that are merely sparse.
_REACH_QUANTILE, _REACH_MARGIN = 0.99, 1.5


def reach_of(sample: DistinctNeighbors, labels: Array, K: int) -> np.ndarray:
    """`HidalgoResult.reach`, from the fitted points' labels."""
    sizes, reach = count_labels(labels, K), np.full(K, np.nan)
    for k in np.flatnonzero(sizes).tolist():
        members = sample.backend.asarray(some_members(sample, labels, k, sizes[k]))
        nearest = to_host(sample.distances.ravel()[members * sample.distances.shape[1]])  # column 0
        reach[k] = _REACH_MARGIN * np.quantile(nearest, _REACH_QUANTILE)
    return reach


@on_gpu_of_input
def most_probable(probabilities: Array) -> Array:
    """The labels of new points, with -1 for those outside the fitted data."""
    xp = backend_of(probabilities).xp
    return xp.where(probabilities.max(axis=1) > 0, probabilities.argmax(axis=1), -1)


def label_probabilities(result: HidalgoResult, indices: Array, distances: Array) -> Array:
    """(M, K) probabilities. A point at distance 0 repeats a fitted row, and takes that row's."""
    if (
        indices.shape != distances.shape
        or indices.ndim != 2
        or indices.shape[1] < result.n_neighbors
    ):
        raise ValueError(
            f"indices and distances must both have {result.n_neighbors} columns, "
            f"got the shapes {indices.shape} and {distances.shape}"
        )
    backend = backend_of(result.probabilities)
    xp, indices, distances = backend.xp, backend.asarray(indices), backend.asarray(distances)
    model, n = model_from(result.model, result.settings), result.settings["n_fitted"]
    if "zeta" in result.trace:
        model = replace(model, zeta=result.trace["zeta"].mean())
    label_d = np.where(result.empty, 1, result.label_d)
    offset = model.temper * model.shells * np.log(label_d)
    sizes = n * np.array(result.settings.get("fitted_p", result.p))
    offset += model.size_terms(sizes + 1, n) - model.size_terms(sizes, n)
    offset[result.empty] = -np.inf
    repeats = distances[:, :1] == 0
    statistic = model.temper * shell_sums(xp.where(repeats, 1.0, distances), model.shells)
    support = sum(result.probabilities[indices[:, j]] for j in range(model.q))
    logits = xp.asarray(offset) - statistic[:, None] * xp.asarray(label_d)
    logits += support * float(_LINKS_PER_NEIGHBOR * model.coupling / model.edge_unit)
    if model.checks_regions:  # as in sampling, a region can only claim points near its own
        nearby = sum(result.probabilities[column] for column in indices.T)
        logits = xp.where(nearby > 0, logits, -np.inf)
    weights = xp.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    if result.reach is not None:
        reach = xp.asarray(result.reach)[result.labels[indices[:, :1]]]
        weights = xp.where(distances[:, :1] > reach, 0.0, weights)
    return xp.where(repeats, result.probabilities[indices[:, 0]], weights)
