"""What rows that follow each other in time add to an analysis: a timeline and kinetics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from gpuid import plots
from gpuid._messages import note, warn
from gpuid.backend import to_host
from gpuid.explain.kinetics import Kinetics, check_frame_counts, check_lag, region_kinetics
from gpuid.io import Features
from gpuid.io.clock import Clock
from gpuid.workflows.analysis import Analysis
from gpuid.workflows.sections import Picture, Section, Sheet, Study
from gpuid.workflows.variables import stems

_MOST_SERIES = 4


@dataclass(frozen=True)
class FrameStudy(Study):
    """The options of an analysis of frames, for ``study=`` of `analyze`.

    Both count frames as they were read, after any stride.

    Attributes
    ----------
    lag : int
        The frames between the two ends of a counted transition.
    min_dwell : int, optional
        The shortest stay that counts as a visit. By default it is chosen for each region.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> gpuid.analyze(frames, study=gpuid.FrameStudy(lag=5)).kinetics.lag
    5
    """

    lag: int = 1
    min_dwell: int | None = None

    def checked(self, features: Features) -> Self:
        check_frame_counts(lag=self.lag, min_dwell=self.min_dwell)
        check_lag(self.lag, features.search["trajectory_lengths"])
        return self


class SeriesAnalysis(Analysis):
    """An `Analysis` of frames in time: trajectories, PLUMED's COLVAR, or a table with a time.

    Attributes
    ----------
    study : FrameStudy
        The options of the kinetics.

    Examples
    --------
    >>> analysis = gpuid.analyze(gpuid.io.read_table("COLVAR"))
    >>> [len(labels) for labels in analysis.labels_by_trajectory()]
    [600]
    """

    study: FrameStudy
    study_type = FrameStudy
    outputs: ClassVar[tuple[str, ...]] = (
        *("timeline.png", "time_*.png", "dwell_times.png"),
        *("populations.csv", "dwell_times.csv", "transitions.csv", "visits.csv"),
    )

    @classmethod
    def applies_to(cls, features: Features) -> bool:
        search = features.search
        return "trajectory_lengths" in search and search.get("exclude_window") == "auto"

    @cached_property
    def _clock(self) -> Clock:
        return Clock.of(self.features)

    def labels_by_trajectory(self) -> list[np.ndarray]:
        """The region of each frame, as one array for each trajectory."""
        labels = to_host(self.result.labels).astype(np.int32)
        return np.split(labels, np.cumsum(self._clock.lengths)[:-1])

    @cached_property
    def kinetics(self) -> Kinetics:
        """Populations, dwell times and transition counts, with the options of ``study``."""
        clock = self._clock
        if self.reweighting:
            warn("these kinetics are those of the biased run, and not the molecule's")
        if clock.step is None:
            note("The rows are not evenly spaced in time, so dwell times count rows.")
        return region_kinetics(
            self.result,
            clock.lengths,
            lag=self.study.lag,
            min_dwell=self.study.min_dwell,
            timestep=clock.step or 1.0,
            time_unit=clock.unit if clock.step else "rows",
        )

    def _sections(self) -> Iterator[Section]:
        if (~self.result.empty).sum() > 1:
            yield Section("The regions in time", pictures=self._pictures_in_time())
            yield self._biased_section() if self.reweighting else self._kinetics_section()
        yield from super()._sections()

    def _pictures_in_time(self) -> list[Picture]:
        result, features = self.result, self.features
        caption = (
            "The regions that each trajectory visits. Where one bar covers frames of several "
            "regions, its height is divided by their shares."
        )
        height = float(np.clip(1.3 + 0.4 * len(self._clock.lengths), 1.7, 4))
        draw = partial(plots.timeline, result, features)
        pictures = [Picture("timeline", caption, draw, wide=True, height=height)]
        numbers = {name: c for name, c in self.comparisons.items() if not c.categorical}
        others = sorted(numbers, key=lambda name: -np.nan_to_num(numbers[name].effect))
        names = list(dict.fromkeys([*(n for n in self.always_compared if n in numbers), *others]))
        for stem, name in zip(stems("time", names), names[:_MOST_SERIES], strict=False):
            draw = partial(plots.time_series, result, features, self.variable(name), name)
            pictures.append(Picture(stem, f"{name} against time.", draw, wide=True, height=2.4))
        return pictures

    def _populations(self) -> Sheet:
        clock, K = self._clock, self.result.K
        cells = clock.trajectory * K + to_host(self.result.labels)
        totals = np.bincount(cells, self.weights, len(clock.lengths) * K).reshape(-1, K)
        with np.errstate(invalid="ignore"):  # a trajectory may have no weight
            shares = (totals / totals.sum(axis=1, keepdims=True)).round(6)
        columns = {"trajectory": np.array(clock.names, dtype=object), "frames": clock.lengths}
        columns |= {f"share_{k}": shares[:, k] for k in np.flatnonzero(self.result.sizes)}
        return Sheet("populations", "Populations, by trajectory", columns)

    def _biased_section(self) -> Section:
        if self.weights is None:
            return Section("Kinetics")
        text = (
            "No dwell times or transitions are given: weights do not restore a biased run's time."
        )
        return Section("Kinetics", text, sheets=[self._populations()])

    def _kinetics_section(self) -> Section:
        kinetics, shares = self.kinetics, self._populations()
        names = shares.columns["trajectory"]
        regions = np.flatnonzero(kinetics.populations.any(axis=0) & kinetics.metastable)
        if len(regions) < 2:
            facts = {"kinetics": {"metastable": kinetics.metastable.tolist()}}
            return Section("Kinetics", kinetics.summary(), facts, [shares])
        dwell = {
            "region": regions,
            "exits": kinetics.n_exits[regions],
            "mean_dwell": kinetics.mean_dwell[regions],
            "dwell_low": kinetics.dwell_interval[regions, 0],
            "dwell_high": kinetics.dwell_interval[regions, 1],
            "min_dwell_frames": kinetics.min_dwell[regions],
        }
        counts = {"from": regions} | {f"to_{k}": kinetics.counts[regions, k] for k in regions}
        visits = {**kinetics.visits, "trajectory": names[kinetics.visits["trajectory"]]}
        meaning = (
            f"Times are in {kinetics.time_unit}, with 95% intervals. A stay with fewer frames "
            "than the last column gives is a brief excursion, and counts as part of the visit "
            "before it."
        )
        caption = "How long visits last. A region that is left at one rate gives a straight line."
        picture = Picture("dwell_times", caption, partial(plots.dwell_times, kinetics))
        return Section(
            "Kinetics",
            kinetics.summary(),
            {"kinetics": kinetics.to_dict()},
            [
                shares,
                Sheet("dwell_times", "Dwell times", dwell, meaning),
                Sheet("transitions", f"Transition counts, at a lag of {kinetics.lag:,}", counts),
                Sheet("visits", None, visits),
            ],
            [picture] if kinetics.n_exits.any() else [],
        )
