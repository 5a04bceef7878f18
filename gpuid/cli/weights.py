"""The columns and files that --weights and --bias name."""

from pathlib import Path

import numpy as np

from gpuid.cli.readers import Options, read_variables
from gpuid.io import Features
from gpuid.io.features import listing
from gpuid.io.tables.columns import is_bias_energy


def read_weights(options: Options, features: Features) -> None:
    """Put values in the place of the names. The compared variables must have been read."""
    compared = {**options["compare"], **options["compare_labels"]}
    for option in ("weights", "bias"):
        if wanted := options.pop(option, None):
            files = [what for what in wanted if Path(what).is_file()]
            found = _in_files(files, features, option) if files else {}
            for name in (what for what in wanted if what not in files):
                found[name] = compared[name] if name in compared else features.variable(name)
            if option == "weights" and len(found) > 1:
                raise ValueError(f"--weights takes one column, but got {listing([*found])}")
            options[option] = found


def _in_files(files: list[str], features: Features, option: str) -> dict[str, np.ndarray]:
    """The only column, or the only bias. Files with a part of the rows each are joined."""
    held = read_variables(files, features)[0]
    names = [*held]
    if option == "bias":
        names = [*filter(is_bias_energy, held)] or names
    if len(names) > 1:
        raise ValueError(
            f"--{option} could mean any of {listing(names)}: give the file to --compare, "
            f"and the column's name to --{option}"
        )
    n_rows = len(features.X if features.kept is None else features.kept)
    if np.size(held[names[0]]) not in (n_rows, len(features.X)):
        raise ValueError(
            f"--{option} has {np.size(held[names[0]]):,} values for {n_rows:,} rows: keep only the "
            "lines of those rows, or have PLUMED print at the trajectory's STRIDE"
        )
    return {name: held[name] for name in names}
