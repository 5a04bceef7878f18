"""Draw the pictures of the README and the docs: ``python -m benchmarks.figures [NAME ...]``."""

import re
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np

import gpuid
from benchmarks.harness import best_time, hardware
from gpuid.datasets import CASES

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def models() -> plt.Figure:
    """Both models on two far-apart clouds of unequal size."""
    X = CASES["apart_90_10"]()[0]
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.1), sharey=True, layout="constrained")
    for ax, model, title in zip(
        axes, ("potts", "published"), ("Default model", "Published model"), strict=True
    ):
        result = gpuid.hidalgo(X, K=2, model=model)
        for k in range(result.K):
            label = f"d = {result.d[k]:.1f}, {result.p[k]:.0%} of points"
            ax.scatter(*X[result.labels == k, :2].T, s=4, alpha=0.6, linewidths=0, label=label)
        ax.set(title=title, xticks=[], yticks=[], aspect="equal")
        ax.legend(markerscale=3, loc="upper right", frameon=False)
    figure.supxlabel(
        "Truth: 90% of points at d = 4 (left cloud), 10% at d = 9 (right cloud)", size=10
    )
    return figure


def scaling() -> plt.Figure:
    """The time of the default call against the number of points."""
    sizes = np.array([1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000])
    clouds = [CASES["five_gaussians"](n / 5000)[0] for n in sizes]
    gpuid.hidalgo(clouds[0], 5)
    figure, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
    for label, call in {
        "hidalgo(X, K=5)": partial(gpuid.hidalgo, K=5),
        "knn(X, 20)": partial(gpuid.knn, k=20),
    }.items():
        ax.loglog(sizes, [best_time(partial(call, X), budget=2) for X in clouds], "o-", label=label)
    ax.loglog(sizes, sizes * 1e-5, ":", color="grey", label="10 µs a point")
    ax.set(xlabel="points (five_gaussians)", ylabel="seconds", title=hardware())
    ax.legend(frameon=False)
    return figure


def tutorial(page: Path) -> None:
    """Run a tutorial's Python blocks, and save its figures under its name and their numbers."""
    plt.close("all")
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    with TemporaryDirectory() as scratch, chdir(scratch):
        exec("".join(blocks), {})
    for number in plt.get_fignums():
        plt.figure(number).savefig(FOLDER / f"{page.stem}-{number}.png", dpi=110)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for draw in (models, scaling):
        if draw.__name__ in (sys.argv[1:] or [draw.__name__]):
            draw().savefig(FOLDER / f"{draw.__name__}.png", dpi=110)
    for page in sorted(FOLDER.parent.glob("tutorials/*.md")):
        if page.stem in (sys.argv[1:] or [page.stem]):
            tutorial(page)
