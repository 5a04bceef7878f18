"""Sources whose distances are given: a dense matrix, a sparse graph, or neighbour lists."""

from typing import Any, Self

import numpy as np

from gpuid._validation import as_array, as_matrix, check_shape, is_sparse, row_pieces
from gpuid.backend import CPU, Array, Backend, backend_of, to_host
from gpuid.neighbors.lists import MISSING, Lists, sorted_lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.options import PRECOMPUTED, Data
from gpuid.neighbors.repeats import group_leaders
from gpuid.neighbors.sources import Source, pick, spread
from gpuid.neighbors.sources.budget import require_lists
from gpuid.neighbors.sources.coordinates import take_rows
from gpuid.neighbors.window import Window

_SQUARED = "precomputed_squared"
_SAMPLE = 256  # rows by which an input is checked
_PLAINLY = 1.25  # times the way round. Squared distances reach 2


def precomputed_source(X: Data, metric: Metric, backend: Backend, home: Backend | None) -> Source:
    squared = metric.name == _SQUARED
    if is_sparse(X) or isinstance(X, tuple):
        lists = read_lists(X, None, squared)
        if is_sparse(X):
            _check_not_weights(to_host(lists.distances[spread(len(lists.distances), _SAMPLE)]))
        return NeighborLists(lists, backend, home or backend_of(lists.indices), metric)
    matrix = _read_matrix(X, None, squared)
    if not squared:
        _check_not_squared(matrix)
    return DistanceMatrix(matrix, backend, home or backend_of(matrix), metric)


class _Precomputed(Source):
    has_values = False

    def search_new(self, X: Data, k: int, rows: np.ndarray | None) -> Lists:
        squared = self.metric.name == _SQUARED
        if is_sparse(X) or isinstance(X, tuple):
            return _among(read_lists(X, self.n_rows, squared).to(self.home), self.n_rows, rows, k)
        matrix = _read_matrix(X, self.n_rows, squared)
        return self._nearest(matrix, None, rows, k, Window.nothing(len(matrix), self.n_rows))

    def _lengths(self, entries: Array) -> Array:
        """The distances that entries of a matrix stand for."""
        return _roots(entries) if self.metric.name == _SQUARED else entries

    def _nearest(
        self,
        matrix: Array,
        queries: np.ndarray | None,
        rows: np.ndarray | None,
        k: int,
        window: Window,
    ) -> Lists:
        n, backend = len(matrix if queries is None else queries), backend_of(matrix)
        require_lists(self.home, n, k)
        out, xp = Lists.empty(n, k, self.home), backend.xp
        columns = backend.asarray(np.arange(self.n_rows) if rows is None else rows)
        # Enough columns that k are left once the window has taken its share.
        last = min(len(columns), k + window.most_left_out) - 1
        for piece in row_pieces(n, self.n_rows, 2**20):
            block = take_rows(matrix, pick(queries, piece))
            block = block if rows is None else block[:, columns]
            near = block <= xp.partition(block, last, axis=1)[:, last : last + 1]
            own, places = xp.nonzero(near)
            lists = _ragged(own, places, self._lengths(block[own, places]), len(block))
            own_window = window.select(pick(queries, piece), pick(rows, slice(None))).to(backend)
            out.put(piece, _cut(lists.without(own_window.leaves_out(lists.indices)), k))
        return out


class DistanceMatrix(_Precomputed):
    def __init__(self, matrix: Array, backend: Backend, home: Backend, metric: Metric) -> None:
        self.matrix, self.n_rows, self.metric = matrix, len(matrix), metric
        self.backend, self.home, self.output_backend = backend, home, backend_of(matrix)

    def search(
        self,
        k: int,
        window: Window,
        rows: np.ndarray | None = None,
        queries: np.ndarray | None = None,
    ) -> Lists:
        return self._nearest(self.matrix, rows if queries is None else queries, rows, k, window)

    def still_gives(self, lists: Lists) -> bool:
        others, expected = lists.take((slice(None), -1)).to(self.output_backend)
        own = self.output_backend.xp.arange(self.n_rows)
        return bool((self._lengths(self.matrix[own, others]) == expected).all())

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        entries = self.matrix[self.output_backend.asarray(a), self.output_backend.asarray(b)]
        return self._lengths(to_host(entries).astype(np.float64))

    def first_copies(self) -> np.ndarray | None:
        first = np.arange(self.n_rows)
        for piece in row_pieces(*self.matrix.shape):
            zeros = self.matrix[piece] <= 0
            found = np.where(
                to_host(zeros.any(axis=1)), to_host(zeros.argmax(axis=1)), first[piece]
            )
            first[piece] = found
        copies = np.flatnonzero(first != np.arange(self.n_rows))
        return group_leaders(self.n_rows, copies, first[copies]) if len(copies) else None


class NeighborLists(_Precomputed):
    """Each row's nearest neighbours, and nothing about the rest. Searches can only filter them."""

    def __init__(
        self,
        lists: Lists,
        backend: Backend,
        home: Backend,
        metric: Metric = Source.metric,
        engine: str = Source.engine,
        n_features: int | None = None,
    ) -> None:
        """The last three describe the data that the lists came from, where that is known."""
        self.lists, self.n_rows = lists.to(home), len(lists.indices)
        self.backend, self.home, self.output_backend = backend, home, backend_of(lists.indices)
        self.metric, self.engine, self.n_features = metric, engine, n_features

    def on(self, backend: Backend) -> Self:
        moved = super().on(backend)
        moved.lists = self.lists.to(backend)
        return moved

    def search(
        self,
        k: int,
        window: Window,
        rows: np.ndarray | None = None,
        queries: np.ndarray | None = None,
    ) -> Lists:
        queries = rows if queries is None else queries
        n = self.n_rows if queries is None else len(queries)
        out, window = Lists.empty(n, k, self.home), window.to(self.home)
        names = renumbering(self.n_rows, rows, self.home)
        for piece in row_pieces(n, self.lists.indices.shape[1]):
            chosen = piece if queries is None else self.home.asarray(queries[piece])
            lists = self.lists.take(chosen)
            unwanted = window.select(chosen).leaves_out(lists.indices)
            lists = Lists(names[lists.indices], lists.distances)
            out.put(piece, _cut(lists.without(unwanted | (lists.indices == MISSING)), k))
        return out

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        distances = np.empty(len(a))
        for piece in row_pieces(len(a), self.lists.indices.shape[1]):
            indices, known = map(to_host, self.lists.take(self.home.asarray(a[piece])))
            distances[piece] = np.fmin.reduce(np.where(indices == b[piece, None], known, np.nan), 1)
        return distances

    def search_new(self, X: Data, k: int, rows: np.ndarray | None) -> Lists:
        if self.metric.name not in PRECOMPUTED:
            raise ValueError(
                "new rows cannot be searched, because this neighbour graph no longer has its "
                "data: fit on the data itself"
            )
        return super().search_new(X, k, rows)


def renumbering(n_rows: int, rows: np.ndarray | None, backend: Backend = CPU) -> Array:
    """Each row's place in ``rows``, or -1. The last entry is for the index -1 itself."""
    names = np.full(n_rows + 1, MISSING)
    names[pick(rows, slice(n_rows))] = np.arange(n_rows if rows is None else len(rows))
    return backend.asarray(names)


def _among(lists: Lists, n_rows: int, rows: np.ndarray | None, k: int) -> Lists:
    names = renumbering(n_rows, rows, backend_of(lists.indices))[lists.indices]
    return _cut(Lists(names, lists.distances).without(names == MISSING), k)


def _cut(lists: Lists, k: int) -> Lists:
    """Exactly k columns."""
    width = min(k, lists.indices.shape[1])
    out = Lists.empty(len(lists.indices), k, backend_of(lists.indices))
    out.put((slice(None), slice(width)), lists.first(width))
    return out


def _ragged(own: Array, others: Array, distances: Array, n: int) -> Lists:
    """Lists from pairs that are sorted by their first row."""
    backend = backend_of(own)
    places = backend.xp.arange(len(own)) - backend.xp.searchsorted(own, own)
    width = int(places.max()) + 1 if len(own) else 1
    require_lists(backend, n, width)
    lists = Lists.empty(n, width, backend)
    lists.indices[own, places], lists.distances[own, places] = others, distances
    return sorted_lists(*lists)


def _read_matrix(X: Data, n_fitted: int | None, squared: bool) -> Array:
    matrix = as_matrix(X)
    _check_columns(matrix.shape, n_fitted)
    _check_not_negative(matrix, squared)
    if n_fitted is None:
        diagonal, largest = matrix.diagonal(), float(matrix[0].max())
        if float(diagonal.max()) > 0.01 * largest and float(diagonal.max()) > 0:
            row = int(diagonal.argmax())
            raise ValueError(
                f"a precomputed matrix must have zeros on its diagonal, got {diagonal[row]} at "
                f"row {row}: pass distances, not similarities"
            )
    return matrix


def read_lists(X: Any, n_fitted: int | None, squared: bool) -> Lists:
    if is_sparse(X):
        check_shape(X.shape)
        _check_columns(X.shape, n_fitted)
        graph = X.tocsr()  # keeps stored zeros, which are repeats
        own = np.repeat(np.arange(X.shape[0]), np.diff(graph.indptr))
        values = as_array(graph.data).astype(np.float64)
        lowest = _lowest(values, squared) if len(values) else 0
        for place in np.flatnonzero(~((values >= lowest) & np.isfinite(values)))[:1]:
            raise ValueError(
                f"precomputed distances must be finite and not negative, got {values[place]} "
                f"at row {own[place]}, column {graph.indices[place]}"
            )
        return _ragged(own, graph.indices, _roots(values) if squared else values, X.shape[0])
    if len(X) != 2:
        raise ValueError(f"expected (indices, distances), got a tuple of {len(X)}")
    indices, distances = as_matrix(X[0], "indices"), as_matrix(X[1], "distances")
    if indices.dtype.kind == "f" and distances.dtype.kind in "iu":
        indices, distances = distances, indices  # the order in which scikit-learn gives them
    if indices.dtype.kind not in "iu" or indices.shape != distances.shape:
        raise ValueError(
            "(indices, distances) must be integers and distances of one shape, got "
            f"{indices.dtype} {indices.shape} and {distances.dtype} {distances.shape}"
        )
    n_rows, backend = n_fitted or len(indices), backend_of(indices)
    if not 0 <= int(indices.min()) <= int(indices.max()) < n_rows:
        raise ValueError(
            f"indices must lie from 0 to {n_rows - 1}, got {indices.min()} to {indices.max()}"
        )
    _check_not_negative(distances, squared)
    distances = backend.asarray(distances, np.float64)
    return sorted_lists(indices.astype(np.int64), _roots(distances) if squared else distances)


def _roots(squares: Array) -> Array:
    xp = backend_of(squares).xp
    return xp.sqrt(xp.maximum(squares.astype(np.float64), 0))


def _check_not_weights(values: np.ndarray) -> None:
    """Refuse the weights of a graph's edges, given some of its rows, which end in infinity."""
    largest = np.where(np.isfinite(values), values, 0).max(axis=1)
    if largest.max() <= 1 + 1e-6 and np.mean(largest > 1 - 1e-6) > 0.9:
        raise ValueError(
            "the graph's values lie in (0, 1] and its rows reach 1, so they are connectivities and "
            "not distances. Pass scanpy's obsp['distances'], or kneighbors_graph(mode='distance')"
        )


def _check_not_squared(matrix: Array) -> None:
    """Refuse a matrix that, among some of its rows, is plainly no metric or holds squares.

    Squared Euclidean distances give a Gram matrix with no negative eigenvalue. So do true metrics
    such as Manhattan's, but they keep the triangle inequality, and their Gram matrix has full rank.
    """
    some = backend_of(matrix).asarray(spread(len(matrix), _SAMPLE))
    sample = to_host(matrix[some[:, None], some]).astype(np.float64)
    sample /= sample.max() or 1
    direct = sample[::2, ::2]
    ways, slack = (direct[:, :, None] + direct).min(axis=1), 0.01 * np.median(direct)
    cure = (
        "would halve the dimension: pass those with metric='precomputed_squared'. To use another "
        "dissimilarity as it is, pass its square with that metric"
    )
    if np.count_nonzero(direct > _PLAINLY * ways + slack) >= 6:
        raise ValueError(
            "the matrix breaks the triangle inequality: some rows are much closer by way of a "
            f"third. Squared distances and 1 - cosine do that, and {cure}"
        )
    distinct = ~np.tril(sample <= 1e-5, -1).any(axis=1)
    centred = sample[distinct][:, distinct]
    centred = centred - centred.mean(axis=0)
    eigenvalues = np.linalg.eigvalsh(centred.mean(axis=1, keepdims=True) - centred)
    noise = 1e-6 * len(centred) ** 0.5  # of entries that were computed in float32
    is_flat = np.mean(eigenvalues < noise) > 0.1 + 2 / len(centred)
    if eigenvalues[0] > -noise and (is_flat or (direct > ways + slack).any()):
        raise ValueError(
            "the matrix is Euclidean only after a square root. Squared distances and 1 - cosine "
            f"are, and {cure}"
        )


def _check_columns(shape: tuple[int, ...], n_fitted: int | None) -> None:
    if n_fitted is None and shape[0] != shape[1]:
        raise ValueError(f"a precomputed matrix must be square, got shape {shape}")
    if n_fitted is not None and shape[1] != n_fitted:
        raise ValueError(
            f"precomputed distances need a column for each of the {n_fitted} fitted rows, "
            f"got shape {shape}"
        )


def _lowest(distances: Array, squared: bool) -> float:
    """Squares are mostly computed from inner products, whose rounding can leave them under 0."""
    return -1e-4 * abs(float(distances.max())) if squared else 0.0


def _check_not_negative(distances: Array, squared: bool) -> None:
    if float(distances.min()) < (lowest := _lowest(distances, squared)):
        row = int((distances.min(axis=1) < lowest).argmax())
        column = int((distances[row] < lowest).argmax())
        raise ValueError(
            "precomputed distances must not be negative, "
            f"got {distances[row, column]} at row {row}, column {column}"
        )
