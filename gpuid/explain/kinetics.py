"""How trajectories move between regions: populations, dwell times and transition counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuid.explain.comparison import Regions, labels_of

_CHANCE = 0.01  # that a process without memory gives so many short visits
_MOST_DOUBLINGS = 12
_LEAST_EXCESS = 0.05  # of a region's visits; long data shows smaller ones that do not matter


@dataclass(frozen=True, eq=False, repr=False)
class Kinetics:
    """How T trajectories move between K regions. Times are frames times ``timestep``.

    Attributes
    ----------
    labels : list of arrays
        The labels of each trajectory without flicker, as deeptime and PyEMMA take them.
    min_dwell : (K,)
        The frames that a stay in each region must last to count as a visit.
    metastable : (K,) bool
        Whether the runs stay in a region long enough to time its visits. Most of its frames must
        outlast flicker, and being in it must have an autocorrelation of 0.5 or more from one frame
        to the next. Others have no ``mean_dwell``. With a given ``min_dwell``, all count.
    n_changes : int
        How often the labels changed, flicker included.
    populations : (T, K)
        Each region's share of each trajectory, by the labels as they were given.
    counts : (K, K)
        The pairs of frames, ``lag`` apart, that go from a row's region to a column's.
    visits : dict of columns
        One row for each visit: its trajectory, region, first row in that trajectory, frames,
        duration, and whether it is complete, which the first and last of a run are not.
    n_exits, mean_dwell, dwell_interval : (K,), (K,) and (K, 2)
        The mean is all the time in a region over the exits from it, so visits that the end of a run
        cuts short do not bias it. The 95% interval takes exits to be a Poisson process.
    lag, timestep, time_unit
        As they were given.

    Examples
    --------
    >>> kinetics = gpuid.region_kinetics(([0] * 30 + [1] * 10) * 5 + [0], min_dwell=1)
    >>> kinetics.n_exits.tolist(), kinetics.mean_dwell.round().tolist()
    ([5, 5], [30.0, 10.0])
    """

    labels: list[np.ndarray]
    min_dwell: np.ndarray
    n_changes: int
    populations: np.ndarray
    lag: int
    counts: np.ndarray
    visits: dict[str, np.ndarray]
    n_exits: np.ndarray
    mean_dwell: np.ndarray
    dwell_interval: np.ndarray
    timestep: float
    time_unit: str
    metastable: np.ndarray

    @property
    def transition_matrix(self) -> np.ndarray:
        """``counts``, with each row scaled to a sum of 1."""
        with np.errstate(invalid="ignore"):
            return self.counts / self.counts.sum(axis=1, keepdims=True)

    def summary(self) -> str:
        fleeting = np.flatnonzero(~self.metastable & self.populations.any(axis=0))
        if not len(fleeting):
            return self._transitions()
        verdict = (
            f"No kinetics are given for region{'s' * (len(fleeting) > 1)} "
            f"{', '.join(map(str, fleeting))}: the labels change too often to be metastable states."
        )
        return f"{self._transitions()}\n{verdict}" if self.metastable.sum() > 1 else verdict

    def _transitions(self) -> str:
        n_transitions = int(self.n_exits.sum())
        text = f"There are {n_transitions:,} transitions between regions"
        if n_transitions < self.n_changes:
            text += f", or {self.n_changes:,} if brief excursions count"
        times = [
            f"{_rounded(self.mean_dwell[k])} ({_rounded(low)} to {_rounded(high)}) in region {k}"
            for k, (low, high) in enumerate(self.dwell_interval)
            if self.n_exits[k] and self.metastable[k]
        ]
        if times:
            text += f". The mean dwell time, in {self.time_unit}, is {', '.join(times)}"
        return f"{text}."

    def __repr__(self) -> str:
        return self.summary()

    def to_dict(self) -> dict[str, object]:
        """The small results, ready for JSON."""
        return {
            "time_unit": self.time_unit,
            "timestep": self.timestep,
            "lag": self.lag,
            "min_dwell": self.min_dwell.tolist(),
            "metastable": self.metastable.tolist(),
            "n_changes": self.n_changes,
            "n_exits": self.n_exits.tolist(),
            "mean_dwell": [None if np.isnan(t) else t for t in self.mean_dwell.tolist()],
            "counts": self.counts.tolist(),
        }


def _rounded(time: float) -> str:
    return f"{float(f'{time:.3g}'):,.12g}"


class _Stays(NamedTuple):
    """Runs of equal labels, within trajectories."""

    trajectory: np.ndarray
    region: np.ndarray
    frames: np.ndarray

    def joined(self) -> "_Stays":
        is_new = (np.diff(self.trajectory) != 0) | (np.diff(self.region) != 0)
        starts = np.flatnonzero(np.r_[True, is_new])
        frames = np.add.reduceat(self.frames, starts)
        return _Stays(self.trajectory[starts], self.region[starts], frames)

    def without_flicker(self, min_dwell: np.ndarray) -> "_Stays":
        """A short stay joins the visit before it, or at a run's start the first that follows."""
        is_long, places = self.frames >= min_dwell[self.region], np.arange(len(self.frames))
        before = np.maximum.accumulate(np.where(is_long, places, 0))
        after = np.minimum.accumulate(np.where(is_long, places, places[-1])[::-1])[::-1]
        # A run without any visit gets its commonest label.
        totals = np.zeros((self.trajectory[-1] + 1, len(min_dwell)))
        np.add.at(totals, (self.trajectory, self.region), self.frames)
        region = totals.argmax(axis=1)[self.trajectory]
        for source in (after, before):
            is_usable = is_long[source] & (self.trajectory[source] == self.trajectory)
            region = np.where(is_usable, self.region[source], region)
        return self._replace(region=region).joined()

    @property
    def has_exit(self) -> np.ndarray:
        return np.r_[np.diff(self.trajectory) == 0, False]


def _shortest_visits(stays: _Stays, K: int) -> np.ndarray:
    """For each region, the first of 1, 2, 4, ... frames from which its visits show no flicker."""
    shortest = np.ones(K, np.int64)
    while True:
        visits = stays.without_flicker(shortest)
        groups = (visits.region == k for k in range(K))
        is_in_excess = [
            _has_flicker(visits.frames[own], visits.has_exit[own], least)
            for own, least in zip(groups, shortest.tolist(), strict=True)
        ]
        if not any(is_in_excess):
            return shortest
        shortest[is_in_excess] *= 2


def _has_flicker(frames: np.ndarray, has_exit: np.ndarray, shortest: int) -> bool:
    """Whether more visits are short than their mean allows.

    Leaving a state is a matter of chance, so its visits have geometric lengths. Flicker comes
    singly or in bursts, so every meaning of "short" up to a quarter of the mean is tried.
    """
    from scipy.special import bdtrc

    extra, n_exits = np.maximum(frames - shortest, 0), int(has_exit.sum())
    if not n_exits:
        return False
    leaving = n_exits / (n_exits + extra.sum())
    limits = shortest * (2 ** np.arange(1, 1 + _MOST_DOUBLINGS) - 1)
    limits = limits[: max(1, (limits * leaving <= 1 / 4).sum())]
    n_short = np.searchsorted(np.sort(extra[has_exit]), limits)
    expected = 1 - (1 - leaving) ** limits
    is_unlikely = (
        bdtrc(n_short - 1, n_exits, expected) < _CHANCE / np.arange(1, len(limits) + 1) ** 2
    )
    return bool((is_unlikely & (n_short > (expected + _LEAST_EXCESS) * n_exits)).any())


def _are_metastable(labels: np.ndarray, steady: np.ndarray, stays: _Stays, K: int) -> np.ndarray:
    """``steady`` is the labels without flicker. Independent ones would have none to take out."""
    frames = np.bincount(labels, minlength=K)
    exits = np.bincount(stays.region[stays.has_exit], minlength=K)
    exits_by_chance = frames * (1 - frames / len(labels))
    lasting = np.bincount(labels[labels == steady], minlength=K)
    return (2 * lasting > frames) & (2 * exits <= exits_by_chance)


def check_frame_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise ValueError(f"{name} must be a whole number of frames, at least 1, got {count!r}")


def check_lag(lag: int, lengths: Sequence[int] | np.ndarray) -> None:
    if lag >= max(2, longest := max(lengths)):
        raise ValueError(f"a lag of {lag:,} frames does not fit in the {longest:,} of a trajectory")


def region_kinetics(
    regions: Regions,
    trajectory_lengths: ArrayLike | None = None,
    *,
    lag: int = 1,
    min_dwell: int | None = None,
    timestep: float = 1.0,
    time_unit: str = "frames",
) -> Kinetics:
    """Populations, dwell times and transition counts, from the labels of frames in time.

    Parameters
    ----------
    regions : HidalgoResult or (N,) array of int
        A result of `hidalgo`, or one label for each frame.
    trajectory_lengths : sequence of int, optional
        The frames in each trajectory. No transition is counted from one to the next.
    lag : int
        The frames between the two ends of a counted transition.
    min_dwell : int, optional
        A stay of fewer frames is flicker, and counts as part of the visit before it. By default it
        is chosen for each region from the lengths of its stays; 1 keeps them all.
    timestep, time_unit : float and str
        The time between frames, and what it is measured in.

    Returns
    -------
    Kinetics
        The ``populations``, the ``mean_dwell`` times and the transition ``counts``.

    Examples
    --------
    >>> labels = [0] * 50 + [1] + [0] * 49 + [1] * 100
    >>> gpuid.region_kinetics(labels, min_dwell=2).counts.tolist()
    [[99, 1], [0, 99]]
    """
    from scipy.special import gammaincinv

    labels, K = labels_of(regions)
    lengths = np.atleast_1d(len(labels) if trajectory_lengths is None else trajectory_lengths)
    if lengths.dtype.kind not in "iu" or lengths.min() < 1 or lengths.sum() != len(labels):
        raise ValueError(f"trajectory_lengths must be positive, and add up to {len(labels):,}")
    if labels.min() < 0:
        raise ValueError("every frame needs a region: give the result, or its labels")
    if not 0 < timestep < np.inf:
        raise ValueError(f"timestep must be positive, got {timestep}")
    check_frame_counts(lag=lag, min_dwell=min_dwell)
    check_lag(lag, lengths)
    trajectory = np.repeat(np.arange(len(lengths)), lengths)
    stays = _Stays(trajectory, labels, np.ones_like(labels)).joined()
    shortest = _shortest_visits(stays, K) if min_dwell is None else np.full(K, min_dwell)
    visits = stays.without_flicker(shortest)
    steady = np.repeat(visits.region, visits.frames)
    pairs = (steady[:-lag] * K + steady[lag:])[trajectory[:-lag] == trajectory[lag:]]

    has_exit, ends = visits.has_exit, np.cumsum(lengths)
    n_exits = np.bincount(visits.region[has_exit], minlength=K)
    # Nothing is known of the step after a run's last frame.
    time = np.bincount(visits.region, visits.frames - ~has_exit, K) * timestep
    metastable = _are_metastable(labels, steady, stays, K) | (min_dwell is not None)
    time[~metastable] = np.nan
    exits = np.where(n_exits > 0, n_exits, np.nan)
    limits = np.c_[gammaincinv(n_exits + 1, 0.975), gammaincinv(exits, 0.025)]
    return Kinetics(
        labels=np.split(steady.astype(np.int32), ends[:-1]),
        min_dwell=shortest,
        n_changes=int(stays.has_exit.sum()),
        populations=np.bincount(trajectory * K + labels, minlength=len(lengths) * K).reshape(-1, K)
        / lengths[:, None],
        lag=int(lag),
        counts=np.bincount(pairs, minlength=K * K).reshape(K, K),
        visits={
            "trajectory": visits.trajectory,
            "region": visits.region,
            "first_row": visits.frames.cumsum()
            - visits.frames
            - (ends - lengths)[visits.trajectory],
            "frames": visits.frames,
            "duration": visits.frames * timestep,
            "complete": has_exit & np.roll(has_exit, 1),
        },
        n_exits=n_exits,
        mean_dwell=time / exits,
        dwell_interval=time[:, None] / limits,
        timestep=float(timestep),
        time_unit=time_unit,
        metastable=metastable,
    )
