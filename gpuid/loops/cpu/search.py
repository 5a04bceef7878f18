"""The loops of the neighbour search."""

from gpuid.loops.cpu.search_exact import hash_rows, rank
from gpuid.loops.cpu.search_schedule import leaf_size, scan

__all__ = ["hash_rows", "leaf_size", "rank", "scan"]
