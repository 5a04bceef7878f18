"""Plots. Each draws on ``ax``, or on a new figure, and returns the Matplotlib axes.

They summarise or sample the points first, so their time hardly grows with the size of the data.
"""

from gpuid.plots.brain import brain_map, cortex, mosaic
from gpuid.plots.dimension import dimension_profile, radius_curves, scales, twonn_fit
from gpuid.plots.explanations import comparison, ranking, stability
from gpuid.plots.segmentation import posteriors, regions, regions_over, traces
from gpuid.plots.structures import contact_maps, fluctuations
from gpuid.plots.time import dwell_times, time_series, timeline

__all__ = [
    "brain_map",
    "comparison",
    "contact_maps",
    "cortex",
    "dimension_profile",
    "dwell_times",
    "fluctuations",
    "mosaic",
    "posteriors",
    "radius_curves",
    "ranking",
    "regions",
    "regions_over",
    "scales",
    "stability",
    "time_series",
    "timeline",
    "traces",
    "twonn_fit",
]
