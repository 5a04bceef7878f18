"""The sections that every kind of input has."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuid import plots
from gpuid.dimension import ScaleResult, TwoNNResult
from gpuid.explain.ranking import FeatureRanking
from gpuid.explain.stability import Stability
from gpuid.io import Features
from gpuid.segmentation.homogeneity import LEVEL, HomogeneityResult
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows.sections import Columns, Picture, Section, Sheet

_CAPTIONS = {
    "radius_curves": "Each region's dimension against the radius at which it is read, with two "
    "standard errors. Regions whose curves coincide differ only in density. A dashed line is a "
    "plateau. A diamond is the dimension in the first table, which is read at each point's nearest "
    "neighbours, so noise can lift it above the curve.",
    "regions": "The data, or a random sample of it, coloured by region.",
    "feature_ranking": "Each region's mean and standard deviation, in the features that differ "
    "most. Each feature has its own scale.",
    "stability": "Each region's dimension in each rerun. The lines mark the main run, and a "
    "cross marks a region that the main run lacks.",
    "posteriors": "The posterior of each region's dimension.",
    "traces": "The draws of every chain. Chains that agree lie on top of each other.",
    "twonn": "TWO-NN on the whole data set. μ is the ratio of the distances to a point's second "
    "and first neighbours, and F(μ) is the share of points with a smaller ratio. One dimension "
    "gives a line, and a mixture bends it.",
    "scales": "Dimension against scale, by the Gride estimator, which uses ever farther "
    "neighbours. Where it falls steeply, the smallest scale sees noise.",
}
_PAIR_TITLES = {
    "low": "region A",
    "high": "region B",
    "verdict": "verdict",
    "radius": "common radius",
    "d_low": "d of A at that radius",
    "d_high": "d of B at that radius",
    "d_low_at_share": "d of A at equal size",
    "d_high_at_share": "d of B at equal size",
}
_OWN_MEANINGS = {
    "value_in_map": "The value in the map stands for the region in the image of labels.",
    "tsnr": "The tsnr is the median temporal signal-to-noise ratio.",
    "edge_share": "The edge share is the share of voxels near the mask's edge.",
    "leading_share": "The leading share is the share of the variance in one time course.",
}
OUTPUTS: tuple[str, ...] = (
    *(f"{name}.png" for name in _CAPTIONS),
    "feature_ranking.csv",
    "stability.csv",
)


def _picture(name: str, draw: Callable[..., object], wide: bool = False) -> Picture:
    return Picture(name, _CAPTIONS[name], draw, wide)


def overview(result: HidalgoResult, features: Features, own: Columns) -> Section:
    """``own`` are the columns that this kind of input adds to the table of regions."""
    pictures, sheets, several = [], [], (~result.empty).sum() > 1
    if result.radius_curves and np.isfinite(result.radius_curves["d"]).any():
        pictures.append(_picture("radius_curves", partial(plots.radius_curves, result)))
    if several and result.settings["n_features"]:  # coordinates were given, not distances
        draw = partial(plots.regions, result, features.X, features.columns)
        pictures.append(_picture("regions", draw))
    if result.pairs and len(result.pairs["low"]):
        pairs = {title: result.pairs[name] for name, title in _PAIR_TITLES.items()}
        meaning = (
            "A verdict rests on two estimates, which need not equal the d of the first table. "
            "That at a common radius does not depend on how crowded a region's points are (its "
            "density), and that at equal sample size does not depend on how far they spread (its "
            "width). A dash means that an estimate cannot be read, as when one ball would hold "
            "much of a region. An undecided pair may still be two distinct states."
        )
        sheets.append(Sheet(None, "Pairs of regions", pairs, meaning, len(result.pairs["low"])))
    if own:
        columns = {"region": np.arange(result.K), **own}
        meaning = " ".join(_OWN_MEANINGS[name] for name in own if name in _OWN_MEANINGS)
        sheets.append(Sheet(None, "More on each region", columns, meaning, result.K))
    title = "How the regions differ in dimension" if several else "The dimension against radius"
    return Section(title, sheets=sheets, pictures=pictures)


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
        "",  # its summary is among the caveats
        {"stability": checked.to_dict()},
        [Sheet("stability", "Reruns", checked.table, meaning)],
        [_picture("stability", partial(plots.stability, checked), wide=True)],
    )


def fit(
    result: HidalgoResult, twonn: TwoNNResult, gride: ScaleResult, test: HomogeneityResult | None
) -> Section:
    pictures = [_picture("twonn", partial(plots.twonn_fit, twonn))]
    if len(gride.d) > 1:
        pictures.append(_picture("scales", partial(plots.scales, gride)))
    lines = [twonn.summary().partition("\n")[0], *([test.summary()] if test else [])]
    # With one region the test is news only if it disagrees.
    disagrees = test and test.p_value < LEVEL and (~result.empty).sum() == 1
    facts = {"twonn": twonn.to_dict(), "gride": gride.to_dict()}
    return Section(
        "All the data taken together",
        lines.pop() if disagrees else "",
        {**facts, "one_dimension_test": test and test.to_dict()},
        pictures=pictures,
        detail="\n".join(lines),
    )


def chains(result: HidalgoResult) -> Section:
    """For a run that has not converged."""
    pictures = [
        _picture("posteriors", partial(plots.posteriors, result)),
        _picture("traces", partial(plots.traces, result)),
    ]
    return Section("The sampler's chains", pictures=pictures)
