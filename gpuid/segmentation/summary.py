"""A result in words: what was found, and then how far to trust it."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gpuid._layout import Block, Table, counted
from gpuid._messages import WARNING
from gpuid.dimension.wording import on_dimensions, on_pairs, with_interval
from gpuid.segmentation.consensus import were_unanimous
from gpuid.segmentation.models import MODELS, Potts


class Account(NamedTuple):
    headline: str
    table: Table
    findings: list[str]
    warnings: list[str]
    caveats: list[str]
    notes: list[str]
    diagnostics: list[Block]

    def blocks(self, *more: Block, diagnostics: bool = False) -> list[Block]:
        """The summary, with ``more`` findings before the notes."""
        opening: list[Block] = [[self.headline], self.table, [*self.findings, *self.warnings]]
        return [*opening, self.caveats, *more, self.notes, *self.diagnostics * diagnostics]


def describe(fields: object, unit: str = "points") -> Account:
    """``fields`` is a `HidalgoResult`, of any format. ``unit`` is what its rows are."""
    result = SimpleNamespace(**vars(fields))
    result.K, result.n_held = len(result.d), int((~result.empty).sum())
    return Account(
        _headline(result, unit),
        _table(result, unit),
        list(_on_one_region(result) if result.n_held == 1 else _on_several_regions(result)),
        [note for note in result.notes if note.startswith(WARNING)],
        list(_caveats(result)),
        [note for note in result.notes if not note.startswith(WARNING)],
        [list(_on_the_run(result)), _mixing(result)],
    )


def _headline(result: SimpleNamespace, unit: str) -> str:
    method = "Hidalgo" if result.model == Potts.name else f"Hidalgo's {MODELS[result.model].title}"
    text = f"{method} found {counted(result.n_held, 'region')} in {len(result.labels):,} {unit}"
    if result.k_evidence is None:
        text += f" (K = {result.K} was given)"
    return f"{text}." if result.converged else f"{text}, but the run has not converged."


def _table(result: SimpleNamespace, unit: str) -> Table:
    def dimensions(d: np.ndarray, interval: np.ndarray, if_empty: str) -> list[str]:
        rows = zip(result.empty, d, interval, strict=True)
        return [if_empty if is_empty else with_interval(*own) for is_empty, *own in rows]

    columns = {
        "region": [str(k) for k in range(result.K)],
        unit: [f"{size:,}" for size in result.sizes],
        "share": list(_shares(result)),
        "dimension": dimensions(result.d, result.d_interval, "empty"),
    }
    if result.d_plateau is not None:
        columns["plateau"] = dimensions(result.d_plateau, result.d_plateau_interval, "")
    return Table(columns, ("region", unit))


def _shares(result: SimpleNamespace) -> Iterator[str]:
    for p, (low, high), is_empty in zip(
        100 * result.p, 100 * result.p_interval, result.empty, strict=True
    ):
        if np.isnan(p):  # of a biased run
            yield "unknown"
        elif is_empty or result.n_held == 1 or not low < high:
            yield f"{p:.0f}%"
        else:  # with two digits of the interval's width, since a reweighted share can be tiny
            digits = int(np.clip(1 - np.floor(np.log10(high - low)), 0, 6))
            yield f"{p:.{digits}f}% ({low:.{digits}f} to {high:.{digits}f})"


def _on_one_region(result: SimpleNamespace) -> Iterator[str]:
    if result.k_evidence is None and result.K == 1:
        yield "Leave K out to look for several regions."
        return
    if result.converged and result.decisions and result.decisions["K"][0] == 1:
        yield (
            "No split that was tried shows a difference in dimension "
            "beyond what density, width or chance explains."
        )
    yield (
        "The data may still hold a small region, regions that are close in dimension, "
        "or distinct states of one dimension."
    )
    yield (
        "Next, map `local_dimension`, compare groups that you know with `compare_dimensions` "
        "(gpuid twonn --by), or try other features."
    )


def _on_several_regions(result: SimpleNamespace) -> Iterator[str]:
    if result.d_plateau is None:
        how = "compared at one radius only" if result.pairs else "not compared at one radius"
        yield f"The regions were {how}, by an earlier gpuid: `compare_dimensions` judges them anew."
    else:
        yield from on_pairs(result.pairs, "region", [str(k) for k in range(result.K)])
    n_spare = sum(max((~result.empty[list(group)]).sum() - 1, 0) for group in result.indistinct)
    if result.k_evidence is None and n_spare:
        yield f"The data supports K = {result.n_held - n_spare}."
    if result.settings["may_loosen"] and result.settings["zeta"] == Potts.LOOSE_ZETA:
        yield "The regions overlap in space, so zeta was lowered to keep them apart."


def _caveats(result: SimpleNamespace) -> Iterator[str]:
    settings = result.settings
    yield from on_dimensions(result.d_interval[~result.empty], _held_plateaus(result))
    if settings["recall"] is not None:
        yield f"The search was approximate, and found {settings['recall']:.1%} of the neighbours."
    if result.n_repeats:
        yield f"{result.n_repeats:,} repeated rows share the label of their first copy."
    if not result.converged or result.n_held == 1:
        return
    chains = f"{settings['n_chains']} chains of the sampler" if settings["n_chains"] > 1 else ""
    if result.decisions and (n_decisions := len(result.decisions["K"])) > 1:
        most = "" if were_unanimous(n_decisions) else "Most of "
        decisions = f"{most}{n_decisions} decisions from different seeds"
        also = f", and so do the {chains}" if chains else ""
        yield f"The run has converged. {decisions} agree on these regions{also}."
    elif chains:
        yield f"The run has converged. The {chains} agree on these regions."


def _held_plateaus(result: SimpleNamespace) -> np.ndarray | None:
    return None if result.d_plateau is None else result.d_plateau_interval[~result.empty]


def _on_the_run(result: SimpleNamespace) -> Iterator[str]:
    settings = result.settings
    zeta = f"zeta = {settings['zeta']:g}"
    if "zeta" in result.trace:
        zeta = f"a sampled zeta, whose mean is {result.trace['zeta'].mean():.3f}"
    yield f"The {MODELS[result.model].title} ran with q = {settings['q']} and {zeta}."
    fitted = f"It was fitted to {settings['n_fitted']:,} points"
    if settings["stride"] > 1:
        fitted += f", one frame in {settings['stride']}"
    if settings["exclude_window"]:
        fitted += f", with exclude_window={settings['exclude_window']}"
    yield f"{fitted}."
    if result.k_evidence is not None and "n_regions" in result.k_evidence:
        n_labels = result.k_evidence["K"][result.k_evidence["n_regions"].argmax()]
        left = counted(result.K, "region")
        yield f"The best proposal had {counted(n_labels, 'label')}, and merging left {left}."
    chains = counted(settings["n_chains"], "chain")
    run = f"The sampler ran {chains} of {settings['n_draws']:,} draws"
    if result.n_held > 1 and settings["n_chains"] > 1:
        run += f", which agree on {result.agreement:.0%} of the labels"
    yield f"{run}. R-hat is near 1 where chains agree, and ESS is the effective sample size."


def _mixing(result: SimpleNamespace) -> Table:
    held = np.flatnonzero(~result.empty)
    columns = {"region": [str(k) for k in held]}
    for name, what in {"d": "dimension", "p": "share"}.items():
        if name == "d" or result.n_held > 1:
            columns[f"R-hat of {what}"] = [f"{value:.3f}" for value in result.rhat[name][held]]
            columns[f"ESS of {what}"] = [f"{value:,.0f}" for value in result.ess[name][held]]
    return Table(columns, tuple(columns))
