"""Whether the answer holds up: the same job on parts of the data, and with other windows."""

import logging
import warnings
from collections.abc import Iterator
from contextvars import Context
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuid._extras import require
from gpuid._messages import progress_bar, warn
from gpuid.backend import Array, backend_of, to_host
from gpuid.explain.reweighting import Reweighting
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.options import SearchOptions
from gpuid.neighbors.window import TRAJECTORY_GAP
from gpuid.segmentation.hidalgo import segment
from gpuid.segmentation.options import Options
from gpuid.segmentation.result import HidalgoResult

if TYPE_CHECKING:
    import pandas as pd

_STRIDES = (2, 4)
_FIRM_AGREEMENT, _FIRM_D = 0.9, 0.1


class Rerun(NamedTuple):
    """One rerun. Its arrays follow the main run's regions, with NaN for one that it lacks."""

    name: str
    n_rows: int
    window: int
    n_regions: int
    converged: bool
    agreement: float  # the share of its rows that keep their region
    d: np.ndarray
    d_error: np.ndarray  # the posterior's standard deviation
    share: np.ndarray
    other_d: tuple[float, ...]  # of its regions that match none
    same_features: bool = True  # if not, d has every reason to differ


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How far the regions move when the job is run again on parts of the data.

    Attributes
    ----------
    main, reruns
        Each has a ``name``, ``n_rows``, its ``window``, ``n_regions``, ``converged``, the
        ``agreement`` of its labels with the main run's, and each region's ``d``, ``d_error``
        and ``share``. Regions match if they share half of their rows, and
        ``other_d`` holds the d of those that match none.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> checked = gpuid.analyze(X, stability=True).stability
    >>> bool(checked.agreement > 0.9)
    True
    """

    main: Rerun
    reruns: tuple[Rerun, ...]

    @property
    def agreement(self) -> float:
        """The least share of rows that keep their region."""
        return min(run.agreement for run in self.reruns)

    @property
    def d_change(self) -> float:
        """The largest change in a region's d, as a share of it."""
        return max(map(self._d_change, self.reruns))

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reruns that find other regions, or move over 10% of the labels or of a d.

        A change of d within three of the rerun's standard errors does not count.
        """
        return tuple(
            run.name
            for run in self.reruns
            if run.n_regions != self.main.n_regions
            or run.agreement < _FIRM_AGREEMENT
            or (np.isnan(run.d) != np.isnan(self.main.d)).any()
            or self._d_change(run, n_errors=3) > _FIRM_D
        )

    @property
    def table(self) -> dict[str, np.ndarray]:
        """Columns with a row for the main run, and one for each rerun."""
        runs = (self.main, *self.reruns)
        names = ("n_rows", "window", "n_regions", "converged", "agreement")
        columns = {
            name: np.array([getattr(run, name) for run in runs])
            for name in ("name", *names, "d", "share")
        }
        table = {"run": columns["name"], **{name: columns[name] for name in names}}
        held = np.flatnonzero(np.isfinite(self.main.d))
        return table | {f"{name}_{k}": columns[name][:, k] for name in ("d", "share") for k in held}

    def to_dict(self) -> dict[str, object]:
        runs = {name: values.tolist() for name, values in self.table.items()}
        facts = {"agreement": self.agreement, "d_change": self.d_change}
        return {**facts, "doubts": list(self.doubts), "runs": runs}

    def to_pandas(self) -> "pd.DataFrame":
        return require("pandas", "tables").DataFrame(self.table)

    def summary(self) -> str:
        counts = sorted({run.n_regions for run in self.reruns})
        found = "one region" if counts == [1] else f"{' or '.join(map(str, counts))} regions"
        text = f"Reruns on parts of the data, or with other settings, find {found}. "
        if self.main.n_regions > 1 or counts != [1]:
            text += f"In each, at least {self.agreement:.0%} of the rows keep their region. "
        text += f"A dimension moves by up to {self.d_change:.0%}."
        if not all(run.same_features for run in self.reruns):
            text += " That leaves out d from half the volumes, since d grows with their number."
        if self.doubts:
            text += f" The answer changes with: {'; '.join(self.doubts)}."
            main = self.main
            if any(r.n_regions < main.n_regions and r.n_rows < main.n_rows for r in self.reruns):
                text += " A part of the data can hold too little of a region to show it."
            return text
        if self.d_change > _FIRM_D:
            return f"{text} Sampling error can explain that, and the regions hold."
        return f"{text} The answer holds."

    def __repr__(self) -> str:
        return self.summary()

    def _d_change(self, run: Rerun, n_errors: int = 0) -> float:
        gaps = np.abs(run.d - self.main.d)
        changes = np.where(gaps > n_errors * run.d_error, gaps / self.main.d, 0)
        return float(changes.max()) if run.same_features else 0.0


class _Variant(NamedTuple):
    name: str
    rows: np.ndarray
    search: SearchOptions
    columns: slice = slice(None)


def check_stability(
    X: Array,
    options: Options,
    result: HidalgoResult,
    neighbors: DistinctNeighbors,
    columns_are_volumes: bool = False,
    reweighting: Reweighting | None = None,
) -> Stability | None:
    """Rerun the job that gave ``result``. No fault and no Ctrl-C here may lose that result."""
    search = replace(options.search, checkpoint=None, progress=False)
    variants = [*_parts(X.shape[0], search, neighbors, result.settings["seed"])]
    variants += _windows(search, neighbors)
    if columns_are_volumes:
        middle, fitted = X.shape[1] // 2, to_host(neighbors.rows)
        for name, columns in (("first", slice(middle)), ("second", slice(middle, None))):
            name = f"the {name} half of the volumes"
            whole = _in_place(name, fitted, search, neighbors, neighbors.exclude_window)
            variants.append(whole._replace(columns=columns))

    labels, reruns = to_host(result.labels), []
    with progress_bar("reruns", len(variants), " runs", options.search.progress) as count:
        for name, rows, own, columns in variants:
            try:
                part = _part(X, rows, are_distances=neighbors.n_features is None)
                part = part if columns == slice(None) else part[:, columns]
                again = _quietly(part, replace(options, search=own))
                if again.settings["interrupted"]:
                    raise KeyboardInterrupt
                again = reweighting.applied_to(again, rows) if reweighting else again
                rerun = _matched(name, result, labels[rows], again)
                reruns.append(rerun._replace(same_features=columns == slice(None)))
            except (ValueError, MemoryError) as error:
                warn(f"the rerun with {name} could not be made: {error}")
            except KeyboardInterrupt:
                warn(f"the reruns were interrupted after {len(reruns)} of {len(variants)}")
                break
            count(1)
    main = _matched("the main run", result, labels, result)
    return Stability(main, tuple(reruns)) if reruns else None


def _part(X: Array, rows: np.ndarray, are_distances: bool) -> Array:
    if len(rows) == X.shape[0]:
        return X
    chosen = backend_of(X).asarray(rows)
    part = X[chosen]
    return part[:, chosen] if are_distances else part


def _quietly(X: Array, options: Options) -> HidalgoResult:
    """A rerun's warnings and notes would pass for the main run's, so none is shown or stored."""
    log = logging.getLogger("gpuid")
    was_disabled, log.disabled = log.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            return Context().run(segment, X, options)[0]
    finally:
        log.disabled = was_disabled


def _parts(
    n: int, search: SearchOptions, neighbors: DistinctNeighbors, seed: int
) -> Iterator[_Variant]:
    """Frames are split in time. Other rows are split at random, as a table may be sorted."""
    if not neighbors.are_frames:
        rows = np.random.default_rng(seed).permutation(to_host(neighbors.rows))
        parts = {"a random half": rows[::2], "the other half": rows[1::2]}
        for name, part in (parts | {"a random quarter": rows[: len(rows) // 4]}).items():
            yield _in_place(name, np.sort(part), search, neighbors, neighbors.exclude_window)
        return
    run = to_host(neighbors.window.data)[:, 0] // TRAJECTORY_GAP
    lengths = np.bincount(run)
    frame = np.arange(n) - (lengths.cumsum() - lengths)[run]
    early = frame < lengths[run] // 2
    chosen = [("the first half", early, 1), ("the second half", ~early, 1)]
    chosen += [(f"stride {step}", frame % step == 0, step) for step in _STRIDES]
    for name, is_chosen, step in chosen:
        width = search.exclude_window
        own = replace(
            search,
            trajectory_lengths=np.bincount(run[is_chosen]),
            exclude_window=width if isinstance(width, str | None) else -(-width // step),
        )
        yield _Variant(name, np.flatnonzero(is_chosen), own)


def _windows(search: SearchOptions, neighbors: DistinctNeighbors) -> Iterator[_Variant]:
    width, rows = neighbors.exclude_window, to_host(neighbors.rows)
    if neighbors.are_frames:
        for other in sorted({width // 2, max(2 * width, 4 * neighbors.stride)} - {width}):
            yield _in_place(f"window {other}", rows, search, neighbors, other)
    elif search.positions is not None:  # a narrower one would pair voxels that touch
        yield _in_place("a wider window", rows, search, neighbors, max(1, 2 * width))


def _in_place(
    name: str, rows: np.ndarray, search: SearchOptions, neighbors: DistinctNeighbors, width: int
) -> _Variant:
    """Some of the fitted rows, which keep their times or places."""
    places = to_host(neighbors.window.data) if search.positions is None else search.positions
    positions = np.asarray(places)[rows] if width or search.positions is not None else None
    own = replace(search, exclude_window=width, positions=positions)
    own = replace(own, trajectory_lengths=None, representatives=None)
    return _Variant(name, rows, own)


def _matched(name: str, result: HidalgoResult, labels: np.ndarray, again: HidalgoResult) -> Rerun:
    """Pair the regions of two runs, so that as many rows as possible keep theirs."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    cells = labels.astype(np.int64) * again.K + to_host(again.labels)
    overlap = np.bincount(cells, minlength=result.K * again.K).reshape(result.K, again.K)
    ours, theirs = linear_sum_assignment(overlap, maximize=True)
    shared = overlap[ours, theirs]
    either = overlap.sum(axis=1)[ours] + overlap.sum(axis=0)[theirs] - shared
    same = (2 * shared > either) & ~result.empty[ours] & ~again.empty[theirs]
    found = np.array([again.d, again.trace["d"].std(axis=(0, 1)), again.p])
    d, d_error, share = matched = np.full((3, result.K), np.nan)
    matched[:, ours[same]] = found[:, theirs[same]]
    return Rerun(
        name,
        len(labels),
        again.settings["exclude_window"],
        int((~again.empty).sum()),
        again.converged,
        float(shared.sum() / len(labels)),
        d,
        d_error,
        share,
        tuple(np.delete(again.d, [*theirs[same], *np.flatnonzero(again.empty)]).tolist()),
    )
