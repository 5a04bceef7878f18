"""``gpuid twonn --by``: compare the dimensions of groups that are already known."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gpuid
from gpuid._messages import recording
from gpuid._validation import known_values
from gpuid.cli import images
from gpuid.cli.readers import Options, read_inputs, read_variables
from gpuid.io import Features, VoxelFeatures
from gpuid.io.features import listing
from gpuid.io.images.atlases import read_atlas
from gpuid.io.tables.columns import unique_names

OPTIONS = {"by", "atlas_map", "out", "overwrite"}
_OF_THE_WHOLE = ("method", "gride", "decimation", "test", "pca")


def run(options: Options) -> tuple[str, dict[str, Any]]:
    from gpuid.workflows import known_groups

    if "by" not in options:
        raise ValueError("-o, --overwrite and --atlas-map are for comparing groups: give --by too")
    for name in options.keys() & _OF_THE_WHOLE:
        raise ValueError(f"--{name} is for the whole data set: leave it or --by out")
    wanted, which = options.pop("by"), options.pop("atlas_map", None)
    out, overwrite = options.pop("out", None), options.pop("overwrite", False)
    options.pop("seed", None)  # the comparison's random samples are fixed
    files = [Path(what) for what in wanted if Path(what).is_file()]
    if files and options.get("sort_series"):
        raise ValueError(f"--sort-series would not sort {files[0]}: put its labels in the table")
    if out is not None:
        _check_output(out, overwrite, [*files, *options["inputs"]])
    features = read_inputs(options, [what for what in wanted if Path(what) not in files])
    labels = _labels(wanted, which, features)
    with recording() as said:
        found = gpuid.compare_dimensions(features.X, labels, **features.search_with(options))
    facts = found.to_dict() | {"notes": list(dict.fromkeys([*features.notes, *said]))}
    if out is not None:
        facts["files"] = known_groups.write(found, out, overwrite)
        logging.getLogger("gpuid").info("Wrote %s to %s", listing(facts["files"]), out)
    return replace(found, notes=()).summary(), facts  # the notes went to standard error


def _check_output(out: Path, overwrite: bool, inputs: list[Path]) -> None:
    from gpuid.workflows.folder import check_folder
    from gpuid.workflows.known_groups import OUTPUTS

    for path in inputs:
        if path.resolve() in [(out / name).resolve() for name in OUTPUTS]:
            raise FileExistsError(f"the results would replace {path}: choose another folder")
    check_folder(out, OUTPUTS, overwrite)


def _labels(wanted: list[str], which: str | None, features: Features) -> np.ndarray:
    """One label for each row, which is missing for a row in no group."""
    paths = [Path(what) for what in wanted]
    if isinstance(features, VoxelFeatures) and all(images.claims(path, {}) for path in paths):
        parcels = read_atlas(paths, which, features.space, features.mask)
        return np.array([*unique_names(parcels.names.tolist()), ""])[parcels.of_row]
    if which is not None:
        raise ValueError("--atlas-map chooses a map of an atlas, but --by names none")
    if wanted == ["trajectory"] and "trajectory" not in features.rows and "file" in features.rows:
        wanted = ["file"]
    variables, _ = read_variables(wanted, features)
    if len(variables) > 1:
        raise ValueError(f"--by takes one variable, but got {listing(list(variables))}")
    [(name, values)] = variables.items()
    labels, known = known_values(features.of_kept_rows(values, name), len(features.X), name)
    if labels.dtype.kind == "f" and len(np.unique(labels[known])) > known.sum() / 2:
        raise ValueError(f"{name!r} holds measurements, not labels: cut it into ranges first")
    return labels
