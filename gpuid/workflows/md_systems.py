"""How the regions are shared out in each system, such as a wild type and a mutant."""

import numpy as np

from gpuid.workflows.sections import Section, Sheet


@np.errstate(invalid="ignore")  # a trajectory may have no weight
def section(
    systems: np.ndarray, labels: np.ndarray, trajectory: np.ndarray, weights: np.ndarray | None
) -> Section:
    """Each argument has a value for each frame."""
    regions, rows, lines = np.unique(labels), [], []
    for system in dict.fromkeys(systems.tolist()):
        own = systems == system
        runs = np.unique(trajectory[own], return_inverse=True)[1]
        inside = labels[own] == regions[:, None]
        weighted = inside if weights is None else inside * weights[own]
        counts, totals = inside.sum(axis=1), np.array([np.bincount(runs, w) for w in weighted])
        shares, by_run = totals.sum(axis=1) / totals.sum(), totals / totals.sum(axis=0)
        for region, count, share, each in zip(regions, counts, shares, by_run, strict=True):
            spread = np.round([share, each.min(), each.max()], 6)
            rows.append((system, len(each), region, int(count), *spread))
        told = (f"{share:.0%} in region {k}" for k, share in zip(regions, shares, strict=True))
        lines.append(
            f"The {'reweighted ' * (weights is not None)}frames of {system} are {', '.join(told)}."
        )
    names = "system", "trajectories", "region", "frames", "share", "lowest", "highest"
    table = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    meaning = (
        "A system is the trajectories of one sequence. Its share is that of its own frames, with "
        "the lowest and the highest in any of its trajectories."
    )
    sheet = Sheet("systems", "Shares, by system", table, meaning, len(rows))
    return Section("The systems", "\n".join(lines), {"systems": table}, [sheet])
