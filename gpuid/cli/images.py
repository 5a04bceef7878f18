"""The command line's options for fMRI."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from gpuid.cli.kinds import AddCommand, Kind
from gpuid.cli.options import add_general, add_search, add_segmentation

if TYPE_CHECKING:
    import numpy as np

    from gpuid.io import Features

_SUFFIXES = (".nii", ".gii", ".img", ".hdr", ".mgz", ".mgh", ".head", ".mnc")


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("fMRI (.nii.gz, .dtseries.nii, .func.gii, ...)")
    add, either = group.add_argument, group.add_mutually_exclusive_group().add_argument
    for add_to, flag, purpose in (
        (add, "--mask", "default: the one beside a BIDS run, or the voxels brighter than air"),
        (add, "--mesh", "a hemisphere's surface; repeat for both (default: found from the data)"),
        (either, "--confounds", "a table to regress out, for each run (default: fMRIPrep's)"),
    ):
        add_to(flag, type=Path, action="append", metavar="FILE", help=purpose)
    either("--no-confounds", dest="confounds", action="store_false", help="ignore fMRIPrep's")
    add(
        "--confound-columns",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="NAMES",
        help="such as 'trans_*,csf' (default: all, or of fMRIPrep's motion, white matter and CSF)",
    )
    add("--high-pass", type=float, metavar="HZ", help="remove slower drifts, such as 0.008")
    add("--tr", type=float, metavar="SECONDS", help="the repetition time (default: the files')")
    add("--drop-first", type=int, metavar="N", help="leave out the first volumes of each run")
    add("--max-fd", type=float, metavar="MM", help="leave out volumes with more displacement")
    add("--keep-outliers", action="store_true", help="keep volumes of unusual brightness")
    add("--n-volumes", type=int, metavar="N", help="use only this many of the remaining volumes")
    add("--smoothness", type=float, metavar="FWHM", help="in voxels or edges (default: measured)")
    add("--no-detrend", dest="detrend", action="store_false", help="keep each voxel's trend")
    add("--no-standardize", dest="standardize", action="store_false", help="keep its variance")


def add_study_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what fMRI regions are").add_argument
    for flag, purpose in (
        ("--atlas", "a label image, for a table by parcel; repeat for two hemispheres"),
        ("--events", "a BIDS table of the task's events; repeat for each run"),
    ):
        add(flag, type=Path, action="append", metavar="FILE", help=purpose)
    add("--atlas-map", metavar="NAME", help="which of the atlas's maps: a name, or a number from 0")


def add_commands(add_command: AddCommand) -> None:
    parser = add_command(
        "group",
        "analyse the fMRI runs of several subjects with the same settings",
        "gpuid.cli.group:run",
        "RUN... [-K K] -o OUT",
    )
    parser.epilog = "In the path of a mask, mesh, atlas or table, {subject} stands for each name."
    parser.add_argument("inputs", nargs="+", type=Path, metavar="RUN", help="of all the subjects")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="spread subjects over Dask workers")
    for add_more in (add_segmentation, add_study_options, add_options, add_search, add_general):
        add_more(parser)


def claims(path: Path, options: Mapping[str, object]) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def variables(path: Path, features: Features) -> dict[str, np.ndarray] | None:
    from gpuid.io import VoxelFeatures

    if isinstance(features, VoxelFeatures) and claims(path, {}):
        return {path.name.partition(".")[0]: features.from_image(path)}
    return None


KIND = Kind(
    "fMRI runs",
    "gpuid.io:read_bold",
    claims,
    add_options,
    add_study_options=add_study_options,
    add_commands=add_commands,
    variables=variables,
)
