"""The command line's options for tables and AnnData."""

import argparse

from gpuid.cli.kinds import Kind


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "tables (.npy, .npz, .h5, .parquet, .csv, .tsv, .xvg, COLVAR, ...)"
    ).add_argument
    add(
        "--columns",
        action="append",
        metavar="LIST",
        help="the features, as in a,b or 'phi*' or 2:5, counting from 0 "
        "(default: all numbers but times, indices and labels)",
    )
    add("--drop", action="append", metavar="LIST", help="columns that are not features")
    add("--drop-missing", action="store_true", help="leave out rows in which a feature is missing")
    add("--standardize", action="store_true", help="scale each feature to variance 1")
    add(
        "--sort-series",
        action=argparse.BooleanOptionalAction,
        help="for a table that mixes the rows of several series: sort them by series and time, "
        "or take them as independent",
    )
    add(
        "--transpose",
        action="store_true",
        help="make each column a point, as in a table of parcels' time series",
    )
    add("--key", metavar="NAME", help="the array in a .npz, HDF5 or Parquet file")
    add("--decimal", choices=(".", ","), metavar="MARK", help="where the numbers do not show it")
    add("--encoding", metavar="NAME", help="of text (default: UTF-8)")


def add_anndata_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "AnnData (.h5ad), which also takes --columns, --drop and --standardize"
    ).add_argument
    add("--obsm", metavar="KEY", help="an embedding, such as X_pca (default: the matrix X)")
    add("--layer", metavar="NAME", help="a layer, in place of X")


def add_anndata_study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--annotate",
        action="store_true",
        help="for AnnData: also write annotated.h5ad, a copy of the input with the results",
    )


ANNDATA = Kind(
    "AnnData files",
    "gpuid.io:read_anndata",
    lambda path, options: path.suffix.lower() == ".h5ad",
    add_anndata_options,
    add_anndata_study_options,
)
KIND = Kind("tables", "gpuid.io:read_table", lambda path, options: True, add_options)
