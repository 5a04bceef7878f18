"""Progress bars on standard error."""

from typing import Any

from tqdm.auto import tqdm

_QUIET_SECONDS = 2.0


def progress_bar(label: str, total: int | None, unit: str, progress: bool | None) -> Any:
    """A tqdm bar. With ``progress=None`` it shows only on long work, in a terminal or notebook."""
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        leave=False,
        disable=None if progress is None else not progress,
        delay=_QUIET_SECONDS if progress is None else 0,
    )
