"""The search's hot loops against plain NumPy, on both backends."""

from functools import partial

import numpy as np
import pytest

from gpuid.backend import CPU, select_backend, to_host
from gpuid.backend.search_loops import search_loops
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.window import Window, row_positions
from tests.search_oracle import assert_same, distance_matrix, gaussian, nearest

pytestmark = pytest.mark.kernels


def periods_for(n_columns):
    return [None if column % 3 == 2 else 2.0 + column % 2 for column in range(n_columns)]


def as_periods(period, backend, dtype):
    return None if period is None else backend.asarray([p or np.inf for p in period], dtype)


def ranked(backend, X, candidates, k, period):
    data, out = backend.asarray(X), Lists.empty(len(X), k, backend)
    window = Window.among(row_positions(len(X)), 2).to(backend)
    search_loops(backend).rank(
        data,
        backend.xp.arange(len(X)),
        data,
        backend.asarray(candidates, np.int32),
        as_periods(period, backend, np.float64),
        window,
        out,
    )
    return out


@pytest.mark.parametrize(
    ("dtype", "n_columns", "k", "periodic"), [("f4", 7, 5, False), ("f8", 9, 40, True)]
)
def test_rank_sorts_candidates_by_exact_distance(device, dtype, n_columns, k, periodic):
    rng = np.random.default_rng(0)
    X = (3 * rng.normal(size=(70, n_columns))).astype(dtype)
    X[40:50] = X[:10]  # ties
    period = periods_for(n_columns) if periodic else None
    candidates = rng.permuted(np.tile(np.arange(-1, 70), (70, 1)), axis=1)
    out = ranked(select_backend(device), X, candidates, k, period)
    left_out = np.abs(np.subtract.outer(range(70), range(70))) <= 2
    assert_same(out, nearest(distance_matrix(X, period=period), k, left_out))
    on_cpu = ranked(CPU, X, np.arange(70)[None], k, period)
    np.testing.assert_array_equal(to_host(out.distances), on_cpu.distances)


def test_rank_pads_short_lists(device):
    out = ranked(select_backend(device), np.arange(9.0)[:, None], np.array([[8, -1, 0]]), 3, None)
    assert to_host(out.indices)[[0, 4]].tolist() == [[8, -1, -1], [0, 8, -1]]
    assert to_host(out.distances)[0].tolist() == [8, np.inf, np.inf]


def test_hashes_are_equal_exactly_for_equal_rows(device):
    backend = select_backend(device)
    X = np.random.default_rng(0).integers(-2, 3, (300, 3)).astype("f4")
    X[::2] *= -1  # negative zeros
    hashes = to_host(search_loops(backend).hash_rows(backend.asarray(X)))
    np.testing.assert_array_equal(hashes[:, None] == hashes, (X[:, None] == X).all(axis=2))


@pytest.mark.parametrize(
    ("dtype", "width", "n_candidates", "periodic", "n_queries"),
    [
        ("f4", 2, 7, False, 330),
        ("f4", 3, 50, True, 9),
        ("f8", 5, 4, False, 140),
        ("f4", 13, 6, False, 330),
        ("f4", 37, 6, False, 1),
        ("f4", 21, 5, True, 3),
    ],
)
def test_scan_keeps_the_nearest_under_each_limit(
    device, dtype, width, n_candidates, periodic, n_queries
):
    backend = select_backend(device)
    loops, rng = search_loops(backend), np.random.default_rng(width)
    X = rng.uniform(-1, 1, (330, width)).astype(dtype)
    if not periodic:
        X[::2] += 30
    period = periods_for(width) if periodic else None
    points = backend.asarray(X)
    order = loops.tree_order(points, loops.leaf_size(width))
    tree = loops.build_tree(points, order, order, loops.leaf_size(width))
    queries = order if n_queries == len(X) else backend.xp.arange(n_queries) * 2
    rows = to_host(queries)
    left_out = np.abs(rows[:, None] - np.arange(len(X))) <= 1
    indices, distances = nearest(distance_matrix(X[rows], X, period=period), n_candidates, left_out)
    limits = np.full(n_queries, np.inf, dtype)
    if n_queries < len(X):
        limits[1::2] = distances[1::2, 1:3].mean(axis=1) ** 2
    window = Window.among(row_positions(len(X)), 1).to(backend).select(queries, order)
    periods, seen = as_periods(period, backend, dtype), 0
    for run, candidates, squares in loops.scan(
        tree,
        points,
        queries,
        backend.asarray(limits),
        n_candidates,
        window,
        periods,
        queries is order,
    ):
        expected = np.minimum(limits[run], distances[run, -1] ** 2)
        np.testing.assert_allclose(to_host(squares), expected, rtol=1e-5)
        wanted = np.where(distances[run] ** 2 < limits[run, None], indices[run], -1)
        found = np.sort(to_host(candidates), axis=1)[:, -n_candidates:]
        np.testing.assert_array_equal(found, np.sort(wanted, axis=1))
        seen += len(found)
    assert seen == n_queries


def test_shift_rows_wraps_scales_clips_and_measures(device):
    backend = select_backend(device)
    X, centre = 9 * gaussian(50, 3), np.array([0.5, -1, 2])
    out, lengths = backend.xp.empty((50, 3), np.float32), backend.xp.empty((50, 3))
    given = map(backend.asarray, (X, np.array([2, 0, 1]), centre, np.array([4, 6, np.inf])))
    search_loops(backend).shift_rows(*given, 0.5, 5.0, out, lengths)
    angles = ((X - centre)[:, :2] + np.array([2, 3])) % [4, 6] - [2, 3]
    expected = np.clip(np.column_stack([X[:, 2] - 2, angles]) / 2, -5, 5)
    np.testing.assert_allclose(to_host(out), expected, rtol=1e-6)
    turns = np.abs(X - centre)[:, :2].sum(axis=1) / 2
    clearance = ([2, 3] - np.abs(angles)).min(axis=1) / 2
    measures = np.column_stack([np.linalg.norm(expected, axis=1), turns, clearance])
    np.testing.assert_allclose(to_host(lengths), measures)


@pytest.mark.parametrize("n", [1, 64, 65, 700])
def test_a_tree_splits_each_run_and_its_boxes_hold_their_points(device, n):
    X = np.rint(gaussian(n, 3) * [1, 9, 3]).astype("f4")  # with many equal keys
    points = select_backend(device).asarray(X)
    loops = search_loops(select_backend(device))
    order = loops.tree_order(points, 64)
    tree = loops.build_tree(points, order, order, 64)
    rows, centres, radii, panels = map(to_host, (tree.rows, tree.centres, tree.radii, tree.panels))
    assert sorted(rows) == list(range(n))
    np.testing.assert_array_equal(panels.transpose(0, 2, 1).reshape(-1, 3)[:n], X[rows])
    for node in range(1, len(centres)):
        size = 64 * len(tree.cuts) >> (node.bit_length() - 1)
        run = X[rows[node * size - 64 * len(tree.cuts) :][:size]]
        if len(run):
            np.testing.assert_allclose(np.abs(run - centres[node]).max(axis=0), radii[node], 1e-5)
        if size > 64 and len(run) > size // 2:
            assert (run[: size // 2].max(axis=0) <= run[size // 2 :].min(axis=0)).any()


@pytest.mark.parametrize(
    ("dtype", "n_columns", "k", "periodic", "named"),
    [("f4", 19, 3, False, False), ("f8", 5, 70, True, True)],
)
def test_rank_all_finds_the_nearest_of_all_rows(
    device, monkeypatch, dtype, n_columns, k, periodic, named
):
    monkeypatch.setattr("gpuid.backend.cuda.search.ranking.ONE_WARP", 0)
    backend, period = select_backend(device), periods_for(n_columns) if periodic else None
    X = np.rint(2 * gaussian(1400, n_columns)).astype(dtype)
    X[100:] = X[np.where(np.arange(100, 1400) % 8, 0, np.arange(100, 1400))]  # ties overflow
    rows, among = np.array([0, 3, 1399]), np.arange(5, 1400) if named else None
    data, out = backend.asarray(X), Lists.blank(len(X), k, backend)
    left_out = (np.abs(rows[:, None] - np.arange(1400)) <= 1) | (np.arange(1400) < 5 * named)
    expected = nearest(distance_matrix(X[rows], X, period=period), k, left_out)
    window = Window.among(row_positions(len(X)), 1).to(backend)
    given = data, among if among is None else backend.asarray(among)
    for ranked in (False, True):
        periods = as_periods(period, backend, np.float64)
        search_loops(backend).rank_all(data, rows, *given, periods, window, out, ranked)
        assert_same(out, expected, rows)


def test_judge_tells_proofs_from_ties_and_blurs(device):
    backend = select_backend(device)
    distances, floors = [[0, 1.0]] * 3 + [[1, np.inf]] * 2, [1.1, 1, 0.8, np.inf, 3]
    given = map(backend.asarray, (np.arange(5), floors, distances))
    judge = partial(search_loops(backend).judge, *given)
    for reach, expected in (None, ([1, 2, 4], 2)), (backend.asarray([9, 9, 0.7, 9, 2]), ([1], 0)):
        doubtful, n_blurred = judge(reach, 0.9)
        assert (doubtful.tolist(), n_blurred) == expected


@pytest.mark.parametrize("centred", [False, True])
def test_unit_rows_have_the_same_bits_everywhere(device, centred):
    backend, X = select_backend(device), gaussian(35, 21)
    moved = X - centred * X.mean(axis=1, keepdims=True)
    X *= np.resize([1, 1e-300, 1e280], 35)[:, None]
    out, on_cpu = backend.xp.empty(X.shape), np.empty(X.shape)
    search_loops(backend).unit_rows(backend.asarray(X), centred, out)
    search_loops(CPU).unit_rows(X, centred, on_cpu)
    np.testing.assert_array_equal(to_host(out), on_cpu)
    np.testing.assert_allclose(on_cpu, moved / np.linalg.norm(moved, axis=1)[:, None], 1e-10)
    assert search_loops(backend).first_flat_row(backend.asarray(X), centred) is None
    X[7], X[[20, 30]] = 2, 0
    assert search_loops(backend).first_flat_row(backend.asarray(X), centred) == (20, 7)[centred]
