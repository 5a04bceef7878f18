"""How often a result claims too much: ``python -m benchmarks.claims [--quick] [section ...]``."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import combinations, product
from typing import Any

import numpy as np

import gpuid
from benchmarks import confounded, data, hostile
from benchmarks.harness import Row, main
from benchmarks.scoreboard import agreement, n_regions
from benchmarks.shapes import SHAPES
from gpuid.datasets import CASES
from gpuid.neighbors import distinct_neighbors

Family = Callable[[int, int], Any]
_SEEDS = {1000: 3, 4000: 3, 16_000: 1, 50_000: 1}  # at each N
_FIRST_SEED = 300  # none from here on were used in development
_HIGHEST_PLATEAU = 12  # the true dimension up to which plateaus are scored


def _at_size(case: Callable[..., Any], n: int, seed: int) -> Any:
    return case(n / len(case(1, seed)[0]), seed)


_STANDARD = {name: partial(_at_size, case) for name, case in (CASES | SHAPES).items()}
FAMILIES: dict[str, dict[str, Family]] = {
    "hostile, one dimension": hostile.ONE_DIMENSION,
    "confounded, one dimension": confounded.ONE_REGION | confounded.FURTHER_ONE | confounded.SKEWED,
    "unseen, one dimension": hostile.UNSEEN_ONE,
    "hostile, several": hostile.SEVERAL_DIMENSIONS,
    "confounded, several": confounded.TWO_REGIONS | confounded.FURTHER_TWO,
    "unseen, several": hostile.UNSEEN_SEVERAL,
    "standard cases and shapes": _STANDARD,
}


def found_regions(result: Any, truth: np.ndarray, dims: tuple[int, ...]) -> dict[int, int]:
    """The true dimension of each region that holds most of one, and mostly that."""
    labels, found = np.asarray(result.labels), {}
    for k in np.unique(labels).tolist():
        counts = np.bincount(truth[labels == k], minlength=len(dims))
        if 2 * counts.max() > max(counts.sum(), (truth == counts.argmax()).sum()):
            found[k] = dims[counts.argmax()]
    return found


def tally(result: Any, truth: np.ndarray, dims: tuple[int, ...]) -> Counter[str]:
    """What one run got right and wrong."""
    found, different = found_regions(result, truth, dims), result.pairs["verdict"] == "different"
    counts = Counter({"runs": 1, "K right": n_regions(result) == len(dims)})
    counts["one dimension"] = len(dims) == 1
    counts["false"] = len(dims) == 1 and different.any()
    for low, high, claimed in zip(
        result.pairs["low"], result.pairs["high"], different, strict=True
    ):
        if low in found and high in found:
            counts.update({"true pairs": 1, "claimed": claimed})
    for k, d in found.items():
        if d <= _HIGHEST_PLATEAU:
            plateau, (low, high) = result.d_plateau[k], result.d_plateau_interval[k]
            near = abs(plateau / d - 1) <= 0.15
            counts.update(
                {"regions": 1, "near" if near else "none" if np.isnan(plateau) else "off": 1}
            )
            counts.update({"covered": low <= d <= high, "d near": abs(result.d[k] / d - 1) <= 0.15})
    return Counter({name: int(count) for name, count in counts.items()})


def tally_runs(families: Iterable[Family], n: int, seeds: range, **options: Any) -> Counter[str]:
    total: Counter[str] = Counter()
    for family, seed in product(families, seeds):
        X, truth, dims = family(n, seed)
        total.update(tally(_quietly(X, seed=seed, **options), truth, dims))
    return total


def _quietly(X: Any, *K: Any, **options: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpuid.GpuidWarning)
        return gpuid.hidalgo(X, *K, **options)


def _at(n: int) -> str:
    return f"all at N = {n:,}"


@cache
def _tallies(quick: bool, device: str) -> dict[str, Counter[str]]:
    tallies = {name: Counter[str]() for name in [*FAMILIES, *map(_at, _SEEDS), "all"]}
    for (name, families), (n, count) in product(FAMILIES.items(), _SEEDS.items()):
        seeds = range(_FIRST_SEED, _FIRST_SEED + (n == 1000 if quick else count))
        own = tally_runs(families.values(), n, seeds, device=device)
        for row in (name, _at(n), "all"):
            tallies[row].update(own)
    return tallies


def verdicts(quick: bool, device: str) -> Iterator[Row]:
    """With K chosen: runs of one dimension that claim a difference, and true pairs that get it."""
    for name, counts in _tallies(quick, device).items():
        yield {
            "families": name,
            "runs": counts["runs"],
            "K right": counts["K right"],
            "runs of one dimension": counts["one dimension"] or None,
            'false "different"': counts["false"] if counts["one dimension"] else None,
            "true pairs found": counts["true pairs"] or None,
            '"different"': counts["claimed"] or None,
        }


def plateaus(quick: bool, device: str) -> Iterator[Row]:
    """The regions that those runs found, of true dimension up to 12."""
    for name, counts in _tallies(quick, device).items():
        yield {
            "families": name,
            "regions": counts["regions"],
            "d within 15%": counts["d near"],
            "plateau within 15%": counts["near"],
            "no plateau": counts["none"],
            "further off": counts["off"],
            "interval covers": counts["covered"],
        }


def repeated_runs(X: Any, K: Any, seeds: range, **options: Any) -> list[tuple[Any, np.ndarray]]:
    """Results and labels. Each run has its own seed, and every other one shuffles the rows."""
    runs, neighbors = [], distinct_neighbors(X, 20, **options)
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(X)) if seed % 2 else np.arange(len(X))
        result = _quietly(X[order] if seed % 2 else neighbors, K, seed=seed, **options)
        runs.append((result, np.asarray(result.labels)[np.argsort(order)]))
    return runs


def same_pairs(runs: list[tuple[Any, np.ndarray]]) -> list[bool]:
    """For each two runs, whether they have one K and 90% of the labels in common."""
    return [
        n_regions(one) == n_regions(other) and agreement(labels, their_labels) >= 0.9
        for (one, labels), (other, their_labels) in combinations(runs, 2)
    ]


def convergence(quick: bool, device: str) -> Iterator[Row]:
    """Runs on real data with K chosen, and how many pairs of them are the same."""
    for name in ("digits", *data.available(), *(["opes"] if data.available() else [])):
        X, options = data.load(name)
        seeds = range(4 if quick else 12 if len(X) > 20_000 else 32)
        runs = repeated_runs(X, "auto", seeds, device=device, **options)
        converged = [run for run in runs if run[0].converged]
        counts = Counter(n_regions(result) for result, _ in runs).most_common()
        yield {
            "data": name,
            "regions": ", ".join(f"{K} in {times}" for K, times in counts),
            "converged": f"{len(converged)}/{len(runs)}",
            "same, of converged": f"{sum(same := same_pairs(converged))}/{len(same)}",
            "same, of all": f"{sum(same := same_pairs(runs))}/{len(same)}",
        }
    for K in ("chosen", "given"):
        draws = (
            case(1, seed) for case in CASES.values() for seed in range(300, 302 if quick else 310)
        )
        results = [_quietly(X, len(dims) if K == "given" else "auto") for X, _, dims in draws]
        converged = sum(result.converged for result in results)
        yield {"data": f"standard cases, K {K}", "converged": f"{converged}/{len(results)}"}


SECTIONS = {section.__name__: section for section in (verdicts, plateaus, convergence)}

if __name__ == "__main__":
    main(SECTIONS, __doc__)
