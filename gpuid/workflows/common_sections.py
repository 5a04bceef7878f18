"""The sections that every kind of input has."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuid import plots
from gpuid.dimension import ScaleResult, TwoNNResult
from gpuid.explain.ranking import FeatureRanking
from gpuid.explain.stability import Stability
from gpuid.io import Features
from gpuid.segmentation.homogeneity import HomogeneityResult
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows.sections import Picture, Section, Sheet

_CAPTIONS = {
    "radius_curves": "Each region's dimension against radius, with two standard errors. Regions "
    "whose curves coincide would differ only in density. A dashed line is a plateau. A diamond is "
    "d, which reads each point at its own nearest neighbours. It lies above the curve where the "
    "dimension falls steeply beyond those, since one radius is already far out for crowded points.",
    "regions": "The data, or a random sample of it, coloured by region.",
    "feature_ranking": "Each region's mean and standard deviation, in the features that differ "
    "most. Each feature has its own scale.",
    "stability": "Each region's dimension in each rerun. The lines mark the main run, and a "
    "cross a region that matches none of its.",
    "posteriors": "The posterior of each region's dimension.",
    "traces": "The draws of every chain. Chains that agree lie on top of each other.",
    "twonn": "TWO-NN on the whole data set. One dimension gives a line, and a mixture bends it.",
    "scales": "Dimension against scale. Where it falls steeply, the smallest scale sees noise.",
}
_PAIR_TITLES = {
    "low": "region",
    "high": "other",
    "verdict": "verdict",
    "reason": "reason",
    "radius": "radius",
    "d_low": "its d there",
    "d_high": "the other's",
    "d_low_at_share": "its d at one share",
    "d_high_at_share": "the other's there",
}
OUTPUTS: tuple[str, ...] = (
    *(f"{name}.png" for name in _CAPTIONS),
    "feature_ranking.csv",
    "stability.csv",
)


def _picture(name: str, draw: Callable[..., object], wide: bool = False) -> Picture:
    return Picture(name, _CAPTIONS[name], draw, wide)


def overview(result: HidalgoResult, features: Features) -> Section:
    pictures, sheets = [], []
    if result.radius_curves and np.isfinite(result.radius_curves["d"]).any():
        pictures.append(_picture("radius_curves", partial(plots.radius_curves, result)))
    if result.settings["n_features"]:  # coordinates were given, not distances
        draw = partial(plots.regions, result, features.X, features.columns)
        pictures.append(_picture("regions", draw))
    if result.pairs and len(result.pairs["low"]):
        pairs = {title: result.pairs[name] for name, title in _PAIR_TITLES.items()}
        sheets.append(Sheet(None, "Pairs of regions", pairs, n_shown=len(result.pairs["low"])))
    return Section("How the regions differ in dimension", sheets=sheets, pictures=pictures)


def ranking(ranked: FeatureRanking) -> Section:
    table = ranked.table
    meaning = (
        "An effect of 0 means one distribution in all regions, and 1 that the feature alone "
        "tells the region. The means and standard deviations are those of each region."
    )
    return Section(
        "What sets the regions apart",
        ranked.summary(),
        {"top_features": dict(zip(table["feature"][:10], table["effect"][:10], strict=True))},
        [Sheet("feature_ranking", "Features, by effect", table, meaning, n_shown=10)],
        [_picture("feature_ranking", partial(plots.ranking, ranked), wide=True)],
    )


def stability(checked: Stability) -> Section:
    meaning = (
        "Agreement is the share of a rerun's rows that keep their region. "
        "A dash means that none of its regions matches."
    )
    return Section(
        "Whether the answer holds up",
        checked.summary(),
        {"stability": checked.to_dict()},
        [Sheet("stability", "Reruns", checked.table, meaning)],
        [_picture("stability", partial(plots.stability, checked), wide=True)],
    )


def fit(
    result: HidalgoResult, twonn: TwoNNResult, gride: ScaleResult, test: HomogeneityResult | None
) -> Section:
    pictures = [
        _picture("posteriors", partial(plots.posteriors, result)),
        _picture("traces", partial(plots.traces, result)),
        _picture("twonn", partial(plots.twonn_fit, twonn)),
    ]
    if len(gride.d) > 1:
        pictures.append(_picture("scales", partial(plots.scales, gride)))
    held = np.flatnonzero(~result.empty)
    mixing = {"region": held, "R-hat": result.rhat["d"][held], "ESS": result.ess["d"][held]}
    meaning = "R-hat is near 1 where the chains agree. ESS counts the draws as if independent."
    sheets = [Sheet(None, "The chains' draws of d", mixing, meaning, len(held))]
    if proposals := result.k_evidence:
        columns = {"labels": proposals["K"], "score": proposals["score"]}
        columns["regions"] = np.array([str(count or "") for count in proposals["n_regions"]])
        meaning = "The proposal that was kept shows how many regions were left of it after merging."
        sheets.append(Sheet(None, "Proposals for the regions", columns, meaning, 32))
    return Section(
        "The fit",
        "\n".join(part.summary() for part in (twonn, test) if part),
        {
            "twonn": twonn.to_dict(),
            "gride": gride.to_dict(),
            "one_dimension_test": test and test.to_dict(),
        },
        sheets,
        pictures,
    )
