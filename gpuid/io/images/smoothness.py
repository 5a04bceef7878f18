"""How smooth an image's noise is, and which vertices it makes alike."""

from typing import NamedTuple

import numpy as np

from gpuid._validation import row_pieces

_PROBES = 4000
_MOST_SHARED, _ROUNDS = 10, 20
_LEAST_NOISE = 1e-3  # the share of a series' variance below which its noise is not measured
_LINKS = 8
_LINKING_PRODUCTS = 4e11  # large meshes are linked by as many volumes as this pays for


class Links(NamedTuple):
    """Rows whose noise is more alike than chance allows."""

    pairs: np.ndarray
    lengths: np.ndarray  # in FWHM
    chances: np.ndarray  # how many links at least as strong a row has by chance


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that their products are correlations."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-30)


class Noise:
    """What is left of time series without their few strongest shared signals.

    A region that follows such signals would otherwise pass for smoothness. ``lots`` has a random
    number for each row, and the rows with the lowest serve as samples.
    """

    def __init__(self, X: np.ndarray, lots: np.ndarray) -> None:
        self._X, self._lots = X, lots
        probes = unit_rows(X[np.argsort(lots)[:_PROBES]])
        n_shared = min(_MOST_SHARED, min(probes.shape) // 6)
        shared = np.zeros((X.shape[1], n_shared), np.float32)
        scores = np.random.default_rng(0).standard_normal((len(probes), n_shared), np.float32)
        weights = np.ones((len(probes), 1), np.float32)
        # Rows that the signals explain well weigh more. Plain principal components would leave
        # some of a small region's signals behind, beside which its own noise is faint.
        for _ in range(_ROUNDS if n_shared else 0):
            shared = np.linalg.qr(probes.T @ (weights * scores))[0]
            scores = probes @ shared
            weights = 1 / (1 - (scores**2).sum(axis=1, keepdims=True)).clip(_LEAST_NOISE / 10)
        self._shared = shared

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The noise of some rows, of length 1, or 0 where there is none."""
        series = unit_rows(self._X[rows])
        series -= series @ self._shared @ self._shared.T
        left = np.einsum("ij,ij->i", series, series)[:, None]
        return series * ((left > _LEAST_NOISE) / np.sqrt(left.clip(_LEAST_NOISE)))

    def fwhm(self, pairs: np.ndarray, distances: np.ndarray) -> float:
        """The width of the Gaussian kernel that would make these adjacent rows so alike."""
        chosen = np.argsort((self._lots[pairs[:, 0]] + self._lots[pairs[:, 1]]) % 1)[:_PROBES]
        alike = np.einsum("ij,ij->i", *map(self.of, pairs[chosen].T))
        widths = (distances[chosen] / _in_widths(alike))[alike != 0]
        return float(np.median(widths)) if len(widths) else 0.0

    def links(self, rows: np.ndarray, n_false: float) -> Links:
        """Each row's few most alike, by their places in ``rows``. Chance gives it ``n_false``."""
        from scipy.special import ndtr, ndtri

        n_volumes = self._X.shape[1]
        n_used = min(n_volumes, max(150, int(_LINKING_PRODUCTS / len(rows) ** 2)))
        volumes = np.linspace(0, n_volumes - 1, n_used).round().astype(int)
        pieces = row_pieces(len(rows), n_volumes, elements=2**22)
        noise = np.vstack([unit_rows(self.of(rows[piece])[:, volumes]) for piece in pieces])
        some = noise[np.argsort(self._lots[rows])[:_PROBES]]
        by_chance = np.abs(some[: len(some) // 8] @ some[len(some) // 8 :].T)
        usual = np.quantile(by_chance[by_chance > 0], 0.9) if by_chance.any() else 0
        spread = np.arctanh(min(usual, 0.999)) / ndtri(0.95)  # of Fisher's z
        least = np.tanh(-spread * ndtri(n_false / len(rows)))
        found = []
        for piece in row_pieces(len(rows), len(rows), elements=2**24):
            products = noise[piece] @ noise[piece.start :].T  # earlier rows have had their turn
            first, second = np.divmod(np.flatnonzero(products > least), products.shape[1])
            once = np.c_[first, second][first < second]
            both_ways = piece.start + np.vstack([once, once[:, ::-1]])
            found.append(_strongest(both_ways, np.tile(products[tuple(once.T)], 2)))
        pairs, alike = _strongest(*map(np.concatenate, zip(*found, strict=True)))
        correlations = alike.clip(max=0.999)
        chances = len(rows) * ndtr(-np.arctanh(correlations) / max(spread, 1e-9))
        return Links(pairs, _in_widths(correlations), chances)


def _strongest(pairs: np.ndarray, alike: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each first row, the few pairs that are most alike."""
    order = np.lexsort((-alike, pairs[:, 0]))
    firsts = pairs[order, 0]
    kept = order[np.arange(len(order)) - np.searchsorted(firsts, firsts) < _LINKS]
    return pairs[kept], alike[kept]


def _in_widths(correlation: np.ndarray) -> np.ndarray:
    """The distance, in FWHM of a Gaussian kernel, at which smoothed noise is so correlated."""
    return np.sqrt(-np.log2(correlation.astype(np.float64).clip(1e-30, 0.999)) / 2)
