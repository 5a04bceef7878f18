"""`hidalgo`: from data to regions of different intrinsic dimension."""

import inspect
from dataclasses import asdict, replace
from typing import Any

from gpuid.backend import on_gpu_of_input, select_backend
from gpuid.neighbors import DistinctNeighbors, distinct_neighbors
from gpuid.results import HidalgoResult
from gpuid.results.assembly import assemble
from gpuid.sampler import driver, settings
from gpuid.sampler.model import N_NEIGHBORS, POTTS, PUBLISHED, Model
from gpuid.sampler.problem import Problem, prepare
from gpuid.storage import Checkpoint

_MODEL = ("q", "zeta", "d_prior", "p_prior", "d_max", "d_max_mass", "zeta_prior")
_SCHEDULE = ("n_chains", "n_warmup", "n_draws", "seed")
_SEARCH = ("metric", "period", "exclude_window", "trajectory_lengths", "positions", "engine")
_PLACE = ("device", "client", "progress")


def hidalgo(
    X: Any,
    K: int | str = "auto",
    *,
    model: str = "potts",
    q: int | None = None,
    zeta: float | None = None,
    metric: str = "euclidean",
    period: Any = None,
    exclude_window: int | str = 0,
    trajectory_lengths: Any = None,
    positions: Any = None,
    n_chains: int = 4,
    n_warmup: int | None = None,
    n_draws: int | None = None,
    seed: int | None = 0,
    d_prior: tuple[float, float] | None = None,
    p_prior: float | None = None,
    d_max: float | None = None,
    d_max_mass: float | None = None,
    zeta_prior: tuple[float, float] | None = None,
    engine: str = "auto",
    device: str = "auto",
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> HidalgoResult:
    """Split the rows of X into K regions of different intrinsic dimension.

    Parameters
    ----------
    X : (N, D) array or data frame, or what `knn` returns
        NumPy, CuPy, torch, JAX or Dask. It is never changed. Repeated rows count once.
    K : int from 1 to 32, or "auto"
        The number of components. ``"auto"`` keeps as many as have clearly different dimensions.
    model : "potts" or "published"
        The default finds regions of any size. ``"published"`` is the exact posterior of Allegra
        et al. (2020), which pulls its components toward equal sizes.
    q, zeta : int from 1 to 20, and float in [0.5, 1)
        Each point's label is coupled to those of its q nearest neighbours, with strength
        log(zeta / (1 - zeta)). The defaults are 6 and 0.615, or 3 and 0.8 in the published model.
    metric, period, exclude_window, trajectory_lengths, positions, engine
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
    return segment(**locals())[0]


@on_gpu_of_input
def segment(
    X: Any, K: int | str = "auto", **keywords: Any
) -> tuple[HidalgoResult, DistinctNeighbors]:
    """`hidalgo`, giving the neighbours too."""
    bound = inspect.signature(hidalgo).bind(X, K, **keywords)
    bound.apply_defaults()
    given = bound.arguments

    def pick(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names}

    n_components = settings.check_K(K)
    model = settings.make_model(given["model"], **pick(*_MODEL))
    schedule = settings.make_schedule(**pick(*_SCHEDULE))
    backend = select_backend(given["device"])
    # Small data has fewer neighbours to give. Only a q that the caller chose is binding.
    least = max(2, given["q"] or PUBLISHED.q)
    k = least if model.published and n_components else N_NEIGHBORS
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int):
        _check_enough(n_components, shape[0], "rows")
        settings.require_memory(backend, shape[0], n_components, model, schedule, k)
    if given["seed"] is None and given["checkpoint"] is not None:
        raise ValueError("a run with a checkpoint needs a seed, so that it can be resumed")
    identity = {"K": K, **asdict(model), **asdict(schedule), **pick(*_SEARCH), "on": backend.name}
    checkpoint = Checkpoint.open(given["checkpoint"], X, identity)

    neighbors = distinct_neighbors(
        X,
        k,
        min_k=least,
        checkpoint=None if checkpoint.path is None else checkpoint,
        **pick(*_SEARCH, *_PLACE),
    )
    n = len(neighbors.rows)
    _check_enough(n_components, n, "distinct rows")
    settings.require_memory(neighbors.backend, n, n_components, model, schedule)

    problem, progress = _problem(neighbors, model), given["progress"]
    state = driver.resume(problem, checkpoint)
    if state is None and n_components is None and model.published:
        # The published model would split even one cloud, so the default model chooses for it.
        chosen, k_evidence = driver.choose_K(_problem(neighbors, POTTS), schedule.seed, progress)
        state = replace(driver.begin(problem, chosen, schedule, progress), k_evidence=k_evidence)
    state = state or driver.begin(problem, n_components, schedule, progress)
    advance = _on_cluster(state, given["client"], neighbors)
    outcome = driver.sample(state, n_components, schedule, checkpoint, progress, advance)
    return assemble(outcome, schedule, neighbors), neighbors


def _problem(neighbors: DistinctNeighbors, model: Model) -> Problem:
    k = neighbors.indices.shape[1]
    model = replace(model, q=min(model.q, k), shells=min(model.shells, k - 1))
    return prepare(neighbors.indices, neighbors.distances, model, neighbors.order)


def _on_cluster(
    state: driver.State, client: Any, neighbors: DistinctNeighbors
) -> driver.Advance | None:
    """How to spread the groups of chains, if there are several and a cluster to take them."""
    client = client or getattr(getattr(neighbors.source, "workers", None), "client", None)
    if client is None or len(state.runs) == 1:
        return None
    from gpuid.distributed import Workers
    from gpuid.distributed.chains import spread_over

    return spread_over(Workers(client), state.problem)


def _check_enough(K: int | None, n: int, what: str) -> None:
    if K is not None and K > n > 0:
        raise ValueError(f"K = {K} needs at least {K} {what}, but X has {n}")
