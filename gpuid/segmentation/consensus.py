"""Repeat the decision on the regions, until it is plain whether another seed would change it."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuid._layout import counted
from gpuid.backend import backend_of, to_host
from gpuid.backend.sampler_arrays import LANES, MAX_K
from gpuid.dimension.radii import N_QUERIES, random_rows
from gpuid.segmentation.diagnostics import MIN_AGREEMENT
from gpuid.segmentation.regions import Regions
from gpuid.segmentation.runs import best_order

# A sequential test. Each decision that agrees with the central one counts 1, and each other -3.
# Where two answers are equally likely, it settles on one in under 2% of runs.
_DISSENT = 3
_SETTLED, _UNSETTLED = 8, -4
_MOST_DECISIONS = 20


class Choice(NamedTuple):
    """What a result keeps of the decisions. The most central one is the first."""

    counts: np.ndarray  # (decision,) the regions that each found
    agreement: np.ndarray  # (decision,) the share of points on which it agrees with the first
    shares: np.ndarray  # (decision, region) what it gives the match of each of the first's regions
    settled: bool
    k_evidence: dict[str, np.ndarray]

    def describe(self) -> str:
        """What decisions that have not settled found."""
        counts = Counter(self.counts.tolist()).most_common()
        found = ", ".join(f"{times} found {counted(K, 'region')}" for K, times in counts)
        return (
            f"of {len(self.counts)} decisions from different seeds, {found}. "
            "The most typical one is reported, "
            f"and the others share as little as {int(100 * self.agreement.min())}% of its labels. "
            "The data has no clear boundary, so use `local_dimension` to see how the dimension "
            "varies"
        )


class Consensus(NamedTuple):
    decisions: list[Regions]  # the most central one, and then those that agree with it
    choice: Choice


def find_consensus(decisions: Iterable[Regions], seed: int) -> Consensus:
    """Take as few of some independent ``decisions`` as show whether they agree."""
    taken: list[Regions] = []
    labels: list[np.ndarray] = []
    agreement = np.zeros((0, 0))
    for regions in decisions:
        taken.append(regions)
        labels.append(_some_labels(regions, seed))
        agreement = np.pad(agreement, (0, 1))
        agreement[-1] = agreement[:, -1] = [_overlap(labels[-1], own).trace() for own in labels]
        same = _are_same(taken, agreement)
        central = int((same + agreement / len(taken)).sum(axis=1).argmax())
        lead = np.where(same[central], 1, -_DISSENT).sum()
        settled = bool(lead >= _SETTLED or (len(taken) == 1 and regions.is_clear()))
        if settled or (lead <= _UNSETTLED and len(taken) >= LANES) or len(taken) == _MOST_DECISIONS:
            break

    order = sorted(range(len(taken)), key=lambda other: other != central)
    shares = [_overlap(labels[central], labels[other]).sum(axis=0) for other in order]
    choice = Choice(
        counts=np.array([taken[other].count for other in order]),
        agreement=agreement[central, order],
        shares=np.array([np.pad(own, (0, MAX_K))[: taken[central].count] for own in shares]),
        settled=settled,
        k_evidence=taken[central].k_evidence(),
    )
    return Consensus([taken[other] for other in order if same[central, other]], choice)


def were_unanimous(n_decisions: int) -> bool:
    """Whether decisions that have settled all agree. Any dissent calls for more of them."""
    return n_decisions <= _SETTLED


def _some_labels(regions: Regions, seed: int) -> np.ndarray:
    labels = regions.labels()
    rows = random_rows(len(labels), seed)[: 4 * N_QUERIES]
    return to_host(labels[backend_of(labels).asarray(rows)]).astype(np.intp)


def _overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The share of points with each pair of labels, with the other's matched to the one's."""
    K = max(one.max(), other.max()) + 1
    table = np.bincount(one * K + other, minlength=K * K).reshape(K, K) / len(one)
    return table[:, best_order(table)]


def _are_same(decisions: list[Regions], agreement: np.ndarray) -> np.ndarray:
    """(decision, decision). Between overlapping clouds, only sampling can settle the labels."""
    counts = np.array([regions.count for regions in decisions])
    overlapping = np.array([regions.proposal.overlapping for regions in decisions])
    alike = (agreement >= MIN_AGREEMENT) | (overlapping & overlapping[:, None])
    return alike & (counts == counts[:, None])
