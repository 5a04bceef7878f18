"""Mixtures beyond the standard cases: other shapes, rotations, densities, dimensions and sizes."""

from collections.abc import Callable
from functools import partial

import numpy as np

Part = tuple[str, int, int, float]  # shape, dimension, points, size


def _shape(name: str, d: int, n: int, rng: np.random.Generator) -> np.ndarray:
    if name == "cube":
        return rng.uniform(-1, 1, (n, d))
    if name == "sphere":
        x = rng.normal(size=(n, d + 1))
        return x / np.linalg.norm(x, axis=1, keepdims=True)
    if name == "torus":
        angles = rng.uniform(0, 2 * np.pi, (n, d))
        return np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(d)
    if name == "skewed":
        return rng.gamma(2, size=(n, d)) / np.sqrt(2 * d)
    return rng.normal(size=(n, d)) / np.sqrt(d)


def mixture(
    parts: list[Part], gap: float, scale: float = 1, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Shapes, each turned at random, with centres ``gap`` apart. Equal dimensions share a label."""
    rng = np.random.default_rng(seed)
    clouds = [size * _shape(name, d, int(n * scale), rng) for name, d, n, size in parts]
    width = max(cloud.shape[1] for cloud in clouds) + 3
    turned = [
        cloud @ np.linalg.qr(rng.normal(size=(width, cloud.shape[1])))[0].T + gap * k / width**0.5
        for k, cloud in enumerate(clouds)
    ]
    dims = sorted({part[1] for part in parts})
    labels = np.repeat([dims.index(part[1]) for part in parts], [len(cloud) for cloud in clouds])
    order = rng.permutation(len(labels))
    return np.vstack(turned)[order], labels[order], tuple(dims)


def _case(
    gap: float, *parts: Part
) -> Callable[..., tuple[np.ndarray, np.ndarray, tuple[int, ...]]]:
    return partial(mixture, list(parts), gap)


SHAPES = {
    "500 points, 2 + 6": _case(8, ("cube", 2, 350, 1), ("normal", 6, 150, 1)),
    "12 + 20": _case(8, ("normal", 12, 3000, 1), ("normal", 20, 2000, 1)),
    "3 + 20, 5% high": _case(8, ("torus", 3, 4750, 1), ("sphere", 20, 250, 1)),
    "dense 7, sparse 3": _case(30, ("cube", 7, 3000, 0.01), ("cube", 3, 1000, 10)),
    "curve through a 6-ball": _case(0, ("sphere", 1, 500, 0.7), ("normal", 6, 4500, 1)),
    "crossing 3 + 6": _case(0, ("cube", 3, 2000, 1), ("skewed", 6, 2000, 1)),
    "long curve, 4 + 6": _case(
        8, ("sphere", 1, 8000, 1), ("normal", 4, 1000, 1), ("cube", 6, 1000, 1)
    ),
    "2, 5% of 1": _case(6, ("cube", 2, 9500, 1), ("normal", 1, 500, 0.5)),
    "3, 5% of 2": _case(6, ("cube", 3, 9500, 1), ("normal", 2, 500, 0.5)),
    "3 twice, 8": _case(8, ("normal", 3, 2000, 1), ("sphere", 8, 1000, 1), ("torus", 3, 1000, 0.2)),
    "eight spheres": _case(4, *(("sphere", d, 1500, 1) for d in (1, 2, 3, 4, 6, 8, 12, 20))),
    "5 twice": _case(8, ("normal", 5, 3000, 1), ("normal", 5, 1000, 0.3)),
    "circle": _case(0, ("sphere", 1, 10000, 1)),
    "square": _case(0, ("cube", 2, 10000, 1)),
    "20 alone": _case(0, ("normal", 20, 5000, 1)),
}
