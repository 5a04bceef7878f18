"""Options that several commands share. One not given is absent, so defaults stay in the library."""

import argparse
import math
from pathlib import Path


def _count_or_auto(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number or 'auto', got {text!r}")
    return text if text == "auto" else int(text)


def _period(text: str) -> float | list[float]:
    named = {"pi": math.pi, "2pi": 2 * math.pi, "none": math.inf}
    try:
        periods = [named.get(word.strip().lower()) or float(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers, 2pi or none, got {text!r}") from None
    return periods if len(periods) > 1 else periods[0]


def add_output(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("-o", "--out", type=Path, required=required, help="the folder for results")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results there")


def add_segmentation(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-K", type=_count_or_auto, help="the number of regions (default: auto)")
    add_output(parser, required=True)
    add = parser.add_argument_group("model").add_argument
    add("--model", help="'published' for the paper's posterior, which favours equal sizes")
    add("--q", type=int, help="the neighbours whose labels are coupled")
    add("--zeta", type=float, help="the strength of that coupling, from 0.5 to under 1")
    add("--d-prior", type=float, nargs=2, metavar=("A", "B"), help="Gamma shape and rate of each d")
    add("--p-prior", type=float, metavar="C", help="the Dirichlet concentration of the shares")
    add("--d-max", type=float, metavar="D", help="an upper limit on d, in the published model")
    add("--n-chains", type=int, metavar="N", help="independent chains")
    add("--n-warmup", type=int, metavar="N", help="sweeps to discard (default: automatic)")
    add("--n-draws", type=int, metavar="N", help="sweeps to keep (default: automatic)")


def add_weights(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("biased runs").add_argument
    add("--weights", action="append", metavar="WHAT", help="a column, or a file of one per row")
    add(
        "--bias",
        action="append",
        metavar="WHAT",
        help="a column of bias energies in kJ/mol, or a COLVAR file with one; several are added",
    )
    add("--temperature", type=float, metavar="K", help="of the run, in kelvin")


def add_search(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("neighbours").add_argument
    add(
        "--metric",
        metavar="NAME",
        help="euclidean, periodic, cosine, correlation, precomputed or precomputed_squared "
        "(default: periodic for angles, else euclidean)",
    )
    add("--period", type=_period, help="such as 360 or 2pi, or one per column: 2pi,2pi,none")
    add(
        "--exclude-window",
        type=_count_or_auto,
        metavar="W",
        help="leave out neighbours within W frames or voxels "
        "(default: chosen if the rows are frames or voxels; 0 for none)",
    )
    add("--engine", metavar="NAME", help="auto, builtin, faiss or approximate")


def add_general(parser: argparse.ArgumentParser, computes: bool = True) -> None:
    add = parser.add_argument_group("general").add_argument
    if computes:
        add("--device", choices=("auto", "cpu", "cuda"), help="default: a GPU if one works")
        add("--seed", type=int, help="of the random numbers (default: 0)")
        add("--quiet", dest="progress", action="store_false", help="no progress or notes")
    add("--json", action="store_true", help="print the result as JSON")
    add("--debug", action="store_true", help="show the traceback of an error")
