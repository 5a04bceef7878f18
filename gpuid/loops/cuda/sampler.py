"""Whole Gibbs sweeps on the GPU: one sweep is recorded as a CUDA graph, and replayed."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from gpuid.backend.cuda import BLOCK, blocks_for, cupy, launch, replayable
from gpuid.loops import layout as at
from gpuid.loops.layout import LANES, Edges, Field, Group, Points

TILE = BLOCK // LANES  # points that a block takes at a time
MAX_BLOCKS = 2048  # each block ends with atomics on the same few tallies
_MACROS = {**at.MACROS, "TILE": TILE}
VARIANTS = [("sweep.cu", _MACROS)]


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
    run_kernel: Callable[..., None] = partial(launch, "sweep.cu", **_MACROS)

    def enqueue() -> None:
        serial = tallies, parameters, trace, streams, clock, settings, *field
        run_kernel("begin_sweep", 1, *serial, K, block=K * LANES)
        for colour, span in enumerate(pairwise(colours)):
            grid = min(blocks_for(span[1] - span[0], TILE), MAX_BLOCKS)
            drawing = *edges, *points, labels, visits, settings, *field, changes, previous
            shape = len(labels), *span, K, sized
            run_kernel("update_colour", grid, *drawing, *shape, shared_bytes=4 * K * BLOCK)
            if sized:
                judging = tallies, changes, parameters, streams, clock, settings, n_finished
                run_kernel(
                    "settle_colour", -(-grid // 8), labels, previous, *judging, *span, K, colour
                )

    sweep = replayable(enqueue)

    def run(n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            sweep()

    return run
