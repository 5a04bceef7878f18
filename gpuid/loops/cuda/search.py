"""The loops of the neighbour search."""

from gpuid.loops.cuda.search_exact import hash_rows, rank
from gpuid.loops.cuda.search_scan import leaf_size, scan
from gpuid.loops.cuda.search_tree import fill_leaves, shift_rows, split_rows

__all__ = ["fill_leaves", "hash_rows", "leaf_size", "rank", "scan", "shift_rows", "split_rows"]

# A search this small, in coordinates compared, takes less time than the launches that prune it.
DIRECT_WORK = 2**27
SORT_FROM = 2**14  # rows, likewise
