"""The GPU's half-precision engine: its floors hold, and its results are the CPU's bits."""

from itertools import islice

import numpy as np
import pytest

from benchmarks import search_counts
from benchmarks.search import manifold, voxels
from gpuid import knn
from gpuid._storage import Checkpoint
from gpuid.backend import CPU, CUDA, to_host
from gpuid.backend.cuda import search as loops
from gpuid.backend.cuda.search import ranking, tiles, wide
from gpuid.neighbors.engines import blocks, choice
from gpuid.neighbors.engines import tiles as tile_engine
from gpuid.neighbors.engines.kd_tree import TreeEngine
from gpuid.neighbors.engines.tiles import TileEngine
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.opening import open_source
from gpuid.neighbors.options import SearchOptions
from gpuid.neighbors.window import Window, row_positions
from tests import kernel_report
from tests.conftest import REAL_GPU
from tests.search_oracle import (
    assert_identical,
    assert_same,
    distance_matrix,
    gaussian,
    never_direct,
)


@pytest.fixture
def built(cupy, monkeypatch):
    """Small searches take the paths of large ones, and this lists their first engines."""
    never_direct(monkeypatch, "cuda")
    monkeypatch.setattr(tiles, "warps_in_a_wave", lambda strips=4: 32)
    engines, build = [], blocks.build_engine

    def noting(name, job):
        engine = build(name, job)
        if not isinstance(job.data, np.ndarray):
            engines.append(engine)
        return engine

    monkeypatch.setattr(blocks, "build_engine", noting)
    return engines


def checked_proposals(engine, X, Q, k, window, period=None, reach=None):
    """The share of queries that are proven, after checking that no other row is under a floor."""
    queries = engine.data if Q is X else CUDA.asarray(Q)
    matrix, n_proven, seen = distance_matrix(Q, X, period=period), 0, []
    matrix[window.leaves_out(np.arange(len(X))[None])] = np.inf
    needed = np.sort(matrix, axis=1)[:, k - 1]
    if reach is not None:
        needed, reach = np.minimum(needed, reach), CUDA.asarray(reach)
    for proposal in engine.propose(queries, k, window.to(CUDA), reach):
        for row, candidates, floor in zip(*map(to_host, proposal), strict=True):
            listed = candidates[candidates >= 0]
            assert len(set(listed)) == len(listed)
            assert np.delete(matrix[row], listed).min(initial=np.inf) >= floor
            n_proven += needed[row] < floor
            seen.append(row)
    assert sorted(seen) == list(range(len(Q)))
    return n_proven / len(Q)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("n_columns", "k", "width", "period", "blas"),
    [
        (9, 5, 0, None, False),
        (9, 14, 2, [None, 9.0, 7.0] * 3, False),
        (20, 5, 0, None, True),
        (20, 30, 2, None, True),
    ],
)
def test_floors_hold_and_prove_most_rows(cupy, monkeypatch, n_columns, k, width, period, blas):
    monkeypatch.setattr(wide, "_QUERIES", 40)
    X = gaussian(100, n_columns).astype("f4")
    periods = Metric.resolve("euclidean", period, n_columns).periods_on(CUDA)
    engine = TileEngine(cupy.asarray(X), periods, sort=False, prune=False, blas=blas)
    assert checked_proposals(engine, X, X, k, Window.among(row_positions(100), width), period) > 0.9


@pytest.mark.kernels
def test_planes_skip_tiles_for_other_queries_and_no_neighbour(cupy, monkeypatch):
    monkeypatch.setattr(tiles, "RINGS", (0, 1, 2))
    X = (gaussian(8300, 3) @ gaussian(3, 9)).astype("f4")
    Q = X[np.argsort(distance_matrix(X[:1], X)[0])[:70]] + 0.01 * gaussian(70, 9).astype("f4")
    engine = TileEngine(cupy.asarray(X), None, sort=True, prune=True, blas=False)
    assert checked_proposals(engine, X, Q, 3, Window.nothing(70, len(X))) > 0.9
    assert engine.index.shares()[0] < 0.6  # of which the home group is 0.49


@pytest.mark.parametrize("blas", [False, True])
def test_floors_hold_where_half_precision_fails(cupy, monkeypatch, blas):
    """Tight clusters far out, rows that are clipped, and rows that round to 0."""
    monkeypatch.setattr(wide, "_PRODUCTS", 1)  # two runs of products
    X = gaussian(600, 9) * np.repeat([1e-9, 1e-3, 1], 200)[:, None]
    X[200:400] += 5
    X[1:600:100] *= 1e12
    engine = TileEngine(cupy.asarray(X), None, sort=False, prune=False, blas=blas)
    window = Window.among(row_positions(600), 0).select(slice(1, 600, 10))
    assert 0.1 < checked_proposals(engine, X, X[1::10].copy(), 5, window) < 0.7


def test_a_reach_shortens_lists_and_is_proven(cupy):
    X, Q = gaussian(300, 9), gaussian(40, 9, seed=1)
    engine = TileEngine(cupy.asarray(X), None, sort=False, prune=False, blas=False)
    reach = np.r_[np.inf, 0, np.full(38, 1.8)]
    assert checked_proposals(engine, X, Q, 5, Window.nothing(40, 300), reach=reach) == 1


@pytest.mark.parametrize(
    ("n_columns", "dtype", "keywords"),
    [
        (9, "f8", {"metric": "correlation"}),
        (9, "i2", {"metric": "cosine"}),
        (9, "f4", {"positions": np.indices((6, 5, 5)).reshape(3, -1).T, "exclude_window": 1}),
        (260, "f4", {}),
    ],
)
def test_results_are_the_cpus_bits(built, n_columns, dtype, keywords):
    X = (3 * gaussian(150, n_columns)).astype(dtype)
    assert_identical(knn(X, 5, device="cuda", **keywords), knn(X, 5, device="cpu", **keywords))
    assert isinstance(built[0].index, wide.Products if n_columns > 256 else tiles.Tiles)


def test_blocks_of_sorted_tiles_give_the_cpus_bits(built, monkeypatch):
    monkeypatch.setattr(choice, "_SORT_FROM", 0)
    X, window = gaussian(200, 9), Window.among(row_positions(200), 0)
    for queries in (X, X[:50] + 0.1):
        own = window.select(slice(len(queries)))
        search = queries, X, 5, Metric("euclidean"), own
        assert_identical(blocks.search_block(*search, CUDA), blocks.search_block(*search, CPU))
    assert all(engine.levels and engine.index.balls for engine in built)


@pytest.mark.parametrize("retry", ["sieve", "tree"])
def test_rows_that_half_precision_leaves_in_doubt_are_settled(built, monkeypatch, retry):
    monkeypatch.setattr(ranking, "ONE_WARP", 0)
    monkeypatch.setattr(loops, "RETRY_WORK", 0 if retry == "tree" else 2**35)
    counts, rank_all, propose = {}, loops.rank_all, TreeEngine.propose

    def sieving(queries, rows, *rest):
        counts["sieve"] = len(rows)
        rank_all(queries, rows, *rest)

    def walking(self, queries, *rest):
        counts["tree"] = len(queries)
        return propose(self, queries, *rest)

    X = gaussian(200, 9).astype("f4")
    X[:60] = 3 + 1e-3 * X[:60]
    expected = knn(X, 5, device="cpu")
    monkeypatch.setattr(loops, "rank_all", sieving)
    monkeypatch.setattr(TreeEngine, "propose", walking)
    assert_identical(knn(X, 5, device="cuda"), expected)
    assert list(counts) == [retry] and 60 <= counts[retry] < 70


@pytest.mark.parametrize(
    ("dimension", "spread", "engine"),
    [(12, 1, TileEngine), (3, 1, TreeEngine), (12, 1e-4, TreeEngine)],
)
def test_a_probe_sends_dense_and_flat_data_to_the_tree(
    cupy, monkeypatch, dimension, spread, engine
):
    never_direct(monkeypatch, "cuda")
    monkeypatch.setattr(choice, "_PROBE_FROM", 0)
    X = spread * np.pad(gaussian(400, dimension), ((0, 0), (0, 12 - dimension)))
    X[:, 0] += np.arange(400) % 5
    data, window = cupy.asarray(X), Window.among(row_positions(400), 0).to(CUDA)
    job = choice.Job(data, data, None, window, 20, 400)
    assert isinstance(choice.build_engine("builtin", job), engine)


@pytest.mark.parametrize(
    ("capability", "room", "engine"), [("70", 96, TreeEngine), ("86", 100, TileEngine)]
)
def test_smaller_and_older_cards(built, cupy, host_gpu, monkeypatch, capability, room, engine):
    monkeypatch.setattr(cupy.cuda.Device, "compute_capability", capability)
    monkeypatch.setitem(cupy.cuda.Device.attributes, "MaxSharedMemoryPerMultiprocessor", room << 10)
    monkeypatch.setattr(
        "tests.cuda_on_host.compiler.MAX_SHARED_BYTES", 0 if room == 100 else 48 << 10
    )
    X = gaussian(100, 9)
    assert_identical(knn(X, 5, device="cuda"), knn(X, 5, device="cpu"))
    assert isinstance(built[0], engine)


def test_what_older_cards_run_compiles_for_them(nvrtc, monkeypatch):
    monkeypatch.setattr(kernel_report, "ARCHITECTURE", "sm_75")
    builds = dict(reversed(kernel_report.variants()))
    for name in ("rows", "tree", "scan", "exact", "proof"):
        assert kernel_report.resources(f"search_{name}.cu", builds[f"search_{name}.cu"])
    with pytest.raises(RuntimeError):
        kernel_report.resources("search_tiles.cu", builds["search_tiles.cu"])


def test_batches_are_saved_and_an_interrupted_search_resumes(built, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUID_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr(tile_engine, "_BATCH_BYTES", 64 * 8 * 17)
    X, saved, save = gaussian(180, 9), [], Checkpoint.save

    def save_and_stop(self, stage, state):
        save(self, stage, state)
        saved.append(state["done"].sum())
        if len(saved) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        knn(X, 5, device="cuda", checkpoint=tmp_path / "search.npz")
    resumed = knn(X, 5, device="cuda", checkpoint=tmp_path / "search.npz")
    assert_identical(resumed, knn(X, 5, device="cpu"))
    assert saved == [64, 128, 180]


@pytest.mark.parametrize("offset", [0, 40])
def test_planes_keep_every_neighbour_of_the_datas_own_rows(cupy, monkeypatch, offset):
    """Far from the centre, the tests' products lose digits that their slack must cover."""
    monkeypatch.setattr(tiles, "RINGS", (0, 1, 2))
    monkeypatch.setattr(tile_engine, "_BATCH_BYTES", 128 * 8 * 17)
    X = manifold(16_000, 9, 4) + offset * np.float32(np.arange(16_000) % 3 == 0)[:, None]
    engine = TileEngine(cupy.asarray(X), None, sort=True, prune=True, blas=False)
    window = Window.among(row_positions(len(X)), 2).to(CUDA)
    for proposal in islice(engine.propose(engine.data, 5, window, None), 2):
        rows, candidates, floors = map(to_host, proposal)
        matrix = distance_matrix(X[rows], X)
        matrix[np.abs(rows[:, None] - np.arange(len(X))) <= 2] = np.inf
        assert offset or (np.sort(matrix, axis=1)[:, 4] < floors).all()
        np.put_along_axis(matrix, candidates, np.inf, axis=1)
        assert (matrix.min(axis=1) >= floors).all()
    assert engine.index.shares()[0] < 0.5  # of which the home group is 0.26


def test_a_search_needs_few_launches_and_waits(host_gpu):
    counts = next(search_counts.calls())
    assert counts["path"] == "tiles"
    assert counts["launches"] <= 12 and counts["synchronisations"] <= 8


@pytest.mark.skipif(not REAL_GPU, reason="too large for the stand-in")
@pytest.mark.parametrize(
    ("make", "k", "keywords"),
    [
        (lambda: manifold(500_000, 32, 9), 20, {}),
        (lambda: manifold(500_000, 20, 9), 40, {"exclude_window": 3}),
        (lambda: manifold(500_000, 32, 3), 20, {}),
        (lambda: manifold(30_000, 24, 8), 20, {"period": 1.9}),
        (lambda: voxels(40_000, 156, raw=True), 20, {}),
        (lambda: voxels(40_000, 600, raw=False), 20, {"metric": "correlation"}),
    ],
)
def test_each_path_at_full_size(cupy, make, k, keywords):
    X = make()
    found, rows = knn(X, k, device="cuda", **keywords), np.arange(0, len(X), len(X) // 300)
    source = open_source(X, SearchOptions(device="cpu", **keywords), stay=True)
    window = Window.among(row_positions(len(X)), keywords.get("exclude_window", 0))
    assert_same(found, source.search(k, window, None, rows), rows, rtol=0)
