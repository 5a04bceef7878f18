"""From features that `gpuid.io` has read to a folder of tables, maps, figures and a report."""

from gpuid.workflows.analysis import Analysis
from gpuid.workflows.fmri import VoxelAnalysis, VoxelStudy
from gpuid.workflows.fmri_group import analyze_group
from gpuid.workflows.fmri_group_results import GroupAnalysis
from gpuid.workflows.md import FrameAnalysis
from gpuid.workflows.md_series import FrameStudy, SeriesAnalysis
from gpuid.workflows.pipeline import analyze
from gpuid.workflows.prediction import Prediction, predict
from gpuid.workflows.sections import Study
from gpuid.workflows.single_cell import CellAnalysis, CellStudy

__all__ = [
    "Analysis",
    "CellAnalysis",
    "CellStudy",
    "FrameAnalysis",
    "FrameStudy",
    "GroupAnalysis",
    "Prediction",
    "SeriesAnalysis",
    "Study",
    "VoxelAnalysis",
    "VoxelStudy",
    "analyze",
    "analyze_group",
    "predict",
]
