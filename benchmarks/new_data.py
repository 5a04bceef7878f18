"""Biased runs and new data: ``python -m benchmarks.new_data``."""

import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import gpuid
from benchmarks import data
from benchmarks.harness import Row, main
from gpuid.explain.reweighting import Reweighting


def biased_series(n: int, stay: int, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Labels that are 0 and 1 alike, with weights under which 1 is rare, and its true share."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(n) < 1 / stay).cumsum() % 2 ^ rng.integers(2)
    return labels, rng.lognormal(0, 1, n) * np.where(labels, 0.03, 0.97), 0.03


def coverage(quick: bool, device: str) -> Iterator[Row]:
    """How often the 95% interval holds a reweighted share of 3%, in runs of 5,000 frames."""
    for stay in (2, 50, 250, 500):
        covered = []
        for seed in range(100 if quick else 1000):
            labels, weights, truth = biased_series(5000, stay, seed)
            if np.ptp(labels):
                table = Reweighting(weights, are_frames=True).populations(labels)
                covered.append(table["share_low"][1] <= truth <= table["share_high"][1])
        yield {"transitions": 5000 // stay, "covered (%)": 100 * float(np.mean(covered))}


def outside(quick: bool, device: str) -> Iterator[Row]:
    """The percentage of rows marked as outside. Half are fitted, and the other half is new."""
    for name in (name for name in data.available() if name != "fmri"):
        files, top = data.simulation(name)
        X = gpuid.io.read_trajectories(files, top=top).X
        yield _marked(name, X, device, exclude_window="auto")
    for name in ("five_gaussians", "apart_90_10"):
        yield _marked(name, gpuid.datasets.CASES[name]()[0], device)


def _marked(name: str, X: np.ndarray, device: str, **search: Any) -> Row:
    old, new = np.array_split(X, 2)
    analysis = gpuid.analyze(old, device=device, **search)
    fresh, scaled = (gpuid.predict(analysis, Z, device=device).outside for Z in (new, 3 * new))
    shares = {"fresh": fresh, "scaled threefold": scaled}
    return {"data": name, "fitted": len(old)} | {
        k: 100 * float(v.mean()) for k, v in shares.items()
    }


def cost(quick: bool, device: str) -> Iterator[Row]:
    """CPU seconds for two clouds of dimension 3 and 8, with as many new rows as fitted ones."""
    n = 20_000 if quick else 1_000_000
    X, new = np.split(gpuid.datasets.gaussians((3, 8), (n, n), 8)[0].astype(np.float32), 2)
    row: Row = {"rows": n}

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start, outcome = time.process_time(), work()
        row[name] = time.process_time() - start
        return outcome

    gpuid.predict(gpuid.analyze(X[:5000], 2, device=device), new[:5000])  # compiles
    timed("knn, k=20", lambda: gpuid.knn(X, 20, device=device))
    analysis = timed("analyze", lambda: gpuid.analyze(X, 2, device=device))
    weights = np.random.default_rng(0).lognormal(0, 1, n)
    timed("reweighted shares", lambda: Reweighting(weights).applied_to(analysis.result))
    for name, own in (("histogram", None), ("reweighted histogram", weights)):
        timed(name, lambda w=own: gpuid.compare_regions(analysis.result, X[:, 0], weights=w))
    with tempfile.TemporaryDirectory() as folder:
        timed("write", lambda: analysis.write(folder))
        found = timed("predict", lambda: gpuid.predict(folder, new, device=device))
        timed("write predictions", lambda: found.write(folder))
    yield row | {"outside (%)": 100 * float(found.outside.mean())}


if __name__ == "__main__":
    main({"coverage": coverage, "outside": outside, "cost": cost}, __doc__)
