"""How often the intervals of TWO-NN and Gride cover: ``python -m benchmarks.dimension``.

The points are uniform on a flat torus, which has no edges, so the true dimension is the target.
"""

import numpy as np
from scipy.stats import gamma

import gpuid
from benchmarks.harness import Row, table
from gpuid.dimension.two_nn import METHODS
from gpuid.neighbors import distinct_neighbors


def coverage(d: int, n: int, replicates: int, level: float = 0.95, depth: int = 16) -> Row:
    """The share of intervals that hold d. "independent" ignores that ratios are correlated."""
    hits: dict[str, list[bool]] = {}
    for seed in range(replicates):
        X = np.random.default_rng(seed).random((n, d))
        neighbors = distinct_neighbors(X, depth, period=1, device="cpu")
        results = {method: gpuid.twonn(neighbors, method, level=level) for method in METHODS}
        intervals = {method: result.interval for method, result in results.items()}
        scales = gpuid.gride(neighbors, max_neighbors=depth, level=level).interval
        intervals |= {"Gride, k = 2": scales[1], f"Gride, k = {depth // 2}": scales[-1]}
        tails = [(1 - level) / 2, (1 + level) / 2]
        intervals["independent"] = gamma.ppf(tails, n) / results["mle"].log_mu.sum()
        for name, (low, high) in intervals.items():
            hits.setdefault(name, []).append(low < d < high)
    return {name: float(np.mean(covered)) for name, covered in hits.items()}


if __name__ == "__main__":
    print(table({"d": d, **coverage(d, 1000, 1000)} for d in (1, 2, 4, 8)))
