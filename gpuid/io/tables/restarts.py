"""The frames that a restart of a simulation has written again."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_MOST_RESTARTS = 0.005  # for each frame


def latest_copies(
    time: np.ndarray, columns: Sequence[np.ndarray], file_starts: Sequence[int] = ()
) -> np.ndarray:
    """Which frames count, where a restart has written some times again: the later copy of each.

    Time also starts again for another run, which repeats nothing. The values tell the two apart.
    """
    kept = np.r_[time[:-1] != time[1:], True]
    if kept.mean() < 0.9:  # the clock is coarser than the frames
        return np.ones(len(time), bool)
    kept[np.array(file_starts, int) - 1] = True
    again = np.flatnonzero(~kept)
    if len(again) > _MOST_RESTARTS * len(time) + 1:  # the clock may be a little too coarse
        kept[again] = not _are_copies(columns, again, again + 1, np.arange(min(len(time), 1000)))
    starts = sorted({*(np.flatnonzero(np.diff(time) < 0) + 1), *file_starts})
    # Walkers that take turns in one file repeat most of its times.
    few_repeat = bool(starts) and len(np.unique(time)) > 2 / 3 * len(time)
    run, *blocks = (np.arange(*ends) for ends in pairwise([0, *starts, len(time)]))
    for block in blocks:
        _, earlier, later = np.intersect1d(time[run], time[block], return_indices=True)
        resumes = time[block[0]] > time[run[0]]
        shown = slice(3 if resumes else None)  # chaos soon parts a restart from the first try
        steps_back = resumes and len(earlier) and block[0] not in file_starts
        if (steps_back and few_repeat) or _are_copies(
            columns, run[earlier[shown]], block[later[shown]], run[:1000]
        ):
            kept[run[(time[run] >= time[block[0]]) & (time[run] <= time[block[-1]])]] = False
            run = np.r_[run[kept[run]], block]
        else:
            run = block
    return kept


def _are_copies(
    columns: Sequence[np.ndarray], earlier: np.ndarray, later: np.ndarray, run: np.ndarray
) -> bool:
    """Whether frames of the same times are much closer than those that follow each other."""
    if not len(earlier) or len(run) < 2:
        return False
    steps = [np.median(np.abs(np.diff(values[run]))) for values in columns]
    gaps = [
        np.median(np.abs(values[earlier] - values[later])) / step
        for values, step in zip(columns, steps, strict=True)
        if step > 0
    ]
    return bool(gaps and np.median(gaps) < 0.1)
