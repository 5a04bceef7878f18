"""A result in words."""

from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from gpuid.dimension.verdicts import Columns
from gpuid.dimension.wording import on_dimensions, on_pairs, with_interval
from gpuid.segmentation.models import MODELS, Potts


def summarise(result: SimpleNamespace) -> str:
    """``result`` holds the fields of a `HidalgoResult`, and K."""
    settings = result.settings
    title = (
        f"Hidalgo, {MODELS[result.model].title}: {len(result.labels):,} points, K = {result.K}, "
        f"q = {settings['q']}, zeta = {settings['zeta']:g}"
    )
    return "\n".join([title, *_table(result), *_on_the_regions(result), *_on_the_run(result)])


def on_disagreement(decisions: Columns) -> str:
    counts = Counter(decisions["K"].tolist()).most_common()
    found = ", ".join(f"{times} found {_counted(K)}" for K, times in counts)
    return (
        f"of {len(decisions['K'])} independent decisions, {found}, and they share as little as "
        f"{int(100 * decisions['agreement'].min())}% of the labels with the most central, which is "
        "reported. Nothing in the data marks one place to cut: `local_dimension` shows how the "
        "dimension varies without regions"
    )


def _table(result: SimpleNamespace) -> Iterator[str]:
    def line(region: object, points: str, share: str, d: str, plateau: str) -> str:
        plateau = "" if result.d_plateau is None else plateau
        return f"{region:>6} {points:>11} {share:>7}  {d:<23} {plateau}".rstrip()

    yield line("region", "points", "share", "d (95% interval)", "plateau")
    for k in range(result.K):
        d, plateau = with_interval(result.d[k], result.d_interval[k]), ""
        if result.d_plateau is not None:
            plateau = with_interval(result.d_plateau[k], result.d_plateau_interval[k])
        dimensions = ("empty", "") if result.empty[k] else (d, plateau)
        share = "unknown" if np.isnan(result.p[k]) else f"{result.p[k]:.1%}"  # of a biased run
        yield line(k, f"{result.sizes[k]:,}", share, *dimensions)


def _on_the_run(result: SimpleNamespace) -> Iterator[str]:
    settings = result.settings
    run = (
        f"{settings['n_chains']} chain(s) of {settings['n_draws']:,} draws, "
        f"which agree on {result.agreement:.0%} of the labels"
    )
    if not result.converged:
        yield f"Not converged: {run}."
    elif result.decisions and (n_decisions := len(result.decisions["K"])) > 1:
        yield f"Converged: {n_decisions} independent decisions on the regions, and {run}."
    else:
        yield f"Converged: {run}."
    if settings["may_loosen"] and settings["zeta"] == Potts.LOOSE_ZETA:
        yield "The regions run through each other, so zeta was lowered to keep them apart."
    if "zeta" in result.trace:
        yield f"zeta was sampled: its mean is {result.trace['zeta'].mean():.3f}."
    if result.n_repeats:
        yield f"{result.n_repeats:,} repeated rows share the label of their first copy."
    if settings["exclude_window"] and not settings.get(
        "has_positions"
    ):  # whose units are their own
        yield f"Neighbours within a window of {settings['exclude_window']} were left out."
    n_thinned = len(result.labels) - result.n_repeats - settings["n_fitted"]
    if n_thinned and settings["stride"] == 1:
        yield f"{settings['n_fitted']:,} points were fitted; the rest take the nearest's label."
    if settings["stride"] > 1:
        yield f"One frame in {settings['stride']} was fitted; the rest take the nearest's label."
    if settings["recall"] is not None:
        yield f"The search was approximate, with a recall of {settings['recall']:.1%}."
    yield from result.notes


def _on_the_regions(result: SimpleNamespace) -> Iterator[str]:
    supported = int((~result.empty).sum()) - sum(
        max(int((~result.empty[list(group)]).sum()) - 1, 0) for group in result.indistinct
    )
    if result.k_evidence is None and supported < result.K:
        yield f"The data supports K = {supported}."
    elif result.k_evidence is not None and result.pairs is not None:
        n_labels = result.k_evidence["K"][result.k_evidence["n_regions"].argmax()]
        if n_labels > result.K:
            yield (
                f"K was chosen. The best proposal split the points {n_labels} ways, but joining "
                f"what differs only in density or width left {_counted(result.K)}."
            )
        else:
            yield "K was chosen: no further split fits clearly better."

    if result.d_plateau is not None:
        yield from on_pairs(result.pairs, "Regions", [str(k) for k in range(result.K)])
        yield from on_dimensions(result.d_interval, result.d_plateau_interval)
    elif np.count_nonzero(~result.empty) > 1:
        how = "compared at one radius only" if result.pairs else "not compared at one radius"
        yield f"The regions were {how}, by an earlier gpuid: `compare_dimensions` judges them anew."


def _counted(K: int) -> str:
    return "one region" if K == 1 else f"{K} regions"
