"""FAISS as an engine: brute force on either backend, or an approximate index."""

from collections.abc import Iterator
from importlib import import_module, metadata
from typing import Any

import numpy as np

from gpuid._validation import row_pieces
from gpuid.backend import CPU, CUDA, Array, Backend, backend_of, memory, to_host
from gpuid.neighbors.engines import Proposal, compute_capability
from gpuid.neighbors.engines.embedding import Frame
from gpuid.neighbors.window import Window

GPU_BYTES = 2**31  # what FAISS takes outside CuPy's pool: its scratch, and cuBLAS's
_SCRATCH = 3 * 2**29
_MOST_CANDIDATES = 2048  # on a GPU
_SPARE = 8
_CALL = {CPU: 2**34, CUDA: 2**41}  # coordinates compared between two chances to interrupt
_PROBED_CELLS = 24


def faiss_obstacle(backend: Backend) -> str | None:
    """Why FAISS cannot run on a backend, or None when it can."""
    if backend is CUDA and (own := compute_capability()) < (oldest := _oldest_card()):
        return f"its wheel has code from sm_{oldest} on, and this GPU is sm_{own}"
    try:
        faiss = import_module("faiss")
    except (ImportError, OSError, RuntimeError) as error:  # the last two for a missing CUDA library
        package = "faiss-cpu" if backend is CPU else "faiss-gpu (CUDA 12) or faiss-gpu-cuvs (13)"
        return f"FAISS cannot be imported ({error}); run: pip install {package}"
    if backend is CUDA and faiss.get_num_gpus() == 0:  # any GPU call would abort the process
        return "this FAISS was built without GPU support, or sees no GPU"
    return None


def _oldest_card() -> int:
    """On an older one, FAISS would abort the process."""
    return 75 if any(metadata.distributions(name="faiss-gpu-cuvs")) else 70


def _on_circles(points: Array, periods: Array | None) -> Array:
    """Replace each periodic column with a point on a circle.

    No chord exceeds its arc, so Euclidean distances between these features are lower bounds.
    """
    if periods is None:
        return points
    xp = backend_of(points).xp
    periodic, plain = xp.flatnonzero(xp.isfinite(periods)), xp.flatnonzero(xp.isinf(periods))
    radii = periods[periodic] / np.float32(2 * np.pi)
    angles = points[:, periodic] / radii
    features = [points[:, plain], radii * xp.sin(angles), radii * xp.cos(angles)]
    return xp.ascontiguousarray(xp.concatenate(features, axis=1))


def _circle_slop(periods: Array | None) -> float:
    """How far float32 rounding can move two points on the circles apart."""
    cycles = np.zeros(0) if periods is None else to_host(periods).astype(np.float64)
    return 2.0**-20 * float(np.linalg.norm(cycles[np.isfinite(cycles)]))


class FaissEngine:
    """Compares all pairs, as |x|² + |y|² - 2 x·y in float32."""

    retry_width = 0

    def __init__(self, data: Array, periods: Array | None) -> None:
        self.faiss, self.backend, self.data = import_module("faiss"), backend_of(data), data
        self.frame = Frame.fit(data, periods, turn=False)
        self.own = self.frame.embed(data)
        self.features = _on_circles(self.own.points, self.frame.own_periods)
        self.resources: Any = None

    def propose(
        self, queries: Array, k: int, window: Window, reach: Array | None
    ) -> Iterator[Proposal]:
        xp = self.backend.xp
        own, periods = queries is self.data, self.frame.own_periods
        points, errors, *_ = self.own if own else self.frame.embed(queries, self.own)
        features = self.features if own else _on_circles(points, periods)
        errors = errors + _circle_slop(periods)
        # FAISS knows no window, and chords rank the candidates only roughly.
        wanted = k * (1 if self.frame.periods is None else 2) + _SPARE + window.most_left_out
        width = min(wanted, len(self.features), _MOST_CANDIDATES)
        step = min(2**24 // width, max(256, self._rows_per_call()))
        for rows in row_pieces(len(queries), 1, step):
            squares, candidates = self.search(features[rows], width)
            floor = self._floor(squares[:, -1], features[rows], errors[rows])
            if width == len(self.features):
                floor[...] = np.inf
            yield Proposal(xp.arange(rows.start, rows.stop), candidates.astype(np.int32), floor)

    def _rows_per_call(self) -> int:
        return _CALL[self.backend] // self.features.size

    def _floor(self, squares: Array, features: Array, errors: Array) -> Array:
        """Rounding changes a squared distance by at most a share of (|x| + |y|)²."""
        xp, squares = self.backend.xp, squares.astype(np.float64)
        share = 2 * (features.shape[1] + 8) * self.frame.roundoff
        norms = xp.linalg.norm(features.astype(np.float64), axis=1)
        lowest = squares - share * (2 * norms + xp.sqrt(xp.abs(squares))) ** 2
        return self.frame.floor(xp.maximum(lowest, 0), errors)

    def search(self, queries: Array, width: int) -> tuple[Array, Array]:
        if self.backend is CPU:
            return self.faiss.knn(queries, self.features, width)
        faiss, cupy = self.faiss, self.backend.xp
        squares = cupy.empty((len(queries), width), np.float32)
        indices = cupy.empty((len(queries), width), np.int64)
        # The defaults are what is needed: squared L2, row-major float32, int64 indices, no cuVS.
        job = faiss.GpuDistanceParams()
        job.k, job.dims, job.device = width, queries.shape[1], cupy.cuda.Device().id
        job.vectors = faiss.cast_integer_to_void_ptr(self.features.data.ptr)  # type: ignore
        job.queries = faiss.cast_integer_to_void_ptr(queries.data.ptr)  # type: ignore
        job.numVectors, job.numQueries = len(self.features), len(queries)
        job.outDistances = faiss.cast_integer_to_float_ptr(squares.data.ptr)
        job.outIndices = faiss.cast_integer_to_void_ptr(indices.data.ptr)
        job.use_cuvs = False
        faiss.bfKnn(self._gpu_resources(8 * len(self.features)), job)
        return squares, indices

    def _gpu_resources(self, n_bytes: int) -> Any:
        """FAISS aborts when an allocation fails, so room for its scratch and more comes first."""
        cupy = self.backend.xp
        if self.resources is None:
            advice = "pass engine='builtin', which needs less"
            pool = cupy.get_default_memory_pool()
            pool.free_all_blocks()  # what stays free in the pool after this is out of FAISS's reach
            memory.require(self.backend, GPU_BYTES + n_bytes + pool.free_bytes(), "FAISS", advice)
            self.resources = self.faiss.StandardGpuResources()
            self.resources.setTempMemory(_SCRATCH)
            self.resources.setPinnedMemory(0)
            stream = self.faiss.cast_integer_to_cudastream_t(cupy.cuda.get_current_stream().ptr)
            self.resources.setDefaultStream(cupy.cuda.Device().id, stream)
        return self.resources


class ApproximateEngine(FaissEngine):
    """Looks only in the nearest cells of an inverted file. Its candidates are taken on trust."""

    def __init__(self, data: Array, periods: Array | None) -> None:
        super().__init__(data, periods)
        faiss, features = self.faiss, to_host(self.features)
        self.n_cells = max(1, min(len(data) // 40, int(2 * len(data) ** 0.5)))
        self.index = faiss.index_factory(features.shape[1], f"IVF{self.n_cells},Flat")
        if self.backend is CUDA:
            resources = self._gpu_resources(3 * (features.nbytes + 8 * len(data)))
            device = self.backend.xp.cuda.Device().id
            self.index = faiss.index_cpu_to_gpu(resources, device, self.index)
        # Set here, because the copy to a GPU leaves the settings of the training behind.
        self.index.cp.niter, self.index.cp.max_points_per_centroid = 8, 64
        self.index.cp.min_points_per_centroid = 1
        self.index.nprobe = min(self.n_cells, _PROBED_CELLS)
        self.index.train(features)
        for rows in row_pieces(len(features), 1, 2**16):
            self.index.add(features[rows])

    def _rows_per_call(self) -> int:
        return super()._rows_per_call() * max(1, self.n_cells // (8 * _PROBED_CELLS))

    def _floor(self, squares: Array, features: Array, errors: Array) -> Array:
        """Finite, so that a row with too few candidates is still searched again."""
        return self.backend.xp.full(len(squares), np.finfo(np.float64).max)

    def search(self, queries: Array, width: int) -> tuple[Array, Array]:
        squares, indices = self.index.search(to_host(queries), width)
        return self.backend.asarray(squares), self.backend.asarray(indices)
