"""Regions are real: density does not pass for dimension, and true regions stay."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import normalized_mutual_info_score as nmi

import gpuid
from benchmarks import data
from benchmarks.confounded import ONE_REGION, SKEWED, TWO_REGIONS, slow_process
from benchmarks.scoreboard import n_regions, share_coverage, two_states
from benchmarks.shapes import SHAPES
from gpuid.backend import CPU
from gpuid.backend.sampler_loops import graph_loops
from gpuid.datasets import CASES, gaussians
from gpuid.dimension.radii import Probes, Readings, random_rows
from gpuid.neighbors import distinct_neighbors
from gpuid.segmentation import parts, radius_check, regions, shares

pytestmark = pytest.mark.filterwarnings("ignore::gpuid.ConvergenceWarning")
BRIEF = {"n_warmup": 8, "n_draws": 8}


def brief(X, K="auto", **options):
    return gpuid.hidalgo(X, K, **BRIEF, **options)


def test_a_radius_reads_the_same_in_thin_subsets_as_among_all_rows():
    X = ONE_REGION["sheet_noise_0.03"](3000)[0]
    radii, distances = np.array([0.15, 0.3, 0.6, 1.2]), cdist(X, X) + np.diag([np.inf] * 3000)
    probes = Probes(distinct_neighbors(X, 20), random_rows(3000, 0), np.zeros(3000, int), 0)
    found = Readings.from_sums(probes.sums(0, radii))
    for radius, d, error in zip(radii, found.d, found.error, strict=True):
        logs = np.log(radius / np.minimum(distances, radius))
        counts = (logs > 0).sum(axis=1)
        exact = 1 / np.average(logs.sum(axis=1) / counts.clip(1), weights=counts.clip(0, 4))
        assert d == pytest.approx(exact, rel=4 * error) and error < 0.04
    assert found.d[0] > 2.5 * found.d[-1]  # so any one radius would not do for the others


@pytest.mark.parametrize("name", ONE_REGION)
def test_density_alone_makes_no_region(name):
    neighbors = distinct_neighbors(ONE_REGION[name](6000)[0], 20)
    assert brief(neighbors).K == 1
    assert brief(neighbors, 3).empty.tolist() == [False, True, True]
    assert gpuid.one_dimension_test(neighbors).p_value > 0.05


def test_the_published_model_keeps_its_split_and_says_what_it_is():
    X = ONE_REGION["nested_noise_0.03"](3000)[0]
    result = gpuid.hidalgo(X, 2, model="published", n_draws=64)
    assert result.d[1] > 1.2 * result.d[0] and result.pairs["verdict"].tolist() == ["same"]
    assert "may differ only in density" in result.summary()
    test = gpuid.one_dimension_test(X)
    assert test.only_density and test.spread > 0.1 and "One dimension fits" in test.summary()


@pytest.mark.parametrize("name", TWO_REGIONS)
@pytest.mark.parametrize("K", ["auto", 2])
def test_true_regions_stay(name, K):
    X, truth, _ = TWO_REGIONS[name](4000)
    result = brief(X, K)
    assert result.K == 2 and not result.indistinct and nmi(truth, result.labels) >= 0.95


@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("100_of_4_beside_6", "different", "differ in dimension"),
        ("2+5_noise_0.03", "reversed", "in the reverse order"),
        ("dense_3+sparse_6", "not comparable", "cannot be compared"),
    ],
)
def test_each_pair_gets_its_verdict(name, verdict, words):
    result = brief(TWO_REGIONS[name](4000)[0])
    assert result.pairs["verdict"].tolist() == [verdict] and words in result.summary()
    assert result.radius_curves["d"].shape == (2, 12)


def test_curves_fall_from_the_noise_to_the_manifold():
    curves = brief(ONE_REGION["sheet_noise_0.01"](4000)[0]).radius_curves
    d = curves["d"][0][np.isfinite(curves["d"][0])]
    assert d[0] > 4 and np.median(d[len(d) // 2 :]) == pytest.approx(2, rel=0.15)


def test_probabilities_shares_and_predictions_describe_the_final_regions():
    X, truth, _ = TWO_REGIONS["2+5_noise_0.01"](6000)
    model = gpuid.Hidalgo().fit(X[:5000])
    result = model.result_
    assert result.k_evidence["K"][result.k_evidence["n_regions"].argmax()] > result.K == 2
    assert result.converged and result.probabilities.max(axis=1).min() > 0.99
    np.testing.assert_allclose(result.p, result.sizes / 5000, atol=0.002)
    assert nmi(truth[5000:], model.predict(X[5000:])) > 0.99
    assert "supports" not in result.summary()


def test_a_component_is_cut_into_its_parts(monkeypatch):
    X, truth, _ = TWO_REGIONS["2+5_noise_0.01"](10_000)
    neighbors = distinct_neighbors(X, 20)
    assert nmi(truth, brief(neighbors, 2).labels) > 0.99
    whole = SimpleNamespace(
        connected_components=lambda _, labels, width: (
            (labels == np.c_[:32]).argmax(1)[labels].astype("i4")
        ),
        spread_bits=graph_loops(CPU).spread_bits,
    )
    monkeypatch.setattr(parts, "graph_loops", lambda backend: whole)
    assert nmi(truth, brief(neighbors, 2).labels) < 0.95


def test_an_open_region_may_run_all_through_another():
    X, truth, _ = CASES["overlap_90_10"]()
    neighbors = distinct_neighbors(X, 20)
    cut = parts.Parts(neighbors, truth.astype(np.uint8), random_rows(len(X), 0))
    regions_of_parts = np.append(cut.components, -1)
    assert (cut.allowed(regions_of_parts, np.arange(2))[truth == 0] == 3).mean() > 0.99
    cut.is_open[:] = False
    assert (cut.allowed(regions_of_parts, np.arange(2))[truth == 0] == 3).mean() < 0.9


def test_chance_clumps_do_not_swell_a_small_region(monkeypatch):
    neighbors = distinct_neighbors(TWO_REGIONS["100_of_4_beside_6"](20_000)[0], 20)

    def size():
        return 20_000 * gpuid.hidalgo(neighbors, 2, n_draws=32).p[0]

    assert size() == pytest.approx(100, abs=5)
    monkeypatch.setattr(parts.Parts, "allowed", lambda *_: np.full(20_000, 3, np.uint32))
    assert size() > 130


@pytest.mark.parametrize("form", ["periodic", "cosine", "precomputed", "window", "dask"])
def test_the_check_follows_the_search(form):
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


def test_the_check_is_the_same_on_a_gpu(cupy):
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
    assert "not checked" in result.pairs["verdict"] and "were not compared" in result.summary()


def clusters(seed):
    """Thirty clouds of one dimension, far apart."""
    rng, which = np.random.default_rng(seed), np.arange(4000) % 30
    X = rng.normal(size=(4000, 5)) * rng.uniform(0.7, 1.3, 30)[which, None]
    return X + 100 * rng.normal(size=(30, 5))[which]


def compact_beside_broad(width, seed=0):
    """A cloud whose curve falls steeply, and meets the other's at that one's radius."""
    rng = np.random.default_rng(seed)
    compact = width * rng.normal(size=(1500, 40)) / np.arange(1, 41) ** 0.75
    return np.r_[compact, np.pad(rng.normal(size=(1500, 8)), ((0, 0), (0, 32))) + 20]


# rule: where it is set, its value without effect, the data, K, and the right number of regions
RULES = {
    "dust": (parts, "_DUST", 1, lambda: gaussians((1, 50), (1500, 1500), 0.5)[0], "auto", 2),
    "luck": (regions, "_LUCK", 0, lambda: SKEWED["corners"](2000, 0)[0], "auto", 1),
    "leaning": (parts, "_LEANING", 0, lambda: gaussians((2, 25), (1500, 1500), 0.5)[0], 3, 2),
    "woven": (regions, "_LIKE_RADII", 9, lambda: SKEWED["student_t"](2000, 2)[0], 2, 1),
    "at home": (regions, "MIN_ERRORS", 0, lambda: SKEWED["corners"](2000, 1)[0], "auto", 1),
    "steep": (radius_check, "_STEEP", 9, lambda: ONE_REGION["rotamers"](2000, 10)[0], "auto", 1),
    "edges": (radius_check, "_EDGE_LOSS", 0, lambda: SKEWED["two_widths"](2000, 2)[0], "auto", 1),
    "swallowed": (radius_check, "_SWALLOWED", 9, lambda: SHAPES["5 twice"](0.25)[0], "auto", 1),
    "crossing": (radius_check, "_DRIFT", 9, lambda: compact_beside_broad(1.1), "auto", 2),
    "gap": (radius_check, "MIN_GAP", 0, lambda: SHAPES["square"](0.2, 2)[0], 2, 1),
    "unforeseen": (regions, "_UNFORESEEN", 1, lambda: clusters(4), "auto", 1),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_is_needed(rule, monkeypatch):
    module, name, off, draw, K, right = RULES[rule]
    neighbors = distinct_neighbors(draw(), 20)
    assert n_regions(brief(neighbors, K)) == right
    monkeypatch.setattr(module, name, off)
    assert n_regions(brief(neighbors, K)) != right


@pytest.mark.parametrize(("name", "K", "seed"), [("circle", 2, 2), ("3 twice, 8", "auto", 0)])
def test_clumps_and_curvature_make_no_region(name, K, seed):
    X, _, dims = SHAPES[name](1, seed)
    assert n_regions(brief(X, K, seed=seed)) == len(dims)


@pytest.mark.parametrize("seed", [0, 2])
def test_the_tail_of_a_cloud_whose_curve_falls_is_no_region(seed):
    assert brief(ONE_REGION["spectrum"](10_000, seed)[0], seed=seed).K == 1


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
    assert folding.pairs["verdict"].tolist() == ["not comparable"]


def test_parts_that_mingle_at_one_dimension_are_one_region(real_data, monkeypatch):
    neighbors = distinct_neighbors(data.load("fmri")[0], 20)
    assert n_regions(brief(neighbors, 4)) == 3
    monkeypatch.setattr(regions, "_HOLDS", 0)
    assert n_regions(brief(neighbors, 4)) == 4


def test_intervals_on_the_shares_of_frames_cover(monkeypatch):
    def coverage(n_seeds):
        return share_coverage(600, 30, 0.3, range(n_seeds), trajectory_lengths=[600], **BRIEF)

    assert coverage(60) >= 0.9
    monkeypatch.setattr(shares, "ess", lambda series: np.full(series.shape[2], series.shape[1]))
    assert coverage(20) < 0.7


def test_rows_that_are_only_sorted_keep_their_intervals():
    X = two_states(2000, 100, 0.3, 0)
    in_time, in_order = (brief(rows, 2) for rows in (X, X[np.argsort(X[:, 5])]))
    assert np.ptp(in_time.p_interval[0]) > 0.2 > 0.06 > np.ptp(in_order.p_interval[0])
    assert "independent rows" in in_time.summary()
