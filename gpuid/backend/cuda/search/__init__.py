"""The loops of the neighbour search."""

from gpuid.backend.cuda.search.ranking import (
    float64_slowdown,
    hash_rows,
    judge,
    rank,
    rank_all,
    take,
)
from gpuid.backend.cuda.search.rows import first_flat_row, shift_rows, unit_rows
from gpuid.backend.cuda.search.tree import build_tree, tree_order
from gpuid.backend.cuda.search.walk import leaf_size, scan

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

DIRECT_WORK = 2**27
RETRY_WORK = 2**35
CALL_WORK = 2**38
SORT_FROM = 2**14
