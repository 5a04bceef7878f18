"""The command line's options for molecular dynamics."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from gpuid._extras import require
from gpuid.cli.kinds import Kind

_SUFFIXES = (
    *(".xtc", ".trr", ".dcd", ".nc", ".ncdf", ".netcdf", ".mdcrd", ".crd", ".dtr", ".lh5"),
    *(".pdb", ".gro", ".cif", ".mmcif", ".pdbx", ".gsd", ".lammpstrj", ".arc", ".mol2", ".tpr"),
    *(".rst7", ".restrt", ".inpcrd", ".ncrst", ".stk"),
)
_FEATURES = (
    *("auto", "ca-distances", "inverse-distances", "contacts", "distances"),
    *("backbone", "psi", "sidechain", "dihedrals", "ca-dihedrals"),
)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("trajectories (.xtc, .dcd, .trr, .nc, ...)").add_argument
    add(
        "--top",
        type=Path,
        action="append",
        metavar="FILE",
        help="the topology, such as a PDB or .tpr file; once, or once for each trajectory",
    )
    add(
        "--features",
        choices=_FEATURES,
        metavar="KIND",
        help=f"one of {', '.join(_FEATURES)} (default: auto, which is ca-distances, or distances "
        "between heavy atoms in a small peptide)",
    )
    add("--select", metavar="ATOMS", help="an MDTraj selection (default: protein)")
    add("--stride", type=int, metavar="N", help="take every Nth frame")
    add("--reference", type=Path, metavar="FILE", help="a structure, for native contacts and RMSD")
    add(
        "--contact-cutoff",
        type=float,
        metavar="NM",
        help="where atoms touch (default: 0.45 for heavy atoms, 0.8 for alpha carbons)",
    )
    add("--timestep", type=float, metavar="PS", help="the time between saved frames, for DCD")


def add_study_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("kinetics (trajectories, COLVAR, .xvg)").add_argument
    add("--lag", type=int, metavar="N", help="count transitions N frames apart (default: 1)")
    add(
        "--min-dwell",
        type=int,
        metavar="N",
        help="a stay of under N frames is flicker (default: chosen from the stays' lengths)",
    )


def claims(path: Path, options: Mapping[str, object]) -> bool:
    name = path.name.lower().removesuffix(".gz")
    if (
        name.endswith((".xyz", ".h5", ".hdf5")) and "top" in options
    ):  # tables have these extensions too
        return True
    return name.endswith(_SUFFIXES) or (name.endswith((".h5", ".hdf5")) and _holds_frames(path))


def _holds_frames(path: Path) -> bool:
    """Whether an HDF5 file is one of MDTraj's."""
    h5py = require("h5py", "tables")
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return "coordinates" in file and "topology" in file


KIND = Kind("trajectories", "gpuid.io:read_trajectories", claims, add_options, add_study_options)
