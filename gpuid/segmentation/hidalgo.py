"""`hidalgo`: from data to regions of different intrinsic dimension."""

from dataclasses import asdict, replace

from numpy.typing import ArrayLike

from gpuid._messages import recording
from gpuid._storage import PathLike
from gpuid.backend import Device, on_gpu_of_input, select_backend
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.distinct import find_distinct
from gpuid.neighbors.options import (
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)
from gpuid.segmentation import sampling
from gpuid.segmentation.assembly import assemble
from gpuid.segmentation.models import N_NEIGHBORS, ModelName
from gpuid.segmentation.options import Count, Options, Pair
from gpuid.segmentation.problem import prepare
from gpuid.segmentation.result import HidalgoResult


def hidalgo(
    X: Data,
    K: Count = "auto",
    *,
    model: ModelName = "potts",
    q: int | None = None,
    zeta: float | None = None,
    n_chains: int = 4,
    n_warmup: int | None = None,
    n_draws: int | None = None,
    seed: int | None = 0,
    d_prior: Pair | None = None,
    p_prior: float | None = None,
    d_max: float | None = None,
    d_max_mass: float | None = None,
    zeta_prior: Pair | None = None,
    metric: MetricName | None = None,
    period: Period = None,
    exclude_window: Width = None,
    trajectory_lengths: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    representatives: ArrayLike | None = None,
    engine: EngineName = "auto",
    device: Device = "auto",
    client: Cluster = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> HidalgoResult:
    """Split the rows of X into K regions of different intrinsic dimension.

    Parameters
    ----------
    X : (N, D) array or data frame, or what `knn` returns
        NumPy, CuPy, torch, JAX or Dask. It is never changed. Repeated rows count once.
    K : int from 1 to 32, or "auto"
        The number of regions. ``"auto"`` keeps as many as have clearly different dimensions.
    model : "potts" or "published"
        The default finds regions of any size. ``"published"`` is the exact posterior of Allegra
        et al. (2020), which pulls its regions toward equal sizes.
    q, zeta : int from 1 to 20, and float in [0.5, 1)
        Each point's label is coupled to those of its q nearest neighbours, with strength
        log(zeta / (1 - zeta)). The defaults are 6 and 0.615, or 3 and 0.8 in the published model.
    metric, period, exclude_window, trajectory_lengths, positions, representatives, engine
        How neighbours are found: see `knn`.
    n_chains : int
        Chains run four at a time, so four cost the same as one.
    n_warmup, n_draws : int, optional
        Sweeps to discard, and to keep, in each chain. By default the run goes on, up to a limit,
        until the chains agree.
    seed : int or None
        None picks one, and records it in the result's ``settings``.
    d_prior, p_prior : (shape, rate) and float, optional
        The Gamma prior on each d, and the symmetric Dirichlet prior on p. The published model's
        defaults are (1, 1) and 1, and there a small ``p_prior`` gives a sparse mixture.
    d_max, d_max_mass : float, optional
        Published model only: cut the prior on d at ``d_max``, and put this probability on it.
    zeta_prior : (a, b), optional
        Published model only: sample zeta, under this Beta prior kept to [0.5, 1).
    device : "auto", "cpu" or "cuda"
    client : dask.distributed.Client, optional
        Shards the search, and spreads groups of four chains over the workers.
    progress : bool, optional
        By default a bar shows on long work, in a terminal or a notebook.
    checkpoint : path, optional
        Save the run's state here as it goes, and resume from it if it exists.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.CASES["apart_90_10"]()
    >>> result = gpuid.hidalgo(X, K=2)
    >>> result.p.round(1).tolist()
    [0.9, 0.1]
    """
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    options = Options.checked(
        K, model=model, q=q, zeta=zeta, n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws,
        seed=seed, d_prior=d_prior, p_prior=p_prior, d_max=d_max, d_max_mass=d_max_mass,
        zeta_prior=zeta_prior, search=search,
    )  # fmt: skip
    return segment(X, options)[0]


@on_gpu_of_input
def segment(X: Data, options: Options) -> tuple[HidalgoResult, DistinctNeighbors]:
    """`hidalgo`, giving the neighbours too."""
    K, model, schedule, search = options.K, options.model, options.schedule, options.search
    backend = select_backend(search.device)
    shape: tuple[object, ...] = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int):
        options.check_fits(backend, shape[0], "rows", N_NEIGHBORS)
    checkpoint = search.open_checkpoint(X, K=K, **model.to_dict(), **asdict(schedule))
    neighbors = find_distinct(X, N_NEIGHBORS, options.min_k, search, checkpoint)
    options.check_fits(neighbors.backend, len(neighbors.rows), "distinct rows")

    with recording() as said:
        problem = prepare(neighbors.indices, neighbors.distances, model, neighbors.order)
        state = sampling.resume(problem, checkpoint)
        state = state or sampling.begin(problem, neighbors, K, schedule, search.progress)
        advance, client = None, search.client or neighbors.source.client
        if client and len(state.runs) > 1:
            from gpuid.segmentation.on_cluster import spread_over  # needs Dask

            advance = spread_over(client, state.problem)
        outcome = sampling.sample(state, K, schedule, checkpoint, search.progress, advance)
        result = assemble(state, outcome, schedule, neighbors)
    return replace(result, notes=(*neighbors.notes, *said)), neighbors
