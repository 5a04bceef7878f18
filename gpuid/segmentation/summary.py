"""A result in words."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple

from gpuid.segmentation.models import MODELS

_AT = "at radius {radius:.3g} they read {d_low:.1f} and {d_high:.1f}."
_VERDICTS = {
    "same": "may differ only in density: " + _AT,
    "reversed": "differ, but in the reverse order of d, which is read at each one's own radius:"
    " " + _AT,
    "different": "differ in dimension: " + _AT,
    "not comparable": "cannot be compared at one radius: at the sparser one's, the denser is "
    "seen nearly whole. Their dimensions hold at different scales.",
    "not checked": "were not compared at one radius, because the neighbour lists are too short, "
    "so they may differ only in density. Pass the data itself.",
}
_MOST_PAIRS = 3  # that are spelled out for each verdict


class Pair(NamedTuple):
    low: int
    high: int
    verdict: str
    radius: float
    d_low: float
    d_high: float


def summarise(result: SimpleNamespace) -> str:
    """``result`` holds the fields of a `HidalgoResult`, and K."""
    settings = result.settings
    lines = [
        f"Hidalgo, {MODELS[result.model].title}: {len(result.labels):,} points, K = {result.K}, "
        f"q = {settings['q']}, zeta = {settings['zeta']:g}",
        f"{'region':>6} {'points':>11} {'share':>7} {'d':>7}  {'95% interval':<16} R-hat    ESS",
    ]
    for k, (low, high) in enumerate(result.d_interval):
        start = f"{k:>6} {result.sizes[k]:>11,} {result.p[k]:>7.1%}"
        interval = f"{low:.2f} to {high:.2f}"
        mixing = f"{result.rhat['d'][k]:>5.2f} {result.ess['d'][k]:>6.0f}"
        rest = f"{result.d[k]:>7.2f}  {interval:<16} {mixing}"
        lines.append(f"{start} {'empty':>7}" if result.empty[k] else f"{start} {rest}")
    return "\n".join([*lines, *_notes(result)])


def _notes(result: SimpleNamespace) -> Iterator[str]:
    settings = result.settings
    run = (
        f"{settings['n_chains']} chain(s) of {settings['n_draws']:,} draws, "
        f"which agree on {result.agreement:.0%} of the labels"
    )
    yield f"{'Converged' if result.converged else 'Not converged'}: {run}."
    yield from _on_the_regions(result)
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
    n_held, statistic = int((~result.empty).sum()), result.k_evidence
    if statistic is not None and result.pairs is not None:
        n_components = statistic["K"][statistic["n_regions"].argmax()]
        if n_components > result.K:
            yield (
                f"K was chosen. The best trial split the points {n_components} ways, but compared "
                f"at one radius only {_counted(result.K)} left."
            )
        else:
            yield "K was chosen: no further split fits clearly better."
    elif statistic is None and result.indistinct:
        supported = result.K - sum(len(group) - 1 for group in result.indistinct)
        yield f"The data supports K = {supported}."
    if result.pairs is None:
        if n_held > 1:
            yield "The regions were not compared at one radius, so they may differ only in density."
        return
    rows = [Pair(*row) for row in zip(*(result.pairs[name] for name in Pair._fields), strict=True)]
    if any(
        min(row.d_low / result.d[row.low], row.d_high / result.d[row.high]) < 0.7 for row in rows
    ):
        yield "Dimension falls with the radius here, and d is read at the smallest one."
    for verdict, text in _VERDICTS.items():
        own = [row for row in rows if row.verdict == verdict]
        for row in own[:_MOST_PAIRS]:
            yield f"Regions {row.low} and {row.high} " + text.format(**row._asdict())
        if len(own) > _MOST_PAIRS:
            yield f"So it is for {len(own) - _MOST_PAIRS} more pair(s): see `pairs`."


def _counted(K: int) -> str:
    return "one region is" if K == 1 else f"{K} regions are"
