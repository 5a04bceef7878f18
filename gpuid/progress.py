"""Progress bars on standard error."""

from importlib.util import find_spec
from typing import Any

_QUIET_SECONDS = 2.0


def progress_bar(label: str, total: int | None, unit: str, progress: bool | None) -> Any:
    """A tqdm bar. With ``progress=None`` it shows only on long work, in a terminal or notebook."""
    if progress is False or find_spec("tqdm") is None:
        return _NoBar(total)
    from tqdm.auto import tqdm

    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        leave=False,
        disable=None if progress is None else not progress,
        delay=_QUIET_SECONDS if progress is None else 0,
    )


class _NoBar:
    """Takes a bar's calls and shows nothing."""

    def __init__(self, total: int | None) -> None:
        self.n, self.total = 0, total

    def __enter__(self) -> "_NoBar":
        return self

    def update(self, n: int = 1) -> None:
        self.n += n

    def __exit__(self, *error: object) -> None:
        pass
