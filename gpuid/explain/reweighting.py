"""Shares and free energies, for rows that were sampled with a bias."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, stdtrit

from gpuid.explain.comparison import Regions, labels_of
from gpuid.segmentation.result import HidalgoResult

GAS_CONSTANT = 8.314462618e-3  # kJ/mol/K
_BLOCKS = 10  # few, so that each outlasts the autocorrelation time


@dataclass(frozen=True, eq=False)
class Reweighting:
    """What turns the rows as they were sampled into the ensemble of interest.

    Attributes
    ----------
    weights : (N,) or None
        The weights, with mean 1. None for a biased run whose weights were not given.
    temperature : float or None
        In kelvin, if it was given.
    are_frames : bool
        Whether the rows are in time order.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> round(gpuid.analyze(X, weights=1 + truth).reweighting.effective_size)
    891
    """

    weights: np.ndarray | None
    temperature: float | None = None
    are_frames: bool = False

    @property
    def effective_size(self) -> float:
        """Kish's (Σw)² / Σw², which does not allow for autocorrelation."""
        return np.nan if self.weights is None else _effective_size(self.weights)

    def applied_to(
        self, result: HidalgoResult, rows: np.ndarray | slice = slice(None)
    ) -> HidalgoResult:
        """A result on these ``rows``, with its shares reweighted, or NaN if they cannot be."""
        if (~result.empty).sum() == 1:
            return result
        if self.weights is None:
            unknown = np.full((result.K, 2), np.nan)
            return replace(result, p=unknown[:, 0], p_interval=unknown)
        table = replace(self, weights=self.weights[rows]).populations(result)
        interval = np.c_[table["share_low"], table["share_high"]]
        return replace(result, p=table["share"], p_interval=interval)

    @np.errstate(divide="ignore", invalid="ignore")
    def populations(self, states: Regions) -> dict[str, np.ndarray]:
        """Columns with a row for each region of a result, or for each label from 0.

        The free energy is that above the most populated state, in kJ/mol, or in kT without a
        temperature. Intervals are at 95%, and rows with the label -1 are left out.
        """
        # By label: a heavy row's slight chance of lying in a rare region would outweigh the region.
        labels, K = labels_of(states)
        if self.weights is None or labels.shape != self.weights.shape:
            raise ValueError("populations need the weights, and a label for each of their rows")
        place = np.arange(len(labels))
        if not self.are_frames:  # but they may be sorted
            place = np.random.default_rng(0).permutation(place)
        cells = place * _BLOCKS // len(place) * K + labels.clip(0)
        own = np.bincount(cells, self.weights * (labels >= 0), _BLOCKS * K).reshape(_BLOCKS, K)
        share = own.sum(axis=0) / own.sum()

        # The blocks miss doubt about the labels, and stays that outlast them. A result has both.
        least = np.zeros((K, 2))
        if isinstance(states, HidalgoResult):
            least = np.abs(logit(states.p_interval) - logit(states.p)[:, None])
        low, high = expit(_log_ratios(own, own @ (1 - np.eye(K)), least)[1:])
        energies = 0.0 - _log_ratios(own, own[:, [share.argmax()]], least)
        energies[:, share.argmax()] = 0
        energies *= GAS_CONSTANT * self.temperature if self.temperature else 1
        return {
            "n": np.bincount(labels[labels >= 0], minlength=K),
            "effective_size": np.array(
                [_effective_size(self.weights[labels == k]) for k in range(K)]
            ),
            "share": share,
            "share_low": low,
            "share_high": high,
            "free_energy": energies[0],
            "free_energy_low": energies[2],
            "free_energy_high": energies[1],
        }


def _effective_size(weights: np.ndarray) -> float:
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights**2).sum())


def _log_ratios(a: np.ndarray, b: np.ndarray, least: np.ndarray) -> np.ndarray:
    """(3, K): log(Σa / Σb) over the blocks, and the ends of its jackknife interval.

    ``least`` is (K, 2): how far the interval must reach on each side.
    """
    estimate, others = np.log(a.sum(axis=0)) - np.log(b.sum(axis=0)), 1 - np.eye(_BLOCKS)
    error = np.sqrt((_BLOCKS - 1) * (np.log(others @ a) - np.log(others @ b)).var(axis=0))
    error[np.isnan(error)] = np.inf  # one block holds all of a state's weight
    below, above = np.fmax(stdtrit(_BLOCKS - 1, 0.975) * error, least.T)
    ends = np.array([estimate, estimate - below, estimate + above])
    return np.where(np.isfinite(estimate), ends, estimate)
