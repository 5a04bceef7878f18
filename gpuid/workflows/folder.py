"""The folder of results, and the rule that nothing in it is replaced unasked."""

import json
import os
from contextlib import suppress
from pathlib import Path

from gpuid.io.features import listing

MANIFEST = "summary.json"
_FIGURES = ("regions", "timeline", "mosaic", "posteriors", "traces", "twonn", "scales", "compare_*")
_OUTPUTS = (
    *("result.npz", MANIFEST, "report.html", "points.csv", "frames.csv", "voxels.csv"),
    *("regions.csv", "compare_*.csv", "region_*.pdb"),
    *(f"{name}.nii.gz" for name in ("labels", "probabilities", "local_dimension")),
    *(f"{name}.png" for name in _FIGURES),
)


def existing_outputs(folder: Path) -> list[Path]:
    """The files in a folder whose names a run may write."""
    return [path for pattern in _OUTPUTS for path in sorted(folder.glob(pattern))]


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds results, or that cannot be written. It need not exist yet."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, and results need a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"{nearest} cannot be written")
    if not overwrite and (taken := existing_outputs(folder)):
        raise FileExistsError(
            f"{folder} already holds {listing([path.name for path in taken], 3)}: "
            "choose another folder, or ask to replace them (--overwrite)"
        )


def earlier_results(folder: Path) -> set[Path]:
    """What the last run in this folder wrote, by its own account."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        names = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {path for path in existing_outputs(folder) if path.name in names}
    return set()
