"""The accuracy scoreboard: ``python -m benchmarks.scoreboard [--quick] [section ...]``."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture

import gpuid
from benchmarks import confounded, data
from benchmarks.harness import Row, main
from benchmarks.shapes import SHAPES
from gpuid.datasets import CASES

# case, scale: the mean NMI of five seeds that the default model must reach
TARGETS = {
    ("five_gaussians", 1): 0.88,
    ("five_gaussians", 10): 0.92,
    ("five_curved", 1): 0.90,
    ("overlap_4_5", 1): 0.15,
    ("overlap_4_6", 1): 0.48,
    ("overlap_4_7", 1): 0.65,
    ("overlap_4_8", 1): 0.77,
    ("overlap_4_9", 1): 0.85,
    ("apart_4_5", 1): 0.98,
    ("apart_90_10", 1): 0.97,
    ("overlap_90_10", 1): 0.90,
    ("apart_80_15_5", 1): 0.97,
    ("apart_2_98", 1): 0.97,
}


def fits(case: Callable[..., Any], scale: float, seeds: range, **options: Any) -> Iterator[Any]:
    """For each seed: the result, the true labels and the true dimensions."""
    for seed in seeds:
        X, truth, dims = case(scale, seed)
        yield gpuid.hidalgo(X, **{"K": len(dims), "seed": seed, **options}), truth, dims


def mean_nmi(runs: Any) -> float:
    return float(np.mean([nmi(truth, result.labels) for result, truth, _ in runs]))


def baseline_labels(X: np.ndarray, counts: Iterable[int]) -> np.ndarray:
    """The simple way: a Gaussian mixture on the smoothed local dimension, sized by BIC."""
    log_d = np.log(gpuid.local_dimension(X).d)[:, None]
    sample = log_d[:20_000]  # the rows are shuffled
    mixtures = [GaussianMixture(K, n_init=3, random_state=0).fit(sample) for K in counts]
    return min(mixtures, key=lambda mixture: mixture.bic(sample)).predict(log_d)


def baseline_nmi(case: Callable[..., Any], size: float, seeds: range) -> float:
    """With K given."""
    draws = (case(size, seed) for seed in seeds)
    return float(np.mean([nmi(truth, baseline_labels(X, [len(dims)])) for X, truth, dims in draws]))


def dimension_is_right(result: Any, dims: tuple[int, ...]) -> np.ndarray:
    """Whether each dimension is within 15% of the truth, or its interval holds the truth."""
    low, high = result.d_interval.T
    return (np.abs(result.d / dims - 1) <= 0.15) | ((low <= dims) & (dims <= high))


def _listed(values: Any) -> str:
    return ", ".join(f"{value:.3g}" for value in values)


def _name(name: str, scale: float) -> str:
    return name if scale == 1 else f"{name} × {scale:g}"


def targets(quick: bool, device: str) -> Iterator[Row]:
    """NMI with the true labels, mean of five seeds, and the default model's dimensions."""
    seeds = range(2 if quick else 5)
    for (name, scale), target in TARGETS.items():
        runs = list(fits(CASES[name], scale, seeds, device=device))
        right = np.concatenate([dimension_is_right(result, dims) for result, _, dims in runs])
        later = range(100, 100 if quick or scale > 1 else 120)
        yield {
            "case": _name(name, scale),
            "target": target,
            "default": mean_nmi(runs),
            "20 fresh seeds": mean_nmi(fits(CASES[name], scale, later, device=device))
            if later
            else None,
            "published": mean_nmi(
                fits(CASES[name], scale, seeds, model="published", device=device)
            ),
            "baseline": baseline_nmi(CASES[name], scale, seeds),
            "true d": _listed(runs[0][2]),
            "mean d": _listed(np.mean([result.d for result, *_ in runs], axis=0)),
            "d right": f"{right.sum()}/{len(right)}",
        }


def shapes(quick: bool, device: str) -> Iterator[Row]:
    """Other mixtures and sizes, with K given and with K="auto"."""
    cases = [(name, case, 1) for name, case in SHAPES.items()]
    if not quick:
        cases += [("circle", SHAPES["circle"], 20), ("square", SHAPES["square"], 20)]
        large = {"overlap_4_9": 50, "apart_2_98": 40, "five_curved": 200}
        cases += [(name, CASES[name], scale) for name, scale in large.items()]
    for name, case, scale in cases:
        seeds = range(1 if quick or scale > 1 else 5)
        runs = list(fits(case, scale, seeds, device=device))
        chosen = [result.K for result, *_ in fits(case, scale, seeds, K="auto", device=device)]
        yield {
            "case": _name(name, scale),
            "N": len(runs[0][1]),
            "NMI": mean_nmi(runs) if len(runs[0][2]) > 1 else None,
            "baseline": baseline_nmi(case, scale, seeds) if len(runs[0][2]) > 1 else None,
            "true d": _listed(runs[0][2]),
            "mean d": _listed(np.mean([result.d for result, *_ in runs], axis=0)),
            "K chosen": _listed(chosen),
        }


def choice_of_K(quick: bool, device: str) -> Iterator[Row]:
    """How often K="auto" finds the true number of dimensions."""
    names = ("uniform_5", "apart_90_10", "overlap_4_9", "apart_80_15_5")
    cases = [(name, CASES[name], 1) for name in names] + [("5 twice", SHAPES["5 twice"], 1)]
    for name, case, scale in [*cases, ("five_gaussians", CASES["five_gaussians"], 10)]:
        runs = list(fits(case, scale, range(2 if quick else 10), K="auto", device=device))
        found = sum(len(dims) == result.K for result, _, dims in runs)
        yield {"case": _name(name, scale), "K": len(runs[0][2]), "found": f"{found}/{len(runs)}"}


def _sizes(quick: bool) -> dict[int, range]:
    """Seeds for each N, none of which were used in development."""
    counts = {2000: 2} if quick else {2000: 20, 10_000: 10, 50_000: 5}
    return {n: range(200, 200 + count) for n, count in counts.items()}


def n_regions(result: Any) -> int:
    return int((~result.empty).sum())


def false_regions(quick: bool, device: str) -> Iterator[Row]:
    """Data of one dimension: the runs that give more than one region, with K chosen at each N."""
    sets = {"": confounded.ONE_REGION, " †": confounded.FURTHER_ONE, " ‡": confounded.SKEWED}
    for mark, cases in sets.items():
        for name, case in cases.items():
            row = {"case": name + mark}
            for n, seeds in _sizes(quick).items():
                runs = fits(case, n, seeds, K="auto", device=device)
                row[f"N = {n:,}"] = f"{sum(n_regions(r) > 1 for r, *_ in runs)}/{len(seeds)}"
            n, seeds = next(iter(_sizes(quick).items()))
            given = fits(case, n, seeds, K=3, device=device)
            row["K = 3"] = f"{sum(n_regions(r) > 1 for r, *_ in given)}/{len(seeds)}"
            split = [baseline_labels(case(n, seed)[0], (1, 2)).any() for seed in seeds[:5]]
            yield row | {"baseline": f"{sum(split)}/{len(split)}"}


def true_regions(quick: bool, device: str) -> Iterator[Row]:
    """Two dimensions under noise or unequal density: mean NMI, with K chosen at each N."""
    for mark, cases in {"": confounded.TWO_REGIONS, " †": confounded.FURTHER_TWO}.items():
        for name, case in cases.items():
            row: Row = {"case": name + mark}
            for n, seeds in _sizes(quick).items():
                row[f"N = {n:,}"] = mean_nmi(fits(case, n, seeds, K="auto", device=device))
            n, seeds = list(_sizes(quick).items())[not quick]
            yield row | {"baseline": baseline_nmi(case, n, seeds[:5])}


def two_states(n: int, stay: int, share: float, seed: int) -> np.ndarray:
    """Frames that hop between a 2-D and a 6-D cloud. A visit to each takes ``stay`` in all."""
    rng = np.random.default_rng(seed)
    first = int(rng.random() > share)
    states = (np.arange(4 * n // stay + 20) + first) % 2
    high = np.repeat(states, rng.geometric(1 / (stay * np.where(states, 1 - share, share))))[:n]
    X = rng.normal(size=(n, 6))
    X[high == 0, 2:] = 10
    return X


def share_coverage(n: int, stay: int, share: float, seeds: range, **options: Any) -> float:
    """How often the low region's interval holds its true share."""
    results = (gpuid.hidalgo(two_states(n, stay, share, seed), 2, **options) for seed in seeds)
    return float(np.mean([r.p_interval[0, 0] <= share <= r.p_interval[0, 1] for r in results]))


def agreement(one: np.ndarray, other: np.ndarray) -> float:
    """The share of equal labels under the best renaming."""
    table = contingency_matrix(one, other)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(one))


def stability(quick: bool, device: str) -> Iterator[Row]:
    """K = 3 on real data, with other seeds and shuffled rows: the worst pair of runs."""
    for name in data.available():
        X, options = data.load(name)
        results, labels = [], []
        for seed in range(2 if quick else 6):
            order = np.random.default_rng(seed).permutation(len(X))
            results.append(gpuid.hidalgo(X[order], 3, seed=seed, device=device, **options))
            labels.append(results[-1].labels[np.argsort(order)])
        gaps = [
            np.abs(other.d[~other.empty] / d - 1).min()
            for one in results
            for other in results
            for d in one.d[one.p >= 0.05]
        ]
        first = results[0]
        yield {
            "data": name,
            "d": _listed(first.d[~first.empty]),
            "shares": _listed(first.p[~first.empty].round(3)),
            "labels agree": min(agreement(*pair) for pair in combinations(labels, 2)),
            "d differs by": f"{max(gaps):.1%}",
            "converged": f"{sum(result.converged for result in results)}/{len(results)}",
        }


def coverage(results: list[Any]) -> np.ndarray:
    """For each component, how often its interval holds the mean estimate over all runs."""
    centre = np.mean([result.d for result in results], axis=0)
    intervals = np.array([result.d_interval for result in results])
    return ((intervals[..., 0] <= centre) & (centre <= intervals[..., 1])).mean(axis=0)


def right_when_sure(runs: Any) -> float:
    """The accuracy of the labels whose probability is above 0.9."""
    sure = [(r.labels == truth)[r.probabilities.max(axis=1) > 0.9] for r, truth, _ in runs]
    return float(np.concatenate(sure).mean())


def uncertainty(quick: bool, device: str) -> Iterator[Row]:
    """Whether intervals and probabilities mean what they say."""
    replicates = 20 if quick else 200
    covered = coverage(
        [r for r, *_ in fits(CASES["apart_90_10"], 1, range(replicates), device=device)]
    )
    for d, share in zip((4, 9), covered, strict=True):
        yield {
            "check": f"apart_90_10, {replicates} seeds: the 95% interval at d = {d} covers",
            "share": share,
        }
    for stay, low in ((100, 0.3), (400, 0.5), (400, 0.15)):
        options = {"exclude_window": "auto", "device": device}
        yield {
            "check": f"{4000 // stay} visits to a state with the share {low}: its interval covers",
            "share": share_coverage(4000, stay, low, range(replicates), **options),
        }
    share = right_when_sure(fits(CASES["overlap_4_7"], 1, range(10), device=device))
    yield {
        "check": "overlap_4_7, 10 seeds: labels with probability above 0.9 are right",
        "share": share,
    }


_SECTIONS = targets, false_regions, true_regions, shapes, choice_of_K, stability, uncertainty
SECTIONS = {section.__name__: section for section in _SECTIONS}

if __name__ == "__main__":
    main(SECTIONS, __doc__)
