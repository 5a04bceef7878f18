"""The loops of the neighbour search."""

from gpuid.backend.cpu.search.ranking import (
    float64_slowdown,
    hash_rows,
    judge,
    rank,
    rank_all,
    take,
)
from gpuid.backend.cpu.search.rows import first_flat_row, shift_rows, unit_rows
from gpuid.backend.cpu.search.schedule import leaf_size, scan
from gpuid.backend.cpu.search.tree import build_tree, tree_order

__all__ = [
    "CALL_WORK",
    "DIRECT_WORK",
    "RETRY_WORK",
    "SORT_FROM",
    "build_tree",
    "first_flat_row",
    "float64_slowdown",
    "hash_rows",
    "judge",
    "leaf_size",
    "rank",
    "rank_all",
    "scan",
    "shift_rows",
    "take",
    "tree_order",
    "unit_rows",
]

DIRECT_WORK = 2**15
RETRY_WORK = 2**24
CALL_WORK = 2**28
SORT_FROM = 0
