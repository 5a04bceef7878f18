"""What may go into a search, and the error for what may not."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from gpuid import knn
from gpuid._validation import MAX_ROWS, SparseRows, as_matrix
from gpuid.backend import backend_of
from gpuid.neighbors import distinct_neighbors
from gpuid.neighbors.sources import coordinates
from gpuid.neighbors.sources.budget import BlockRows
from tests.search_oracle import assert_same, brute_force, distance_matrix, gaussian

X = gaussian(120, 4)


def spoiled(value):
    Y = X.copy()
    Y[17, 2] = Y[30, 0] = value
    return Y


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "g", "i1", "u1", "i4", "u8", "?", "O"])
@pytest.mark.parametrize("metric", ["euclidean", "periodic"])
def test_any_real_dtype(dtype, metric):
    Y = np.abs(20 * X).astype(dtype)
    keywords = {"period": 32} if metric == "periodic" else {}
    assert_same(knn(Y, 3, **keywords), brute_force(Y, 3, **keywords))


@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_any_layout_and_the_input_is_left_alone(tmp_path, metric, device):
    np.save(tmp_path / "X.npy", X)
    layouts = X.copy(), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1]
    for Y in (*layouts, X.tolist(), np.load(tmp_path / "X.npy", mmap_mode="r")):
        found = distinct_neighbors(Y, 3, metric=metric, device=device)
        assert_same(found, brute_force(X, 3, metric=metric), rtol=1e-8)
        np.testing.assert_array_equal(Y, X)


def test_arrays_are_not_copied():
    assert np.shares_memory(as_matrix(X), X)


def test_results_lie_where_the_input_did(cupy, device):
    for Y in (X, cupy.asarray(X), cupy.asarray(X.T.copy()).T):
        found = knn(Y, 3, device=device)
        assert backend_of(found.indices) is backend_of(found.distances) is backend_of(Y)
        assert_same(found, brute_force(X, 3))
    found = knn(cupy.asarray(distance_matrix(X)), 3, metric="precomputed", device=device)
    assert isinstance(found.indices, cupy.ndarray)
    assert_same(found, brute_force(X, 3))


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
        assert_same(knn(torch.tensor(X, requires_grad=True, device=device), 3), brute_force(X, 3))
        half = torch.tensor(X, device=device).bfloat16()
        assert_same(knn(half, 3), brute_force(half.float().cpu().numpy(), 3))


def test_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    for dtype in (jnp.float32, jnp.bfloat16):
        Y = jnp.asarray(X, dtype)
        assert_same(knn(Y, 3), brute_force(np.asarray(Y).astype("f8"), 3))


def test_a_sharded_jax_array():
    pytest.importorskip("jax")
    program = """
import jax, numpy as np, gpuid
from jax.sharding import Mesh, NamedSharding, PartitionSpec
X = np.random.default_rng(0).normal(size=(120, 4)).astype("f4")
sharded = jax.device_put(X, NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows")))
assert len(sharded.devices()) == 2
assert gpuid.twonn(sharded, device="cpu").d == gpuid.twonn(X, device="cpu").d
"""
    flags = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | flags, check=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [scipy.sparse.csc_matrix, scipy.sparse.coo_array])
def test_a_sparse_matrix_gives_what_it_would_if_dense(form, metric, device):
    dense = gaussian(120, 30) * (gaussian(120, 30, seed=1) > 0)
    found = distinct_neighbors(form(np.vstack([dense, dense[:3]])), 3, metric=metric, device=device)
    assert_same(found, brute_force(dense, 3, metric=metric), rtol=1e-8)
    assert found.query(form(dense[5:7]), 1).indices[:, 0].tolist() == [5, 6]


def test_a_sparse_matrix_is_never_dense_all_at_once(monkeypatch):
    sparse = scipy.sparse.random_array((5000, 60), density=0.3, random_state=0)
    expected, heights = knn(sparse.toarray(), 3, device="cpu"), []
    monkeypatch.setattr(coordinates, "block_rows", lambda *_, **__: BlockRows(2000, 2000))
    read = SparseRows.__getitem__
    monkeypatch.setattr(
        SparseRows, "__getitem__", lambda *a: heights.append(len(block := read(*a))) or block
    )
    assert_same(knn(sparse, 3, device="cpu"), (expected.indices, expected.distances))
    assert max(heights) == 2000
    with pytest.raises(MemoryError, match="as a dense matrix"):
        as_matrix(scipy.sparse.csr_array((10**6, 10**7)))


def test_anndata():
    anndata = pytest.importorskip("anndata")
    for matrix in (X, scipy.sparse.csr_matrix(X)):
        assert_same(knn(anndata.AnnData(matrix), 3), brute_force(X, 3))


@pytest.mark.parametrize("cut", [50, 60])
def test_a_list_of_trajectories_is_joined(cut, device):
    expected = knn(X, 3, exclude_window=30, trajectory_lengths=[cut, 120 - cut], device=device)
    found = distinct_neighbors([X[:cut], X[cut:]], 3, exclude_window=30, device=device)
    assert_same(found, (expected.indices, expected.distances))
    assert (expected.indices != knn(X, 3, exclude_window=30).indices).any()
    assert distinct_neighbors((X[:cut], X[cut:]), 3).are_frames


def test_data_frames_are_not_joined_across_other_columns():
    frame = pytest.importorskip("pandas").DataFrame(X)
    with pytest.raises(ValueError, match="columns in different orders"):
        knn([frame[:60], frame.iloc[60:, ::-1]], 3)


def test_squared_distances(device):
    lengths = (X * X).sum(axis=1)
    squares = lengths[:, None] + lengths - 2 * X @ X.T  # some of its diagonal is under 0
    indices = np.argsort(squares, axis=1)[:, :9]
    lists = np.take_along_axis(squares, indices, 1), indices  # as FAISS gives them
    graph = scipy.sparse.csr_array((lists[0].ravel(), indices.ravel(), np.arange(121) * 9))
    for given in (squares, lists, graph):
        found = distinct_neighbors(given, 3, metric="precomputed_squared", device=device)
        assert_same(found, brute_force(X, 3), rtol=1e-8)
        first, nearest = found.query(squares[:9, :], 2).distances.T.tolist()
        assert (first, nearest) == ([0] * 9, pytest.approx(brute_force(X, 1)[1][:9, 0]))


def test_data_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(X, columns=list("abcd")).astype({"b": "Float64"})
    assert_same(knn(frame, 3), brute_force(X, 3))
    with pytest.raises(TypeError, match="column 'code' of X holds text"):
        knn(frame.assign(code="12"), 3)
    with pytest.raises(TypeError, match="column 'day'"):
        knn(frame.assign(day=pandas.Timestamp("2020-01-01")), 3)
    frame.loc[5, "b"] = pandas.NA
    with pytest.raises(ValueError, match="NaN at row 5, column 1"):
        knn(frame, 3)


@pytest.mark.parametrize(
    ("given", "keywords", "message"),
    [
        (spoiled(np.nan), {}, "NaN at row 17, column 2"),
        (spoiled(-np.inf).astype("f4"), {}, "infinity at row 17, column 2"),
        (spoiled(1e305), {}, "row 17, column 2: the limit"),
        (np.ma.masked_invalid(spoiled(np.nan)), {}, "row 17, column 2"),
        (X[:0], {}, "no rows"),
        (X[:, :0], {}, "no columns"),
        (X[:, 0], {}, r"2-D.*1-D array of shape \(120,\)"),
        (X[None], {}, "2-D.*3-D"),
        (X[:3], {}, "at least 4.*got 3"),
        (X + 1j, {}, "Complex"),
        (X.astype(str), {}, "real numbers"),
        (scipy.sparse.csr_array(spoiled(np.nan)), {}, "NaN at row 17, column 2"),
        ([X, X[:, :3]], {}, r"X\[1\] has 3 columns and X\[0\] has 4"),
        (distance_matrix(X) ** 2, {"metric": "precomputed"}, "triangle.*precomputed_squared"),
        (1 - np.corrcoef(X), {"metric": "precomputed"}, "triangle|negative"),
        (-distance_matrix(X), {"metric": "precomputed_squared"}, "negative"),
        (np.broadcast_to(0.0, (MAX_ROWS + 1, 1)), {}, "rows, and the limit is"),
        (X, {"metric": "manhattan"}, "metric must be one of"),
        (X, {"metric": "periodic"}, "needs a period"),
        (X, {"period": -1}, "positive"),
        (X, {"period": 0}, "positive"),
        (X, {"period": [1, 2]}, "each of the 4 columns"),
        (X, {"period": 1, "metric": "cosine"}, "no meaning"),
        (X * (np.arange(120) != 9)[:, None], {"metric": "cosine"}, "row 9 is all zeros"),
        (np.vstack([X, np.ones(4)]), {"metric": "correlation"}, "row 120 is constant"),
        (X, {"exclude_window": -1}, "at least 0"),
        (X, {"exclude_window": "some"}, "integer or 'auto'"),
        (X, {"exclude_window": 100}, "outside exclude_window=100"),
        (X, {"trajectory_lengths": [60, 50]}, "add up to 110"),
        (X, {"positions": np.arange(5)}, "120 rows"),
        (X, {"engine": "annoy"}, "engine must be one of"),
        (X, {"metric": "precomputed"}, "square"),
        (-distance_matrix(X), {"metric": "precomputed"}, "negative.*row 0, column 1"),
        (np.corrcoef(X) + 1, {"metric": "precomputed"}, "not similarities"),
        (scipy.sparse.csr_array(-distance_matrix(X)), {"metric": "precomputed"}, "negative"),
        ((np.full((120, 4), 120), np.abs(X)), {"metric": "precomputed"}, "from 0 to 119"),
    ],
)
@pytest.mark.parametrize("search", [knn, distinct_neighbors])
def test_bad_input_is_named(search, given, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        search(given, 3, **keywords)


@pytest.mark.parametrize("k", [0, -1, 2.5, True, "3"])
def test_bad_k(k):
    with pytest.raises((ValueError, TypeError), match="k must be"):
        knn(X, k)


def test_a_nan_on_a_gpu_is_located(cupy):
    with pytest.raises(ValueError, match="NaN at row 17, column 2"):
        knn(cupy.asarray(spoiled(np.nan)), 3, device="cuda")


def test_errors_name_a_cure():
    with pytest.raises(ValueError, match=r"X\.reshape\(len\(X\), -1\)"):
        as_matrix(np.zeros((5, 4, 3)))
    with pytest.raises(ValueError, match=r"NaN at row 1.*--drop-missing"):
        as_matrix([[0.0], [np.nan]])
