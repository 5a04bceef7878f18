"""Point clouds of known intrinsic dimension, and a small protein that folds.

``manifold(name, n)`` draws one manifold. ``CASES[name](scale, seed)`` draws a mixture of several,
for scoring a segmentation, and returns ``(X, labels, dims)``: sizes are multiplied by ``scale``,
rows are shuffled, and ``dims[k]`` is the true dimension of the points labelled ``k``.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from gpuid._extras import require

if TYPE_CHECKING:
    import mdtraj

__all__ = ["CASES", "MANIFOLDS", "folding_protein", "gaussians", "manifold"]

Case = tuple[np.ndarray, np.ndarray, tuple[int, ...]]


def _gaussian(n: int, d: int, rng: Generator) -> np.ndarray:
    return rng.normal(size=(n, d))


def _cube(n: int, d: int, rng: Generator) -> np.ndarray:
    return rng.random((n, d))


def _sphere(n: int, d: int, rng: Generator) -> np.ndarray:
    x = rng.normal(size=(n, d + 1))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def _ball(n: int, d: int, rng: Generator) -> np.ndarray:
    return _sphere(n, d - 1, rng) * rng.random((n, 1)) ** (1 / d)


def _flat_torus(n: int, d: int, rng: Generator) -> np.ndarray:
    angles = rng.uniform(0, 2 * np.pi, (n, d))
    return np.c_[np.cos(angles), np.sin(angles)]


def _nonlinear(n: int, d: int, rng: Generator) -> np.ndarray:
    """Each coordinate is the angle of one circle and the radius of the one before."""
    u = rng.random((n, d))
    radii = np.roll(u, -1, axis=1)
    return np.c_[radii * np.cos(2 * np.pi * u), radii * np.sin(2 * np.pi * u)]


def _swiss_roll(n: int, d: int, rng: Generator) -> np.ndarray:
    t = rng.uniform(1.5 * np.pi, 4.5 * np.pi, n)
    return np.c_[t * np.cos(t) / 14, t * np.sin(t) / 14, rng.uniform(-0.5, 0.5, (n, d - 1))]


def _torus(n: int, d: int, rng: Generator) -> np.ndarray:
    u, v = rng.uniform(0, 2 * np.pi, (2, n))
    ring = 0.7 + 0.3 * np.cos(v)
    return np.c_[ring * np.cos(u), ring * np.sin(u), 0.3 * np.sin(v)]


def _moebius(n: int, d: int, rng: Generator) -> np.ndarray:
    u, v = rng.uniform(0, 2 * np.pi, n), rng.uniform(-0.5, 0.5, n)
    ring = 1 + v * np.cos(u / 2)
    return np.c_[ring * np.cos(u), ring * np.sin(u), v * np.sin(u / 2)]


def _helix(n: int, d: int, rng: Generator) -> np.ndarray:
    t = rng.uniform(0, 10 * np.pi, n)
    return np.c_[np.cos(t), np.sin(t), t / 10]


_SHAPES = {
    "gaussian": _gaussian,
    "cube": _cube,
    "sphere": _sphere,
    "ball": _ball,
    "flat_torus": _flat_torus,
    "nonlinear": _nonlinear,
    "swiss_roll": _swiss_roll,
    "torus": _torus,
    "moebius": _moebius,
    "helix": _helix,
}
_FIXED_DIMENSIONS = {"torus": 2, "moebius": 2, "helix": 1}
MANIFOLDS = tuple(_SHAPES)


def manifold(
    name: str,
    n: int = 2000,
    d: int | None = None,
    *,
    n_features: int | None = None,
    noise: float = 0.0,
    seed: int = 0,
) -> np.ndarray:
    """Draw points from one manifold of known dimension.

    Parameters
    ----------
    name : str
        One of ``MANIFOLDS``: "gaussian", "cube", "sphere", "ball", "flat_torus", "nonlinear",
        "swiss_roll", "torus", "moebius" or "helix".
    n : int
        The number of points.
    d : int, optional
        The intrinsic dimension, 2 by default. A torus and a Möbius strip have 2, and a helix has 1.
    n_features : int, optional
        Rotate the points at random into this many columns.
    noise : float
        The standard deviation of Gaussian noise added to every column.
    seed : int
        The same seed gives the same points.

    Returns
    -------
    (n, D) array
        The points.

    Examples
    --------
    >>> gpuid.datasets.manifold("sphere", 100, d=3, n_features=10).shape
    (100, 10)
    """
    if name not in _SHAPES:
        raise ValueError(f"name must be one of {', '.join(MANIFOLDS)}, got {name!r}")
    d = _FIXED_DIMENSIONS.get(name, 2) if d is None else d
    if d != _FIXED_DIMENSIONS.get(name, d):
        raise ValueError(f"a {name} has dimension {_FIXED_DIMENSIONS[name]}, got d={d}")
    if d < 1:
        raise ValueError(f"d must be at least 1, got {d}")
    rng = np.random.default_rng(seed)
    X = _SHAPES[name](n, d, rng)
    if n_features is not None:
        if n_features < X.shape[1]:
            raise ValueError(f"this {name} needs {X.shape[1]} columns, got n_features={n_features}")
        X = X @ np.linalg.qr(rng.normal(size=(n_features, X.shape[1])))[0].T
    return X + rng.normal(0, noise, X.shape) if noise else X


def _stack(parts: Sequence[np.ndarray], dims: Sequence[int], rng: Generator) -> Case:
    width = max(part.shape[1] for part in parts)
    X = np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    order = rng.permutation(len(X))
    return X[order], labels[order], tuple(dims)


def gaussians(
    dims: Sequence[int], sizes: Sequence[int], gap: float, scale: float = 1, seed: int = 0
) -> Case:
    """Draw nested Gaussian clouds of several dimensions, with variance 1/d on each axis.

    Parameters
    ----------
    dims, sizes : sequence of int
        Each cloud's dimension, and its number of points.
    gap : float
        The distance between successive centres, along the first axis.
    scale : float
        A factor on all sizes.
    seed : int
        The same seed gives the same points.

    Returns
    -------
    X : (N, D) array
        The points, shuffled.
    labels : (N,) array of int
        The cloud of each point.
    dims : tuple of int
        The dimension of each cloud.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> X.shape, int(truth.sum())
    ((1000, 6), 400)
    """
    rng = np.random.default_rng(seed)
    parts = [rng.normal(0, d**-0.5, (int(n * scale), d)) for d, n in zip(dims, sizes, strict=True)]
    for k, part in enumerate(parts):
        part[:, 0] += gap * k
    return _stack(parts, dims, rng)


def five_gaussians(scale: float = 1, seed: int = 0) -> Case:
    """The geometry of the test set that the Hidalgo authors distribute."""
    rng = np.random.default_rng(seed)
    n, dims = int(1000 * scale), (1, 2, 4, 5, 9)
    line, plane, g4, g5, g9 = (rng.normal(0, 0.1, (n, d)) for d in dims)
    plane = np.c_[plane, plane.sum(axis=1)] + np.array([0.8, 0.1, 0.5])
    g5[:, 0] += 0.5
    g9[:, :2] += (0.5, -1)
    return _stack([1.4 * line + 0.2, plane, g4, g5, g9], dims, rng)


def five_curved(scale: float = 1, seed: int = 0) -> Case:
    """A circle, a torus, a four-dimensional Swiss roll and two spheres, side by side."""
    rng = np.random.default_rng(seed)
    n = int(1000 * scale)
    torus, roll = _torus(n, 2, rng), _swiss_roll(n, 4, rng)
    parts = [_sphere(n, 1, rng), torus, roll, _sphere(n, 5, rng), _sphere(n, 9, rng)]
    for k, part in enumerate(parts):
        part[:, 0] += 1.8 * k
    return _stack(parts, (1, 2, 4, 5, 9), rng)


def folding_protein(
    n_frames: int = 1200, seed: int = 0
) -> tuple["mdtraj.Trajectory", "mdtraj.Trajectory"]:
    """Simulate a small protein that folds and unfolds. This needs MDTraj.

    The protein is a Gō model of a three-stranded sheet, with one bead for each of its 21 residues.
    It runs by Langevin dynamics, near the temperature at which it is folded half of the time. The
    dynamics are chaotic, so another processor can give another trajectory from the same seed.

    Parameters
    ----------
    n_frames : int
        The number of frames. They are 1,000 steps apart, which is nominally 10 ps.
    seed : int
        The seed of the thermal noise.

    Returns
    -------
    trajectory, native : mdtraj.Trajectory
        The frames, and the folded structure.

    Examples
    --------
    >>> trajectory, native = gpuid.datasets.folding_protein(10)
    >>> trajectory.xyz.shape
    (10, 21, 3)
    """
    require("mdtraj", "md")
    from gpuid.datasets import go_model

    if n_frames < 1:
        raise ValueError(f"n_frames must be at least 1, got {n_frames}")
    return go_model.simulate("sheet", n_frames, seed=seed)[0], go_model.native("sheet")


CASES: dict[str, Callable[..., Case]] = {
    "five_gaussians": five_gaussians,
    "five_curved": five_curved,
    **{f"overlap_4_{d}": partial(gaussians, (4, d), (1000, 1000), 0.5) for d in range(5, 10)},
    "apart_4_5": partial(gaussians, (4, 5), (1000, 1000), 5),
    "apart_90_10": partial(gaussians, (4, 9), (3600, 400), 5),
    "overlap_90_10": partial(gaussians, (4, 9), (3600, 400), 0.5),
    "apart_80_15_5": partial(gaussians, (2, 5, 9), (4000, 750, 250), 5),
    "apart_2_98": partial(gaussians, (3, 8), (100, 4900), 5),
    "uniform_5": partial(gaussians, (5,), (4000,), 0),
}
