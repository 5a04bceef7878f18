"""Harder families, in which width, shape or noise can pass for dimension, or hide it.

Each is ``f(n, seed) -> (X, labels, dimensions)``, as in `confounded`. The rules that choose regions
were developed on ONE_DIMENSION and SEVERAL_DIMENSIONS, and never on the UNSEEN_* families.
"""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates, zoom
from sklearn.datasets import load_digits


def normal(d, width=1.0):
    return lambda n, rng: rng.normal(size=(n, d)) * width


def cube(d, width=1.0):
    return lambda n, rng: rng.uniform(-1, 1, (n, d)) * 3**0.5 * width


def sphere(d, width=1.0):
    def draw(n, rng):
        x = rng.normal(size=(n, d + 1))
        return x / np.linalg.norm(x, axis=1)[:, None] * (d + 1) ** 0.5 * width

    return draw


def student(d, degrees):
    return lambda n, rng: (
        rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(degrees, (n, 1)) / degrees)
    )


def power_law(d, exponent, width=1.0):
    return normal(d, width * np.arange(1.0, d + 1) ** -exponent)


def bent(d, curvature, n_columns=24):
    def draw(n, rng):
        z, mixing = rng.normal(size=(n, d)), rng.normal(size=(d, n_columns - d)) / d**0.5
        return np.c_[z, np.sin(curvature * z @ mixing + rng.uniform(0, 6, n_columns - d)) * 0.5]

    return draw


def wishart(d):
    return lambda n, rng: rng.normal(size=(n, 3 * d)) @ rng.normal(size=(3 * d, d)) / (3 * d) ** 0.5


def flat_torus(d, width=1.0):
    def draw(n, rng):
        angles = rng.uniform(0, 2 * np.pi, (n, d))
        return width * np.c_[np.cos(angles), np.sin(angles)]

    return draw


def linkage(n_joints, stiffness, length=1.0):
    """All distances within a chain of rods in a plane, whose joints bend about a curve."""

    def draw(n, rng):
        bends = np.c_[np.zeros(n), rng.vonmises(0.6, stiffness, (n, n_joints))]
        ends = np.c_[np.zeros(n), np.exp(1j * bends.cumsum(axis=1)).cumsum(axis=1)]
        i, j = np.triu_indices(n_joints + 2, 2)
        return length * np.abs(ends[:, i] - ends[:, j])

    return draw


@cache
def _digit(digit):
    return gaussian_filter(np.pad(zoom(load_digits().images[digit] / 16, 8, order=3), 48), 4)


def image(digit, n_factors):
    """A 12 × 12 digit under the first of: two shifts, a turn, a zoom, a shear and a stretch."""

    def draw(n, rng):
        factors = np.zeros((6, n, 1))
        factors[:n_factors] = rng.uniform(-1, 1, (n_factors, n, 1))
        u, v = (grid.ravel()[None] for grid in np.meshgrid(*[np.linspace(-42, 42, 12)] * 2))
        turned = (u + 8 * factors[0] + 1j * (v + 8 * factors[1])) * np.exp(
            0.25 * factors[3] + 0.45j * factors[2]
        )
        u, v = (
            (turned.real + 0.4 * factors[4] * turned.imag) * np.exp(0.3 * factors[5]),
            turned.imag,
        )
        return map_coordinates(_digit(digit), [v + 80, u + 80], order=1)

    return draw


def langevin(d, widths):
    """Independent overdamped walkers in three wells of these widths."""

    def draw(n, rng):
        width, centres = np.array(widths), np.zeros((3, d))
        centres[1, 0] = centres[2, 1] = 3.5
        well = rng.choice(3, n, p=[0.3, 0.35, 0.35])
        x, step = (
            centres[well] + width[well, None] * rng.normal(size=(n, d)),
            0.05 * min(widths) ** 2,
        )
        for _ in range(60):
            squares = (x**2).sum(axis=1)[:, None] - 2 * x @ centres.T + (centres**2).sum(axis=1)
            energy = squares / (2 * width**2) + d * np.log(width)
            pull = np.exp(energy.min(axis=1)[:, None] - energy)
            pull /= pull.sum(axis=1)[:, None] * width**2
            x += step * (pull @ centres - x * pull.sum(axis=1)[:, None])
            x += (2 * step) ** 0.5 * rng.normal(size=x.shape)
        return x

    return draw


def _counts(n, rng):
    """20 components of the log counts of 200 genes, with five programmes in three cell types."""
    kind = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    levels = rng.normal(size=(n, 5)) @ rng.normal(0, 0.25, (5, 200))
    rates = np.exp(levels + rng.normal(0, 0.6, (3, 200))[kind] + rng.normal(0, 1, 200))
    depth = 3000 * np.exp(rng.normal(0, 0.4, (n, 1)))
    counts = rng.poisson(rates / rates.sum(axis=1)[:, None] * depth)
    logs = np.log1p(counts / counts.sum(axis=1)[:, None] * 3000)
    logs -= logs.mean(axis=0)
    return logs @ np.linalg.eigh(logs.T @ logs)[1][:, -20:]


def _decoder(n, rng):
    """Three 6-D clusters through one random network."""
    kind = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    z = rng.normal(size=(n, 6)) * np.array([1, 0.6, 0.3])[kind, None]
    z += rng.normal(0, 1.5, (3, 6))[kind]
    return np.tanh(np.tanh(z @ rng.normal(0, 0.4, (6, 64))) @ rng.normal(0, 0.15, (64, 40)))


def mix(*clouds, gap=30.0, n_columns=None, noise=0.0, rotate=False):
    """Clouds, each a (share, dimension, draw), whose centres lie ``gap`` apart on one axis."""

    def case(n, seed=0):
        rng, (shares, own_d, draws) = np.random.default_rng([seed, 77]), zip(*clouds, strict=True)
        sizes = np.round(np.array(shares) / sum(shares) * n).astype(int)
        sizes[sizes.argmax()] += n - sizes.sum()
        parts = [draw(size, rng) for draw, size in zip(draws, sizes, strict=True)]
        width = n_columns or max(part.shape[1] for part in parts)
        for k, part in enumerate(parts):
            basis = np.eye(width, part.shape[1])
            if rotate:
                basis = np.linalg.qr(rng.normal(size=basis.shape))[0]
            parts[k] = part @ basis.T + gap * k * np.eye(width)[0]
        X, order = np.vstack(parts) + noise * rng.normal(size=(n, width)), rng.permutation(n)
        dimensions, labels = np.unique(np.repeat(own_d, sizes), return_inverse=True)
        return X[order], labels[order], tuple(dimensions.tolist())

    return case


def alike(d, *draws, shares=None, **options):
    shares = shares or [1] * len(draws)
    return mix(*zip(shares, [d] * len(draws), draws, strict=True), **options)


def pair(low, high, gap, share=0.5, **options):
    """Two Gaussians of equal total variance."""
    clouds = (share, low, normal(low, low**-0.5)), (1 - share, high, normal(high, high**-0.5))
    return mix(*clouds, gap=gap, **options)


def _compact_and_broad(d, width, noise):
    return alike(d, normal(d), normal(d, width), n_columns=20, noise=noise)


def _images(*factors, digits=(2, 3, 7), noise=0.005):
    clouds = [(1, d, image(digit, d)) for d, digit in zip(factors, digits, strict=False)]
    return mix(*clouds, gap=0, noise=noise)


ONE_DIMENSION = {
    "gauss30": alike(30, normal(30)),
    "student10": alike(10, student(10, 3)),
    "student20": alike(20, student(20, 4)),
    "laplace15": alike(15, lambda n, rng: rng.laplace(size=(n, 15))),
    "dirichlet8": alike(8, lambda n, rng: rng.dirichlet(np.ones(9), n)),
    "powerlaw50": alike(50, power_law(50, 0.7)),
    "twins20_90_10": alike(20, normal(20), normal(20), shares=(9, 1)),
    "twins20_widths": alike(20, normal(20, 0.5), normal(20), shares=(4, 1)),
    "twins12_touch_widths": alike(12, normal(12), normal(12, 0.5), gap=3),
    "powerlaw_twins_x0.5": alike(30, power_law(30, 1), power_law(30, 1, 0.5)),
    "powerlaw_twins_x0.2": alike(30, power_law(30, 1), power_law(30, 1, 0.2)),
    **{f"cube_gauss_{d}": alike(d, cube(d), normal(d)) for d in (5, 10, 20)},
    "sphere_student_10": alike(10, sphere(10), student(10, 4)),
    "flat_bent_4": alike(4, normal(4), bent(4, 2)),
    "wishart8_x5": alike(8, *[wishart(8)] * 5, shares=(4, 3, 2, 1, 1), gap=4),
    "compact_broad_d3_w0.3": _compact_and_broad(3, 0.3, 0.02),
    "compact_broad_d3_w0.1": _compact_and_broad(3, 0.1, 0.02),
    "compact_broad_d6_w0.3": _compact_and_broad(6, 0.3, 0.05),
    "compact_broad_d6_w0.15": _compact_and_broad(6, 0.15, 0.05),
    "langevin4": alike(4, langevin(4, (1, 0.5, 0.25))),
    "langevin10": alike(10, langevin(10, (1, 0.7, 0.4))),
    "langevin4_noise": alike(4, langevin(4, (1, 0.5, 0.25)), n_columns=20, noise=0.03),
    "decoder6": alike(6, _decoder),
    "counts5": alike(5, _counts),
    "one_image_3": _images(3, digits=[3]),
    "one_image_5": _images(5, digits=[3]),
    "three_images_3": _images(3, 3, 3),
    "three_images_4_noisy": _images(4, 4, 4, noise=0.02),
}
_EIGHT = (1, 5, 2, 8, 1, 3, 6, 2), (1, 2, 3, 4, 6, 8, 11, 16), (1, 0.5, 2, 1, 0.4, 1, 0.6, 1)
SEVERAL_DIMENSIONS = {
    "apart_8_10": pair(8, 10, 8),
    "apart_15_20": pair(15, 20, 8),
    "apart_20_30": pair(20, 30, 8),
    "apart_8_10_widths": mix((1, 8, normal(8)), (1, 10, normal(10, 0.4))),
    "apart_15_20_widths": mix((1, 15, normal(15)), (1, 20, normal(20, 0.5))),
    "apart_15_20_small": pair(15, 20, 8, 0.9),
    "touch_8_10": pair(8, 10, 1.3),
    "touch_15_20": pair(15, 20, 1.0),
    "touch_20_30": pair(20, 30, 0.8),
    "nested_8_12": pair(8, 12, 0),
    "nested_10_20": pair(10, 20, 0),
    "cross_2_3": pair(2, 3, 0, n_columns=5, rotate=True),
    "cross_3_4_5": mix(*[(1, d, normal(d)) for d in (3, 4, 5)], gap=0, n_columns=8, rotate=True),
    "cross_3_6_noise": pair(3, 6, 0, n_columns=12, rotate=True, noise=0.02),
    "1pct_2_in_6": pair(2, 6, 0, 0.01),
    "2pct_3_in_8": pair(3, 8, 0, 0.02),
    "5pct_5_in_10": pair(5, 10, 0, 0.05),
    "2pct_8_on_3": pair(3, 8, 0, 0.98),
    "5pct_6_on_2": pair(2, 6, 0, 0.95),
    "5pct_10_on_5": pair(5, 10, 0, 0.95),
    "dense3_in_sparse8": mix((3, 3, normal(3, 0.2)), (7, 8, normal(8)), gap=0),
    "dense8_in_sparse3": mix((7, 3, normal(3)), (3, 8, normal(8, 0.1)), gap=0),
    "student_3_6": mix(
        (1, 3, student(3, 3)), (1, 6, student(6, 3)), gap=6, n_columns=12, noise=0.02
    ),
    "chain6": mix(*[(1, d, normal(d, d**-0.5)) for d in (1, 2, 3, 5, 8, 12)], gap=1.5),
    "four_noisy": mix(
        *[(share, d, normal(d)) for share, d in ((4, 2), (3, 4), (2, 7), (1, 11))],
        gap=6, n_columns=30, noise=0.03, rotate=True,
    ),
    "eight_unequal": mix(
        *[(share, d, normal(d, width)) for share, d, width in zip(*_EIGHT, strict=True)],
        gap=8, n_columns=20, rotate=True,
    ),
    "images_2_3_5": _images(2, 3, 5),
    "images_3_4_noisy": _images(3, 4, noise=0.02),
    "same_image_2_4": _images(2, 4, digits=(3, 3)),
}  # fmt: skip

UNSEEN_ONE = {
    "gamma7": alike(7, lambda n, rng: rng.gamma(2, size=(n, 7))),
    "three_widths_9": alike(9, normal(9), normal(9, 0.5), normal(9, 0.2), shares=(2, 1, 1), gap=9),
    "powerlaw_triplets": alike(40, *[power_law(40, 0.8, width) for width in (1, 0.7, 0.3)]),
    "torus_sphere_5": alike(5, flat_torus(5), sphere(5, 0.5), gap=6),
    "cube_sphere_7_noise": alike(7, cube(7), sphere(7), n_columns=25, noise=0.04, rotate=True),
    "bent_twins_6": alike(6, bent(6, 1), bent(6, 1.5), shares=(3, 1), gap=8),
    "linkage_stiff_loose": alike(6, linkage(6, 4), linkage(6, 30), gap=20, noise=0.005),
    "wishart14_x3": alike(14, *[wishart(14)] * 3, shares=(6, 3, 1), gap=7),
    "langevin7_noise": alike(7, langevin(7, (1, 0.8, 0.5)), n_columns=30, noise=0.05),
    "two_images_5": _images(5, 5, digits=(0, 4), noise=0.01),
}
UNSEEN_SEVERAL = {
    "torus3_sphere6": mix((1, 3, flat_torus(3)), (2, 6, sphere(6, 0.6)), gap=2, rotate=True),
    "cube4_gauss7_noise": mix(
        (2, 4, cube(4)), (1, 7, normal(7)), gap=5, n_columns=20, noise=0.02, rotate=True
    ),
    "bent_2_5": mix((1, 2, bent(2, 1.5)), (1, 5, bent(5, 1)), gap=3, noise=0.005),
    "linkage_3_7": mix((1, 3, linkage(3, 5)), (1, 7, linkage(7, 5)), gap=10, noise=0.003),
    "student_4_9": mix((4, 4, student(4, 5)), (1, 9, student(9, 5)), gap=4),
    "spheres_2_4_8": mix(*[(d, d, sphere(d)) for d in (2, 4, 8)], gap=3, noise=0.01, rotate=True),
    "wishart_6_12": mix((1, 6, wishart(6)), (1, 12, wishart(12)), gap=2, rotate=True),
    "10pct_3_on_9": pair(3, 9, 0.7, 0.1),
    "images_1_3_6": _images(1, 3, 6, digits=(0, 4, 9)),
    "widths_5_8": mix((1, 5, normal(5, 0.6)), (1, 8, normal(8, 1.2)), gap=10, noise=0.01),
}
