"""On a real cluster of processes, every result equals that of one process."""

import gc
import os
import signal
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gpuid
from gpuid._storage import Checkpoint
from gpuid.neighbors import distinct_neighbors
from tests.sameness import assert_same

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("dask.distributed")
psutil = pytest.importorskip("psutil")
zarr = pytest.importorskip("zarr")

from gpuid.backend.cluster import Workers, constant  # noqa: E402
from gpuid.neighbors.sources import sharded  # noqa: E402

rng = np.random.default_rng(0)
X = np.vstack([rng.normal(size=(900, 6)) * [1, 1, 0, 0, 0, 0], rng.normal(9, size=(700, 6))])
X = rng.permutation(X).astype("f4")


@pytest.fixture(scope="module")
def client():
    gpuid.knn(X, 3, device="cpu")  # so that the workers find the loops compiled
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs="CRITICAL",
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def stored(array, folder, chunks=(170, 4)):
    zarr.create_array(folder / "x.zarr", data=array, chunks=chunks)
    return da.from_zarr(str(folder / "x.zarr"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "correlation"},
        {"period": 3.0, "exclude_window": 5, "trajectory_lengths": [1000, 600]},
    ],
)
def test_knn_from_zarr(client, tmp_path, options):
    found = gpuid.knn(stored(X, tmp_path), 7, client=client, device="cpu", **options)
    assert_same(found, gpuid.knn(X, 7, device="cpu", **options))


def test_ties_between_shards_go_to_the_lower_index(client):
    grid = rng.integers(0, 4, (500, 3))
    found = gpuid.knn(grid, 20, client=client, device="cpu")
    assert_same(found, gpuid.knn(grid, 20, device="cpu"))


@pytest.mark.parametrize("n", [5, 300])
def test_a_dask_array_needs_no_cluster(device, n):
    lazy = da.from_array(X[:n], chunks=(70, 4))
    found = gpuid.knn(lazy[lazy[:, 0] < np.inf], 4, device=device)  # of unknown length
    assert_same(found, gpuid.knn(X[:n], 4, device=device))


def test_a_sharded_search_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    def save_and_stop(*arguments, save=Checkpoint.save):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setenv("GPUID_CHECKPOINT_SECONDS", "0")
    run = partial(gpuid.knn, stored(X, tmp_path), 3, device="cpu", checkpoint=tmp_path / "run")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        run()
    assert_same(run(), gpuid.knn(X, 3, device="cpu"))


def test_repeats_are_merged_across_shards(client, tmp_path):
    repeated = np.vstack([X, X[:100], np.nextafter(X[200:260], 99)])
    found = distinct_neighbors(stored(repeated, tmp_path), 5, client=client, device="cpu")
    expected = distinct_neighbors(repeated, 5, device="cpu")
    assert found.n_repeats == 160
    for name in ("indices", "distances", "rows", "inverse"):
        assert_same(getattr(found, name), getattr(expected, name))
    assert_same(found.query(X[:9] + 1, 3).indices, expected.query(X[:9] + 1, 3).indices)


def test_twonn_with_an_automatic_window(client, tmp_path):
    options = {"exclude_window": "auto", "device": "cpu"}
    assert (
        gpuid.twonn(stored(X, tmp_path), client=client, **options).d == gpuid.twonn(X, **options).d
    )


def test_bad_input_is_named(client):
    holed = X.copy()
    holed[[1500, 777], [0, 4]] = np.nan
    with pytest.raises(ValueError, match="NaN at row 777, column 4"):
        gpuid.knn(da.from_array(holed, chunks=100), 3, client=client)
    with pytest.raises(ValueError, match="must be 2-D"):
        gpuid.knn(da.zeros(10), 3, client=client)
    with pytest.raises(ValueError, match="one process"):
        gpuid.knn(da.zeros((9, 9)), 3, metric="precomputed")
    with pytest.raises(TypeError, match="client must be"):
        gpuid.knn(X, 3, client="my cluster")


def test_workers_too_small_are_refused_at_once(monkeypatch):
    monkeypatch.setattr("gpuid.backend.memory.free_bytes", lambda backend: 10**5)
    with pytest.raises(MemoryError, match="free on every worker"):
        gpuid.knn(da.from_array(X), 3)


def test_a_job_holds_two_shards_at_most(tmp_path, monkeypatch):
    """In this process a shard is freed at once. A worker frees it when the scheduler says so."""
    held, peaks, join = weakref.WeakValueDictionary(), [], sharded._join

    def joined(*parts):
        held[len(peaks)] = shard = join(*parts)
        gc.collect(1)
        peaks.append(sum(map(len, held.values())))
        return shard

    monkeypatch.setattr(sharded, "_join", joined)
    gpuid.knn(stored(X, tmp_path), 3, device="cpu")
    assert len(X) / 4 <= max(peaks) <= len(X) / 2


def test_a_worker_has_one_job_at_a_time(client):
    under_way, counts = set(), []

    def job(number):
        under_way.add(number)
        counts.append(len(under_way))
        yield constant(number)
        yield constant(number)
        under_way.remove(number)

    client.wait_for_workers(2, timeout=120)
    assert dict(Workers(client).run(map(job, range(8)))) == {number: number for number in range(8)}
    assert max(counts) == 2


def die_at_call(n, counter, value):
    """Kill the worker that makes the n-th call."""
    with Path(counter).open("ab", buffering=0) as file:
        file.write(b".")
        if file.tell() == n:
            os.kill(os.getpid(), signal.SIGKILL)
    return value


def worker_ids(client):
    client.wait_for_workers(2, timeout=120)  # the nanny replaces one that an earlier test killed
    return set(client.run(os.getpid).values())


def n_dead(processes):
    return sum(not psutil.pid_exists(process) for process in processes)


def test_map_spreads_its_items(client):
    workers = Workers(client)
    results = workers.map(
        lambda row, table: (table[row, 0], os.getpid()), range(6), workers.share(X)
    )
    values, processes = zip(*results, strict=True)
    np.testing.assert_array_equal(values, X[:6, 0])
    assert set(processes) == worker_ids(client)


def test_the_search_outlives_a_killed_worker(client, tmp_path):
    before, counter = worker_ids(client), tmp_path / "reads"
    # Checking the input reads each of the 8 chunks once, and the search 4 times.
    lazy = stored(X, tmp_path, (200, 6)).map_blocks(partial(die_at_call, 24, counter), meta=X[:0])
    assert_same(gpuid.knn(lazy, 7, client=client, device="cpu"), gpuid.knn(X, 7, device="cpu"))
    assert n_dead(before) == 1


class DiesWhileSampling(distributed.WorkerPlugin):
    def __init__(self, counter):
        self.counter = counter

    def transition(self, key, start, finish, **details):
        if finish == "executing" and str(key).startswith("_applied"):  # a task of Workers.map
            die_at_call(5, self.counter, None)


def test_hidalgo_spreads_its_chains_and_outlives_a_killed_worker(client, tmp_path):
    options = {"K": 2, "n_chains": 8, "n_warmup": 8, "n_draws": 300, "device": "cpu"}
    expected, before = gpuid.hidalgo(X, **options), worker_ids(client)
    client.register_plugin(DiesWhileSampling(tmp_path / "legs"), name="dies")
    result = gpuid.hidalgo(stored(X, tmp_path), client=client, **options)
    assert_same(result, expected)
    assert n_dead(before) == 1
