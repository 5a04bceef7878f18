"""`gpuid.knn(X, 20)`, float64 proof included, beside other exact searches.

``python -m benchmarks.search [--quick] [--device cuda] [SECTION ...]``

A peer's time marked ~ was measured on a share of the queries and scaled to all of them.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import gpuid
from benchmarks import data
from benchmarks.harness import Row, Section, best_time, main
from benchmarks.search_peers import PEERS
from gpuid._validation import row_pieces
from gpuid.backend import select_backend

K = 20
# (N, D, intrinsic dimension)
_SHAPES = ((2, 2), (9, 9), (30, 30), (64, 5), (128, 15), (1000, 2), (1000, 30))
_CPU_GRID = [(n, *shape) for n in (10**3, 10**4, 10**5) for shape in _SHAPES]
_CPU_GRID += [(10**6, 2, 2), (10**6, 9, 9), (10**6, 64, 5)]
_GPU_GRID = [(n, 32, 32) for n in (10**3, 10**4, 10**5)] + [(10**6, 3, 3), (10**6, 32, 8)]


def manifold(n: int, n_columns: int, dimension: int, xp: Any = np) -> Any:
    """Gaussian points, bent by random sines so that they span all the columns."""
    rng = np.random.default_rng(0)
    latent = xp.asarray(rng.standard_normal((n, dimension), np.float32))
    if n_columns == dimension:
        return latent
    waves = xp.asarray(rng.normal(0, dimension**-0.5, (dimension, n_columns)), np.float32)
    phases = xp.asarray(rng.uniform(0, 2 * np.pi, n_columns), np.float32)
    X = xp.empty((n, n_columns), np.float32)
    for rows in row_pieces(n, n_columns):
        X[rows] = xp.sin(latent[rows] @ waves + phases)
    return X


def voxels(n: int, n_columns: int, raw: bool, xp: Any = np) -> Any:
    """Series of rank 40 plus noise: standardised, or ``raw`` on baselines that dwarf them."""
    rng = np.random.default_rng(0)
    X = xp.asarray(rng.standard_normal((n, n_columns), np.float32))
    weights, courses = rng.standard_normal((n, 40), np.float32), rng.normal(0, 0.2, (40, n_columns))
    X += xp.asarray(weights) @ xp.asarray(courses, np.float32)
    if raw:
        return X + xp.asarray(rng.normal(400, 20, (n, 1)), np.float32)
    X -= X.mean(axis=1, keepdims=True)
    return X / xp.sqrt((X * X).mean(axis=1, keepdims=True))


# The shapes that the GPU search was made for: their rows, and how to make some in a namespace.
TARGETS: dict[str, tuple[int, Callable[[int, Any], Any]]] = {
    "49,999 × 45, d = 12": (49_999, lambda n, xp: manifold(n, 45, 12, xp)),
    "57,771 × 156, standardised": (57_771, lambda n, xp: voxels(n, 156, False, xp)),
    "57,771 × 156, raw": (57_771, lambda n, xp: voxels(n, 156, True, xp)),
    "10⁵ × 256, d = 30": (10**5, lambda n, xp: manifold(n, 256, 30, xp)),
    "91,282 × 1,200, standardised": (91_282, lambda n, xp: voxels(n, 1200, False, xp)),
    "3 × 10⁵ × 600, d = 12": (300_000, lambda n, xp: manifold(n, 600, 12, xp)),
    "10⁶ × 32": (10**6, lambda n, xp: manifold(n, 32, 32, xp)),
    "10⁷ × 32, d = 8": (10**7, lambda n, xp: manifold(n, 32, 8, xp)),
}


def seconds(X: Any, device: str, **keywords: Any) -> float:
    """The best warm time of the built-in engine."""
    keywords = {"engine": "builtin", "device": device, "progress": False, **keywords}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        gpuid.knn(X if device == "cuda" else X[:256], K, **keywords)  # compiles
        return best_time(lambda: gpuid.knn(X, K, **keywords), repeats=50, budget=1.5)


def against_peers(X: Any, device: str, budget: float) -> Row:
    own = seconds(X, device)
    timings = {name: peer(X, K, budget) for name, peer in PEERS[device].items()}
    row: Row = {"gpuid (s)": own}
    for name, timing in timings.items():
        scaled = timing and timing.scaled
        row[f"{name} (s)"] = timing and (f"~{timing.seconds:,.1f}" if scaled else timing.seconds)
    best = min(filter(None, timings.values()), default=None)
    return {**row, "speed-up": best and best.seconds / own}


def real(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """The ala2 distances and the fMRI voxels, where ``GPUID_DATA`` names them."""
    for name in ("ala2", "fmri") if data.available() else ():
        X = select_backend(device).asarray(data.load(name)[0])
        row = against_peers(X, device, 1 if quick else 25)
        yield {"data": name, "N": len(X), "D": X.shape[1], **row}


def grid(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """Sizes, columns and intrinsic dimensions."""
    cases = _GPU_GRID if device == "cuda" else _CPU_GRID
    if quick and device == "cpu":
        cases = [case for case in cases if case[0] * case[1] <= 10**6 and case[0] <= 10**4]
    for n, n_columns, dimension in cases:
        X = manifold(n, n_columns, dimension, select_backend(device).xp)
        row = against_peers(X, device, 1 if quick else 2)
        yield {"N": n, "D": n_columns, "d": dimension, **row}


def targets(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """Synthetic data in the shapes of a peptide, of voxels and of long trajectories, on a GPU."""
    for name, (n, make) in TARGETS.items() if device == "cuda" else ():
        X = make(n, select_backend(device).xp)
        yield {"shape": name, **against_peers(X, device, 1 if quick else 2)}


def metrics(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """The time of each metric, as a multiple of the Euclidean time on the same rows."""
    n, xp = (
        (10**4 if quick else 5 * 10**4) * (5 if device == "cuda" else 1),
        select_backend(device).xp,
    )
    for n_columns, dimension in ((12, 6), (24, 24), (64, 5)):
        X = manifold(n, n_columns, dimension, xp)
        plain = seconds(X, device)
        period = float(X.max() - X.min()) * 0.75
        others: dict[str, dict[str, Any]] = {
            "periodic, few values wrap": {"period": 4 * period},
            "periodic, many wrap": {"period": period},
            "cosine": {"metric": "cosine"},
            "correlation": {"metric": "correlation"},
        }
        ratios = {name: seconds(X, device, **keywords) / plain for name, keywords in others.items()}
        yield {"N": n, "D": n_columns, "d": dimension, "Euclidean (s)": plain, **ratios}


def angles(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """32 angles, from Gaussians of dimensions 6 and 12 with a given spread in each column."""
    n, rng = 10**4 if quick else 2 * 10**5, np.random.default_rng(0)
    for spread in (0.5, 1, 2):
        parts = [
            rng.normal(size=(n // 2, d)) @ rng.normal(0, spread * d**-0.5, (d, 32))
            + rng.uniform(0, 2 * np.pi, 32)
            for d in (6, 12)
        ]
        X = select_backend(device).asarray(rng.permutation(np.vstack(parts)) % (2 * np.pi))
        yield {"N": n, "spread (rad)": spread, "gpuid (s)": seconds(X, device, period=2 * np.pi)}


SECTIONS: dict[str, Section] = {
    "real": real,
    "grid": grid,
    "targets": targets,
    "metrics": metrics,
    "angles": angles,
}


if __name__ == "__main__":
    main(SECTIONS, __doc__)
