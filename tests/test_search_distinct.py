"""Repeated rows, ties, reused graphs, subsets and new rows."""

import pickle

import numpy as np
import pytest

import gpuid
from gpuid import knn
from gpuid.backend import backend_of, to_host
from gpuid.neighbors import distinct_neighbors, repeats
from tests.search_oracle import (
    assert_identical,
    assert_same,
    brute_force,
    distance_matrix,
    gaussian,
    nearest,
)


def with_repeats(X):
    """A tenth of the rows again, and row 7 three times in all; and each row's original."""
    originals = np.r_[np.arange(len(X)), np.arange(0, len(X), 10), 7, 7]
    return X[originals], originals


def test_repeats_are_merged_and_counted(device):
    X = np.vstack([np.pad(gaussian(100, 1), ((0, 0), (0, 4))), gaussian(100, 5) + 50])
    repeated, originals = with_repeats(X)
    found = distinct_neighbors(repeated, 5, device=device)
    assert_same(found, brute_force(X, 5))
    assert found.n_repeats == 22
    assert to_host(found.inverse).tolist() == originals.tolist()
    assert to_host(found.rows).tolist() == list(range(200))
    assert backend_of(found.indices) is found.backend
    assert (found.backend.name, found.output_backend.name) == (device, "cpu")


@pytest.mark.parametrize("copies", [2, 30])
@pytest.mark.parametrize("as_graph", [False, True])
def test_every_row_many_times_is_every_row_once(copies, as_graph):
    X = gaussian(100, 3)
    repeated = np.repeat(X, copies, axis=0)
    assert_same(
        distinct_neighbors(knn(repeated, 5) if as_graph else repeated, 5), brute_force(X, 5)
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_changes_in_the_last_bit_are_repeats(metric, dtype):
    X = (gaussian(300, 6) @ gaussian(6, 768)).astype("f4")
    X[:, 0] = 0
    directions = np.where(gaussian(30, 768, seed=1) > 0, np.inf, -np.inf).astype("f4")
    repeated = np.vstack([X, np.nextafter(X[::10], directions)]).astype(dtype)
    for given in (repeated, knn(repeated, 5, metric=metric)):
        found = distinct_neighbors(given, 5, metric=metric)
        assert found.n_repeats == 30
        assert_identical(found, knn(X, 5, metric=metric))
        assert sorted(to_host(found.order)) == list(range(300))


def test_last_bits_on_a_gpu(cupy):
    X = gaussian(100, 4).astype("f4")
    repeated = cupy.asarray(np.vstack([X, X[:5], np.nextafter(X[:10], np.float32(9))]))
    for given in (repeated, knn(repeated, 5, device="cuda")):
        found = distinct_neighbors(given, 5, device="cuda")
        assert (found.n_repeats, found.output_backend.name) == (15, "cuda")
        assert_same(found, brute_force(X, 5))


def test_close_rows_are_no_repeats():
    X = gaussian(500, 3)
    with_clock = np.column_stack([np.full((500, 2), 1.7e9), X]).astype("f4")
    tiny_cluster = np.vstack([X, 1e-9 * X]).astype("f4")
    for rows in (with_clock, tiny_cluster, np.rint(X * 1000) + 2**23):
        assert distinct_neighbors(rows, 3).n_repeats == 0


def test_colliding_hashes_merge_nothing(monkeypatch):
    monkeypatch.setattr(repeats, "row_hashes", lambda X: np.zeros(len(X), np.uint64))
    assert distinct_neighbors(with_repeats(gaussian(100, 3))[0], 3).n_repeats == 12


@pytest.mark.parametrize(
    "X",
    [
        np.indices((30, 30)).reshape(2, -1).T,
        (np.indices((30, 30)).reshape(2, -1).T * 0.1 + 20).astype("f4"),
        np.random.default_rng(0).integers(0, 5, (2000, 5)),
        (gaussian(20000, 2) + 1e5).astype("f4"),
    ],
)
def test_ties_are_refused(X):
    with pytest.raises(ValueError, match="ties"):
        distinct_neighbors(X, 3)


def test_too_few_distinct_rows():
    with pytest.raises(ValueError, match=r"at least 4 distinct points, got 3"):
        distinct_neighbors(gaussian(3, 2), 20, min_k=3)
    with pytest.raises(ValueError, match=r"got 1 among 50 rows"):
        distinct_neighbors(np.ones((50, 2)), 2)
    assert distinct_neighbors(gaussian(6, 2), 20, min_k=3).indices.shape == (6, 5)


def test_a_narrow_graph_is_searched_again():
    X = gaussian(200, 3)
    for narrow in (knn(X, 2), distinct_neighbors(X, 2)):
        assert_same(distinct_neighbors(narrow, 8, min_k=2), brute_force(X, 8))


def test_a_graph_without_its_data_gives_what_it_has(tmp_path, device):
    X = gaussian(200, 3)
    graph = knn(with_repeats(X)[0], 8, exclude_window=0, device=device)
    graph.save(tmp_path / "graph.npz")
    for bare in (gpuid.load(tmp_path / "graph.npz"), pickle.loads(pickle.dumps(graph))):
        assert bare.origin is None
        found = distinct_neighbors(bare, 8, min_k=2, device=device)
        assert_same(found, brute_force(X, found.indices.shape[1]))
        with pytest.raises(ValueError, match="a graph with a larger k"):
            distinct_neighbors(bare, 8, device=device)
        with pytest.raises(ValueError, match="no longer has its data"):
            found.query(X, 2)


def test_data_that_changed_after_the_search_is_not_used():
    X = gaussian(200, 3)
    graph, expected = knn(X, 4), brute_force(X, 4)
    X[:] = gaussian(200, 3, seed=1)
    assert_same(distinct_neighbors(graph, 8, min_k=2), expected)


def test_settings_cannot_contradict_a_graph():
    graph = knn(gaussian(50, 3), 4, period=3)
    assert distinct_neighbors(graph, 2, metric="periodic", period=[3, 3, 3]).period == 3
    for keywords in (
        *({"metric": "cosine"}, {"metric": "euclidean"}, {"period": 4}, {"exclude_window": 2}),
        *({"trajectory_lengths": [20, 30]}, {"representatives": np.arange(50)}),
    ):
        with pytest.raises(ValueError, match="found with"):
            distinct_neighbors(graph, 2, **keywords)
    with pytest.raises(ValueError, match="found with exclude_window=3"):
        distinct_neighbors(knn(gaussian(50, 3), 4, exclude_window=3), 2, exclude_window=0)


def test_a_distance_matrix_gives_what_its_data_gives(device):
    X = with_repeats(gaussian(150, 4))[0]
    new, some = np.vstack([gaussian(20, 4, seed=1), X[:1]]), np.arange(0, 150, 3)
    direct = distinct_neighbors(X, 5, exclude_window=2, device=device)
    given = distinct_neighbors(
        distance_matrix(X), 5, metric="precomputed", exclude_window=2, device=device
    )
    assert given.n_repeats == direct.n_repeats == 17
    for a, b in (
        (direct, given),
        (direct.subset(some, 3), given.subset(some, 3)),
        (direct.query(new, 4), given.query(distance_matrix(new, X), 4)),
    ):
        assert_same(a, (to_host(b.indices), to_host(b.distances)))
    assert_same(direct.subset(some, 3), brute_force(X[some], 3))


def test_sparse_graphs_and_lists_are_taken(device):
    neighbors = pytest.importorskip("sklearn.neighbors")
    X = gaussian(120, 3)
    model = neighbors.NearestNeighbors(n_neighbors=7).fit(X)
    distances, indices = model.kneighbors(X)  # with each row itself
    graph = model.kneighbors_graph(mode="distance")
    for given in (
        graph,
        graph.tocoo(),
        (indices, distances),
        (distances[:, ::-1], indices[:, ::-1]),
    ):
        assert_same(knn(given, 6, metric="precomputed", device=device), brute_force(X, 6))
    with pytest.raises(ValueError, match="only 7 neighbours in the given graph"):
        knn(graph, 8, metric="precomputed")
    new = gaussian(9, 3, seed=1)
    fitted = distinct_neighbors(graph, 3, metric="precomputed", device=device)
    found = fitted.query(model.kneighbors_graph(new, mode="distance"), 3)
    assert_same(found, nearest(distance_matrix(new, X), 3))


@pytest.mark.parametrize("keywords", [{}, {"period": 2.0}, {"metric": "cosine"}])
def test_new_rows_in_batches_of_any_size(keywords):
    X, new = gaussian(3000, 3).astype("f4"), 3 * gaussian(1024, 3, seed=1)
    fitted = distinct_neighbors(X, 5, **keywords)
    whole = fitted.query(new, 5)
    assert_same(whole, nearest(distance_matrix(new[:99], X, **keywords), 5), slice(99), rtol=1e-8)
    for start in range(0, 50, 5):
        assert_identical(
            fitted.query(new[start : start + 5], 5), whole.take(slice(start, start + 5))
        )


def test_new_rows_that_repeat_fitted_ones_are_at_zero(device):
    X = gaussian(100, 3).astype("f4")
    fitted = distinct_neighbors(X, 3, device=device)
    new = np.vstack([X[4], np.nextafter(X[9], np.float32(9)), X[9] + 0.05, X[7].round(4)])
    indices, distances = map(to_host, fitted.query(new, 3))
    assert indices[:, 0].tolist() == [4, 9, 9, 7]
    assert (distances[:, 0] == 0).tolist() == [True, True, False, True]
    with pytest.raises(ValueError, match="2 columns, and the fitted data 3"):
        fitted.query(X[:, :2], 3)
