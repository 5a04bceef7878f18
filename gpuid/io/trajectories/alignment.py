"""Align two sequences of residues, as those of a wild type and a mutant."""

from collections.abc import Sequence

import numpy as np

# A gap costs the same at any length, so that a missing loop or tail stays in one piece.
_MATCH, _SUBSTITUTION, _GAP = 2, -1, -8
_END_GAP = -5  # less, or a last residue that is substituted would jump to its like in a tail

Residues = Sequence[tuple[str, int]]  # each one's kind and number


def align(first: Residues, second: Residues) -> list[tuple[int, int]]:
    """The places that correspond in the best global alignment. Equal numbers break ties."""
    if [kind for kind, _ in first] == [kind for kind, _ in second]:
        return [(place, place) for place in range(len(first))]
    if not first or not second:
        return []
    kinds, numbers = map(np.array, zip(*second, strict=True))
    unit = min(len(first), len(second)) + 1  # more than all equal numbers add up to

    def gains(place: int) -> np.ndarray:
        kind, number = first[place]
        return unit * np.where(kinds == kind, _MATCH, _SUBSTITUTION) + (numbers == number)

    def gap_costs(n: int) -> np.ndarray:
        return unit * np.r_[_END_GAP, np.full(n - 1, _GAP), _END_GAP]

    across, down = gap_costs(len(first)), gap_costs(len(second))
    # The best score of the first i residues against the first j.
    scores = np.full((len(first) + 1, len(second) + 1), unit * _END_GAP, np.int32)
    scores[0, 0], best_above = 0, np.full(len(second) + 1, unit * _END_GAP)
    best_above[0] = 0
    for i, row in enumerate(scores[1:]):
        row[1:] = np.maximum(scores[i, :-1] + gains(i), best_above[1:] + down[1:])
        np.maximum(row, np.maximum.accumulate(row) + across[i + 1], out=row)
        np.maximum(best_above, row, out=best_above)

    i, j, pairs = len(first), len(second), []
    while i and j:
        if scores[i, j] == scores[i - 1, j - 1] + gains(i - 1)[j - 1]:
            i, j = i - 1, j - 1
            pairs.append((i, j))
        elif scores[i, j] == scores[:i, j].max() + down[j]:
            i = int(scores[:i, j].argmax())
        else:
            j = int(scores[i, :j].argmax())
    return pairs[::-1]
