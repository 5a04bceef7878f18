"""`compare_dimensions`: the two estimates, the verdict on a pair, and the plateau."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gpuid
from benchmarks import hostile
from benchmarks.confounded import ONE_REGION, TWO_REGIONS
from benchmarks.hostile import normal, power_law
from gpuid.datasets import CASES
from gpuid.dimension.radii import Estimates, random_rows, sample_queries
from gpuid.neighbors import distinct_neighbors


def compared(first, second, n=3000, seed=0, gap=30, noise=0.0, share=0.5, **options):
    """Two clouds in 30 columns, as the groups 0 and 1."""
    clouds = (share, 0, first), (1 - share, 1, second)
    X, groups, _ = hostile.mix(*clouds, gap=gap, noise=noise, n_columns=30)(n, seed)
    return gpuid.compare_dimensions(X, groups, **options)


def verdict(comparison):
    [only] = comparison.pairs["verdict"]
    return only


def test_a_radius_gives_the_same_in_thin_subsets_as_among_all_rows():
    X = ONE_REGION["sheet_noise_0.03"](3000)[0]
    radii, distances = np.array([0.15, 0.3, 0.6, 1.2]), cdist(X, X) + np.diag([np.inf] * 3000)
    [queries] = sample_queries(distinct_neighbors(X, 20), [random_rows(3000, 0)], np.r_[3000], 0)
    found = Estimates.from_sums(queries.sums(radii))
    for radius, d, error in zip(radii, found.d, found.error, strict=True):
        logs = np.log(radius / np.minimum(distances, radius))
        counts = (logs > 0).sum(axis=1)
        exact = 1 / np.average(logs.sum(axis=1) / counts.clip(1), weights=counts.clip(0, 4))
        assert d == pytest.approx(exact, rel=4 * error) and error < 0.04
    assert found.d[0] > 2.5 * found.d[-1]  # so any one radius would not do for the others


def test_width_alone_is_no_difference_though_one_radius_would_show_one():
    twins = compared(power_law(30, 1), power_law(30, 1, 0.5))
    assert verdict(twins) == "same" and "only in width" in twins.summary()
    assert twins.pairs["d_low"] > 1.5 * twins.pairs["d_high"]


def test_density_alone_is_no_difference_though_twonn_shows_one():
    X = ONE_REGION["sheet_noise_0.03"](4000)[0]
    halves = gpuid.compare_dimensions(X, np.hypot(*X[:, :2].T) > 1.2)
    assert verdict(halves) == "same" and "only in density" in halves.summary()
    assert halves.d[0] > 1.2 * halves.d[1]


def test_a_compact_and_a_broad_cloud_under_one_noise_are_undecided():
    result = compared(normal(6), normal(6, 0.15), noise=0.05)
    assert verdict(result) == "undecided"
    assert result.pairs["reason"][0].startswith("group 1 reads higher, but it is the more compact")


def test_the_test_has_its_size_and_its_power():
    def claims(low, high, **options):
        runs = (compared(normal(low), normal(high), 600, seed, **options) for seed in range(25))
        return sum(verdict(run) == "different" for run in runs)

    assert claims(5, 5, min_effect=0) == 0 and claims(4, 7) == 25
    assert claims(4, 7, min_effect=1) == 0
    assert claims(5, 5, min_effect=0, alpha=0.99) > 3


def test_a_group_that_lies_within_a_denser_one_is_read_among_its_own_points():
    result = compared(normal(2), normal(4), 4000, gap=0, share=0.02)
    assert verdict(result) == "different" and result.pairs["d_low"] < 2.3


def test_noise_raises_d_but_not_the_plateau():
    X, truth, dims = TWO_REGIONS["2+5_noise_0.01"](8000)
    result = gpuid.compare_dimensions(X, truth)
    np.testing.assert_allclose(result.d_plateau, dims, rtol=0.1)
    assert (result.d_plateau_interval[:, 0] < dims).all() and result.d[0] > 4
    assert (result.d_plateau_interval[:, 1] > dims).all()
    assert result.radius_curves["d"].shape == (2, 12) and "includes noise" in result.summary()


def test_a_curve_that_only_falls_has_no_plateau():
    result = compared(power_law(30, 1), normal(3))
    assert np.isnan(result.d_plateau).tolist() == [True, False] and "none" in result.summary()


@pytest.mark.parametrize("model", ["potts", "published"])
def test_hidalgo_judges_its_regions_by_the_same_code(model):
    X = CASES["apart_80_15_5"](0.5)[0]
    result = gpuid.hidalgo(X, 3, model=model, n_draws=256)
    again = gpuid.compare_dimensions(X, result.labels)
    for name in again.pairs.keys() - {"reason"}:
        np.testing.assert_array_equal(result.pairs[name], again.pairs[name])
    np.testing.assert_array_equal(result.d_plateau, again.d_plateau)


def test_labels_may_be_text_or_missing_and_a_group_may_be_tiny(device):
    X, truth, _ = CASES["apart_90_10"](0.1)
    labels = pd.Series(np.array(["low", "high"])[truth], dtype=object)
    labels[:3], labels[3:9] = "few", None
    result = gpuid.compare_dimensions(X, labels.astype("category"), device=device)
    assert result.groups.tolist() == ["few", "high", "low"] and result.sizes.sum() == len(X) - 6
    assert result.pairs["verdict"].tolist() == ["undecided", "undecided", "different"]
    assert np.isnan(result.d[0]) and "too few points" in result.pairs["reason"][0]
    own = gpuid.twonn(X[labels == "low"])
    np.testing.assert_allclose([result.d[2], *result.d_interval[2]], [own.d, *own.interval])


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (np.zeros(299), {}, "one value for each of the 300 rows"),
        (np.arange(300) / 7, {}, "1 to 200 different labels, got 300"),
        (np.full(300, np.nan), {}, "got 0"),
        ("kind", {}, "one label for each row"),
        (np.zeros(300), {"alpha": 5}, "alpha must lie between"),
        (np.zeros(300), {"min_effect": -1}, "min_effect must be at least 0"),
    ],
)
def test_bad_arguments_name_their_fault(groups, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gpuid.compare_dimensions(gpuid.datasets.manifold("cube", 300), groups, **options)
