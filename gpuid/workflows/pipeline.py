"""`analyze`: the one workflow, for every kind of input."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._messages import note, recording
from gpuid._storage import PathLike
from gpuid._validation import SparseRows, as_rows, lengths_of
from gpuid.backend import Device
from gpuid.dimension import gride, twonn
from gpuid.explain.stability import check_stability
from gpuid.io import Features
from gpuid.io.features import Recipe
from gpuid.io.tables.annotated import is_anndata, read_anndata
from gpuid.io.tables.columns import n_unnamed
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.options import (
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)
from gpuid.segmentation.hidalgo import segment
from gpuid.segmentation.homogeneity import HomogeneityResult, judge_homogeneity
from gpuid.segmentation.models import ModelName
from gpuid.segmentation.options import Count, Options, Pair
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows.analysis import Analysis
from gpuid.workflows.known_groups import compare_categories
from gpuid.workflows.sections import Study
from gpuid.workflows.variables import Pairs, Variables, checked_pairs, compare_all, gather
from gpuid.workflows.weights import Bias, Weights, find_reweighting


@shared_parameters
def analyze(
    features: Features | Data,
    K: Count = "auto",
    *,
    compare: Variables = (),
    compare_labels: Variables = (),
    plot: Pairs = (),
    stability: bool = False,
    study: Study | None = None,
    weights: Weights = None,
    bias: Bias = None,
    temperature: float | None = None,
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
) -> Analysis:
    """Find the regions and what sets them apart, ready for `Analysis.write` to make a report.

    The keywords from ``model`` on are those of `hidalgo`. Those that are not None override the
    reader's ``features.search``.

    Parameters
    ----------
    compare : str, sequence or mapping
        Variables to compare the regions by: names from ``features.rows``, or a mapping from names
        to one value per row. Frames that were read with a reference are always compared with it.
        The groups of a categorical variable are also compared with each other in dimension.
    compare_labels : str, sequence or mapping
        The same, for variables whose values are categories however many they are.
    plot : pair of str, or sequence of pairs
        Pairs of names, to draw the regions over: of features, of ``features.rows``, of compared
        variables, or ``"local_dimension"``.
    stability : bool
        Rerun on halves of the data, with strides and with other windows, and say how far d and
        the labels move. Together the reruns cover the rows up to about four times.
    study : Study, optional
        The options that only one kind of input has: a `FrameStudy`, `VoxelStudy` or `CellStudy`.
    weights : str or (N,) array, optional
        For a biased run: a name from ``features.rows``, or one weight per row. Shares, free
        energies and histograms are reweighted. The regions and their dimensions are not.
    bias, temperature
        In place of ``weights``: the bias V in kJ/mol, and the temperature in kelvin, which give
        the weights exp(V / kT). A list of names is added up.
    features : Features or (N, D) array
        What a reader of ``gpuid.io`` returns, or any data that `hidalgo` takes.

    Returns
    -------
    Analysis
        For frames, voxels and cells it is a `FrameAnalysis`, `SeriesAnalysis`, `VoxelAnalysis` or
        `CellAnalysis`, which add what belongs to that input.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> analysis = gpuid.analyze(X, compare={"cloud": truth})
    >>> analysis.result.K, round(analysis.comparisons["cloud"].effect, 1)
    (2, 1.0)
    """
    if is_anndata(features):
        features = read_anndata(features)
    if not isinstance(features, Features):
        trajectory_lengths = (
            lengths_of(features) if trajectory_lengths is None else trajectory_lengths
        )
        features = as_features(features)
    given = {"metric": metric, "period": period, "exclude_window": exclude_window}
    given |= {"trajectory_lengths": trajectory_lengths, "positions": positions}
    given |= {"representatives": representatives}
    given = {name: value for name, value in given.items() if value is not None}
    own, features = features.search_with(given), features.in_time_if(given)
    kind = Analysis.kind_for(features)
    if not isinstance(study, kind.study_type | None):
        raise TypeError(f"study must be a {kind.study_type.__name__} here, got {study!r}")
    study = (study or kind.study_type()).checked(features)
    variables = gather(features, [name for name in kind.always_compared if name in features.rows])
    labelled = gather(features, compare_labels)
    variables |= gather(features, compare) | labelled
    pairs = checked_pairs(features, variables, plot)
    search = SearchOptions(
        **own, engine=engine, device=device, client=client, progress=progress, checkpoint=checkpoint
    )
    options = Options.checked(
        K, model=model, q=q, zeta=zeta, n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws,
        seed=seed, d_prior=d_prior, p_prior=p_prior, d_max=d_max, d_max_mass=d_max_mass,
        zeta_prior=zeta_prior, search=search,
    )  # fmt: skip
    # As distances, a sparse matrix is a graph, whose gaps are no zeros.
    X = features.X.tocsr() if isinstance(features.X, SparseRows) else features.X
    with recording() as said:
        reweighting = find_reweighting(features, variables, weights, bias, temperature)
        result, neighbors = segment(X, options)
        if reweighting:  # the search may have found the rows to be frames
            reweighting = replace(
                reweighting, are_frames=reweighting.are_frames or neighbors.are_frames
            )
            result = reweighting.applied_to(result)
        comparisons = compare_all(result, features, variables, labelled, reweighting)
        depth = neighbors.indices.shape[1]  # any deeper would be a second search
        whole = twonn(neighbors), gride(neighbors, max_neighbors=depth), _test(neighbors, result)
        dimensions = compare_categories(result, neighbors, comparisons, variables)
        reruns = None
        if stability and not result.settings["interrupted"]:
            volumes = not kind.ranks_features
            reruns = check_stability(X, options, result, neighbors, volumes, reweighting)
    notes = list(dict.fromkeys([*features.notes, *result.notes, *said]))
    result = replace(result, notes=tuple(notes))
    return kind(
        features, result, comparisons, *whole, neighbors, study, variables, pairs, reruns, notes,
        dimensions=dimensions, reweighting=reweighting,
    )  # fmt: skip


def as_features(data: Data) -> Features:
    """An array, a data frame or a list of arrays, as if it had been read."""
    X, lengths = as_rows(data), lengths_of(data)
    parts = data if lengths and isinstance(data, list | tuple) else [data]
    names, *others = {tuple(map(str, getattr(p, "columns", range(X.shape[1])))) for p in parts}
    names = tuple(map(str, range(X.shape[1]))) if others else names
    recipe = Recipe(width=n_unnamed(names, names))
    if lengths is None:
        return Features(X, names, {"row": np.arange(len(X))}, {}, (), recipe=recipe)
    rows = {
        "trajectory": np.repeat(np.arange(len(lengths)), lengths),
        "row": np.concatenate([np.arange(length) for length in lengths]),
    }
    return Features(X, names, rows, {}, (), recipe=recipe)


def _test(neighbors: DistinctNeighbors, result: HidalgoResult) -> HomogeneityResult | None:
    n_regions = int(result.decisions["K"][0]) if result.decisions else None
    try:
        return judge_homogeneity(neighbors, n_regions=n_regions)
    except ValueError as error:  # which must not cost the regions
        note(f"Whether one dimension fits was not tested: {error}.")
        return None
