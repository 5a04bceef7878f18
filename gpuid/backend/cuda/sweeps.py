"""Whole Gibbs sweeps on the GPU: one sweep is recorded as a CUDA graph, and replayed."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from gpuid.backend import Array
from gpuid.backend import sampler_arrays as at
from gpuid.backend.cuda import BLOCK, blocks_for, cupy, launch, replayable
from gpuid.backend.cuda.counts import overlaps as overlaps
from gpuid.backend.sampler_arrays import LANES, Edges, Field, Group, Points

TILE = BLOCK // LANES  # points that a block takes at a time
MAX_BLOCKS = 2048  # each block ends with atomics on the same few tallies
_MACROS = {**at.MACROS, "TILE": TILE}
VARIANTS = [("sweep.cu", _MACROS)]
_launch: Callable[..., None] = partial(launch, "sweep.cu", **_MACROS)


def tally(edges: Edges, points: Points, labels: Array, K: int) -> Array:
    """The (K, LANES, N_TALLIES) tallies of some labels, with each edge counted from both ends."""
    n, tallies = len(edges.offsets) - 1, cupy.zeros((K, LANES, at.N_TALLIES), cupy.int64)
    arrays = *edges, points.statistic, points.ratios, labels, tallies
    _launch("tally", _grid(n), *arrays, n, K, shared_bytes=4 * K * BLOCK)
    return tallies


def _grid(n_points: int) -> int:
    return min(blocks_for(n_points, TILE), MAX_BLOCKS)


def sweeper(
    edges: Edges, points: Points, colours: tuple[int, ...], group: Group, field: Field
) -> Callable[[int], None]:
    """A function that runs so many sweeps of a group. Colour c is ``colours[c]:colours[c + 1]``."""
    labels, visits, tallies, parameters, trace, streams, clock, settings = group
    K, sized = len(tallies), bool(settings[at.SIZED])
    # Without a Metropolis test, changes go straight into the tallies.
    changes = cupy.zeros_like(tallies) if sized else tallies
    previous = cupy.empty_like(labels) if sized else labels
    n_finished = cupy.zeros(1, cupy.uint32)

    def enqueue() -> None:
        serial = tallies, parameters, trace, streams, clock, settings, *field
        _launch("begin_sweep", 1, *serial, K, block=K * LANES)
        for colour, span in enumerate(pairwise(colours)):
            grid = _grid(span[1] - span[0])
            drawing = *edges, *points, labels, visits, settings, *field, changes, previous
            shape = len(labels), *span, K, sized
            _launch("update_colour", grid, *drawing, *shape, shared_bytes=4 * K * BLOCK)
            if sized:
                judging = tallies, changes, parameters, streams, clock, settings, n_finished
                _launch(
                    "settle_colour", -(-grid // 8), labels, previous, *judging, *span, K, colour
                )

    sweep = replayable(enqueue)

    def run(n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            sweep()

    return run
