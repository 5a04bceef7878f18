"""The state of an unfinished run, in one file that is replaced atomically."""

import json
import logging
import os
import time
from pathlib import Path
from typing import Any

from gpuid import __version__
from gpuid.storage.archive import (
    Archive,
    PathLike,
    atomic_write,
    read,
    remove_unfinished,
    write_archive,
)
from gpuid.storage.fingerprint import fingerprint

_KIND = "checkpoint"
_DEFAULT_SECONDS = 60
_WORK_PER_WRITE = 10  # by default, writing takes at most a tenth of the time that the work does


class Checkpoint:
    """Named stages of a run, each a dict of arrays and JSON values. Make one with ``open``."""

    def __init__(self, path: Path | None, identity: dict[str, Any]) -> None:
        self.path, self._identity = path, identity
        self._rest(0)

    @classmethod
    def open(
        cls, path: "PathLike | Checkpoint | None", data: Any, settings: dict[str, Any]
    ) -> "Checkpoint":
        """Start or resume the checkpoint of a run on ``data`` with ``settings``.

        A file from any other run is refused and left untouched. An open checkpoint passes
        through, so that stages can share one, and None gives one that keeps nothing.
        """
        if isinstance(path, Checkpoint):
            return path
        if path is None:
            return cls(None, {})
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, got {path!r}")
        plain = json.loads(json.dumps(settings, default=lambda value: value.tolist()))
        identity = {"data": fingerprint(data), "settings": plain}
        file = Path(path).expanduser().resolve()
        checkpoint = cls(file, identity)
        if file.exists() and file.stat().st_size:  # an empty file, as from mktemp, is a new one
            with Archive(file) as archive:
                if mismatch := checkpoint._mismatch(archive):
                    raise ValueError(
                        f"{path} {mismatch}. It was left untouched: "
                        "choose another checkpoint path, or delete it to start again."
                    )
        else:
            with atomic_write(file) as stream:  # a path that cannot be written fails now
                write_archive(stream, _KIND, {**identity, "stages": {}})
        remove_unfinished(file)
        return checkpoint

    def load(self, stage: str) -> dict[str, Any] | None:
        """What was last saved for a stage, with NumPy arrays, or None."""
        if self.path is None:
            return None
        with Archive(self.path) as archive:
            return read(self._stages(archive).get(stage))

    def due(self) -> bool:
        """Whether enough work has been done since the last save to be worth another."""
        return self.path is not None and time.monotonic() >= self._next_save

    def save(self, stage: str, state: dict[str, Any]) -> None:
        """Replace one stage. If the disk fails, the last checkpoint stays and the run goes on."""
        if self.path is None:
            return
        start = time.monotonic()
        try:
            with atomic_write(self.path) as stream, Archive(self.path) as old:
                stages = {**self._stages(old), stage: state}
                write_archive(stream, _KIND, {**self._identity, "stages": stages})
        except (OSError, ValueError) as error:
            logging.getLogger("gpuid").warning(
                "The run goes on, but its checkpoint could not be updated: %s", error
            )
        self._rest(time.monotonic() - start)

    def _rest(self, write_seconds: float) -> None:
        chosen = os.environ.get("GPUID_CHECKPOINT_SECONDS")
        wait = float(chosen) if chosen else max(_DEFAULT_SECONDS, _WORK_PER_WRITE * write_seconds)
        self._next_save = time.monotonic() + wait

    def _stages(self, archive: Archive) -> dict[str, Any]:
        if mismatch := self._mismatch(archive):  # another run has taken the path
            raise ValueError(f"{self.path} {mismatch}")
        return archive.content["stages"]

    def _mismatch(self, archive: Archive) -> str | None:
        if archive.kind != _KIND:
            return f"holds a {archive.kind}, not a checkpoint"
        if archive.package_version != __version__:
            return f"is a checkpoint of gpuid {archive.package_version}, not {__version__}"
        if archive.content["data"] != self._identity["data"]:
            return "is the checkpoint of a run on other data"
        then, now = archive.content["settings"], self._identity["settings"]
        changes = [
            f"{name} was {then.get(name)!r}, now {now.get(name)!r}"
            for name in sorted(then.keys() | now.keys())
            if repr(then.get(name)) != repr(now.get(name))  # as text, so that NaN equals NaN
        ]
        if changes:
            return f"is the checkpoint of a run with other settings ({'; '.join(changes)})"
        return None
