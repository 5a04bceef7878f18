"""Whole Gibbs sweeps on CPU threads."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpuid.backend import Array
from gpuid.backend.threads import run_tasks, thread_count
from gpuid.loops import layout as at
from gpuid.loops.cpu import atomics, simd
from gpuid.loops.cpu.jit import inner, loop
from gpuid.loops.cpu.labels import BATCH, WIDTH, Scratch, update_labels
from gpuid.loops.cpu.parameters import begin_sweep, settle
from gpuid.loops.layout import Edges, Field, Group, Points

_POINTS_PER_THREAD = 1500
_CELLS = at.LANES * at.N_TALLIES
_CLAIMED, _FINISHED, _OPEN = 0, 16, 32  # counters, on cache lines of their own


def sweeper(
    edges: Edges, points: Points, colours: tuple[int, ...], group: Group, field: Field
) -> Callable[[int], None]:
    """A function that runs so many sweeps of a group. Colour c is ``colours[c]:colours[c + 1]``."""
    n, K = colours[-1], len(group.tallies)
    n_threads = max(1, min(thread_count(), n // _POINTS_PER_THREAD))
    length = BATCH * min(max(n // (256 * n_threads), 16), 256)
    pieces = np.array(
        [
            (start, min(start + length, stop), colour)
            for colour, (first, stop) in enumerate(pairwise(colours))
            for start in range(first, stop, length)
        ]
    )
    first_pieces = np.searchsorted(pieces[:, 2], np.arange(len(colours)))
    words = group.labels.view(np.uint32).ravel()
    previous = np.empty_like(words)
    # The spare row keeps two threads' changes off one cache line.
    changes = np.zeros((n_threads, K + 1, at.LANES, at.N_TALLIES), np.int64)
    shared = edges, points, group, field, words, previous, pieces, first_pieces, changes

    def work(thread: int, n_sweeps: int, counters: Array) -> None:
        scratch = Scratch(
            np.zeros(BATCH * BATCH, np.uint32),
            np.zeros(BATCH * WIDTH, np.uint8),
            np.zeros((K, WIDTH), np.int32),
            np.zeros((K, WIDTH), np.float32),
            np.zeros(WIDTH, np.int32),
        )
        _sweep(*shared, thread, n_sweeps, counters, scratch, np.zeros(1, np.uint64))

    def run(n_sweeps: int) -> None:
        counters = np.zeros(48, np.int64)
        run_tasks(lambda thread: work(thread, n_sweeps, counters), range(n_threads))

    return run


@loop
def _sweep(
    edges: Edges,
    points: Points,
    group: Group,
    field: Field,
    words: Array,
    previous: Array,
    pieces: Array,
    first_pieces: Array,
    changes: Array,
    thread: int,
    n_sweeps: int,
    counters: Array,
    scratch: Scratch,
    rng: Array,
) -> None:
    """One thread's share of some sweeps.

    Threads claim pieces in order, and wait only for pieces already claimed, so any number of them
    finishes the job. A sweep has one phase for the parameters, then one for each colour.
    """
    n_tasks, n_phases = len(pieces) + 1, len(first_pieces)
    while True:
        sweep, task = divmod(atomics.increment(counters, _CLAIMED), n_tasks)
        if sweep >= n_sweeps:
            return
        colour = pieces[task - 1, 2] if task else -1
        spins = 0
        while atomics.read(counters, _OPEN) <= sweep * n_phases + colour:
            spins += 1
            if spins > 4000:
                atomics.give_way()

        if task == 0:
            begin_sweep(group, field, rng)
        else:
            start, stop = pieces[task - 1, 0], pieces[task - 1, 1]
            if group.settings[at.CORRECTED]:
                for point in range(np.uint64(start), np.uint64(stop)):
                    previous[point] = words[point]
            update_labels(edges, points, group, field, words, start, stop, changes[thread], scratch)

        if atomics.increment(counters, _FINISHED) == sweep * n_tasks + first_pieces[colour + 1]:
            if task:
                start, stop = (
                    pieces[first_pieces[colour], 0],
                    pieces[first_pieces[colour + 1] - 1, 1],
                )
                _close_colour(group, changes, colour, words[start:stop], previous[start:stop], rng)
            atomics.increment(counters, _OPEN)


@inner
def _close_colour(
    group: Group, changes: Array, colour: int, words: Array, previous: Array, rng: Array
) -> None:
    for thread in range(1, len(changes)):
        for cell in range(0, changes[0].size, _CELLS):
            total = simd.load(changes[0], cell, _CELLS) + simd.load(changes[thread], cell, _CELLS)
            simd.store(changes[0], cell, total)
    refused = np.uint32(settle(group, changes[0], colour, rng))
    for cell in range(0, changes.size, _CELLS):
        simd.store(changes, cell, simd.splat(np.int64(0), _CELLS))
    if refused:
        for point in range(len(words)):
            words[point] ^= (words[point] ^ previous[point]) & refused
