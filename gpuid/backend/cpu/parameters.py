"""The serial steps of a sweep. Twin: kernels/parameters.cuh."""

import math

import numpy as np

from gpuid.backend import Array
from gpuid.backend import sampler_arrays as at
from gpuid.backend.cpu import draws
from gpuid.backend.cpu.jit import inner
from gpuid.backend.sampler_arrays import Field, Group


@inner
def begin_sweep(group: Group, field: Field, rng: Array) -> None:
    """Draw the parameters given the labels, set the labels' field, and record both."""
    tallies, parameters, settings = group.tallies, group.parameters, group.settings
    sweep, n, temper = group.clock[0], settings[at.N_POINTS], settings[at.TEMPER]
    to_bits = settings[at.INVERSE_TEMPERATURE] / math.log(2)
    for lane in range(at.LANES):
        stream = group.streams[lane]
        key = draws.stream_start(stream, sweep, at.FOR_LABELS)
        field.keys[0, lane], field.keys[1, lane] = key, key >> np.uint64(32)
        zeta = parameters[0, lane, at.ZETA]
        if settings[at.ZETA_A] > 0:
            rng[0] = draws.stream_start(stream, sweep, at.FOR_ZETA)
            zeta = parameters[0, lane, at.ZETA] = draws.next_zeta(
                rng, zeta, tallies, lane, settings
            )
        field.coupling[lane] = to_bits * settings[at.EDGE_UNIT] * math.log(zeta / (1 - zeta))

        total = 0.0
        for k in range(len(tallies)):
            rng[0] = draws.stream_start(stream, sweep, k)
            size = tallies[k, lane, at.SIZE]
            parameters[k, lane, at.DIMENSION] = draws.dimension(
                rng,
                parameters[k, lane, at.DIMENSION],
                settings[at.D_SHAPE] + temper * settings[at.SHELLS] * size,
                settings[at.D_RATE] + temper * tallies[k, lane, at.STATISTIC] / at.FIXED_POINT,
                settings[at.D_MAX],
                settings[at.D_ATOM],
            )
            parameters[k, lane, at.LOG_WEIGHT] = draws.log_gamma(rng, settings[at.P_ALPHA] + size)
            total += math.exp(parameters[k, lane, at.LOG_WEIGHT])

        for k in range(len(tallies)):
            own = parameters[k, lane]
            own[at.LOG_WEIGHT] -= math.log(total)
            offset = temper * settings[at.SHELLS] * math.log(own[at.DIMENSION])
            if settings[at.SIZED]:
                # G is linearised at a size that depends on p alone, never on the labels.
                pivot = min(np.floor(n * math.exp(own[at.LOG_WEIGHT]) + 0.5), n - 1)
                own[at.SIZE_SLOPE] = draws.size_term(pivot + 1, zeta, settings)
                own[at.SIZE_SLOPE] -= draws.size_term(pivot, zeta, settings)
                offset += (
                    own[at.LOG_WEIGHT] + own[at.SIZE_SLOPE] - parameters[0, lane, at.SIZE_SLOPE]
                )
            field.offset[k, lane] = max(to_bits * offset, -1e30)
            field.slope[k, lane] = to_bits * temper * own[at.DIMENSION] / at.FIXED_POINT
            record = group.trace[sweep % at.RING, k, lane]
            for column in range(at.N_TALLIES):
                record[column] = tallies[k, lane, column]
            for column in range(at.N_PARAMETERS):
                record[at.N_TALLIES + column] = own[column]
    group.clock[0] += 1


@inner
def settle(group: Group, changes: Array, colour: int, rng: Array) -> int:
    """Take a colour's changes into the tallies, and return a byte mask of the chains that refuse.

    The labels were drawn with G linearised. Accepting them with probability
    min(1, exp sum_k [G(N'_k) - G(N_k) - h_k (N'_k - N_k)]) makes the update exact.
    """
    tallies, parameters, settings = group.tallies, group.parameters, group.settings
    refused = 0
    for lane in range(at.LANES):
        accept = True
        if settings[at.CORRECTED]:
            zeta, gain = parameters[0, lane, at.ZETA], 0.0
            for k in range(len(tallies)):
                size, growth = float(tallies[k, lane, at.SIZE]), changes[k, lane, at.SIZE]
                if growth:
                    gain += draws.size_term(size + growth, zeta, settings)
                    gain -= draws.size_term(size, zeta, settings)
                    gain -= parameters[k, lane, at.SIZE_SLOPE] * growth
            rng[0] = draws.stream_start(group.streams[lane], group.clock[0], at.FOR_COLOUR + colour)
            accept = math.log(draws.uniform(rng)) < gain
        for k in range(len(tallies)):
            for column in range(at.N_TALLIES):
                tallies[k, lane, column] += changes[k, lane, column] * accept
        if not accept:
            parameters[0, lane, at.REJECTIONS] += 1
            refused |= 0xFF << 8 * lane
    return refused
