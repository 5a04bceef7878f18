"""Runs on a Dask cluster: a sharded search, and chains spread over the workers."""

from gpuid.extras import require

require("dask.distributed", "dask")

from gpuid.distributed.search import open_sharded  # noqa: E402
from gpuid.distributed.workers import Workers  # noqa: E402

__all__ = ["Workers", "open_sharded"]
