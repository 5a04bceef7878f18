"""Every engine and metric gives what float64 brute force gives, on the data that breaks others."""

import numpy as np
import pytest

from gpuid import knn
from gpuid.backend import select_backend, threads
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.search import schedule
from gpuid.backend.cpu.search.angles import NO_ANGLES, as_angles
from gpuid.backend.search_loops import search_loops
from gpuid.neighbors.engines import proof
from gpuid.neighbors.engines.embedding import Frame
from gpuid.neighbors.engines.kd_tree import TreeEngine
from gpuid.neighbors.opening import open_source
from gpuid.neighbors.options import SearchOptions
from gpuid.neighbors.window import Window, row_positions
from tests.search_oracle import (
    assert_identical,
    assert_same,
    brute_force,
    distance_matrix,
    gaussian,
    nearest,
    never_direct,
    two_nn,
)


@pytest.fixture(params=["builtin", "faiss"])
def engine(request):
    if request.param == "faiss":
        pytest.importorskip("faiss")
    return request.param


def random_problem(seed, most_rows):
    """Awkward rows, and the keywords of a metric. Integers make ties that are exact."""
    rng = np.random.default_rng(seed)
    n, n_columns = rng.integers(40, most_rows), rng.choice([3, 5, 8, 14, 33, 70])
    metric = ("euclidean", "periodic", "cosine", "correlation")[seed % 4]
    dimension = rng.integers(3, n_columns + 1)
    X = rng.normal(size=(n, dimension)) @ rng.normal(size=(dimension, n_columns))
    keywords = {"metric": metric}
    if metric == "periodic":
        keywords["period"] = [rng.choice([None, 4, 8, 64]) for _ in range(n_columns)]
    if seed % 4 < 2:
        X *= 10.0 ** rng.integers(-1, 2, n_columns)
        X[rng.random(n) < 0.3] += rng.choice([0, 1e3, 1e6])
        X = np.rint(X) if rng.random() < 0.5 else X
    X[rng.integers(n, size=n // 10)] = X[rng.integers(n, size=n // 10)]
    X = X.astype(rng.choice(["f4", "f8"]))
    return X, int(rng.choice([1, 2, 7, 20, 33])), int(rng.choice([0, 0, 2])), keywords


def check_problem(seed, most_rows, **how):
    X, k, window, keywords = random_problem(seed, most_rows)
    found = knn(X, k, exclude_window=window, **keywords, **how)
    assert_same(found, brute_force(X, k, window, **keywords), rtol=1e-8)


class TestRandomProblems:
    @pytest.mark.parametrize("seed", range(32))
    def test_on_the_cpu(self, seed, engine):
        check_problem(seed, 700, engine=engine, device="cpu")

    @pytest.mark.parametrize("seed", range(100, 108))
    def test_on_the_gpu(self, seed, cupy, monkeypatch):
        never_direct(monkeypatch, "cuda")
        check_problem(seed, 260, engine="builtin", device="cuda")


def test_backends_and_engines_agree_bit_for_bit(cupy, engine, monkeypatch):
    never_direct(monkeypatch, "cuda")
    X = gaussian(300, 11).astype("f4")
    assert_identical(
        knn(X, 9, device="cuda", engine="builtin"), knn(X, 9, device="cpu", engine=engine)
    )


@pytest.mark.parametrize("n_threads", [1, 3, 8])
@pytest.mark.parametrize("n_columns", [3, 24])  # pruned, and mirrored
def test_threads_and_call_sizes_change_nothing(monkeypatch, n_threads, n_columns):
    X = gaussian(2100, n_columns)
    expected = knn(X, 10, exclude_window=1, device="cpu")
    assert_same(expected, brute_force(X, 10, 1, rows=np.arange(0, 2100, 7)), slice(0, 2100, 7))
    monkeypatch.setattr(threads.config, "NUMBA_NUM_THREADS", n_threads)
    monkeypatch.setattr(schedule, "_CALL", 1)
    assert_identical(knn(X, 10, exclude_window=1, device="cpu"), expected)


def test_each_schedule_is_chosen_where_it_wins(monkeypatch):
    used = []
    for name in ("pruned", "mirrored"):
        method = getattr(schedule._Walker, name)
        spy = lambda self, name=name, method=method: used.append(name) or method(self)  # noqa: E731
        monkeypatch.setattr(schedule._Walker, name, spy)
    knn(gaussian(4000, 30), 5, device="cpu")
    knn(np.sin(gaussian(4000, 3) @ gaussian(3, 30)), 5, device="cpu")
    assert used == ["mirrored", "pruned"]


@pytest.mark.skipif(not simd.has_dot_pairs(), reason="needs AVX2")
@pytest.mark.parametrize(("n_columns", "outlier"), [(49, 1), (64, 30), (64, 1e4)])
def test_data_that_cannot_be_pruned_is_compared_in_integers(monkeypatch, n_columns, outlier):
    """Unless an outlier makes their unit too coarse."""
    monkeypatch.setattr(schedule, "_ROUNDED_ROWS", 0)
    rounded, rounding = [], schedule.rounded_points
    monkeypatch.setattr(schedule, "rounded_points", lambda *a: rounded.append(a) or rounding(*a))
    X = gaussian(900, n_columns).astype("f4")
    X[5], X[6] = outlier * X[5], -outlier * X[5]  # the longest distance that integers must hold
    X[301:320] = X[300] + 1e-4 * X[301:320]  # which rounding cannot tell apart
    assert_same(knn(X, 7, exclude_window=1, device="cpu"), brute_force(X, 7, 1))
    assert len(rounded) == (outlier < 100)


@pytest.mark.parametrize(
    ("dimension", "k", "period"),
    [(3, 7, 6.0), (20, 7, 6.0), (5, 140, 6.0), (6, 7, [6.0, None, 7.0, 5.0] * 5)],
)
def test_angles_are_filtered_in_integers(monkeypatch, dimension, k, period):
    """Pruned, mirrored, pooled, and with several periods."""
    monkeypatch.setattr(schedule, "_FILTERED_QUERIES", 0)
    filtered, walk = [], schedule._Walker.walk
    spy = lambda self, *a: filtered.append(len(self.angles.leaves)) or walk(self, *a)  # noqa: E731
    monkeypatch.setattr(schedule._Walker, "walk", spy)
    monkeypatch.setattr(
        schedule._Walker, "probe", lambda w: (0.01 * dimension + (w.angles is NO_ANGLES), None)
    )
    X = 3 * gaussian(900, dimension) @ gaussian(dimension, 20) / dimension**0.5
    X[301:320] = X[300] + 1e-5 * X[301:320]  # which the integers cannot tell apart
    X[5, 1] = 0 if period == 6 else 1e4
    found = knn(X, k, exclude_window=1, period=period, device="cpu")
    assert filtered[0]
    assert_same(found, brute_force(X, k, 1, period=period))


@pytest.mark.parametrize("n_columns", [9, 70])
def test_the_filter_of_angles_keeps_what_is_just_within_a_limit(n_columns):
    rng, periods = np.random.default_rng(0), np.full(n_columns, 2, "f4")
    for spread in (1e-4, 1e-2, 0.1, 1):
        points = ((spread * rng.normal(size=(65, n_columns))) % 2 - 1).astype("f4")
        squares = distance_matrix(points[64:], points[:64], period=2)[0] ** 2
        panels = np.ascontiguousarray(points[:64].reshape(4, 16, -1).transpose(0, 2, 1))
        angles = as_angles(panels, periods)
        gaps = angles.leaves[0, :n_columns].T - np.rint(points[64] * 2.0**15).astype(int)
        highs = np.pad(gaps.astype("i2").astype(int) ** 2 >> 16, ((0, 0), (0, -n_columns % 8)))
        sums = (highs.reshape(64, -1, 8).sum(axis=2) >> angles.shift).sum(axis=1)
        assert (sums <= squares * angles.per_square + angles.constant).all()
        assert spread < 0.1 or (sums > 0.8 * squares * angles.per_square).all()


def test_a_probe_turns_the_filter_down_where_it_is_blind(monkeypatch):
    filtered, pruned, mirrored = [], schedule._Walker.pruned, schedule._Walker.mirrored
    for name, method in ("pruned", pruned), ("mirrored", mirrored):
        spy = lambda w, method=method: filtered.append(w.angles is not NO_ANGLES) or method(w)  # noqa: E731
        monkeypatch.setattr(schedule._Walker, name, spy)
    X = 3 * gaussian(3000, 6) @ gaussian(6, 20)
    knn(X, 5, period=6, device="cpu")
    knn(X, 5, period=[1e-3] + [6] * 19, device="cpu")
    assert filtered[:2] == [True, False]


def circle(n):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, n)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def far_clusters(n):
    return gaussian(n, 3) + 1e7 * (np.arange(n) % 2)[:, None]


def rare_direction(n):
    """A few rows leave the plane that a sample finds."""
    X = np.pad(gaussian(n, 2), ((0, 0), (0, 8)))
    X[1::200, 2:] = gaussian(len(X[1::200]), 8, seed=1)
    return X


HARD = {
    "shifted plane": lambda: np.pad(gaussian(20000, 2) + 100, ((0, 0), (0, 30))).astype("f4"),
    "circle": lambda: circle(100_000),
    "one huge column": lambda: (gaussian(5000, 5) * [1e4, 1, 1, 1, 1]).astype("f4"),
    "far clusters": lambda: far_clusters(3000),
    "outlier": lambda: np.vstack([np.full((1, 4), 1e30), gaussian(3000, 4)]).astype("f4"),
    "rare direction": lambda: rare_direction(8192),
    "grid": lambda: np.indices((15, 15, 15)).reshape(3, -1).T,
    "mostly zeros": lambda: gaussian(8000, 3) * (np.arange(8000) % 4 == 0)[:, None],
}


@pytest.mark.parametrize("case", HARD)
def test_data_that_defeats_float32(case, engine):
    X = HARD[case]()
    if engine == "faiss":
        X = X[:10_000]
    found = knn(X, 6, engine=engine, device="cpu")
    rows = np.r_[np.arange(1, len(X), 200)[:20], np.arange(0, len(X), len(X) // 30 + 1)]
    assert_same(found, brute_force(X, 6, rows=rows), rows)
    assert found.distances.min() >= 0
    if case in ("shifted plane", "circle"):
        assert two_nn(found) == pytest.approx(2 if case == "shifted plane" else 1, rel=0.05)


def test_without_the_proof_those_neighbours_are_wrong(monkeypatch):
    X = far_clusters(3000)
    monkeypatch.setattr(Frame, "floor", lambda self, squares, errors: squares + np.inf)
    assert (
        knn(X, 6, device="cpu").indices[:200] != brute_force(X, 6, rows=np.arange(200))[0]
    ).any()


def test_a_second_search_in_float64_spares_brute_force(device, monkeypatch):
    never_direct(monkeypatch, device)
    monkeypatch.setattr(proof, "_WORTH_FLOAT64", 0)
    monkeypatch.setattr(search_loops(select_backend(device)), "RETRY_WORK", 0)
    tried, propose = [], TreeEngine.propose

    def noting(self, queries, *rest):
        tried.append(np.dtype(self.frame.dtype).name)
        return propose(self, queries, *rest)

    monkeypatch.setattr(TreeEngine, "propose", noting)
    X = far_clusters(200) + 1e9 * (np.arange(200) % 2)[:, None]
    assert_same(knn(X, 3, engine="builtin", device=device), brute_force(X, 3))
    assert tried == ["float32", "float32", "float64"]


def test_unrolled_angles_still_meet_across_the_seam(device, monkeypatch):
    never_direct(monkeypatch, device)
    X = 0.05 * gaussian(400, 2) @ gaussian(2, 9)
    X[[1, 3], 0] = np.pi - 0.1, 0.1 - np.pi
    assert Frame.fit(X, np.full(9, 2 * np.pi)).unrolled
    found = knn(X, 2, period=2 * np.pi, engine="builtin", device=device)
    assert_same(found, brute_force(X, 2, period=2 * np.pi))
    assert found.indices[1, 0] == 3


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e280])
def test_scaling_changes_no_neighbour(device, scale, monkeypatch):
    never_direct(monkeypatch, device)
    X = gaussian(150, 4)
    indices, distances = brute_force(X, 5)
    assert_same(knn(X * scale, 5, device=device), (indices, distances * scale))


def test_shifts_rotations_and_zero_columns_change_no_neighbour():
    X = gaussian(1000, 4)
    rotation = np.linalg.qr(gaussian(120, 4))[0].T
    for changed in (X + 1e4, X @ rotation, np.pad(X, ((0, 0), (3, 40)))):
        assert_same(knn(changed, 5), brute_force(X, 5), rtol=1e-9)


def test_wide_flat_data_is_searched_in_its_subspace():
    X = (gaussian(1600, 6) @ gaussian(6, 300)).astype("f4")
    assert Frame.fit(X, None).width == 6
    assert_same(knn(X, 5), brute_force(X, 5, rows=np.arange(50)), slice(50))


def test_angles_may_be_wrapped_in_any_way(device):
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (200, 3))
    expected = brute_force(X, 4, period=2 * np.pi)
    turns = np.random.default_rng(1).integers(-50, 50, X.shape)
    for angles in (X, X % (2 * np.pi), X + 2 * np.pi * turns):
        assert_same(knn(angles, 4, metric="periodic", period=2 * np.pi, device=device), expected)


def test_all_other_rows_can_be_asked_for(device):
    X = gaussian(90, 5)
    assert_same(knn(X, 89, device=device), brute_force(X, 89))


def test_windows_end_with_their_trajectory(device, monkeypatch):
    never_direct(monkeypatch, device)
    X = np.cumsum(gaussian(200, 3), axis=0)
    run, rows = np.repeat([0, 1, 2], [120, 1, 79]), np.arange(200)
    left_out = (run[:, None] == run) & (np.abs(rows[:, None] - rows) <= 7)
    found = knn(X, 4, exclude_window=7, trajectory_lengths=[120, 1, 79], device=device)
    assert_same(found, nearest(distance_matrix(X), 4, left_out))


def test_a_window_on_positions_is_a_cube(engine):
    voxels = np.indices((8, 8, 8)).reshape(3, -1).T
    X = voxels + 0.3 * gaussian(512, 3)
    left_out = (np.abs(voxels[:, None] - voxels) <= 2).all(axis=2)
    found = knn(X, 5, exclude_window=2, positions=voxels, engine=engine, device="cpu")
    assert_same(found, nearest(distance_matrix(X), 5, left_out))


def test_real_data(real_data):
    pytest.importorskip("mdtraj")
    from benchmarks.data import load

    X, keywords = load("asp7")
    found, rows = knn(X, 20, **keywords), np.arange(0, len(X), 50)
    assert_same(found, brute_force(X, 20, rows=rows, **keywords), rows)
    assert two_nn(found) == pytest.approx(8.299458, abs=1e-5)


@pytest.mark.parametrize(("n_queries", "k"), [(3, 700), (20, 48), (140, 150), (140, 1490)])
@pytest.mark.parametrize("rounded", [False, True])
def test_probes_find_many_neighbours_among_some_rows(device, n_queries, k, rounded, monkeypatch):
    monkeypatch.setattr(search_loops(select_backend(device)), "DIRECT_WORK", 0)
    X = np.rint(6 * gaussian(3000, 5)) if rounded else gaussian(3000, 5)
    rows, queries = np.arange(0, 3000, 2), np.arange(n_queries) * 21
    source = open_source(X, SearchOptions(device=device), stay=True)
    found = source.search(k, Window.among(row_positions(3000), 4), rows, queries)
    left_out = np.abs(queries[:, None] - rows) <= 4
    assert_same(found, nearest(distance_matrix(X[queries], X[rows]), k, left_out))
