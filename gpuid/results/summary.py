"""A result as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuid.results.result import HidalgoResult


def summarise(result: "HidalgoResult") -> str:
    settings = result.settings
    kind = "published model" if result.model == "published" else f"default model ({result.model})"
    lines = [
        f"Hidalgo, {kind}: {len(result.labels):,} points, K = {result.K}, "
        f"q = {settings['q']}, zeta = {settings['zeta']:g}",
        f"{'component':>9} {'points':>11} {'share':>7} {'d':>7}  {'95% interval':<16} R-hat    ESS",
    ]
    for k, (low, high) in enumerate(result.d_interval):
        start = f"{k:>9} {result.sizes[k]:>11,} {result.p[k]:>7.1%}"
        interval = f"{low:.2f} to {high:.2f}"
        mixing = f"{result.rhat['d'][k]:>5.2f} {result.ess['d'][k]:>6.0f}"
        rest = f"{result.d[k]:>7.2f}  {interval:<16} {mixing}"
        lines.append(f"{start} {'empty':>7}" if result.empty[k] else f"{start} {rest}")
    return "\n".join([*lines, *_notes(result)])


def _notes(result: "HidalgoResult") -> Iterator[str]:
    settings = result.settings
    run = (
        f"{settings['n_chains']} chain(s) of {settings['n_draws']:,} draws, "
        f"which agree on {result.agreement:.0%} of the labels"
    )
    if result.converged:
        yield f"Converged: {run}."
    else:
        worst = max(values.max() for values in result.rhat.values())
        yield f"Not converged: {run}.\nThe largest R-hat is {worst:.2f}: lower K, or raise n_draws."
    if settings["interrupted"]:
        yield "The run was interrupted."
    for group in result.indistinct:
        if len(held := [str(k) for k in group if not result.empty[k]]) > 1:
            named = f"{', '.join(held[:-1])} and {held[-1]}"
            yield f"The dimensions of components {named} cannot be told apart."
    if result.indistinct:
        supported = result.K - sum(len(group) - 1 for group in result.indistinct)
        yield f"The data supports K = {supported}."
    if result.k_evidence is not None:
        rows = zip(*(result.k_evidence[name] for name in ("K", "score", "n_regions")), strict=True)
        tried = ", ".join(f"{K}: {score:,.0f} ({n_regions})" for K, score, n_regions in rows)
        yield f"K was chosen by score (and clearly different regions): {tried}."
    if "zeta" in result.trace:
        yield f"zeta was sampled: its mean is {result.trace['zeta'].mean():.3f}."
    if result.n_repeats:
        yield f"{result.n_repeats:,} repeated rows share the label of their first copy."
    if settings["exclude_window"]:
        yield f"Neighbours within a window of {settings['exclude_window']} were left out."
    if settings["stride"] > 1:
        yield f"One frame in {settings['stride']} was fitted; the rest take the nearest's label."
    if settings["recall"] is not None:
        yield f"The search was approximate, with a recall of {settings['recall']:.1%}."
