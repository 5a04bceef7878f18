"""Other implementations of Hidalgo and TWO-NN, each run where it is installed."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score as nmi

import gpuid
from benchmarks import data
from benchmarks.harness import Row, best_time, timed
from gpuid.backend import to_host
from gpuid.datasets import CASES

GOAL = 0.8  # NMI
_INTRINSIC = """
arguments <- commandArgs(TRUE)
X <- as.matrix(read.table(arguments[1]))
half <- as.integer(arguments[3]) %/% 2
invisible(loadNamespace("intRinsic"))
set.seed(1)
seconds <- system.time(fit <- intRinsic::Hidalgo(
  X, K = as.integer(arguments[2]), xi = 0.8, alpha_Dirichlet = 1,
  nsim = half, burn_in = half, verbose = FALSE))[["elapsed"]]
cat(seconds, apply(fit$membership_labels, 2, function(z) which.max(tabulate(z))))
"""

# Takes the data, K and a number of sweeps, half of them warm-up. Gives seconds and labels.
Segmenter = Callable[[np.ndarray, int, int], tuple[float, np.ndarray]]


def _gpuid(X: np.ndarray, K: int, n_sweeps: int, **options) -> tuple[float, np.ndarray]:
    half = n_sweeps // 2
    seconds, result = timed(partial(gpuid.hidalgo, X, K, n_warmup=half, n_draws=half, **options))
    return seconds, to_host(result.labels)


def _aeon(X: np.ndarray, K: int, n_sweeps: int) -> tuple[float, np.ndarray]:
    from aeon.segmentation import HidalgoSegmenter

    segmenter = HidalgoSegmenter(K=K, n_iter=n_sweeps, burn_in=0.5, sampling_rate=1)
    seconds, _ = timed(partial(segmenter.fit, X, axis=0))
    return seconds, segmenter._Pi.argmax(axis=0)  # its own labels leave unsure points out


def _intrinsic(X: np.ndarray, K: int, n_sweeps: int) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder, "X.txt"), Path(folder, "run.R")
        np.savetxt(table, X)
        script.write_text(_INTRINSIC)
        command = ["Rscript", script, table, str(K), str(n_sweeps)]
        numbers = np.array(subprocess.check_output(command, text=True).split(), float)
    return numbers[0], numbers[1:].astype(int)


def _has_intrinsic() -> bool:
    check = ["Rscript", "-e", "library(intRinsic)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode
    )


def hidalgo_peers(quick: bool, device: str) -> Iterator[Row]:
    """five_gaussians with 5,000 points and K = 5. Each program is run afresh with twice as many
    sweeps until its labels reach NMI 0.8 or a run outlasts the budget. A peer's time for an update
    is the slope between its first and last runs.
    """
    X, truth, dims = CASES["five_gaussians"]()
    budget = 5 if quick else 30
    programs: dict[str, Segmenter] = {
        f"gpuid, {model}": partial(_gpuid, model=model, device=device)
        for model in ("potts", "published")
    }
    programs |= {"aeon": _aeon} if find_spec("aeon") else {}
    programs |= {"intRinsic": _intrinsic} if _has_intrinsic() else {}
    for name, run in programs.items():
        run(X[:500], len(dims), 4)  # imports and compiles
        n_sweeps, first = 4, run(X, len(dims), 4)[0]
        while True:
            n_sweeps *= 2
            seconds, labels = run(X, len(dims), n_sweeps)
            if nmi(truth, labels) >= GOAL or seconds > budget:
                break
        slope = 1e9 * (seconds - first) / ((n_sweeps - 4) * len(X))
        yield {
            "program": name,
            "sweeps": n_sweeps,
            "seconds": seconds,
            "NMI": nmi(truth, labels),
            "ns an update": None if name.startswith("gpuid") else slope,
        }


def twonn_peers(quick: bool, device: str) -> Iterator[Row]:
    """TWO-NN's linear fit, search included, beside scikit-dimension's."""
    if not find_spec("skdim"):
        return
    from skdim.id import TwoNN

    for name in (
        "five_gaussians 5,000",
        *(() if quick else ("five_curved 100,000", *data.available())),
    ):
        X = data.load(name)[0]
        gpuid.twonn(X[:500], "fit", device=device)
        ours = best_time(partial(gpuid.twonn, X, "fit", device=device))
        theirs = best_time(partial(TwoNN().fit, X))
        yield {
            "data": name,
            "gpuid (s)": ours,
            "scikit-dimension (s)": theirs,
            "speed-up": theirs / ours,
        }
