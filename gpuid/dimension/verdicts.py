"""Whether two groups differ in dimension: only if both ways of estimating it say so."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from gpuid.dimension.pairs import AtOneRadius, AtOneShare, gap, gap_error
from gpuid.dimension.radii import Estimates

ALPHA = 0.01
TOO_FEW = "one of them has too few points"
NO_SIGN = "neither estimate shows a difference, but there are too few points to rule one out"

Columns = dict[str, np.ndarray]


def judge_pairs(
    at_one_radius: AtOneRadius,
    at_one_share: AtOneShare,
    names: Sequence[str],
    min_effect: float,
    alpha: float,
    only_lists: bool,
) -> Columns:
    """A verdict and its reason for each two groups. ``names`` are what the reasons call them."""
    low, high = np.triu_indices(len(names), 1)
    # Each group meets all the others, in both directions.
    errors = NormalDist().inv_cdf(1 - alpha / 2 / max(len(names) - 1, 1))
    effect = np.log1p(min_effect)

    def is_higher(table: Estimates) -> np.ndarray:
        return gap(table) - errors * gap_error(table) > effect

    def agrees(table: Estimates) -> np.ndarray:
        size = np.abs(gap(table))
        return (size < effect) & (size + errors * gap_error(table) < 2 * effect)

    radius, common, wider, _, comparable = at_one_radius
    own_share, narrower = at_one_share
    by_radius, by_share = is_higher(common), is_higher(own_share)
    unknown = np.isnan(gap(common) + gap(own_share))
    # The first finding that holds of a pair, in either order, decides.
    findings = [
        (by_radius & by_share, "different", "{a} is higher at one radius and at one share"),
        (
            comparable & agrees(common) & agrees(wider),
            "same",
            "they agree at one radius, so they can differ only in density",
        ),
        (
            agrees(own_share) & agrees(narrower),
            "same",
            "they agree at one share of their points, so they can differ only in width",
        ),
        (unknown & only_lists, "undecided", "the lists of neighbours are too short: pass the data"),
        (unknown, "undecided", TOO_FEW),
        (
            by_share & (radius.diagonal()[:, None] < radius),
            "undecided",
            "{a} reads higher, but it is the more compact, so noise could explain that",
        ),
        (
            by_share,
            "undecided",
            "{a} reads higher at one share of the points, but not at one radius",
        ),
        (
            by_radius,
            "undecided",
            "{a} reads higher only at one radius, so a difference in width could explain that",
        ),
        (~unknown, "undecided", NO_SIGN),
    ]

    def decide(first: int, second: int) -> tuple[str, str]:
        return next(
            (verdict, reason.format(a=names[a]))
            for holds, verdict, reason in findings
            for a, b in ((first, second), (second, first))
            if holds[a, b]
        )

    verdicts, reasons = (
        np.array(list(map(decide, low.tolist(), high.tolist())), np.str_).reshape(-1, 2).T
    )
    return {
        "low": low,
        "high": high,
        "verdict": verdicts,
        "reason": reasons,
        "radius": radius[low, high],
        "d_low": common.d[low, high],
        "d_high": common.d[high, low],
        "d_low_at_share": own_share.d[low, high],
        "d_high_at_share": own_share.d[high, low],
    }
