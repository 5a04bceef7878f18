"""Copies at any precision, rounded values, a dominant column, and closely spaced frames."""

import warnings

import numpy as np
import pytest
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.signal import lfilter
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpuid
from gpuid import AdjacentRowsWarning, GpuidWarning, knn
from gpuid.backend import to_host
from gpuid.neighbors import distinct_neighbors
from gpuid.neighbors.sources.coordinates import Coordinates
from tests import samples
from tests.search_oracle import assert_identical, assert_same, brute_force, gaussian, two_nn

pytestmark = pytest.mark.filterwarnings(
    "error::gpuid.GpuidWarning", "ignore::gpuid.ConvergenceWarning"
)
X = gaussian(2000, 5)


@pytest.fixture(params=["function", "command"])
def twonn(request, tmp_path, capfd):
    """Gives the facts of a TWO-NN result. Errors are ValueErrors."""

    def command(X, **keywords):
        np.save(tmp_path / "X.npy", X)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]
        status, facts, err = samples.command(capfd, "twonn", tmp_path / "X.npy", "--json", *flags)
        if status:
            raise ValueError(err)
        return facts

    return command if request.param == "command" else lambda X, **k: gpuid.twonn(X, **k).to_dict()


def shaken(X, times, noise):
    return np.tile(X, (times, 1)) + noise * gaussian(times * len(X), X.shape[1], seed=9)


COPIES = {
    "a tenth at six decimals": X[::10].round(6),
    "a tenth at two decimals": X[::10].round(2),
    "a hundredth through float32": X[::100].astype("f4"),
    "one row": X[:1].round(4),
    "all rows": X.round(3),
    "triples at two precisions": np.vstack([X[::10].astype("f4"), X[::10].round(3)]),
    "one triple": shaken(X[:1], 2, 1e-6),
    "all rows four more times": shaken(X, 4, 1e-4),
    "five rows twenty more times": shaken(X[:5], 20, 1e-5),
    "one row 200 more times, but for its last bits": X[0] * (1 + 2e-16 * gaussian(200, 5)),
}


@pytest.mark.parametrize("case", COPIES)
def test_copies_at_any_precision(twonn, case):
    found = twonn(np.vstack([X, COPIES[case]]))
    assert found["n_repeats"] == len(COPIES[case])
    assert found["d"] == gpuid.twonn(X).d == pytest.approx(5.1, abs=0.05)


def test_copies_would_spoil_the_estimate():
    assert two_nn(knn(np.vstack([X, X[::10].round(6)]), 2)) < 0.5


def test_copies_nearly_as_far_as_neighbours(twonn):
    assert twonn(np.vstack([X, X[::10].round(1)]))["d"] == pytest.approx(5.1, rel=0.05)


@pytest.mark.parametrize(("n", "copies"), [(200, 34), (40, 300)])
def test_large_groups_of_copies_are_refused(n, copies):
    groups = shaken(np.pad(gaussian(n, 3), ((0, 0), (0, 9))), copies, 1e-5)
    with pytest.raises(ValueError, match=r"groups of near-copies.*Keep one row of each"):
        gpuid.twonn(groups)
    clusters = shaken(gaussian(n, 3), copies, 0.02)
    assert gpuid.twonn(clusters).d == pytest.approx(3, rel=0.1)


def test_copies_in_every_form_of_input(device):
    some = X[:300]
    Y = np.vstack([some, some[::10].round(5), shaken(some[::30], 2, 1e-6)])
    graph = knn(Y, 12, device=device)
    for given, metric in (
        (Y, "euclidean"),
        (graph, "euclidean"),
        (cdist(Y, Y), "precomputed"),
        ((graph.indices, graph.distances), "precomputed"),
    ):
        found = distinct_neighbors(given, 3, metric=metric, device=device)
        assert_same(found, brute_force(some, 3))
        assert to_host(found.inverse)[300:330].tolist() == list(range(0, 300, 10))
        assert "50 rows repeat others" in found.notes[0]


def test_copies_in_a_dask_array():
    array = pytest.importorskip("dask.array")
    Y = array.from_array(np.vstack([X[:500], X[:50].round(5)]), (200, 5))
    assert_same(distinct_neighbors(Y, 3, device="cpu"), brute_force(X[:500], 3))


def test_copies_inside_a_window():
    Y = np.repeat(X, 2, axis=0) + 1e-6 * gaussian(4000, 5)
    assert distinct_neighbors(Y, 2, exclude_window=3).n_repeats == 2000


def test_a_copy_is_predicted_like_its_original():
    pytest.importorskip("sklearn")
    points, _ = samples.two_clouds()
    model = gpuid.Hidalgo(K=2, n_draws=50).fit(points)
    np.testing.assert_array_equal(model.predict(points.round(4)), model.labels_)


def helix(n, noise=0.0):
    t = np.sort(np.random.default_rng(0).random(n))
    return np.c_[np.cos(20 * t), np.sin(20 * t), t] + noise * gaussian(n, 3)


def by_first_column(X):
    return X[np.argsort(X[:, 0])]


UNTOUCHED = {
    "a curve": lambda: helix(20_000),
    "a noisy curve": lambda: helix(3000, 0.002),
    "a curve and a cloud": lambda: np.vstack([helix(1500, 0.003), gaussian(1500, 3) + 9]),
    "a dense region": lambda: np.vstack([1e-3 * X * [1, 1, 1, 0, 0], X + 15]),
    "small clusters": lambda: np.repeat(5 * X[:200], 10, axis=0) + 0.2 * gaussian(2000, 5, seed=1),
    "heavy tails": lambda: np.random.default_rng(0).standard_cauchy((3000, 3)),
    "sorted numbers": lambda: by_first_column(X[:, :1]),
    "sorted by a column": lambda: by_first_column(X[:300, :2]),
    "a sheet sorted along it": lambda: helix(2000) + np.outer(X[:, 0], [0, 0, 0.03]),
    "sorted by a dendrogram": lambda: X[leaves_list(linkage(X, "ward"))],
}


@pytest.mark.parametrize("case", UNTOUCHED)
def test_close_pairs_and_sorted_rows_keep_their_result(case):
    points = UNTOUCHED[case]()
    found = distinct_neighbors(points, 2)
    assert_identical(found, knn(points, 2))
    assert (found.are_frames, found.notes) == (False, ())


@pytest.mark.parametrize("n", [30, 80])
def test_a_few_sorted_points_of_a_curve_are_no_frames(n):
    for t in np.sort(np.random.default_rng(n).uniform(0, 9, (20, n))):
        assert not distinct_neighbors(np.c_[np.cos(t), np.sin(t), t / 9], 2).are_frames


def in_30_columns(points):
    return points @ np.linalg.qr(gaussian(30, 30))[0][: points.shape[1]]


@pytest.mark.parametrize(
    ("points", "fine", "coarse"),
    [
        (gaussian(10_000, 3), 2, 1),
        (gaussian(5000, 1), 5, 4),
        (gaussian(5000, 2), 3, 2),
        (in_30_columns(gaussian(2000, 2)), 3, 2),
    ],
)
def test_rounding_gives_the_right_value_or_an_error(twonn, points, fine, coarse):
    right = gpuid.twonn(points).d
    assert twonn(points.round(fine))["d"] == pytest.approx(right, rel=0.07)
    assert two_nn(knn(np.unique(points.round(coarse), axis=0), 2)) > 1.1 * right
    with pytest.raises(ValueError, match=r"rounded.*Keep more digits"):
        twonn(points.round(coarse))


def test_the_cure_that_a_refusal_names_works():
    rng = np.random.default_rng(1)
    grams = np.c_[(gaussian(333, 3) * [5, 2, 14]).round(1), 25 * np.rint(30 * X[:333, 0])]
    with pytest.raises(ValueError, match="--standardize"):
        gpuid.twonn(grams)
    assert gpuid.twonn(grams / grams.std(axis=0)).d == pytest.approx(4, rel=0.15)
    grid = np.indices((40, 40)).reshape(2, -1).T
    for coarse, step in ((gaussian(10_000, 3).round(1), 0.1), (grid, 1)):
        with pytest.raises(ValueError, match=r"(grid|values)\. Keep more digits, or add noise"):
            gpuid.twonn(coarse)
        cured = coarse + step * rng.normal(size=coarse.shape)
        assert gpuid.twonn(cured).d == pytest.approx(coarse.shape[1], rel=0.15)


def test_half_precision_is_rounding_too():
    with pytest.raises(ValueError, match="rounded"):
        gpuid.twonn(gaussian(5000, 1).astype("f2"))


def test_a_grid_with_a_little_noise_is_refused(twonn):
    grid = np.random.default_rng(0).permutation(np.indices((40, 40)).reshape(2, -1).T)
    with pytest.raises(ValueError, match="evenly spaced"):
        twonn(grid + 0.05 * gaussian(1600, 2))


def test_ties_that_do_no_harm_are_accepted():
    points = gaussian(2000, 10)
    assert gpuid.twonn(np.rint(2 * points)).d == pytest.approx(gpuid.twonn(points).d, rel=0.05)


def test_a_column_that_decides_all_distances_is_named(tmp_path, capfd):
    points = gaussian(3000, 4) * [1, 1, 50_000, 1]
    with pytest.warns(GpuidWarning, match="column 2 .*decides all distances"):
        assert "column 2" in distinct_neighbors(points, 2).notes[0]
    np.save(tmp_path / "X.npy", points)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        _, out, err = samples.command(capfd, "twonn", tmp_path / "X.npy")
    assert "decides all distances" in out + err
    two_wide = gaussian(1000, 5) * [1, 800, 1, 1, 800]
    assert "2 of the 5 columns decide all distances" in distinct_neighbors(two_wide, 2).notes[0]
    far_apart = gaussian(3000, 4) + np.outer(np.arange(3000) % 3, [1e4, 0, 0, 0])
    assert distinct_neighbors(far_apart, 2).notes == ()


def test_squared_distances_give_the_dimension_or_an_error(twonn):
    points = X[:500]
    for squares, metric in (("sqeuclidean", "euclidean"), ("cosine", "cosine")):
        matrix = cdist(points, points, squares)
        found = twonn(matrix, metric="precomputed_squared")
        assert found["d"] == pytest.approx(gpuid.twonn(points, metric=metric).d)
        with pytest.raises(ValueError, match="triangle inequality"):
            twonn(matrix, metric="precomputed")
    assert twonn(cdist(points, points, "cityblock"), metric="precomputed")["d"] > 4


@pytest.mark.parametrize("n_columns", [20, 100])
def test_squares_are_refused_in_many_dimensions_and_true_metrics_are_not(n_columns):
    points = gaussian(300, n_columns)
    for squares in ("cosine", "sqeuclidean"):
        matrix = cdist(points, points, squares)
        with pytest.raises(ValueError, match="precomputed_squared"):
            gpuid.twonn(matrix.astype("f4"), metric="precomputed")
        as_it_is = gpuid.twonn(matrix**2, metric="precomputed_squared").d
        assert as_it_is == pytest.approx(gpuid.twonn(matrix, metric="precomputed_squared").d / 2)
    for metric in ("euclidean", "cityblock", "chebyshev"):
        assert gpuid.twonn(cdist(points, points, metric), metric="precomputed").d > 12


def test_a_sparse_graph_must_be_declared_and_hold_distances():
    indices, distances = brute_force(X[:500], 15)

    def graph(values):
        return csr_array((values.ravel(), indices.ravel(), np.arange(0, values.size + 1, 15)))

    assert gpuid.twonn(graph(distances), metric="precomputed").d == gpuid.twonn(X[:500]).d
    with pytest.raises(ValueError, match="Pass metric='precomputed' if it holds distances"):
        gpuid.twonn(graph(distances))
    assert gpuid.twonn(graph(distances), metric="euclidean").metric == "euclidean"
    with pytest.raises(ValueError, match="connectivities"):
        gpuid.twonn(graph(np.exp(distances[:, :1] - distances)), metric="precomputed")


def process(n, dimension, correlation_time, passes=1):
    """Filtered noise: rough after one pass, and smooth after more."""
    X = gaussian(n + 1000, dimension)
    for _ in range(passes):
        X = lfilter([1], [1, -np.exp(-1 / correlation_time)], X, axis=0)
    return X[1000:]


@pytest.mark.parametrize(
    ("shape", "right"), [((5000, 20, 19.5), 17.6), ((5000, 20, 2), 17.6), ((20_000, 4, 10, 3), 4)]
)
def test_frames_in_a_plain_array(twonn, shape, right):
    frames = process(*shape)
    assert two_nn(knn(frames, 2)) != pytest.approx(right, rel=0.15)
    found = twonn(frames)
    assert found["d"] == pytest.approx(right, rel=0.1)
    assert found["exclude_window"] > 0


def test_frames_that_repeat_as_in_monte_carlo():
    frames = process(3000, 12, 10)
    repeated = np.repeat(frames, np.random.default_rng(0).geometric(0.3, 3000), axis=0)
    found = distinct_neighbors(repeated, 2)
    assert_identical(found, distinct_neighbors(frames, 2))
    assert two_nn(found) == pytest.approx(12, rel=0.1)


def test_close_frames_of_two_states():
    states = np.arange(12_000) // 1000 % 2
    frames = process(12_000, 8, 15)
    frames[states == 0, 3:] = 0
    frames[:, 0] += 40 * states
    result = gpuid.hidalgo(frames, n_chains=1, n_draws=20)
    assert result.d == pytest.approx([3, 8], rel=0.12)
    assert np.mean(result.labels == states) > 0.97


def test_every_way_to_ask_gives_the_same_frames(device):
    frames = process(1500, 8, 6)
    found = distinct_neighbors(frames, 2, device=device)
    assert found.are_frames and found.stride > 1 and "only one frame in" in found.notes[0]
    assert (found.n_repeats, found.n_thinned) == (0, len(frames) - len(found.rows))
    nearest = cdist(frames, frames[to_host(found.rows)]).argmin(axis=1)
    np.testing.assert_array_equal(to_host(found.inverse), nearest)
    for given, keywords in (
        (frames, {"exclude_window": "auto"}),
        ([frames], {}),
        (knn(frames, 2), {}),
        (knn(frames, 2, exclude_window="auto"), {}),
        (np.vstack([frames, frames.round(5)]), {"exclude_window": "auto"}),
        (cdist(frames, frames), {"metric": "precomputed"}),
    ):
        expected = to_host(found.indices), to_host(found.distances)
        assert_same(distinct_neighbors(given, 2, **keywords), expected)


def test_a_window_that_is_given_is_kept():
    frames = process(5000, 20, 19.5)
    graph = knn(frames, 2, exclude_window="auto")
    assert_identical(graph, knn(frames, 2, exclude_window=graph.exclude_window))
    with pytest.warns(AdjacentRowsWarning, match="consecutive frames"):
        assert_identical(distinct_neighbors(frames, 2, exclude_window=graph.exclude_window), graph)
    for given in (frames, knn(frames, 2)):
        with pytest.warns(AdjacentRowsWarning, match="closely spaced"):
            assert_identical(distinct_neighbors(given, 2, exclude_window=0), knn(frames, 2))


@pytest.mark.parametrize("k", [2, 10])
def test_a_graph_of_frames_without_its_data_is_refused(k):
    graph = knn(process(3000, 20, 19.5), k)
    with pytest.raises(ValueError, match="pass the data itself"):
        gpuid.twonn((graph.indices, graph.distances), metric="precomputed")


def test_the_search_of_thinned_frames_resumes(tmp_path, monkeypatch):
    frames, path = process(1500, 8, 6), tmp_path / "checkpoint"
    expected = distinct_neighbors(frames, 2, checkpoint=path)
    search_all = Coordinates.search_all

    def resumed(source, k, window, rows, watch):
        assert watch.checkpoint.load("search")["done"].all()
        return search_all(source, k, window, rows, watch)

    monkeypatch.setattr(Coordinates, "search_all", resumed)
    assert_identical(distinct_neighbors(frames, 2, checkpoint=path), expected)


def test_thinning_keeps_a_frame_of_each_trajectory():
    found = distinct_neighbors(process(15_000, 4, 10, 3), 2, trajectory_lengths=[9001, 2, 5997])
    assert found.stride > 2
    assert {0, 9001, 9003} <= set(found.rows.tolist())


def test_given_representatives(device):
    some, chosen = X[:400], np.arange(400) // 2 * 2
    for given in (some, knn(some, 2, representatives=chosen)):
        found = distinct_neighbors(given, 2, representatives=chosen, device=device)
        assert_same(found, brute_force(some[::2], 2))
        assert (found.n_thinned, found.n_repeats, found.are_frames) == (200, 0, False)
        np.testing.assert_array_equal(to_host(found.rows[found.inverse]), chosen)
    for wrong in (chosen[1:], chosen + 2, np.roll(np.arange(400), 1), chosen / 1):
        with pytest.raises(ValueError, match="representatives must be"):
            distinct_neighbors(some, 2, representatives=wrong)


@pytest.mark.parametrize("n", [8, 60, 600])
def test_auto_leaves_independent_rows_alone(device, n):
    found = distinct_neighbors(gaussian(n, 4), 3, exclude_window="auto", device=device)
    assert (found.exclude_window, found.stride, found.are_frames) == (0, 1, True)


@pytest.mark.parametrize(("dimension", "dwell"), [(3, 300), (10, 100), (10, 10)])
def test_auto_leaves_slow_moves_between_states_alone(dimension, dwell):
    states = np.cumsum(np.random.default_rng(0).random(3000) < 1 / dwell)
    frames = 8 * gaussian(3000, dimension, seed=1)[states] + gaussian(3000, dimension)
    assert_identical(distinct_neighbors(frames, 2, exclude_window="auto"), knn(frames, 2))


def test_a_trajectory_that_never_returns_is_refused(twonn):
    with pytest.raises(ValueError, match="too short"):
        twonn(np.cumsum(gaussian(2000, 10), axis=0))


def test_two_transitions_are_as_short_as_one():
    ends = 30 * gaussian(1, 300)
    runs = [np.linspace(0, 1, 100)[:, None] * ends + 0.4 * gaussian(100, 300, s) for s in (1, 2)]
    runs[1] += 3
    for given in (runs[:1], runs):
        with pytest.raises(ValueError, match="too short"):
            gpuid.twonn(given, exclude_window="auto")


def test_the_tails_of_a_slow_process_are_no_region():
    frames = process(30_000, 3, 100)
    assert gpuid.hidalgo(frames, exclude_window="auto", n_chains=1, n_draws=20).K == 1


@pytest.mark.parametrize(("names", "period"), [("ca-", None), (("phi", "psi"), 2 * np.pi)])
def test_auto_keeps_folded_and_unfolded_apart(real_data, names, period):
    metrics = pytest.importorskip("sklearn.metrics")
    paths = [real_data / "chignolin" / f"{state}.dat.gz" for state in ("folded", "unfolded")]
    header = np.loadtxt(paths[0], str, comments=None, max_rows=1)[2:]
    columns = [place for place, name in enumerate(header) if name.startswith(names)]
    runs = [np.loadtxt(path, usecols=columns) for path in paths]
    result = gpuid.hidalgo(runs, period=period, exclude_window="auto")
    assert result.settings["n_fitted"] == 2000
    assert metrics.homogeneity_score(np.arange(2000) < 1000, result.labels) > 0.8
    if names == "ca-":  # the angles may split the unfolded state further
        assert metrics.normalized_mutual_info_score(np.arange(2000) < 1000, result.labels) > 0.8
