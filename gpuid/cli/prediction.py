"""The command that labels new data."""

import logging
from typing import Any

from gpuid.backend import select_backend
from gpuid.workflows.folder import check_folder
from gpuid.workflows.prediction import OUTPUTS, predict


def run(options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    results, inputs = options.pop("results"), options.pop("inputs")
    out, overwrite = options.pop("out"), options.pop("overwrite", False)
    options.pop("seed", None)  # nothing here is random
    for path in inputs:
        if path.resolve() in {(out / name).resolve() for name in OUTPUTS}:
            raise FileExistsError(f"the results would replace {path}: choose another folder")
    check_folder(out, OUTPUTS, overwrite)
    select_backend(options.get("device", "auto"))
    prediction = predict(results, inputs, **options)
    paths = prediction.write(out, overwrite=overwrite)
    logging.getLogger("gpuid").info("Wrote %s", paths[0])
    return prediction.summary(), {**prediction.to_dict(), "files": list(OUTPUTS)}
