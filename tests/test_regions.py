"""Regions are real: density does not pass for dimension, and true regions stay."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import normalized_mutual_info_score as nmi

import gpuid
from benchmarks import data, hostile
from benchmarks.claims import tally_runs
from benchmarks.confounded import ONE_REGION, SKEWED, TWO_REGIONS, slow_process
from benchmarks.scoreboard import n_regions, share_coverage, two_states
from gpuid.datasets import CASES, gaussians
from gpuid.neighbors import distinct_neighbors
from gpuid.segmentation import shares
from gpuid.segmentation.components import find_components
from gpuid.segmentation.proposals import Proposal
from gpuid.segmentation.regions import regions_from

pytestmark = pytest.mark.filterwarnings("ignore::gpuid.ConvergenceWarning")
BRIEF = {"n_warmup": 8, "n_draws": 8}


def brief(X, K="auto", **options):
    return gpuid.hidalgo(X, K, **BRIEF, **options)


def test_one_dimension_is_seldom_split_and_hardly_ever_called_different():
    families = [*hostile.ONE_DIMENSION.values(), *hostile.UNSEEN_ONE.values(), *SKEWED.values()]
    counts = tally_runs(families, 1500, range(500, 501), **BRIEF)
    assert counts["false"] <= 0.05 * counts["runs"] and counts["K right"] >= 0.75 * counts["runs"]
    control = tally_runs(families[::4], 1500, range(500, 501), K=2, model="published", **BRIEF)
    assert control["K right"] < 0.25 * control["runs"]


def test_true_pairs_are_mostly_found_and_called_different_and_their_plateaus_are_right():
    families = [*hostile.SEVERAL_DIMENSIONS.values(), *hostile.UNSEEN_SEVERAL.values()]
    counts = tally_runs(families, 3000, range(500, 501), **BRIEF)
    assert counts["K right"] >= 0.75 * counts["runs"]
    assert counts["claimed"] >= 0.85 * counts["true pairs"]
    assert counts["near"] >= 0.85 * counts["regions"] and counts["off"] <= 0.05 * counts["regions"]
    assert counts["covered"] >= 0.85 * (counts["near"] + counts["off"])
    assert counts["d near"] < counts["near"] - 3  # the control, which noise misleads


def test_clouds_that_differ_only_in_width_are_joined():
    twins = hostile.ONE_DIMENSION["powerlaw_twins_x0.2"]
    assert tally_runs([twins], 3000, range(500, 506), **BRIEF)["K right"] >= 5
    X, _, _ = hostile.mix((1, 8, hostile.normal(8)), (1, 12, hostile.normal(12, 0.2)))(3000)
    assert brief(X).K == 2


def test_many_small_clusters_are_one_region():
    blobs = (make_blobs(1000, 10, centers=50, random_state=seed)[0] for seed in range(6))
    assert [brief(X).K for X in blobs] == [1] * 6


def test_the_work_does_not_grow_with_the_number_of_clusters():
    X, cluster = make_blobs(10_000, 10, centers=200, center_box=(-99, 99), random_state=0)
    components = find_components(distinct_neighbors(X, 20), (cluster % 3).astype(np.uint8), 0)
    assert len(components.sizes) <= 6


@pytest.mark.parametrize("name", ONE_REGION)
def test_density_alone_makes_no_region(name):
    neighbors = distinct_neighbors(ONE_REGION[name](6000)[0], 20)
    assert brief(neighbors).K == 1
    assert brief(neighbors, 3).empty.tolist() == [False, True, True]
    assert "does not fit" not in gpuid.one_dimension_test(neighbors).summary()


def test_the_published_model_keeps_its_split_and_says_what_it_is():
    X = ONE_REGION["nested_noise_0.03"](3000)[0]
    result = gpuid.hidalgo(X, 2, model="published", n_draws=64)
    assert result.d[1] > 1.2 * result.d[0] and result.pairs["verdict"].tolist() == ["same"]
    assert "only in density" in result.summary() and result.indistinct == ((0, 1),)
    test = gpuid.one_dimension_test(X)
    assert test.only_density and test.spread > 0.1 and np.isnan(test.p_value)


@pytest.mark.parametrize("name", TWO_REGIONS)
@pytest.mark.parametrize("K", ["auto", 2])
def test_true_regions_stay(name, K):
    X, truth, _ = TWO_REGIONS[name](4000)
    result = brief(X, K)
    assert result.K == 2 and not result.indistinct and nmi(truth, result.labels) >= 0.95


def test_empty_regions_have_no_dimension():
    X = CASES["apart_90_10"](0.25)[0]
    model = gpuid.Hidalgo(K=4).fit(X)
    result = model.result_
    assert result.empty.tolist() == [False, False, True, True] and result.converged
    for values in (
        *(result.d, result.d_interval[:, 0], result.label_d),
        *(result.rhat["d"], result.ess["d"], result.trace["d"][0, 0]),
    ):
        np.testing.assert_array_equal(np.isnan(values), result.empty)
    assert np.isnan(result.d_plateau[2:]).all() and np.isnan(result.radius_curves["d"][2:]).all()
    assert np.isfinite(result.local_d).all() and len(result.pairs["low"]) == 1
    np.testing.assert_array_equal(model.predict(X + 1e-3), result.labels)


def test_zeta_is_lowered_for_overlapping_clouds_only_if_it_was_not_given():
    X = CASES["overlap_4_5"]()[0]
    free, given = brief(X, 2), brief(X, 2, zeta=0.615)
    assert (free.settings["zeta"], given.settings["zeta"]) == (0.57, 0.615)
    assert "zeta was lowered" in free.summary() and "lowered" not in given.summary()


def test_a_larger_K_finds_what_is_found_with_K_chosen():
    neighbors = distinct_neighbors(hostile.SEVERAL_DIMENSIONS["touch_8_10"](4000, 500)[0], 20)
    assert n_regions(brief(neighbors)) == n_regions(brief(neighbors, 4)) == 2


def test_probabilities_shares_and_predictions_describe_the_final_regions():
    X, truth, _ = TWO_REGIONS["2+5_noise_0.01"](6000)
    model = gpuid.Hidalgo().fit(X[:5000])
    result = model.result_
    assert result.k_evidence["K"][result.k_evidence["n_regions"].argmax()] > result.K == 2
    assert result.converged and result.probabilities.max(axis=1).min() > 0.99
    np.testing.assert_allclose(result.p, result.sizes / 5000, atol=0.002)
    assert nmi(truth[5000:], model.predict(X[5000:])) > 0.99
    assert "supports" not in result.summary()


def regions_as_labelled(X, labels):
    """The regions that take each component's label, with nothing merged."""
    labels = labels.astype(np.uint8)
    components = find_components(distinct_neighbors(X, 20), labels, 0)
    own = np.array([labels[members[0]] for members in components.members()])
    groups = [np.flatnonzero(own == label).tolist() for label in np.unique(own)]
    return regions_from(Proposal(len(groups), [labels], {}, False), components, groups, True)


def test_a_label_is_cut_into_its_connected_components():
    X, truth, _ = CASES["apart_80_15_5"]()
    sizes = regions_as_labelled(X, truth > 0).components.sizes
    np.testing.assert_allclose(np.sort(sizes), [250, 750, 4000], rtol=0.02)


def test_a_region_may_claim_only_points_that_are_near_it_or_that_it_runs_through():
    def share_in_doubt(name):
        X, truth, _ = CASES[name]()
        return (regions_as_labelled(X, truth).allowed()[truth == 0] == 0b11).mean()

    assert share_in_doubt("overlap_90_10") > 0.99 and share_in_doubt("apart_90_10") == 0


def test_chance_clumps_do_not_swell_a_small_region():
    X = TWO_REGIONS["100_of_4_beside_6"](20_000)[0]
    assert 20_000 * gpuid.hidalgo(X, 2, n_draws=32).p[0] == pytest.approx(100, abs=5)


@pytest.mark.parametrize("form", ["periodic", "cosine", "precomputed", "window", "dask"])
def test_merging_follows_the_search(form):
    X = ONE_REGION["networks"](1500)[0]
    given, options = {
        "periodic": (X % 20, {"period": 20}),
        "cosine": (X * np.linspace(1, 9, 1500)[:, None], {"metric": "cosine"}),
        "precomputed": (cdist(X, X), {"metric": "precomputed"}),
        "window": (X, {"exclude_window": 5}),
        "dask": (X, {}),
    }[form]
    if form == "dask":
        given = pytest.importorskip("dask.array").from_array(X, chunks=(400, -1))
    result = brief(given, **options)
    assert result.K == 1 < result.k_evidence["K"][result.k_evidence["n_regions"].argmax()]


def test_merging_is_the_same_on_a_gpu(cupy):
    X = ONE_REGION["nested_noise_0.03"](500, 1)[0]
    on_gpu, on_cpu = (gpuid.hidalgo(X, n_warmup=0, n_draws=4, device=d) for d in ("cuda", "cpu"))
    assert on_gpu.K == on_cpu.K == 1 < on_gpu.k_evidence["K"][-2]
    np.testing.assert_allclose(on_gpu.radius_curves["d"], on_cpu.radius_curves["d"], rtol=0.05)


def test_short_lists_do_what_they_can_and_say_what_they_cannot():
    def from_lists(X):
        graph = gpuid.knn(X, 20)
        return brief((graph.indices, graph.distances), metric="precomputed")

    assert from_lists(ONE_REGION["sheet_noise_0.03"](4000)[0]).K == 1
    result = from_lists(TWO_REGIONS["2+5_noise_0.03"](4000)[0])
    assert set(result.pairs["verdict"]) == {"undecided"} and "pass the data" in result.summary()


@pytest.mark.parametrize(("d", "K"), [(1, "auto"), (2, 3), (3, "auto")])
def test_points_that_hover_off_a_sheet_make_neither_a_region_nor_ties(d, K):
    assert n_regions(brief(gaussians((d, 25), (3000, 3000), 0.5)[0], K)) == 2


def test_a_slow_process_is_one_region():
    assert brief(slow_process(20_000)[0], exclude_window="auto").K == 1


def test_a_thinned_basin_is_no_region_and_a_folded_state_is_one(real_data):
    mdtraj = pytest.importorskip("mdtraj")
    files, top = data.simulation("ala2")
    psi = mdtraj.compute_psi(mdtraj.load([str(file) for file in files], top=str(top)))[1][:, 0]
    in_beta = (psi > 1.5) | (psi < -2.2)
    kept = ~in_beta | (np.random.default_rng(0).random(len(psi)) < 0.05)
    thinned = brief(data.load("ala2")[0][kept])
    assert thinned.K == 1 < thinned.k_evidence["K"][-2]
    folding = gpuid.hidalgo(data.load("chignolin")[0])
    assert nmi(data.chignolin_is_folded(), folding.labels) >= 0.85
    assert folding.pairs["verdict"].tolist() == ["undecided"]
    assert "more compact" in folding.summary() and folding.converged
    assert (
        5 < folding.d_plateau[0] < 7 and np.isnan([folding.d_plateau[1], *thinned.d_plateau]).all()
    )


def test_intervals_on_the_shares_of_frames_cover(monkeypatch):
    def coverage(n_seeds):
        return share_coverage(600, 30, 0.3, range(n_seeds), trajectory_lengths=[600], **BRIEF)

    assert coverage(60) >= 0.9
    monkeypatch.setattr(shares, "ess", lambda series: np.full(series.shape[2], series.shape[1]))
    assert coverage(20) < 0.7


def test_shares_count_the_rows_that_were_thinned():
    X, truth, _ = gaussians((2, 6), (800, 800), 9)
    origins = np.r_[np.arange(1600), np.repeat(np.flatnonzero(truth == 0), 3)]
    X = X[origins] + np.random.default_rng(0).normal(0, 1e-3, (4000, 6)) * (np.c_[:4000] >= 1600)
    result = brief(X, 2, representatives=origins)
    assert result.settings["n_fitted"] == 1600 and result.sizes.tolist() == [3200, 800]
    assert result.p_interval[0, 0] < 0.8 < result.p_interval[0, 1] < 0.83


def test_rows_that_are_only_sorted_keep_their_intervals():
    X = two_states(2000, 100, 0.3, 0)
    in_time, in_order = (brief(rows, 2) for rows in (X, X[np.argsort(X[:, 5])]))
    assert np.ptp(in_time.p_interval[0]) > 0.2 > 0.06 > np.ptp(in_order.p_interval[0])
    assert "independent rows" in in_time.summary()
