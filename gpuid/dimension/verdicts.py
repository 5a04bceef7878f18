"""Whether two groups differ in dimension: only if both ways of estimating it say so."""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from gpuid.dimension.pairs import AtOneRadius, AtOneShare, gap, gap_error
from gpuid.dimension.radii import Estimates

ALPHA = 0.01
TOO_FEW = "one of them has too few points"
NO_SIGN = "neither estimate shows a clear difference, though one cannot be ruled out"

Columns = dict[str, np.ndarray]
_Test = Callable[[Estimates], np.ndarray]  # of each (group, other)
_Finding = tuple[np.ndarray, str, str]  # where it holds, its verdict and its reason


def judge_pairs(
    at_one_radius: AtOneRadius,
    at_one_share: AtOneShare,
    names: Sequence[str],
    min_effect: float,
    alpha: float,
    only_lists: bool,
) -> Columns:
    """A verdict and its reason for each two groups. ``names`` are what the reasons call them."""
    is_higher, agrees = _tests(len(names), min_effect, alpha)
    is_any_higher, _ = _tests(len(names), 0, alpha)
    radius, common, wider, _, comparable = at_one_radius
    own_share, narrower = at_one_share
    by_radius, by_share = is_higher(common), is_higher(own_share)
    unknown = np.isnan(gap(common) + gap(own_share))
    findings = [
        (
            by_radius & by_share,
            "different",
            "{a} is higher, beyond what density, width or shared noise explains",
        ),
        (
            comparable & agrees(common) & agrees(wider),
            "same",
            "they agree at a common radius, so they can differ only in density",
        ),
        (
            agrees(own_share) & agrees(narrower),
            "same",
            "they agree at equal sample size, so they can differ only in width",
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
            "{a} reads higher at equal sample size, but not at a common radius",
        ),
        (
            by_radius,
            "undecided",
            "{a} reads higher only at a common radius, so a difference in width could explain that",
        ),
        (
            is_any_higher(common) & is_any_higher(own_share),
            "undecided",
            f"{{a}} is higher by both estimates, but not clearly by more than {min_effect:.0%}",
        ),
        (~unknown, "undecided", NO_SIGN),
    ]
    # Where the denser group is seen nearly whole, its value is no dimension to report.
    shown = common._replace(d=np.where(comparable, common.d, np.nan))
    return _table(findings, names, radius, shown, own_share)


def judge_sets(
    near: Estimates,
    wide: Estimates,
    is_contradicted: np.ndarray,
    names: Sequence[str],
    min_effect: float,
    alpha: float,
) -> Columns:
    """`judge_pairs` without a common radius, from balls that hold a small and a larger share."""
    is_higher, agrees = _tests(len(names), min_effect, alpha)
    by_near, by_wide = is_higher(near), is_higher(wide)
    unknown = np.isnan(gap(near) + gap(wide))
    findings = [
        (
            by_near & by_wide & ~is_contradicted,
            "different",
            "{a} is higher at both short and long distances",
        ),
        (agrees(near) & agrees(wide), "same", "they agree at both short and long distances"),
        (unknown, "undecided", TOO_FEW),
        (
            by_near & by_wide,
            "undecided",
            "{a} reads higher at short and long distances, but its d or its plateau does not",
        ),
        (
            by_near,
            "undecided",
            "{a} reads higher only at short distances, so noise could explain that",
        ),
        (
            by_wide,
            "undecided",
            "{a} reads higher only at long distances, so its shape could explain that",
        ),
        (~unknown, "undecided", NO_SIGN),
    ]
    return _table(findings, names, np.full(unknown.shape, np.nan), near, wide)


def _tests(n_groups: int, min_effect: float, alpha: float) -> tuple[_Test, _Test]:
    """Whether a group is higher than another, and whether they agree."""
    # Each group meets all the others, in both directions.
    errors = -NormalDist().inv_cdf(alpha / 2 / max(n_groups - 1, 1))
    effect = np.log1p(min_effect)

    def is_higher(table: Estimates) -> np.ndarray:
        return gap(table) - errors * gap_error(table) > effect

    def agrees(table: Estimates) -> np.ndarray:
        size = np.abs(gap(table))
        return (size < effect) & (size + errors * gap_error(table) < 2 * effect)

    return is_higher, agrees


def _table(
    findings: Sequence[_Finding],
    names: Sequence[str],
    radius: np.ndarray,
    common: Estimates,
    own_share: Estimates,
) -> Columns:
    """The first finding that holds of a pair, in either order, decides."""
    low, high = np.triu_indices(len(names), 1)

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
