"""Sets of points that share no space: bring them to equal terms, and examine each by itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpuid._messages import note
from gpuid.backend import on_gpu_of_input, to_host
from gpuid.dimension.findings import Findings, curves_and_plateaus
from gpuid.dimension.pairs import (
    EQUAL_SIZE,
    FEWEST_POINTS,
    ShareEstimator,
    levina_bickel,
    ranks_at_one_share,
)
from gpuid.dimension.radii import (
    Estimates,
    QuerySample,
    has_only_lists,
    random_rows,
    sample_queries,
)
from gpuid.dimension.verdicts import judge_sets
from gpuid.io.features import listing
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.distinct import find_distinct
from gpuid.neighbors.options import Data, SearchOptions
from gpuid.neighbors.window import Window


def search_sets(sets: Mapping[str, Data], k: int, search: SearchOptions) -> list[DistinctNeighbors]:
    """Each set's own neighbours, as if there were no other set."""
    if search.checkpoint is not None:
        raise ValueError(
            "a checkpoint holds one search: pass each set's knn(X, 20, checkpoint=...)"
        )
    samples = []
    for name, X in sets.items():
        try:
            samples.append(sample := on_gpu_of_input(find_distinct)(X, k, 2, search))
            if has_only_lists(sample):
                raise ValueError("lists of neighbours cannot be cut to one size: pass the data")
            if len(sample.rows) < FEWEST_POINTS:
                raise ValueError(f"{FEWEST_POINTS} points are needed, got {len(sample.rows)}")
        except ValueError as error:
            raise ValueError(f"in {name!r}: {error}") from error
    return samples


def notes_by_set(samples: Sequence[DistinctNeighbors], names: Sequence[str]) -> Iterator[str]:
    for text in dict.fromkeys(text for sample in samples for text in sample.notes):
        own = [name for name, sample in zip(names, samples, strict=True) if text in sample.notes]
        yield text if len(own) == len(names) else f"{text} (In {listing(own, 4)})"


def on_equal_terms(samples: Sequence[DistinctNeighbors], k: int) -> list[DistinctNeighbors]:
    """Random points of each set, as many as the smallest has, with one window for all frames."""
    rows = [to_host(sample.rows) for sample in samples]
    size, widest = min(map(len, rows)), max(sample.exclude_window for sample in samples)
    lengths = [len(sample.representatives) for sample in samples]
    priority = np.random.default_rng(0).random(max(lengths))
    if len(set(lengths)) == 1:  # perhaps views of the same rows, so all prefer those that all keep
        priority += np.bincount(np.concatenate(rows), minlength=lengths[0])
    # A set may hide that it is frames. But one of another length has no time for a window.
    in_time = {n for n, sample in zip(lengths, samples, strict=True) if sample.are_frames}
    widths = [
        widest if n in in_time else s.exclude_window for n, s in zip(lengths, samples, strict=True)
    ]
    if widths != [sample.exclude_window for sample in samples]:
        note(
            f"All sets of frames are read with exclude_window={widest}, the widest that any needs."
        )

    def cut(sample: DistinctNeighbors, own: np.ndarray, width: int) -> DistinctNeighbors:
        if len(own) == size and sample.exclude_window == width:
            return sample
        wider = replace(sample, window=Window.among(sample.window.data, width))
        chosen = np.argpartition(-priority[own], size - 1)[:size]
        times = np.sort(sample.window.data[own[chosen], 0])
        in_window = times.searchsorted(times + width, "right") - times.searchsorted(times - width)
        return wider.subset(chosen, int(np.clip(size - in_window.max(), 2, k)))

    return list(map(on_gpu_of_input(cut), samples, rows, widths))


def examine_sets(
    samples: Sequence[DistinctNeighbors],
    d: np.ndarray,
    names: Sequence[str],
    min_effect: float,
    alpha: float,
) -> Findings:
    """The sets are of one size, so balls of k points hold one share of each. ``d`` is TWO-NN's."""
    depth = min(sample.distances.shape[1] for sample in samples)
    queries, *both = zip(*(_examine(sample, depth) for sample in samples), strict=True)
    near, wide = (
        Estimates(*np.repeat(np.transpose(estimates)[:, :, None], len(names), axis=2))
        for estimates in both
    )
    plateau, interval, curves = curves_and_plateaus(dict(enumerate(queries)), len(names))
    # TWO-NN and the plateau are too rough for tests of their own, but they may contradict one.
    above_noise = np.where(np.isnan(plateau), wide.d[:, 0], plateau)
    is_contradicted = (d[:, None] <= d) | (interval[:, :1] <= above_noise)
    titles = [f"set {name}" for name in names]
    pairs = judge_sets(near, wide, is_contradicted, titles, min_effect, alpha)
    return Findings(plateau, interval, curves, pairs)


@on_gpu_of_input
def _examine(sample: DistinctNeighbors, depth: int) -> tuple[QuerySample, np.ndarray, np.ndarray]:
    """A set's query sample, and its estimates among nearest neighbours and in wide balls."""
    size = len(sample.rows)
    members = random_rows(size, 0)
    [queries] = sample_queries(sample, [members], np.array([size]), 0)
    rank = min(ranks_at_one_share(size)[1], depth)
    near = np.array(levina_bickel(queries.near.distances[:, :rank], size))
    few = members[:EQUAL_SIZE]
    wide = ShareEstimator(sample, few, np.zeros(len(few), int)).whole()[0]
    return queries, near, wide
