"""`select_independent`: the one stage that decides which rows count."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuid._messages import AdjacentRowsWarning, note, warn
from gpuid._storage import Checkpoint
from gpuid._validation import row_pieces
from gpuid.backend import CPU, to_host
from gpuid.backend.reductions import true_places
from gpuid.neighbors.frames import Verdict, judge_order, split_at_jumps
from gpuid.neighbors.lists import MISSING, Lists
from gpuid.neighbors.near_copies import copies_are_common, copy_leaders
from gpuid.neighbors.sources import Found, Source, Watch, pick
from gpuid.neighbors.sources.precomputed import NeighborLists, renumbering
from gpuid.neighbors.time_spacing import choose_spacing
from gpuid.neighbors.window import TRAJECTORY_GAP, Dependence, Window


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that count, and a record of what became of the others. Arrays are on the host."""

    source: Source
    window: Window
    rows: np.ndarray | None  # (n,) in rising order, or None while all N rows count
    # (N,) the place in ``rows`` of each row's representative. A thinned frame has MISSING, since
    # its nearest kept frame takes a search to find.
    representatives: np.ndarray | range
    found: Found | None  # the neighbours among ``rows``, once they have been searched for
    n_near_copies: int = 0
    n_thinned: int = 0
    weights: np.ndarray | None = None  # (N,) after thinning, how many rows a kept one replaces
    stride: int = 1
    are_frames: bool = False

    def __len__(self) -> int:
        return len(self.representatives if self.rows is None else self.rows)


def select_independent(
    source: Source,
    window: Window,
    dependence: Dependence,
    found: Found | None,
    k: int,
    min_k: int,
    watch: Watch,
) -> Sample:
    """Reduce the input to independent points, and find the k nearest neighbours among those.

    Copies count once, and of smoothed voxels or closely spaced frames only some are kept.
    ``found`` is a search of all rows, if there has been one.
    """
    sample = Sample(source, window, None, range(source.n_rows), found)
    sample = _merge(replace(sample, are_frames=dependence.are_frames), source.first_copies())
    check_enough(len(sample), source.n_rows, min_k)
    if dependence.representatives is not None:
        sample = _thin_as_given(sample, dependence.representatives)

    # Frames are thinned before any search of them all, unless near-copies hide how close they are.
    verdict = _judge(sample, dependence)
    independent = verdict is Verdict.INDEPENDENT
    if independent or sample.found or copies_are_common(source, sample.rows, len(sample)):
        merged = _merge_near_copies(_search(sample, k, min_k, watch))
        afterwards = _judge(merged, dependence) if merged.n_near_copies else verdict
        if independent or afterwards is not Verdict.INDEPENDENT:
            sample, verdict = merged, afterwards
        else:  # short series, which partly passed for near-copies
            sample = replace(sample, found=None)
    if verdict is not Verdict.INDEPENDENT:
        sample = _thin_frames(sample, verdict, dependence.has_lengths)
    if sample.found is None:
        later = watch._replace(checkpoint=_LaterSearch(watch.checkpoint))
        sample = _merge_near_copies(_search(sample, k, min_k, later))

    check_enough(len(sample), source.n_rows, min_k)
    if sample.n_near_copies:
        note(f"{sample.n_near_copies:,} rows repeat others up to rounding, so each counts once.")
    return sample


def check_enough(n_distinct: int, n_rows: int, min_k: int) -> None:
    if n_distinct <= min_k:
        among = "" if n_distinct == n_rows else f" among {n_rows} rows, the rest being repeats"
        raise ValueError(
            f"{min_k} neighbours need at least {min_k + 1} distinct points, got {n_distinct}"
            f"{among or f' (n_samples={n_rows})'}"
        )


def _search(sample: Sample, k: int, min_k: int, watch: Watch) -> Sample:
    check_enough(len(sample), sample.source.n_rows, min_k)
    if sample.found:
        return sample
    k = min(k, len(sample) - 1)
    return replace(sample, found=sample.source.search_all(k, sample.window, sample.rows, watch))


def _merge_near_copies(sample: Sample) -> Sample:
    """Each round merges the copies of one precision."""
    n = len(sample)
    while sample.found:
        leaders = copy_leaders(sample.source, sample.found.lists, sample.window, sample.rows)
        if leaders is None:
            break
        sample = _merge(sample, leaders)
    return replace(sample, n_near_copies=sample.n_near_copies + n - len(sample))


def _thin_as_given(sample: Sample, representatives: np.ndarray) -> Sample:
    chosen = CPU.asarray(sample.representatives)[representatives]
    leaders = chosen[pick(sample.rows, slice(None))]
    leaders[chosen] = chosen  # a point stays if any of its copies is kept
    return _thin(sample, leaders, np.bincount(leaders, minlength=len(sample)))


def _judge(sample: Sample, dependence: Dependence) -> Verdict:
    """Whether to treat the rows as close frames. A window that the user has set is final."""
    if dependence.choose == "never":
        return Verdict.INDEPENDENT
    if dependence.are_frames:
        return Verdict.FRAMES
    return judge_order(sample.source, sample.window, sample.rows)


def _thin_frames(sample: Sample, verdict: Verdict, has_lengths: bool) -> Sample:
    """Choose a window and a stride, and keep every stride-th frame of each trajectory."""
    source, rows = sample.source, sample.rows
    times = sample.window.data if has_lengths else split_at_jumps(source, sample.window.data, rows)
    times = _stopped_on_repeats(times, rows)
    spacing = choose_spacing(source, times, rows, verdict is Verdict.FRAMES)
    if spacing is None and source.n_features == 1:  # where the path fills its space
        return sample
    if verdict is Verdict.LIKELY_FRAMES and (spacing is None or isinstance(source, NeighborLists)):
        warn(
            "adjacent rows are neighbours, and were taken for independent points that are sorted. "
            "If they are frames, this is the dimension of their path: pass their coordinates with "
            "exclude_window='auto'",
            AdjacentRowsWarning,
        )
        return sample
    if spacing is None:
        raise ValueError(
            "the rows are frames of a trajectory that is too short to have a dimension: it hardly "
            "ever returns, so at any stride the neighbours of a frame are those next to it in "
            "time. Use a longer one, or measure the path itself with exclude_window=0 "
            "(--exclude-window 0)"
        )
    width, stride, kept = spacing
    if width == sample.window.width == 0 and stride == 1:
        return sample

    runs = times[pick(rows, slice(None)), 0] // TRAJECTORY_GAP
    series = f" of {runs[-1] + 1:,} series" if runs[-1] and not has_lengths else ""
    steps = [f"only one frame in {stride} is fitted"] * (stride > 1)
    steps += [f"frames up to {width} apart do not count as neighbours"] * (width > 0)
    if steps:
        note(
            f"The rows are closely spaced frames{series}, so {' and '.join(steps)} "
            f"(exclude_window={width})."
        )
    leaders = np.full(len(sample), MISSING)
    leaders[kept] = kept
    # Merged frames count toward their own series. Isolated series merge most readily, so weights
    # that left those frames out would favour the points with a close neighbour, and lower d.
    own_runs = times[:, 0] // TRAJECTORY_GAP
    lengths = np.bincount(own_runs[own_runs == runs[CPU.asarray(sample.representatives)]])
    weights = lengths[runs] / np.bincount(runs[kept])[runs]
    sample = replace(sample, window=Window.among(times, width), stride=stride, are_frames=True)
    return _thin(sample, leaders, weights)


def _stopped_on_repeats(times: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """Times that stand still on a repeated row, as on a rejected Monte Carlo move."""
    if rows is None:
        return times
    is_new = np.zeros(times.shape, np.int64)
    is_new[rows] = 1
    return times // TRAJECTORY_GAP * TRAJECTORY_GAP + is_new.cumsum(axis=0) - 1


def _thin(sample: Sample, leaders: np.ndarray, weights: np.ndarray) -> Sample:
    """`_merge`, for points that are no repeats of those that replace them."""
    thinned = _merge(replace(sample, found=None), leaders)
    if len(thinned) == len(sample):
        return thinned
    weights = weights[CPU.asarray(sample.representatives)]
    return replace(thinned, n_thinned=len(sample) - len(thinned), weights=weights)


def _merge(sample: Sample, leaders: np.ndarray | None) -> Sample:
    """Keep the points that are their own ``leaders``, each of which represents those it leads."""
    if leaders is None:
        return sample
    kept = np.flatnonzero(leaders == np.arange(len(sample)))
    if len(kept) == len(sample):
        return sample
    places = renumbering(len(sample), kept)[np.r_[leaders, MISSING]]
    places = places[CPU.asarray(sample.representatives)]
    merged = replace(sample, rows=pick(sample.rows, kept), representatives=places)
    if sample.found is None or len(kept) < 2:  # too few, as the caller will say
        return replace(merged, found=None)
    return replace(merged, found=_lists_of_kept(sample.found, kept, merged))


def _lists_of_kept(found: Found, kept: np.ndarray, merged: Sample) -> Found:
    """Lists that named a merged row are searched again, and the others only renumbered."""
    lists, order, recall = found
    source, rows = merged.source, merged.rows
    home, k = source.home, min(lists.indices.shape[1], len(kept) - 1)
    names = renumbering(len(lists.indices), kept)
    own_places, own_names = home.asarray(kept), home.asarray(names)
    out = Lists.empty(len(kept), k, home)
    for piece in row_pieces(len(kept), k):
        part = lists.take(own_places[piece]).first(k)
        out.put(piece, Lists(own_names[part.indices], part.distances))
    stale = true_places(out.indices.min(axis=1) == MISSING)
    if len(stale):
        out.put(home.asarray(stale), source.search(k, merged.window, rows, pick(rows, stale)))
    order = None if order is None else names[to_host(order)]
    return Found(out, None if order is None else order[order != MISSING], recall)


class _LaterSearch(Checkpoint):
    """The same file, for a search of other rows or in another window, under a stage of its own."""

    def __init__(self, first: Checkpoint) -> None:
        self.path, self._first = first.path, first

    def load(self, stage: str) -> dict[str, Any] | None:
        return self._first.load(f"later_{stage}")

    def due(self) -> bool:
        return self._first.due()

    def save(self, stage: str, state: dict[str, Any]) -> None:
        self._first.save(f"later_{stage}", state)
