"""The arrays that the sampler's loops work on, and the meaning of their columns.

Chains run in groups of four whose labels lie side by side, so that one read of an edge serves
all four. Sums over points are integers, so their order, and thus the thread count, cannot matter.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from gpuid.backend import Array

LANES = 4  # chains in a group
PADDING = 8  # spare points after the last, which the CPU's vectors may read
RING = 64  # sweeps that the trace holds
MAX_K = 32
FIXED_POINT = 2**20  # per-point statistic is stored as a multiple of 1 / FIXED_POINT

# Tallies of one component of one chain. Only the sum of AGREEMENT over components has a meaning:
# the weight of all edges whose ends agree.
SIZE, STATISTIC, RATIOS, AGREEMENT = range(4)
N_TALLIES = 4

# Parameters of one component of one chain. ZETA and REJECTIONS are 0 but in component 0.
DIMENSION, LOG_WEIGHT, ZETA, SIZE_SLOPE, REJECTIONS = range(5)
N_PARAMETERS = 5

# Settings. Flags are 0 or 1.
(
    N_POINTS,
    N_LINKS,  # q
    SHELLS,  # a point's statistic is Gamma(SHELLS, rate d) ...
    TEMPER,  # ... and its density is raised to this power
    EDGE_UNIT,  # an edge of weight 1 counts as this many neighbours
    INVERSE_TEMPERATURE,  # multiplies the labels' log-weights: above 1 it quenches
    D_SHAPE,
    D_RATE,
    D_MAX,
    D_ATOM,  # log of the prior's mass at D_MAX over its density there, per unit of log d
    P_ALPHA,
    ZETA_A,  # 0 keeps zeta fixed
    ZETA_B,
    SIZED,  # flag: sizes enter the labels' weights, as in the published model
    CORRECTED,  # flag: each colour's update passes the Metropolis test
    COUNTING,  # flag: labels are added to the visits
) = range(16)
N_SETTINGS = 16

# Purposes of random numbers. Component k draws with purpose k, and colour c with FOR_COLOUR + c.
FOR_LABELS, FOR_ZETA, FOR_COLOUR = range(MAX_K, MAX_K + 3)

MACROS = {name: value for name, value in globals().items() if name.isupper()}

ANY_LABEL = 2**32 - 1  # in Points.allowed
BINS = 48  # of the smoothed statistic, between which the starts cut
NO_BOUND = 2**31 - 1  # fills up a list of the bounds between bins


class Edges(NamedTuple):
    """A symmetric weighted graph in compressed rows."""

    offsets: Array  # (n + 1,) int64
    neighbors: Array  # int32
    weights: Array  # uint8


class Points(NamedTuple):
    """What each point brings. All are (n + PADDING,)."""

    statistic: Array  # int32, fixed point
    ratios: Array  # int32, log mu in fixed point
    salts: Array  # uint32, the point's part of its random numbers
    allowed: Array  # uint32: bit k is set if the point may take label k


class Group(NamedTuple):
    """The whole state of four chains."""

    labels: Array  # (n + PADDING, LANES) uint8
    visits: Array  # (K, n + PADDING, LANES) uint8
    tallies: Array  # (K, LANES, N_TALLIES) int64
    parameters: Array  # (K, LANES, N_PARAMETERS) float64
    trace: Array  # (RING, K, LANES, N_TALLIES + N_PARAMETERS) float64; sweep s is in row s % RING
    streams: Array  # (LANES,) uint64, each chain's part of its random numbers
    clock: Array  # (1,) int64, sweeps begun
    settings: Array  # (N_SETTINGS,) float64


class Field(NamedTuple):
    """What a sweep's parameters mean for its labels.

    Label k has the weight 2 ** (offset[k] - slope[k] * statistic + coupling * support[k]).
    """

    offset: Array  # (K, LANES) float32
    slope: Array  # (K, LANES) float32
    coupling: Array  # (LANES,) float32
    keys: Array  # (2, LANES) uint32, this sweep's part of the labels' random numbers


class Draws(NamedTuple):
    """Some sweeps, on the host: the tallies before each, and the parameters drawn from them."""

    sizes: np.ndarray  # (chain, draw, K), like the next four
    statistic: np.ndarray
    ratios: np.ndarray  # the sum of log mu
    d: np.ndarray
    log_p: np.ndarray
    agreement: np.ndarray  # (chain, draw), like the next two
    zeta: np.ndarray
    rejections: np.ndarray  # so far

    @classmethod
    def from_trace(cls, rows: np.ndarray) -> "Draws":
        """Decode rows of a group's trace."""
        tallies, parameters = np.split(
            np.ascontiguousarray(rows.transpose(3, 2, 0, 1)), [N_TALLIES]
        )
        return cls(
            *(tallies[SIZE], tallies[STATISTIC] / FIXED_POINT, tallies[RATIOS] / FIXED_POINT),
            *(parameters[DIMENSION], parameters[LOG_WEIGHT], tallies[AGREEMENT].sum(axis=2)),
            *(parameters[ZETA, ..., 0], parameters[REJECTIONS, ..., 0]),
        )

    @classmethod
    def joined(cls, parts: Iterable["Draws"], axis: int) -> "Draws":
        return cls(*(np.concatenate(field, axis) for field in zip(*parts, strict=True)))

    def take(self, chains: slice = slice(None), draws: slice = slice(None)) -> "Draws":
        return Draws(*(field[chains, draws] for field in self))

    def relabelled(self, change: Callable[[np.ndarray], np.ndarray]) -> "Draws":
        """Apply a change to each field that has an axis of components."""
        return Draws(*(change(field) if field.ndim == 3 else field for field in self))
