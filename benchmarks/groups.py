"""Comparing known groups and sets: ``python -m benchmarks.groups [--quick] [section ...]``."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.signal import lfilter

import gpuid
from benchmarks.harness import Row, main
from gpuid.datasets import manifold

Draw = Callable[[int, int], np.ndarray]  # takes the number of rows and a seed
_SIZES = 1000, 20_000


def _normal(d: int, n: int, seed: int, last: float = 1.0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=(n, d)) * np.geomspace(1, last, d)


def _cube(d: int, n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random((n, d))


def _sphere(d: int, n: int, seed: int, noise: float = 0.0) -> np.ndarray:
    return manifold("sphere", n, d=d, n_features=d + 8, noise=noise, seed=seed)


def _heavy_tails(n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_t(2, (n, 5))


def _mixture(n: int, seed: int) -> np.ndarray:
    X = _normal(8, n, seed)
    X[: n // 2, 2:] = 5
    return X


def _frames(n: int, seed: int) -> np.ndarray:
    return lfilter([1], [1, -0.8], _normal(5, n, seed), axis=0)


EQUAL: dict[str, Draw] = {
    "Gaussian, d = 2": partial(_normal, 2),
    "Gaussian, d = 10": partial(_normal, 10),
    "Gaussian, d = 30": partial(_normal, 30),
    "cube, d = 5": partial(_cube, 5),
    "sphere with noise, d = 2": partial(_sphere, 2, noise=0.02),
    "heavy tails, d = 5": _heavy_tails,
    "sorted mixture of d = 2 and 8": _mixture,
    "frames, d = 5": _frames,
}
UNEQUAL: dict[str, tuple[Draw, Draw]] = {
    **{
        f"Gaussians, d = {a} and {b}": (partial(_normal, a), partial(_normal, b))
        for a, b in ((2, 3), (4, 5), (8, 10), (10, 15))
    },
    "Gaussian and cube, d = 5": (partial(_normal, 5), partial(_cube, 5)),
    "Gaussian and cube, d = 12": (partial(_normal, 12), partial(_cube, 12)),
    "Gaussians, d = 5, one with axes from 1 to 0.1": (
        partial(_normal, 5),
        partial(_normal, 5, last=0.1),
    ),
    **{
        f"spheres, d = 2, one with noise {noise}": (
            partial(_sphere, 2),
            partial(_sphere, 2, noise=noise),
        )
        for noise in (0.02, 0.05, 0.1)
    },
}


def _verdicts(first: Draw, second: Draw, runs: int, device: str) -> Row:
    counts = Counter(dict.fromkeys(("different", "undecided", "same"), 0))
    for seed in range(runs):
        sets = {"a": first(_SIZES[0], 2 * seed), "b": second(_SIZES[1], 2 * seed + 1)}
        counts.update(gpuid.compare_dimensions(sets, device=device).pairs["verdict"].tolist())
    return dict(counts)


def equal(quick: bool, device: str) -> Iterator[Row]:
    """Verdicts on 1,000 and 20,000 rows of one distribution."""
    for name, draw in EQUAL.items():
        yield {"data": name, **_verdicts(draw, draw, 3 if quick else 100, device)}


def unequal(quick: bool, device: str) -> Iterator[Row]:
    """Verdicts on 1,000 rows of one distribution and 20,000 of another."""
    for name, draws in UNEQUAL.items():
        yield {"data": name, **_verdicts(*draws, 3 if quick else 20, device)}


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def cost(quick: bool, device: str) -> Iterator[Row]:
    """CPU seconds for ten groups of d = 2 to 6, in 8 columns. A search is `knn` with k = 20."""
    for n in 5000, 10**5 if quick else 10**6:  # the first only loads the loops
        labels = np.random.default_rng(1).integers(10, size=n)
        X = (_normal(8, n, 0) * (np.arange(8) < 2 + labels[:, None] // 2)).astype(np.float32)
        X += 3 * _normal(8, 10, 2).astype(np.float32)[labels]
        mixed = np.random.default_rng(3).permutation(labels)
        sets = {k: X[labels == k] for k in range(10)}
        calls = {
            "search": partial(gpuid.knn, X, 20),
            "twonn": partial(gpuid.twonn, X),
            "groups that lie apart": partial(gpuid.compare_dimensions, X, labels),
            "groups that overlap": partial(gpuid.compare_dimensions, X, mixed),
            "sets": partial(gpuid.compare_dimensions, sets),
        }
        times = {
            name: min(_cpu_seconds(partial(call, device=device)) for _ in range(2))
            for name, call in calls.items()
        }
    for name, seconds in times.items():
        yield {"call": name, "rows": n, "seconds": seconds, "searches": seconds / times["search"]}


if __name__ == "__main__":
    warnings.simplefilter("ignore", gpuid.GpuidWarning)
    main({"equal": equal, "unequal": unequal, "cost": cost}, __doc__)
