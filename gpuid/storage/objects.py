"""Save and load results and neighbour graphs."""

from dataclasses import fields
from typing import Any

import gpuid
from gpuid.storage.archive import Archive, PathLike, atomic_write, read, write_archive

_KINDS = ("HidalgoResult", "NeighborGraph")


def save_object(obj: Any, path: PathLike) -> None:
    """Write a result or a graph to exactly ``path``. A failed write leaves the old file whole."""
    kind = type(obj).__name__
    if kind not in _KINDS:
        raise TypeError(f"only a {' or a '.join(_KINDS)} can be saved, got a {kind}")
    content = {field.name: getattr(obj, field.name) for field in fields(obj) if field.init}
    with atomic_write(path) as file:
        write_archive(file, kind, content)


def load(path: PathLike) -> Any:
    """Read the ``HidalgoResult`` or ``NeighborGraph`` that ``save`` wrote, with NumPy arrays.

    Nothing in the file is executed. A truncated, foreign or newer file raises ValueError.
    """
    with Archive(path) as archive:
        if archive.kind not in _KINDS:
            advice = ": pass it as checkpoint= to resume" if archive.kind == "checkpoint" else ""
            raise ValueError(f"{path} holds a {archive.kind}, not a result or a graph{advice}")
        content = read(archive.content)
    try:
        return getattr(gpuid, archive.kind)(**content)
    except TypeError as error:
        raise ValueError(
            f"{path}, from gpuid {archive.package_version}, does not hold the fields "
            f"that gpuid {gpuid.__version__} knows ({error})"
        ) from None
