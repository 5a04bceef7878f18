"""`hidalgo`: from data to regions of different intrinsic dimension."""

from dataclasses import asdict, replace

from numpy.typing import ArrayLike

from gpuid._messages import progress_bar, recording
from gpuid._storage import Checkpoint, PathLike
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
from gpuid.segmentation.assembly import summarize
from gpuid.segmentation.consensus import find_consensus
from gpuid.segmentation.merging import merge_regions
from gpuid.segmentation.models import N_NEIGHBORS, ModelName, Potts
from gpuid.segmentation.options import Count, Options, Pair
from gpuid.segmentation.problem import Problem, prepare
from gpuid.segmentation.proposals import propose_regions
from gpuid.segmentation.result import HidalgoResult
from gpuid.segmentation.sampling import resume, run_chains, start_chains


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
        If neither is given, clouds that run through each other are sampled at zeta = 0.57.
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
    """The method, stage by stage. It gives the neighbours too."""
    K, seed, search = options.K, options.schedule.seed, options.search
    checkpoint = _open_checkpoint(X, options)

    sample = find_distinct(X, N_NEIGHBORS, options.min_k, search, checkpoint)
    options.check_fits(sample.backend, len(sample.rows), "distinct rows")
    with recording() as said:
        problem = prepare(sample.indices, sample.distances, options.model, sample.order)
        state = resume(problem, checkpoint)
        if state is None:
            consensus = None
            if options.chooses_regions:
                with progress_bar("starting", None, "start", search.progress) as tick:
                    proposals = propose_regions(_chooser(sample, problem), seed, tick)
                    decisions = (merge_regions(sample, own, K) for own in proposals)
                    consensus = find_consensus(decisions, seed)
            state = start_chains(problem, consensus, options)
        draws = run_chains(state, options, checkpoint, search.client or sample.source.client)
        result = summarize(sample, state, draws, options)
    return replace(result, notes=(*sample.notes, *said)), sample


def _open_checkpoint(X: Data, options: Options) -> Checkpoint:
    """Refuse first what is plainly too large, since a checkpoint reads all of the data."""
    backend = select_backend(options.search.device)
    backend.expect("segmentation")  # so that its loops compile while the search's do
    shape: tuple[object, ...] = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int):
        options.check_fits(backend, shape[0], "rows", N_NEIGHBORS)
    settings = {"K": options.K, **options.model.to_dict(), **asdict(options.schedule)}
    return options.search.open_checkpoint(X, **settings)


def _chooser(sample: DistinctNeighbors, problem: Problem) -> Problem:
    """Regions are chosen under the default model, for which the rules of merging are made."""
    own, default = problem.model, Potts().within(sample.indices.shape[1])
    if (own.name, own.q, own.zeta) == (default.name, default.q, default.zeta):
        return problem
    return prepare(sample.indices, sample.distances, default, sample.order)
