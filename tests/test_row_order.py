"""The order of the rows must not change a right answer: properties of many generated sets."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

import gpuid
from gpuid.neighbors import distinct_neighbors
from tests.search_oracle import two_nn

pytestmark = pytest.mark.filterwarnings("ignore::gpuid.GpuidWarning")


def curve(rng, n):
    """Random points of a winding curve, with or without noise, and their place along it."""
    t, rates = rng.random(n), rng.uniform(1, 40, rng.choice([3, 6, 20]))
    X = np.sin(np.outer(t, rates) + rng.uniform(0, 6, len(rates)))
    return X + rng.choice([0, 0.3, 1, 3]) * rates.mean() / n * rng.normal(size=X.shape), t


def noisy_sheet(rng, n):
    X = np.pad(rng.random((n, rng.integers(2, 4))), ((0, 0), (0, 4)))
    return X + rng.choice([0, 0.003, 0.01]) * rng.normal(size=X.shape), X[:, 0] + X[:, 1]


def classes(rng, n):
    centres = rng.uniform(-10, 10, (rng.choice([3, 30, 200]), rng.choice([2, 5, 10])))
    labels = rng.integers(len(centres), size=n)
    return centres[labels] + rng.normal(size=(n, centres.shape[1])), labels


def table(rng, n):
    """Skewed columns in different units."""
    n_columns = rng.choice([2, 4, 10])
    X = rng.lognormal(0, 0.5, (n, n_columns)) * 10 ** rng.uniform(0, 3, n_columns)
    return X, X.sum(axis=1)


@pytest.mark.parametrize("draw", [curve, noisy_sheet, classes, table])
def test_independent_rows_give_one_dimension_in_any_order(draw):
    for rng in map(np.random.default_rng, range(10)):
        X, key = draw(rng, rng.choice([100, 400, 1000]))
        trees = [leaves_list(linkage(X, method)) for method in ("ward", "single")]
        for order in (key.argsort(), X[:, X.std(axis=0).argmax()].argsort(), *trees):
            assert gpuid.twonn(X[order]).d == pytest.approx(gpuid.twonn(X).d, rel=0.01)


def test_rounded_values_pass_in_any_order():
    iris = pytest.importorskip("sklearn.datasets").load_iris().data  # close to being refused
    for rng in map(np.random.default_rng, range(30)):
        assert gpuid.twonn(rng.permutation(iris)).d == pytest.approx(gpuid.twonn(iris).d)


def test_noisy_circles_are_no_trajectory():
    angles = np.linspace(0, 2 * np.pi, 50, endpoint=False)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    for rng in map(np.random.default_rng, range(10)):
        X = np.vstack([circle, circle / 2]) + rng.normal(0, 0.05, (100, 2))
        assert gpuid.twonn(X).d == pytest.approx(gpuid.twonn(rng.permutation(X)).d)


def test_the_same_near_copies_are_merged_in_any_order():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10 * np.pi, 2500)
    spiral = np.c_[100 * np.cos(t), 100 * np.sin(t), t]  # whose close pairs are borderline
    triples = np.repeat(rng.normal(size=(600, 10)), 3, axis=0) + rng.normal(0, 0.07, (1800, 10))
    for X in (spiral, triples):
        expected = distinct_neighbors(X, 2)
        for order in (rng.permutation(len(X)) for _ in range(4)):
            found = distinct_neighbors(X[order], 2)
            groups = set(zip(found.inverse, expected.inverse[order], strict=True))
            assert len(groups) == len(found.rows) == len(expected.rows)
            assert two_nn(found) == pytest.approx(two_nn(expected), rel=0.01)
    assert expected.n_repeats > 100


def firms(rng, lengths):
    """A short random walk for each, in 3 or in 8 columns. Gives the rows, and which have 8."""
    is_wide = rng.permutation(len(lengths)) % 2
    walks = [rng.normal(size=10) + rng.normal(0, 0.05, (n, 10)).cumsum(axis=0) for n in lengths]
    is_wide = np.repeat(is_wide, lengths)[:, None]
    return np.vstack(walks) * (np.arange(10) < 3 + 5 * is_wide) + 10 * is_wide, is_wide[:, 0]


@pytest.mark.parametrize("years", [(3, 4), (20, 21), (4, 40)])
def test_many_short_series_in_one_array(years):
    rng = np.random.default_rng(years)
    lengths = rng.integers(*years, 400)
    X, truth = firms(rng, lengths)
    found, marked = (
        gpuid.hidalgo(X, n_chains=1, n_draws=20, trajectory_lengths=given)
        for given in (None, lengths)
    )
    np.testing.assert_array_equal(found.labels, truth)
    np.testing.assert_array_equal(marked.labels, truth)
    assert found.d == pytest.approx(marked.d, rel=0.15)
    assert found.d == pytest.approx([3, 8], rel=0.2)
    assert two_nn(gpuid.knn(X[truth == 1], 2)) < 6


def test_a_few_dozen_series_give_one_frame_each():
    for rng in map(np.random.default_rng, range(10)):
        X = np.hstack(rng.normal(size=(60, 8, 1)) + rng.normal(0, 0.05, (60, 8, 20)).cumsum(2)).T
        marked = gpuid.twonn(X, trajectory_lengths=[20] * 60)
        assert gpuid.twonn(X).d == pytest.approx(marked.d, rel=0.15)
        assert marked.d > 5 > two_nn(gpuid.knn(X, 2))
    with pytest.raises(ValueError, match=r"too short.*--exclude-window 0"):
        gpuid.twonn(X[:100], trajectory_lengths=[20] * 5)


@pytest.mark.parametrize(("n_steps", "step"), [(3, 0.05), (8, 0.01), (20, 0.003)])
def test_series_that_partly_pass_for_copies_keep_their_dimension(n_steps, step):
    rng = np.random.default_rng(n_steps)
    walks = rng.normal(size=(600, 1, 8)) + rng.normal(0, step, (600, n_steps, 8)).cumsum(axis=1)
    X, right = walks.reshape(-1, 8), gpuid.twonn(walks[:, 0]).d
    marked = gpuid.twonn(X, trajectory_lengths=[n_steps] * 600)
    assert marked.n_repeats > 600
    assert [marked.d, gpuid.twonn(X).d] == pytest.approx([right, right], rel=0.1)


def test_series_of_one_column_are_never_too_short():
    rising = np.random.default_rng(0).exponential(size=(60, 2)).cumsum(axis=0)
    assert gpuid.twonn(rising[:, :1], exclude_window="auto").d == pytest.approx(1, abs=0.3)
    with pytest.raises(ValueError, match="too short"):
        gpuid.twonn(rising, exclude_window="auto")


def test_stretches_of_path_in_a_part_of_the_rows_thin_nothing():
    """As runs of one token do among a language model's states."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 30, 20))
    X[:, :8] = X[:, :1] + rng.normal(0, 0.3, (100, 8, 20)).cumsum(axis=1)
    X = X.reshape(-1, 20)
    assert gpuid.twonn(X).d == pytest.approx(gpuid.twonn(rng.permutation(X)).d)


def process(rng, n, dimension, correlation_time, passes=1):
    X = rng.normal(size=(n + 500, dimension))
    for _ in range(passes):
        X = lfilter([1], [1, -np.exp(-passes / correlation_time)], X, axis=0)
    return X[500:] / X.std()


def test_close_frames_in_a_plain_array_are_found():
    n_spoilt = 0
    for rng in map(np.random.default_rng, range(20)):
        shape = rng.choice([3, 5, 8, 12, 20]), rng.uniform(3, 25), rng.choice([1, 1, 2, 3])
        frames = process(rng, 3000, *shape)
        right = gpuid.twonn(frames, exclude_window="auto").d
        assert gpuid.twonn(frames).d == pytest.approx(right, rel=0.15)
        n_spoilt += two_nn(gpuid.knn(frames, 2)) != pytest.approx(right, rel=0.15)
    assert n_spoilt >= 8


@pytest.mark.parametrize("dimension", [3, 4])
def test_a_slow_diffusion_is_one_region(dimension):
    """Its rim is visited seldom, and would pass for a region of lower dimension."""
    for rng in map(np.random.default_rng, range(3)):
        result = gpuid.hidalgo(process(rng, 20_000, dimension, 100))
        assert result.K == 1 and result.settings["exclude_window"] > 0


def test_a_thinned_frame_has_the_local_dimension_of_where_it_lies():
    X, _ = firms(np.random.default_rng(0), [20] * 200)
    kept = distinct_neighbors(X, 20).rows
    local = gpuid.local_dimension(X).d
    assert len(kept) < len(X) / 4
    np.testing.assert_array_equal(local, local[kept][cdist(X, X[kept]).argmin(axis=1)])


def test_unequal_thinning_does_not_weigh_the_whole_dimension():
    rng = np.random.default_rng(0)
    X = np.vstack([np.pad(rng.random((6000, 2)), ((0, 0), (0, 4))), rng.random((2000, 6)) + 5])
    chosen = np.r_[np.arange(6000) // 6 * 6, np.arange(6000, 8000)]
    for method in ("mle", "fit", "bayes"):
        whole, thinned = gpuid.twonn(X, method), gpuid.twonn(X, method, representatives=chosen)
        assert thinned.d == pytest.approx(whole.d, rel=0.08)
        assert thinned.interval[0] < whole.d < thinned.interval[1]
        assert gpuid.twonn(X[np.unique(chosen)], method).d > 1.3 * whole.d
    for scales in (gpuid.gride, gpuid.decimation):
        assert scales(X, representatives=chosen).d[:3] == pytest.approx(scales(X).d[:3], rel=0.1)


@pytest.mark.parametrize(
    ("name", "given", "other"),
    [
        ("trajectory_lengths", [100, 200], [200, 100]),
        ("representatives", np.arange(300) // 2 * 2, np.arange(300) // 3 * 3),
    ],
)
def test_a_graph_takes_only_the_series_and_representatives_that_it_has(name, given, other):
    X = np.random.default_rng(0).normal(size=(300, 3))
    graph = gpuid.knn(X, 5, **{name: given})
    assert gpuid.twonn(graph, **{name: given}).d == gpuid.twonn(X, **{name: given}).d
    for made in (graph, gpuid.knn(X, 5)):
        with pytest.raises(ValueError, match=f"{name}: pass them to knn"):
            gpuid.twonn(made, **{name: other})


def test_long_series_weigh_more_than_short_ones():
    X, _ = firms(np.random.default_rng(0), [5] * 150 + [30] * 150)
    found = distinct_neighbors(X, 2, trajectory_lengths=[5] * 150 + [30] * 150)
    assert found.weights[found.rows < 750].sum() == pytest.approx(len(found.rows) * 750 / len(X))
