"""scikit-learn estimators over `hidalgo` and `twonn`."""

from dataclasses import fields
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid._storage import PathLike
from gpuid._validation import check_integer, is_sparse, lengths_of
from gpuid.backend import Array, Device, on_gpu_of_input
from gpuid.dimension import twonn
from gpuid.dimension.two_nn import Method
from gpuid.neighbors import DistinctNeighbors, NeighborGraph
from gpuid.neighbors.options import (
    PRECOMPUTED,
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)
from gpuid.segmentation.hidalgo import segment
from gpuid.segmentation.models import ModelName
from gpuid.segmentation.options import Count, Options
from gpuid.segmentation.result import HidalgoResult, most_probable

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator  # noqa: E402
from sklearn.utils import Tags, validation  # noqa: E402

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


class _Estimator(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = self.metric in PRECOMPUTED
        inputs.sparse = True
        return tags

    def _checked(self, X: Data, reset: bool) -> Data:
        """Record or compare the columns. The values are checked later, where they lie."""
        is_lists = self.metric in PRECOMPUTED and isinstance(X, tuple)
        if (
            is_lists
            or lengths_of(X) is not None
            or isinstance(X, NeighborGraph | DistinctNeighbors)
        ):
            if reset:
                for name in ("n_features_in_", "feature_names_in_"):
                    self.__dict__.pop(name, None)
            return X
        shape: tuple[int, ...] = getattr(X, "shape", ())
        least = 2 if reset else 1
        if len(shape) != 2 or 0 in shape or shape[0] < least:  # in scikit-learn's own words
            X = validation.check_array(X, ensure_all_finite=False, ensure_min_samples=least)
        return validation.validate_data(self, X, reset=reset, skip_check_array=True)


@shared_parameters
class TwoNN(_Estimator):
    """One intrinsic dimension for the whole data set: `twonn` as a scikit-learn estimator.

    Parameters
    ----------
    method, discard, prior
        As in `twonn`.

    Attributes
    ----------
    d_ : float
        The dimension.
    interval_ : (float, float)
        Its interval.
    result_ : TwoNNResult
        The whole result.

    References
    ----------
    Facco, d'Errico, Rodriguez and Laio (2017). Estimating the intrinsic dimension of datasets by a
    minimal neighborhood information. Scientific Reports 7:12140. doi:10.1038/s41598-017-11873-y

    Examples
    --------
    >>> round(gpuid.TwoNN().fit(gpuid.datasets.manifold("swiss_roll")).d_)
    2
    """

    def __init__(
        self,
        method: Method = "mle",
        *,
        level: float = 0.95,
        discard: float = 0.1,
        prior: tuple[float, float] = (1.0, 1.0),
        metric: MetricName | None = None,
        period: Period = None,
        exclude_window: Width = None,
        engine: EngineName = "auto",
        device: Device = "auto",
    ) -> None:
        self.method = method
        self.level = level
        self.discard = discard
        self.prior = prior
        self.metric = metric
        self.period = period
        self.exclude_window = exclude_window
        self.engine = engine
        self.device = device

    @shared_parameters
    def fit(
        self,
        X: Data,
        y: object = None,
        *,
        trajectory_lengths: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        representatives: ArrayLike | None = None,
        client: Cluster = None,
        progress: bool | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Estimate the dimension.

        Parameters
        ----------
        y : None
            Ignored.

        Returns
        -------
        TwoNN
            This estimator.
        """
        self.result_ = twonn(
            self._checked(X, reset=True), **self.get_params(), positions=positions, client=client,
            trajectory_lengths=trajectory_lengths, progress=progress, checkpoint=checkpoint,
            representatives=representatives,
        )  # fmt: skip
        self.d_, self.interval_ = self.result_.d, self.result_.interval
        return self


@shared_parameters
class Hidalgo(_Estimator):
    """Regions of different intrinsic dimension: `hidalgo` as a scikit-learn estimator.

    The estimator keeps a reference to the fitted data, among which ``predict`` searches. A row that
    repeats a fitted one gets that row's label.

    Parameters
    ----------
    random_state : int or NumPy generator, optional
        Takes the place of ``seed``, unless it is None. Each fit draws its seed from a generator.

    Attributes
    ----------
    K_ : int
        The number of regions.
    d_, p_ : (K,)
        Each region's dimension, in rising order, and its share of the points.
    labels_, probabilities_, local_d_ : (N,), (N, K) and (N,)
        Each row's most probable region, all its probabilities, and its expected dimension.
    result_ : HidalgoResult
        The whole result.

    References
    ----------
    Allegra, Facco, Denti, Laio and Mira (2020). Data segmentation based on the local intrinsic
    dimension. Scientific Reports 10:16449. doi:10.1038/s41598-020-72222-0

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.CASES["apart_90_10"]()
    >>> model = gpuid.Hidalgo(K=2).fit(X[:3000])
    >>> bool((model.predict(X[3000:]) == truth[3000:]).mean() > 0.95)
    True
    """

    def __init__(
        self,
        K: Count = "auto",
        *,
        model: ModelName = "potts",
        q: int | None = None,
        zeta: float | None = None,
        metric: MetricName | None = None,
        period: Period = None,
        exclude_window: Width = None,
        n_chains: int = 4,
        n_warmup: int | None = None,
        n_draws: int | None = None,
        seed: int | None = 0,
        random_state: RandomState = None,
        d_prior: tuple[float, float] | None = None,
        p_prior: float | None = None,
        d_max: float | None = None,
        d_max_mass: float | None = None,
        zeta_prior: tuple[float, float] | None = None,
        engine: EngineName = "auto",
        device: Device = "auto",
        progress: bool | None = None,
    ) -> None:
        self.K = K
        self.model = model
        self.q = q
        self.zeta = zeta
        self.metric = metric
        self.period = period
        self.exclude_window = exclude_window
        self.n_chains = n_chains
        self.n_warmup = n_warmup
        self.n_draws = n_draws
        self.seed = seed
        self.random_state = random_state
        self.d_prior = d_prior
        self.p_prior = p_prior
        self.d_max = d_max
        self.d_max_mass = d_max_mass
        self.zeta_prior = zeta_prior
        self.engine = engine
        self.device = device
        self.progress = progress

    @shared_parameters
    def fit(
        self,
        X: Data,
        y: object = None,
        *,
        trajectory_lengths: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        representatives: ArrayLike | None = None,
        client: Cluster = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Find the regions.

        Parameters
        ----------
        y : None
            Ignored.

        Returns
        -------
        Hidalgo
            This estimator.
        """
        X, own = self._checked(X, reset=True), self.get_params()
        if (random_state := own.pop("random_state")) is not None:
            own["seed"] = _seed_from(random_state)
        shared = {f.name: own.pop(f.name) for f in fields(SearchOptions) if f.name in own}
        search = SearchOptions(
            **shared, trajectory_lengths=trajectory_lengths, positions=positions,
            representatives=representatives, client=client, checkpoint=checkpoint,
        )  # fmt: skip
        result, self._neighbors = segment(X, Options.checked(**own, search=search))
        self.result_, self.K_, self.d_, self.p_ = result, result.K, result.d, result.p
        self.labels_, self.probabilities_ = result.labels, result.probabilities
        self.local_d_ = result.local_d
        return self

    def fit_predict(self, X: Data, y: object = None, **keywords: Any) -> Array:
        """Find the regions, and return each row's. The keywords are those of `fit`."""
        return self.fit(X, **keywords).labels_

    def __sklearn_tags__(self) -> Tags:
        # No ClusterMixin, which must separate blobs: those of one dimension are one region.
        tags = super().__sklearn_tags__()
        tags.estimator_type = "clusterer"
        return tags

    def predict_proba(self, X: Data) -> Array:
        """The probabilities of the regions, from each new row's nearest fitted rows.

        Parameters
        ----------
        X : (M, D) array
            The new rows, which must not be sparse. With ``metric="precomputed"``, their (M, N)
            distances to the fitted rows.

        Returns
        -------
        (M, K) array
            They are all 0 for a row that lies far outside the fitted data.
        """
        if is_sparse(X) and self.metric not in PRECOMPUTED:  # scikit-learn allows only classifiers
            raise TypeError("predict_proba takes no sparse rows: pass X.toarray()")
        return self._proba(X)

    def _proba(self, X: Data) -> Array:
        validation.check_is_fitted(self, "result_")
        return _probabilities(self._neighbors, self._checked(X, reset=False), self.result_)

    def predict(self, X: Data) -> Array:
        """The most probable region of each new row.

        Parameters
        ----------
        X : (M, D) array
            The new rows. With ``metric="precomputed"``, their (M, N) distances to the fitted rows.

        Returns
        -------
        (M,) array of int
            Each row's region, or -1 if it lies far outside the fitted data.
        """
        return most_probable(self._proba(X))


def _seed_from(random_state: RandomState) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return check_integer("random_state", random_state, 0)


@on_gpu_of_input
def _probabilities(neighbors: DistinctNeighbors, X: Data, result: HidalgoResult) -> Array:
    indices, distances = neighbors.query(X, result.n_neighbors)
    # The search numbers the distinct rows, and the result all rows.
    return result.predict_proba(neighbors.rows[neighbors.backend.asarray(indices)], distances)
