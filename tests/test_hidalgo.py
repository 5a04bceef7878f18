"""`gpuid.hidalgo` and its result."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import gpuid
from gpuid.backend import memory, threads, to_host
from gpuid.backend.cpu import sweeps as cpu_sampler
from gpuid.datasets import CASES, gaussians
from gpuid.neighbors import distinct_neighbors
from tests.sameness import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::gpuid.ConvergenceWarning")  # short runs
X, TRUTH, _ = gaussians((2, 7), (420, 180), 6)
MODELS = pytest.mark.parametrize("model", ["potts", "published"])


@pytest.fixture(scope="module")
def result():
    return gpuid.hidalgo(X, 2)


def test_fields(result):
    assert result.K == 2 and result.converged and not result.indistinct and not result.empty.any()
    assert (result.labels == TRUTH).mean() > 0.99
    np.testing.assert_array_equal(result.labels, result.probabilities.argmax(axis=1))
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(result.local_d, result.probabilities @ result.d)
    np.testing.assert_allclose(result.p, [0.7, 0.3], atol=0.01)
    np.testing.assert_array_equal(result.sizes, np.bincount(result.labels))
    assert (result.d_interval[:, 0] < result.d).all() and (result.d < result.d_interval[:, 1]).all()
    assert result.trace["d"].shape == result.trace["p"].shape == (4, 256, 2)
    assert "found 2 regions" in result.summary() and f"{result.d[1]:.2f}" in result.summary()


def test_exports(result):
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["d"] == result.d.tolist()
    pytest.importorskip("pandas")
    np.testing.assert_array_equal(result.to_pandas()["probability_1"], result.probabilities[:, 1])
    pytest.importorskip("arviz")
    np.testing.assert_array_equal(result.to_arviz().posterior["d"], result.trace["d"])


def test_unsure_points_are_left_unassigned():
    result = gpuid.hidalgo(CASES["overlap_4_7"]()[0], 2)
    unsure = result.probabilities.max(axis=1) < 0.8
    assert unsure.any()
    np.testing.assert_array_equal(result.assigned(), np.where(unsure, -1, result.labels))


@MODELS
def test_gpu_gives_the_cpu_result_as_device_arrays(cupy, model):
    options = {"model": model, "n_warmup": 4, "n_draws": 8}
    rows = X[:150]
    on_gpu = gpuid.hidalgo(cupy.asarray(rows), 2, device="cuda", **options)
    on_cpu = gpuid.hidalgo(rows, 2, device="cpu", **options)
    for name in ("labels", "probabilities", "local_d"):
        assert isinstance(getattr(on_gpu, name), cupy.ndarray)
    assert (to_host(on_gpu.assigned()) == on_cpu.assigned()).mean() > 0.97
    np.testing.assert_allclose(on_gpu.d, on_cpu.d, rtol=0.02)
    lists = distinct_neighbors(rows, 20).query(X[150:170], on_gpu.n_neighbors)
    predicted = to_host(on_gpu.predict_proba(*lists))
    np.testing.assert_allclose(predicted, on_cpu.predict_proba(*lists), atol=0.05)


def test_gpu_chooses_K_and_retires_spare_components(cupy):
    options = {"n_warmup": 2, "n_draws": 4, "device": "cuda"}
    assert gpuid.hidalgo(X[:100], "auto", **options).K == 2
    assert gpuid.hidalgo(X[:100], 3, **options).empty.tolist() == [False, False, True]


def test_host_does_not_wait_for_each_sweep(host_gpu):
    def waits(n_draws):
        before = host_gpu.synchronisations
        gpuid.hidalgo(X, 1, n_warmup=0, n_draws=n_draws, device="cuda", model="published")
        return host_gpu.synchronisations - before

    waits(1)
    assert waits(40) == waits(4)


@MODELS
def test_threads_and_layout_do_not_matter_but_the_seed_does(model, monkeypatch):
    neighbors = distinct_neighbors(CASES["overlap_4_8"]()[0], 20)
    monkeypatch.setattr(cpu_sampler, "_POINTS_PER_THREAD", 100)

    def run(n_threads, order, seed=0):
        for module in (threads, cpu_sampler):
            monkeypatch.setattr(module, "thread_count", lambda: n_threads)
        given = replace(neighbors, order=order)
        return gpuid.hidalgo(given, 2, model=model, n_warmup=20, n_draws=70, seed=seed)

    first = run(1, None)
    assert_same(first, run(3, np.random.default_rng(0).permutation(2000)))
    assert not np.array_equal(first.probabilities, run(1, None, seed=1).probabilities)


@MODELS
def test_one_component_is_twonn(model):
    cloud = CASES["uniform_5"]()[0]
    result, twonn = gpuid.hidalgo(cloud, 1, model=model), gpuid.twonn(cloud)
    assert result.d[0] == pytest.approx(twonn.d, rel=0.005)
    if model == "potts":
        np.testing.assert_allclose(result.d_interval[0], twonn.interval, rtol=0.01)


def test_spare_components_are_empty_and_report_no_prior_draw(result):
    spare = gpuid.hidalgo(X, 5)
    assert spare.empty.tolist() == [False, False, True, True, True]
    assert not spare.indistinct and "2 regions" in spare.summary().splitlines()[0]
    np.testing.assert_allclose(spare.d, [*result.d, *[np.nan] * 3], rtol=0.03)
    assert not spare.sizes[2:].any() and not spare.probabilities[:, 2:].any()


def test_published_halves_of_one_cloud_cannot_be_told_apart():
    cloud = np.random.default_rng(0).normal(size=(400, 5))
    result = gpuid.hidalgo(cloud, 2, model="published", zeta=0.5, d_prior=(50, 10))
    assert result.indistinct == ((0, 1),) and "supports K = 1" in result.summary()


def test_a_sparse_prior_empties_components_that_then_report_no_prior_draw():
    cloud = np.random.default_rng(0).normal(size=(60, 5))
    options = {"model": "published", "zeta": 0.5, "n_warmup": 3000, "n_draws": 200}
    result = gpuid.hidalgo(cloud, 6, p_prior=1e-8, **options)
    assert result.empty.sum() >= 4 and np.nanmin(result.d) > 3  # the prior's mean is 1
    assert not gpuid.hidalgo(cloud, 6, p_prior=5, **options).empty.any()


def test_published_options_reach_the_sampler():
    options = {"d_max": 5, "d_max_mass": 0.5, "zeta_prior": (2, 2)}
    result = gpuid.hidalgo(X, 2, model="published", n_chains=5, n_draws=50, **options)
    assert result.trace["d"].max() == 5 and result.trace["zeta"].shape == (5, 50)
    assert "published model" in result.summary() and 0 < result.acceptance <= 1


def test_published_model_takes_K_from_the_default_one():
    assert gpuid.hidalgo(X, "auto", model="published", n_draws=20).K == 2


def test_chains_that_disagree_are_not_converged():
    result = gpuid.hidalgo(CASES["uniform_5"]()[0], 3, model="published", n_draws=100)
    assert not result.converged and result.agreement < 0.9
    assert "has not converged" in result.summary()


def test_run_length_follows_the_diagnostics(result):
    slow = gpuid.hidalgo(CASES["uniform_5"](0.25)[0], 2, model="published")
    assert result.settings["n_draws"] < slow.settings["n_draws"] < slow.settings["n_warmup"] * 2


def test_new_points_are_labelled_about_as_well_as_fitted_ones():
    cloud, truth, _ = CASES["overlap_4_9"](1.5)
    neighbors = distinct_neighbors(cloud[:2000], 20)
    result = gpuid.hidalgo(neighbors, 2)
    predicted = result.predict_proba(*neighbors.query(cloud[2000:], result.n_neighbors))
    assert (predicted.argmax(axis=1) == truth[2000:]).mean() > 0.96


def test_thinned_frames_all_get_a_label():
    noise = np.random.default_rng(0).normal(size=(20000, 3))
    frames = gaussian_filter1d(noise, 8, axis=0)
    result = gpuid.hidalgo(frames, 1, exclude_window="auto")
    assert result.settings["n_fitted"] < len(result.labels) == len(result.local_d) == 20000
    assert result.d[0] == pytest.approx(3, rel=0.15) and "one frame in" in result.summary()


def test_far_outliers_are_neither_a_region_nor_a_grid():
    rng = np.random.default_rng(0)
    cloud = np.pad(rng.normal(size=(2000, 4)), ((0, 0), (0, 30)))
    result = gpuid.hidalgo(np.vstack([cloud, 1e3 * np.eye(34)[4:] + cloud[:30]]), 2)
    assert result.empty.tolist() == [False, True]
    assert result.d[0] == pytest.approx(4, rel=0.1)


@pytest.mark.filterwarnings("ignore:ties inflate")
def test_a_grid_among_other_points_is_an_error_that_names_ties():
    grid = np.stack(np.meshgrid(*[np.arange(15.0)] * 2, [0.0]), axis=-1).reshape(-1, 3)
    cloud = np.random.default_rng(0).normal(100, 1, (600, 3))
    with pytest.raises(ValueError, match="ties"):
        gpuid.hidalgo(np.vstack([grid, cloud]), 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"K": 33}, "at most 32"),
        ({"K": "best"}, "'auto'"),
        ({"K": 2.0}, "integer"),
        ({"model": "hidalgo"}, "'potts', 'published'"),
        ({"q": 21}, "at most 20"),
        ({"zeta": float("nan")}, "zeta must be in"),
        ({"n_chains": 0}, "n_chains"),
        ({"seed": -1}, "seed"),
        ({"d_prior": 1}, "pair"),
        ({"d_prior": (1, 0)}, "d_prior"),
        ({"d_max": 3}, "only to model='published'"),
        ({"model": "published", "d_max_mass": 0.5}, "needs d_max"),
        ({"seed": None, "checkpoint": "never-written.npz"}, "needs a seed"),
        ({"n_draws": 10**13}, "trace needs"),
    ],
)
def test_bad_settings_fail_before_the_search(options, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        gpuid.hidalgo(np.full((50, 3), np.nan), **{"K": 2, **options})


@pytest.mark.parametrize(
    ("K", "options"), [(5, {}), (24, {"model": "published"}), (2, {"q": 20, "n_chains": 9})]
)
def test_planned_memory_covers_what_is_used(K, options, monkeypatch):
    neighbors = distinct_neighbors(CASES["five_gaussians"](8)[0], 20)
    gpuid.hidalgo(X, 2)  # compile first
    planned = []
    monkeypatch.setattr(memory, "require", lambda backend, n_bytes, *texts: planned.append(n_bytes))
    tracemalloc.start()
    gpuid.hidalgo(neighbors, K, n_warmup=0, n_draws=4, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(planned) / 2 < peak < sum(planned)


def test_not_converging_is_a_warning_that_names_the_check_and_is_kept(tmp_path):
    cloud = CASES["uniform_5"]()[0]
    with pytest.warns(gpuid.ConvergenceWarning, match="agree on .* smaller K") as caught:
        result = gpuid.hidalgo(cloud, 3, model="published", n_draws=100)
    assert caught[0].filename == __file__
    result.save(tmp_path / "result.npz")
    assert gpuid.load(tmp_path / "result.npz").notes == (f"Warning: {caught[0].message}",)
    with pytest.warns(gpuid.ConvergenceWarning, match="effective sample size .* n_draws=1024"):
        gpuid.hidalgo(X, 2, n_draws=16, n_chains=1)


def test_a_summary_of_a_chosen_K_never_speaks_of_another():
    for model in ("potts", "published"):
        summary = gpuid.hidalgo(CASES["five_gaussians"](0.4)[0], model=model, n_draws=32).summary()
        assert "was given" not in summary and "supports" not in summary
