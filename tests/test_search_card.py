"""The GPU search keeps a card busy and the host idle, whatever the shape of the job."""

import numpy as np
import pytest

from benchmarks.search import manifold
from benchmarks.search_counts import longest_chain
from gpuid import knn
from gpuid.backend import CUDA, cuda, to_host
from gpuid.backend.cuda import search as loops
from gpuid.backend.cuda.search import jobs, tiles, wide
from gpuid.neighbors import distinct_neighbors
from gpuid.neighbors.engines import choice
from gpuid.neighbors.engines import tiles as tile_engine
from gpuid.neighbors.engines.kd_tree import TreeEngine
from gpuid.neighbors.engines.tiles import TileEngine
from gpuid.neighbors.window import Window
from tests import gpu_costs
from tests.search_oracle import assert_identical, gaussian, never_direct

H100_WARPS = 132 * 8


@pytest.mark.kernels
@pytest.mark.parametrize(("prune", "k", "width"), [(False, 5, -1), (True, 5, 0), (False, 30, 2)])
def test_split_packets_give_the_lists_of_whole_ones(cupy, monkeypatch, prune, k, width):
    monkeypatch.setattr(tiles, "RINGS", (0, 1))
    engine = TileEngine(cupy.asarray(manifold(8300, 9, 6)), None, prune, prune, False)
    queries, window = engine.data[:40], Window(width, range(40), range(8300)).to(CUDA)
    plans, scan, found = [], tiles.Tiles._scan, []
    monkeypatch.setattr(tiles.Tiles, "_scan", lambda *a: plans.append(a[-1]) or scan(*a))
    for n_warps, fewest in (1, 10**6), (H100_WARPS, 1):
        monkeypatch.setattr(tiles, "warps_in_a_wave", lambda strips=4, n=n_warps: n)
        monkeypatch.setattr(jobs, "_FEWEST_VISITS", fewest)
        assert not any(plan and plan.n_spares for plan in plans)
        [(_, candidates, floors)] = engine.propose(queries, k, window, None)
        found.append((np.sort(to_host(candidates)), to_host(floors)))
    assert plans[-1].n_spares >= 3
    np.testing.assert_equal(*found)


def test_300_queries_among_ten_million_rows_fill_the_card():
    plan = jobs.even_plan(-(-300 // 64), -(-(10**7) // 64**2), H100_WARPS)
    assert 0.99 * H100_WARPS < len(plan.jobs) <= H100_WARPS
    assert jobs.even_plan(H100_WARPS, 1000, H100_WARPS) is None


@pytest.mark.parametrize("n_waves", [1, 13])
def test_no_batch_waits_for_its_widest_packet(n_waves):
    """Most packets visit about 3,000 tiles, and a few most of the 156,250."""
    spread = np.random.default_rng(0).lognormal(0, 1.1, n_waves * H100_WARPS)
    visits = np.minimum(3000 * spread, 156_250).astype(np.int32)
    packets, _, n_parts, _ = jobs.balanced_plan(visits, 2442, H100_WARPS).jobs.T
    balanced = visits.sum() / H100_WARPS
    assert longest_chain(visits[packets] / n_parts) < 1.2 * balanced < longest_chain(visits) / 2


def test_a_pruned_batch_takes_its_size_from_the_free_memory(cupy, host_gpu, monkeypatch):
    monkeypatch.setattr(tile_engine, "_BATCH_WORK", 2**70)
    engine = TileEngine(cupy.asarray(gaussian(200, 9)), None, True, True, False)
    engine.order, lengths = range(10**8), []
    for host_gpu.free_bytes in (2 * 10**9, 40 * 10**9):
        lengths.append(next(engine._batches(10**8, 32)).stop)
    assert lengths[0] < 64 * H100_WARPS < lengths[1] / 10


def test_wide_noise_is_retried_on_the_tensor_cores(cupy, monkeypatch):
    """With the slack of far more columns, which few rows need to show the same."""
    never_direct(monkeypatch, "cuda")
    monkeypatch.setattr("gpuid.backend.cuda.search.halves.slack", lambda n_columns: 0.03)
    monkeypatch.setattr(tiles, "warps_in_a_wave", lambda strips=4: 8)
    monkeypatch.setattr(wide, "_QUERIES", 64)
    monkeypatch.setattr(wide.Products, "longest_list", 96)
    monkeypatch.setattr(loops, "RETRY_WORK", 0)
    X, asked, propose = gaussian(130, 260).astype("f4"), [], TileEngine.propose
    expected = knn(X, 20, device="cpu")
    monkeypatch.setattr(TreeEngine, "__init__", lambda *a, **k: pytest.fail("a tree was built"))
    monkeypatch.setattr(TileEngine, "propose", lambda *a: asked.append(len(a[1])) or propose(*a))
    assert_identical(knn(X, 20, device="cuda"), expected)
    assert len(asked) == 2 and asked[1] > 60


@pytest.mark.parametrize(("ratio", "engine"), [(2, type(None)), (64, TileEngine)])
def test_slow_float64_leaves_less_to_the_sieve(cupy, host_gpu, monkeypatch, ratio, engine):
    monkeypatch.setitem(cupy.cuda.Device.attributes, "SingleToDoublePrecisionPerfRatio", ratio)
    data = cupy.asarray(gaussian(2000, 160))
    job = choice.Job(data, data, None, Window.itself(2000).to(CUDA), 20, 2000)
    assert isinstance(choice.build_engine("builtin", job), engine)


@pytest.mark.parametrize("dtype", [None, "f8"])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda X: X[::-1].astype(">f4")])
def test_large_arrays_are_uploaded_in_pieces(cupy, monkeypatch, layout, dtype):
    X = layout(gaussian(1001, 7).astype("f4"))
    monkeypatch.setattr(cuda, "_UPLOAD_BYTES", 1000)
    monkeypatch.setattr(cuda.cupy, "asarray", lambda *a, **k: pytest.fail("it was staged whole"))
    moved = CUDA.asarray(X, dtype)
    assert moved.flags.c_contiguous and moved.dtype == (dtype or "f4")
    np.testing.assert_array_equal(moved.get(), X)


def test_no_row_numbers_pass_between_the_host_and_the_card(cupy, host_gpu, monkeypatch):
    never_direct(monkeypatch, "cuda")
    monkeypatch.setattr("gpuid.neighbors.distinct.check_continuous", lambda *a, **k: None)
    monkeypatch.setattr("gpuid.neighbors.distinct.check_no_large_groups", lambda *a: None)
    monkeypatch.setattr("gpuid.neighbors.selection.copy_leaders", lambda *a: None)
    moved = []
    for n in (4100, 8200):  # the checks that are off, and those left, read a fixed number of rows
        X = cupy.asarray(gaussian(n, 2))
        with gpu_costs.counting() as costs:
            found = distinct_neighbors(X, 2, device="cuda")
            assert len(found.inverse) == len(found.order) == len(found.rows) == n
        moved.append(costs.counts["bytes_to_host"] + costs.counts["bytes_to_device"])
        assert "data" not in vars(found.window)
    assert moved[1] - moved[0] < 4100 / 2
