"""Dimensions, plateaus and verdicts in words, for the summaries of groups and of regions."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuid.dimension.verdicts import Columns

_MOST_PAIRS = 6  # that are named for each reason
_READS_LOW = 10  # the dimension from which TWO-NN's bias exceeds a typical interval
_OF_ONE_PAIR = {
    "different": "{Kind}s {pair} differ in dimension",
    "same": "{Kind}s {pair} have the same dimension",
    "undecided": "It is undecided whether {kind}s {pair} differ in dimension",
}
_OF_SEVERAL = {
    "different": "{n:,} pairs of {kind}s differ in dimension",
    "same": "{n:,} pairs of {kind}s have the same dimension",
    "undecided": "{n:,} pairs of {kind}s are undecided",
}


def with_interval(d: float, interval: np.ndarray) -> str:
    return "none" if np.isnan(d) else f"{d:.2f} ({interval[0]:.2f} to {interval[1]:.2f})"


def on_dimensions(d_interval: np.ndarray, plateau_interval: np.ndarray | None) -> Iterator[str]:
    """How to read a table of dimensions and plateaus."""
    yield (
        "The dimension, d, is read at the distance between neighbours. "
        "Its 95% interval covers sampling error only."
    )
    if plateau_interval is not None:
        text = "The plateau is the dimension at longer distances, above the noise."
        if (np.isnan(plateau_interval[:, 0]) & np.isfinite(d_interval[:, 0])).any():
            text += ' It is "none" where the dimension does not level off.'
        if (d_interval[:, 0] > plateau_interval[:, 1]).any():
            text += " A dimension above its plateau includes noise: prefer the plateau."
        yield text
    yield from on_bias(d_interval)


def on_bias(d_interval: np.ndarray) -> Iterator[str]:
    if (d_interval[..., 1] > _READS_LOW).any():
        yield f"Dimensions above {_READS_LOW} read low, by more than their intervals show."


def on_pairs(pairs: Columns, kind: str, names: Sequence[str]) -> Iterator[str]:
    """A sentence for each verdict and reason. ``kind`` is what reasons call one, as "region"."""
    for verdict in _OF_ONE_PAIR:
        alike: dict[str, list[tuple[int, str]]] = {}
        for row in np.flatnonzero(pairs["verdict"] == verdict).tolist():
            pair, reason = _named(pairs, row, names), str(pairs["reason"][row])
            for first in sorted(pair, key=len, reverse=True):  # one name may begin the other
                if reason.startswith(subject := f"{kind} {first} "):
                    reason = "the first " + reason.removeprefix(subject)
                    pair.sort(key=first.__ne__)
                    break
            alike.setdefault(reason, []).append((row, " and ".join(pair)))
        for reason, found in alike.items():
            if len(found) == 1:
                row = found[0][0]
                both = " and ".join(_named(pairs, row, names))
                start = _OF_ONE_PAIR[verdict].format(kind=kind, Kind=kind.title(), pair=both)
                yield f"{start}: {pairs['reason'][row]}."
                continue
            listed = "; ".join(both for _, both in found[:_MOST_PAIRS])
            if (more := len(found) - _MOST_PAIRS) > 0:
                listed += f"; {more:,} more in `pairs`"
            start = _OF_SEVERAL[verdict].format(n=len(found), kind=kind)
            yield f"{start} ({listed}). In each, {reason}."


def _named(pairs: Columns, row: int, names: Sequence[str]) -> list[str]:
    return [names[pairs["low"][row]], names[pairs["high"][row]]]


def on_all_pairs(pairs: Columns, kind: str, n_groups: int) -> str:
    """The verdicts on three or more groups, in one sentence."""
    groups, different = f"{n_groups:,} {kind}s", pairs["verdict"] == "different"
    if (pairs["verdict"] == "same").all():
        return f"All {groups} have the same dimension."
    if not different.any():
        return f"No two of the {groups} are shown to differ in dimension."
    return f"{'All' if different.all() else 'Some of the'} {groups} differ in dimension."
