"""Whole Gibbs sweeps on CPU threads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuid.backend import Array
from gpuid.backend import sampler_arrays as at
from gpuid.backend.cpu import atomics, simd
from gpuid.backend.cpu.jit import inner, loop
from gpuid.backend.cpu.labels import BATCH, WIDTH, Scratch, update_labels
from gpuid.backend.cpu.parameters import begin_sweep, settle
from gpuid.backend.sampler_arrays import LANES, Edges, Field, Group, Points
from gpuid.backend.threads import run_ranges, run_tasks, thread_count

_POINTS_PER_THREAD = 2000
_PIECE = 32 * BATCH  # points claimed at a time
_CELLS = LANES * at.N_TALLIES
_CACHE_LINE = 16  # counters


class _Team(NamedTuple):
    """What threads share during one call. A phase is one colour of one sweep."""

    colours: Array  # bounds
    words: Array  # the labels, as one uint32 a point
    previous: Array  # the words before the present phase
    changes: Array  # (thread, K + 1, LANES, N_TALLIES); the spare row parts the cache lines
    claimed: Array  # (thread, phase + _CACHE_LINE): pieces claimed of each thread's share
    finished: Array  # (phase,) points done
    opened: Array  # [0]: phases that may begin; [1]: threads that have arrived


def overlaps(totals: Array, visits: Array, points: Array) -> np.ndarray:
    """(LANES, K, K) on the host: over some int32 ``points``, the sums of the products of a
    (K, n, LANES) uint32 table of visits with a group's own.
    """
    left, right = (
        np.ascontiguousarray(table.take(points, axis=1).transpose(2, 0, 1), np.float64)
        for table in (totals, visits)
    )
    # Not a matrix product, which would wake the BLAS threads to compete with the sampler's.
    return np.einsum("cap,cbp->cab", left, right)


def tally(edges: Edges, points: Points, labels: Array, K: int) -> Array:
    """The (K, LANES, N_TALLIES) tallies of some labels, with each edge counted from both ends."""

    def part(start: int, stop: int) -> Array:
        tallies = np.zeros((K, LANES, at.N_TALLIES), np.int64)
        _tally(edges, points, labels, start, stop, tallies)
        return tallies

    return np.sum(run_ranges(part, len(edges.offsets) - 1, 2**14), axis=0)


@loop
def _tally(
    edges: Edges, points: Points, labels: Array, start: int, stop: int, tallies: Array
) -> None:
    for point in range(np.uint64(start), np.uint64(stop)):
        own = simd.load(labels, np.int64(point) * LANES, LANES)
        agreeing = simd.splat(np.int64(0), LANES)
        for edge in range(
            np.uint64(edges.offsets[point]), np.uint64(edges.offsets[np.int64(point) + 1])
        ):
            theirs = simd.load(labels, np.int64(edges.neighbors[edge]) * LANES, LANES)
            weight = simd.splat(np.int64(edges.weights[edge]), LANES)
            agreeing += simd.where(own == theirs, weight, 0)
        for lane in range(LANES):
            row = tallies[labels[point, lane], lane]
            row[at.SIZE] += 1
            row[at.STATISTIC] += points.statistic[point]
            row[at.RATIOS] += points.ratios[point]
            row[at.AGREEMENT] += simd.lane(agreeing, lane)


def sweeper(
    edges: Edges, points: Points, colours: tuple[int, ...], group: Group, field: Field
) -> Callable[[int], None]:
    """A function that runs so many sweeps of a group. Colour c is ``colours[c]:colours[c + 1]``."""
    K, n_threads = (
        len(group.tallies),
        max(1, min(thread_count(), colours[-1] // _POINTS_PER_THREAD)),
    )
    words = group.labels.view(np.uint32).ravel()
    changes = np.zeros((n_threads, K + 1, LANES, at.N_TALLIES), np.int64)
    lasting = np.array(colours), words, np.empty_like(words), changes

    def work(team: _Team, thread: int) -> None:
        scratch = Scratch(
            np.zeros(BATCH * WIDTH, np.uint8),
            np.zeros((K, WIDTH), np.int32),
            np.zeros((K, WIDTH), np.float32),
            np.zeros(WIDTH, np.int32),
        )
        _sweep(edges, points, group, field, team, thread, scratch, np.zeros(1, np.uint64))

    def run(n_sweeps: int) -> None:
        n_phases = n_sweeps * (len(colours) - 1)
        shapes = (n_threads, n_phases + _CACHE_LINE), n_phases, _CACHE_LINE
        team = _Team(*lasting, *(np.zeros(shape, np.int64) for shape in shapes))
        run_tasks(lambda thread: work(team, thread), range(n_threads))

    return run


@loop
def _sweep(
    edges: Edges,
    points: Points,
    group: Group,
    field: Field,
    team: _Team,
    thread: int,
    scratch: Scratch,
    rng: Array,
) -> None:
    """One thread's part in some sweeps.

    A thread takes its own share of each colour, which stays in its cache, and then helps with the
    others'. It waits only for work already begun, so any number of threads finishes the job.
    Whoever ends a phase does the serial steps and opens the next.
    """
    n_colours, n_threads, n_phases = len(team.colours) - 1, len(team.changes), len(team.finished)
    phase, opens_next = np.int64(-1), atomics.add(team.opened, 1, 1) == 0
    while True:
        if opens_next:
            if (phase + 1) % n_colours == 0 and phase + 1 < n_phases:
                begin_sweep(group, field, rng)
            atomics.add(team.opened, 0, 1)
        phase = _next_open_phase(team.opened, phase)
        if phase == n_phases:
            return

        colour, done = phase % n_colours, 0
        first, last = team.colours[colour], team.colours[colour + 1]
        share = -((first - last) // (n_threads * BATCH)) * BATCH
        for turn in range(n_threads):
            owner = (thread + turn) % n_threads
            end = min(first + (owner + 1) * share, last)
            while True:
                start = first + owner * share + atomics.add(team.claimed[owner], phase, 1) * _PIECE
                if start >= end:
                    break
                stop = min(start + _PIECE, end)
                if group.settings[at.CORRECTED]:
                    for point in range(np.uint64(start), np.uint64(stop)):
                        team.previous[point] = team.words[point]
                changes = team.changes[thread]
                update_labels(
                    edges, points, group, field, team.words, start, stop, changes, scratch
                )
                done += stop - start

        opens_next = done > 0 and atomics.add(team.finished, phase, done) + done == last - first
        if opens_next:
            _close_colour(group, team, colour, rng)


@inner
def _next_open_phase(opened: Array, after: int) -> int:
    spins = 0
    while atomics.read(opened, 0) - 1 == after:
        spins += 1
        if spins > 4000:
            atomics.give_way()
    return atomics.read(opened, 0) - 1


@inner
def _close_colour(group: Group, team: _Team, colour: int, rng: Array) -> None:
    changes = team.changes
    for thread in range(1, len(changes)):
        for cell in range(0, changes[0].size, _CELLS):
            total = simd.load(changes[0], cell, _CELLS) + simd.load(changes[thread], cell, _CELLS)
            simd.store(changes[0], cell, total)
    refused = np.uint32(settle(group, changes[0], colour, rng))
    for cell in range(0, changes.size, _CELLS):
        simd.store(changes, cell, simd.splat(np.int64(0), _CELLS))
    if refused:
        for point in range(np.uint64(team.colours[colour]), np.uint64(team.colours[colour + 1])):
            team.words[point] ^= (team.words[point] ^ team.previous[point]) & refused
