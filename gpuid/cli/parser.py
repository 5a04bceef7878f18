"""The commands, and the options of each."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from gpuid import __version__
from gpuid.cli import images, tables, trajectories
from gpuid.cli.options import add_general, add_output, add_search, add_segmentation, add_weights

# The first to claim a file reads it.
KINDS = (trajectories.KIND, images.KIND, tables.ANNDATA, tables.KIND)

_EXAMPLES = """\
examples:
  gpuid hidalgo traj.xtc --top top.pdb -K 4 -o out
  gpuid hidalgo bold.nii.gz --mask mask.nii.gz -K 2 -o out
  gpuid hidalgo firms.csv --compare risk -K auto -o out
  gpuid twonn data.npy --json
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **settings,
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gpuid: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gpuid",
        description="Split data into regions of different intrinsic dimension.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"gpuid {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, purpose: str, run: str, usage: str | None = None
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            usage=usage and f"gpuid {name} {usage} [options]",
        )
        added.set_defaults(run=run)
        return added

    hidalgo = command(
        "hidalgo",
        "find the regions, and write tables, figures and a report",
        "gpuid.cli.commands:hidalgo",
        "INPUT... [-K K] -o OUT",
    )
    add_segmentation(hidalgo)
    _add_explanation(hidalgo)
    add_weights(hidalgo)
    for kind in KINDS:
        kind.add_study_options(hidalgo)
    twonn = command(
        "twonn",
        "estimate one dimension for the whole data set, or compare those of known groups",
        "gpuid.cli.commands:twonn",
        "INPUT...",
    )
    _add_dimension(twonn)
    for reader in (hidalgo, twonn):
        reader.epilog = _EXAMPLES
        _add_inputs(reader)
        add_search(reader)
        add_general(reader)
    for kind in KINDS:
        kind.add_commands(command)
    purpose = "label new frames or rows by an earlier folder of results"
    _add_prediction(
        command("predict", purpose, "gpuid.cli.prediction:run", "RESULTS INPUT... -o OUT")
    )
    demo = command("demo", "segment five clouds of known dimension", "gpuid.cli.commands:demo")
    add_output(demo, required=False)
    add_general(demo)
    purpose = "show the devices, their free memory, and why a GPU is not in use"
    add_general(command("info", purpose, "gpuid.cli.commands:info"), computes=False)
    return parser


def _add_explanation(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--compare",
        action="append",
        metavar="WHAT",
        help="compare regions by a column, which is then no feature, or by a file with one row "
        "per point or a NIfTI map; may be repeated",
    )
    add(
        "--compare-labels",
        action="append",
        metavar="WHAT",
        help="the same, for numbers that are categories however many they are",
    )
    add(
        "--plot",
        action="append",
        nargs=2,
        metavar=("X", "Y"),
        help="draw the regions over two features or other variables; may be repeated",
    )
    add(
        "--stability",
        action="store_true",
        help="rerun on halves, with strides and other windows, and say how far the answer moves",
    )
    add("--diagnostics", action="store_true", help="also print the sampler's diagnostics")
    add("--checkpoint", type=Path, metavar="FILE", help="save progress here, and resume from it")
    add(
        "--predictor",
        action=argparse.BooleanOptionalAction,
        help="store the fitted rows, for gpuid predict (default: if they take at most 1 GiB)",
    )


def _add_prediction(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a folder that gpuid hidalgo wrote")
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="read as the fitted inputs were")
    add_output(parser, required=True)
    add("--top", type=Path, action="append", metavar="FILE", help="default: the fit's topology")
    add("--stride", type=int, metavar="N", help="take every Nth frame or row")
    add("--timestep", type=float, metavar="PS", help="the time between saved frames, for DCD")
    add("--drop-missing", action="store_true", help="leave out rows in which a feature is missing")
    add("--key", metavar="NAME", help="the array in a .npz, HDF5 or Parquet file")
    add("--decimal", choices=(".", ","), metavar="MARK", help="where the numbers do not show it")
    add("--encoding", metavar="NAME", help="of text (default: the fit's)")
    add_general(parser)


def _add_dimension(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", choices=("mle", "fit", "bayes"), help="the estimator (default: mle)")
    add("--gride", action="store_true", help="add dimension against scale, by farther neighbours")
    add("--decimation", action="store_true", help="add dimension against scale, by subsampling")
    add("--test", action="store_true", help="add a test of whether one dimension fits")
    add("--pca", action="store_true", help="add the number of principal components")
    add(
        "--by",
        action="append",
        metavar="WHAT",
        help="compare known groups: by a column, an obs key, an atlas, a file of labels, or "
        "'trajectory'; repeat for the files of two hemispheres or of several runs",
    )
    add("--atlas-map", metavar="NAME", help="which map of that atlas: a name, or a number from 0")
    add_output(parser, required=False)


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="trajectories, fMRI runs or tables"
    )
    for kind in KINDS:
        kind.add_options(parser)
