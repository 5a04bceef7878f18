"""What `gpuid.hidalgo` returns, and what can be done with it."""

from gpuid.results.result import HidalgoResult

__all__ = ["HidalgoResult"]
