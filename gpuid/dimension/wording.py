"""Plateaus and verdicts in words, for the summaries of groups and of regions."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuid.dimension.verdicts import Columns

_MOST_PAIRS = 3  # that are spelled out for each verdict
_READS_LOW = 10  # the dimension from which TWO-NN's bias exceeds a typical interval
_VERDICTS = {
    "different": "differ in dimension",
    "same": "have the same dimension",
    "undecided": "are undecided",
}


def with_interval(d: float, interval: np.ndarray) -> str:
    return "none" if np.isnan(d) else f"{d:.2f} ({interval[0]:.2f} to {interval[1]:.2f})"


def on_dimensions(d_interval: np.ndarray, plateau_interval: np.ndarray) -> Iterator[str]:
    yield "d is read at the distance between neighbours. Its interval covers sampling error only."
    if (d_interval[:, 0] > plateau_interval[:, 1]).any():
        yield "Where d exceeds the plateau, it includes noise, and the plateau is the better guide."
    if (d_interval[:, 1] > _READS_LOW).any():
        yield f"Dimensions above {_READS_LOW} read low, by more than their intervals show."


def on_pairs(pairs: Columns, kind: str, names: Sequence[str]) -> Iterator[str]:
    """``kind`` is what the groups are called, as in "Regions"."""
    for verdict, words in _VERDICTS.items():
        rows = np.flatnonzero(pairs["verdict"] == verdict)
        for row in rows[:_MOST_PAIRS]:
            low, high = names[pairs["low"][row]], names[pairs["high"][row]]
            yield f"{kind} {low} and {high} {words}: {pairs['reason'][row]}."
        if (more := len(rows) - _MOST_PAIRS) > 0:
            yield f"The verdict is {verdict!r} for {more} more of the pairs: see `pairs`."
