"""`hidalgo`: from data to regions of different intrinsic dimension."""

from dataclasses import asdict, replace

from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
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
from gpuid.segmentation.consensus import Consensus, find_consensus
from gpuid.segmentation.merging import decide
from gpuid.segmentation.models import N_NEIGHBORS, ModelName, Potts
from gpuid.segmentation.options import Count, Options, Pair
from gpuid.segmentation.problem import Problem, prepare
from gpuid.segmentation.proposals import propose_regions
from gpuid.segmentation.result import HidalgoResult
from gpuid.segmentation.sampling import resume, run_chains, start_chains


@shared_parameters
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
    """Split the rows of X into regions of different intrinsic dimension.

    Repeated rows count once, and closely spaced frames of a trajectory are thinned. Every row still
    gets a label.

    Returns
    -------
    HidalgoResult
        Each region's dimension and share, each row's region, and a verdict on each two regions.

    Warns
    -----
    ConvergenceWarning
        If decisions from different seeds, or the chains, do not agree on the regions.

    See Also
    --------
    analyze : The same, with comparisons, figures and a report.
    compare_dimensions : For groups that are known already.
    local_dimension : For a dimension that varies smoothly.

    References
    ----------
    Allegra, Facco, Denti, Laio and Mira (2020). Data segmentation based on the local intrinsic
    dimension. Scientific Reports 10:16449. doi:10.1038/s41598-020-72222-0

    Facco, d'Errico, Rodriguez and Laio (2017). Estimating the intrinsic dimension of datasets by a
    minimal neighborhood information. Scientific Reports 7:12140. doi:10.1038/s41598-017-11873-y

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
    search, checkpoint = options.search, _open_checkpoint(X, options)
    sample = find_distinct(X, N_NEIGHBORS, options.min_k, search, checkpoint)
    options.check_fits(sample.backend, len(sample.rows), "distinct rows")
    with recording() as said:
        problem = prepare(sample.indices, sample.distances, options.model, sample.order)
        state = resume(problem, checkpoint)
        if state is None:
            state = start_chains(problem, choose_regions(sample, problem, options), options)
        del problem  # the state holds as much of it as the chains need
        draws = run_chains(state, options, checkpoint, search.client or sample.source.client)
        result = summarize(sample, state, draws, options)
    return replace(result, notes=(*sample.notes, *said)), sample


def choose_regions(
    sample: DistinctNeighbors, problem: Problem, options: Options
) -> Consensus | None:
    """Propose splits and merge their parts, as often as it takes to see whether that repeats."""
    if not options.chooses_regions:
        return None
    seed = options.schedule.seed
    with progress_bar("starting", None, "start", options.search.progress) as tick:
        proposals = propose_regions(_chooser(sample, problem), seed, tick)
        return find_consensus(decide(sample, proposals, options.K), seed)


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
