"""The result of `gpuid.hidalgo`."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuid.backend import Array, backend_of, on_gpu_of_input, to_host
from gpuid.extras import require
from gpuid.results.prediction import label_probabilities
from gpuid.results.summary import summarise
from gpuid.storage import save_object


@dataclass(frozen=True, eq=False, repr=False)
class HidalgoResult:
    """Regions of different intrinsic dimension. Components are in order of rising dimension.

    Attributes
    ----------
    d, d_interval : (K,) and (K, 2)
        Each component's dimension: the posterior mean and a 95% interval.
    p, p_interval : (K,) and (K, 2)
        Each component's share of the distinct rows.
    sizes : (K,)
        How many rows have each label.
    labels, probabilities, local_d : (N,), (N, K) and (N,)
        Each row's most probable component, all its probabilities, and its expected dimension.
        They are CuPy arrays when the input was on a GPU.
    empty : (K,) bool
        Components that hold next to no points. They come last, and repeat the highest dimension.
    indistinct : tuple of tuples
        Groups of components whose dimensions cannot be told apart.
    trace : dict
        Draws of "d" and "p", each (chain, draw, K), and of "zeta" if it was sampled.
    rhat, ess : dict
        R-hat and the effective sample size of each entry of the trace.
    agreement : float
        The least overlap of two chains' label probabilities, from 0 to 1.
    acceptance : float
        The share of label updates that passed the published model's Metropolis test.
    converged : bool
        Whether the chains agree on the labels, the dimensions and the shares.
    k_evidence : dict or None
        With ``K="auto"``: for each "K" tried, its "score" and its "n_regions" that differ clearly.
    label_d : (K,)
        The dimensions that weigh the labels. In the default model they come from 20 neighbours.
    n_repeats : int
        Rows that repeat another, and share its label.
    model, settings
        The model's name, and every setting as it was resolved.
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

    @property
    def K(self) -> int:
        return len(self.d)

    @property
    def n_neighbors(self) -> int:
        """How many neighbours of each point the model reads."""
        return max(self.settings["q"], self.settings["shells"] + 1)

    @on_gpu_of_input
    def assigned(self, threshold: float = 0.8) -> Array:
        """The labels, with -1 where the best has a probability under ``threshold``."""
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be a probability, from 0 to 1, got {threshold}")
        sure = self.probabilities.max(axis=1) >= threshold
        return backend_of(self.labels).xp.where(sure, self.labels, -1)

    @on_gpu_of_input
    def predict_proba(self, indices: Array, distances: Array) -> Array:
        """Label probabilities of new points, from their ``n_neighbors`` nearest fitted rows."""
        return label_probabilities(self, indices, distances)

    def summary(self) -> str:
        """A table of the components, and what to know about it."""
        return summarise(self)

    def __repr__(self) -> str:
        return self.summary()

    def save(self, path: Any) -> None:
        """Write everything to one .npz file, which `gpuid.load` reads."""
        save_object(self, path)

    def to_dict(self) -> dict[str, Any]:
        """All but the per-row arrays and the trace, as values that JSON can hold."""
        large = ("labels", "probabilities", "local_d", "trace")
        small = {name: value for name, value in vars(self).items() if name not in large}
        text = json.dumps({"K": self.K, **small}, default=lambda value: value.tolist())
        return json.loads(text, parse_constant=lambda name: None)

    def to_pandas(self) -> Any:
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
