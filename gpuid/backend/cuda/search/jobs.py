"""Share the scan of the tiles among warps, so that none is idle and none is waited for.

A packet of queries that is split gives each of its parts every n-th group of tiles, and spare lists
of its own, which are merged afterwards.
"""

from typing import NamedTuple

import numpy as np

_JOBS_PER_WARP = 3  # at least, where packets differ: the last to finish then adds little
_FEWEST_VISITS = 128  # that repay a part's lists


class Plan(NamedTuple):
    jobs: np.ndarray  # (jobs, 4) int32: packet, part, parts, and the spare lists or -1
    splits: np.ndarray  # (split packets, 3) int32: packet, parts, and the first spare lists

    @property
    def n_spares(self) -> int:
        return int(self.splits[:, 1].sum())


def even_plan(n_packets: int, n_groups: int, n_warps: int) -> Plan | None:
    """For packets that visit every tile. None if they are enough for the card as they are."""
    n_parts = min(n_groups, n_warps // n_packets)
    if n_parts < 2:
        return None
    jobs, splits = _plan(np.full(n_packets, n_parts))
    return Plan(jobs[np.argsort(jobs[:, 1], kind="stable")], splits)  # a block shares its tiles


def balanced_plan(visits: np.ndarray, n_groups: int, n_warps: int) -> Plan:
    """For packets that visit so many tiles each. The longest jobs start first."""
    most = max(_FEWEST_VISITS, int(visits.sum()) // (_JOBS_PER_WARP * n_warps))
    jobs, splits = _plan(np.minimum(-(-visits // most), n_groups))
    # Jobs of about one length stay in order, since neighbours share tiles in the cache.
    lengths = np.rint(8 * np.log2(visits[jobs[:, 0]] / jobs[:, 2]))
    return Plan(jobs[np.argsort(-lengths, kind="stable")], splits)


def _plan(n_parts: np.ndarray) -> Plan:
    packets = np.repeat(np.arange(len(n_parts)), n_parts)
    parts = np.arange(len(packets)) - (n_parts.cumsum() - n_parts)[packets]
    is_split = n_parts[packets] > 1
    spares = np.where(is_split, is_split.cumsum() - 1, -1)
    jobs = np.stack([packets, parts, n_parts[packets], spares], axis=1).astype(np.int32)
    return Plan(jobs, np.ascontiguousarray(jobs[is_split & (parts == 0)][:, [0, 2, 3]]))
