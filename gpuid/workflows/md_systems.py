"""How the regions are shared out in each system, such as a wild type and a mutant."""

import numpy as np

from gpuid.workflows.sections import Section, Sheet


def section(systems: np.ndarray, labels: np.ndarray, trajectory: np.ndarray) -> Section:
    """Each argument has a value for each frame."""
    regions, rows, lines = np.unique(labels), [], []
    for system in dict.fromkeys(systems.tolist()):
        own = systems == system
        runs = np.unique(trajectory[own], return_inverse=True)[1]
        counts = np.array([np.bincount(runs, labels[own] == k) for k in regions])
        shares, by_run = counts.sum(axis=1) / len(runs), counts / np.bincount(runs)
        for region, count, share, each in zip(regions, counts, shares, by_run, strict=True):
            spread = np.round([share, each.min(), each.max()], 6)
            rows.append((system, len(each), region, int(count.sum()), *spread))
        told = (f"{share:.0%} in region {k}" for k, share in zip(regions, shares, strict=True))
        lines.append(f"The frames of {system} are {', '.join(told)}.")
    names = "system", "trajectories", "region", "frames", "share", "lowest", "highest"
    table = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    meaning = (
        "A system is the trajectories of one sequence. Its share is that of its own frames, with "
        "the lowest and the highest in any of its trajectories."
    )
    sheet = Sheet("systems", "Shares, by system", table, meaning, len(rows))
    return Section("The systems", "\n".join(lines), {"systems": table}, [sheet])
