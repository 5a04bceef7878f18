"""Open the checkpoint of a search."""

from typing import Any

from gpuid.neighbors.source import Source, Watch
from gpuid.neighbors.window import Window


def open_watch(
    source: Source, window: Window, job: str, k: int, progress: bool | None, checkpoint: Any
) -> Watch:
    """``checkpoint`` is a path, or a checkpoint that a caller has opened for a longer job."""
    if checkpoint is not None:
        from hashlib import sha256

        from gpuid.storage import Checkpoint

        if not hasattr(source, "X"):
            return Watch(progress)  # given distances leave no work worth saving
        settings = {
            "job": job,
            "k": k,
            "metric": source.metric.name,
            "period": source.metric.period,
            "exclude_window": window.width,
            "positions": sha256(window.data.data).hexdigest(),
            "backend": source.backend.name,
            "approximate": source.engine == "approximate",
        }
        checkpoint = Checkpoint.open(checkpoint, source.X, settings)
    return Watch(progress, checkpoint)
