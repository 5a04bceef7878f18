"""The folder of results: nothing in it is replaced unasked, and a run is there whole or not at all.

A run's files are first written to a hidden folder. No system call swaps several files, so each name
then becomes a link that leads, through one shared link, to its old file. Turning that one link is
the switch. At last the files take the place of their links. A writer that is killed at any step
leaves a folder that reads as one whole run, and the next writer tidies it.
"""

import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuid.io.features import listing

MANIFEST = "summary.json"
_WORKSHOP = ".gpuid-writing-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def existing_outputs(folder: Path, outputs: Iterable[str]) -> list[Path]:
    """The files in a folder whose names match these patterns."""
    return sorted({path for pattern in outputs for path in folder.glob(pattern) if path.exists()})


def check_folder(folder: Path, outputs: Iterable[str], overwrite: bool) -> None:
    """Refuse a folder that holds results, or that cannot be written. It need not exist yet."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, and results need a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"{nearest} cannot be written")
    _check_names(existing_outputs(folder, outputs), overwrite)


def _check_names(taken: list[Path], overwrite: bool) -> None:
    for path in taken:
        if not path.is_file():
            raise FileExistsError(f"{path} has the name of a result, but is no plain file")
    if taken and not overwrite:
        raise FileExistsError(
            f"{taken[0].parent} already holds {listing([path.name for path in taken], 3)}: "
            "choose another folder, or ask to replace them (--overwrite)"
        )


@contextmanager
def replacing(folder: Path, outputs: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """Gives an empty folder, whose files then take the place of the last run's in ``folder``."""
    check_folder(folder, outputs, overwrite)
    is_new = not folder.exists()
    for abandoned in folder.glob(f"{_WORKSHOP}*"):
        _tidy(folder, abandoned)
    workshop = folder / f"{_WORKSHOP}{secrets.token_hex(4)}"
    try:
        (workshop / "new").mkdir(parents=True)
        yield workshop / "new"
        names = [path.name for path in (workshop / "new").iterdir()]
        for name in names:
            with (workshop / "new" / name).open("rb+") as file:
                os.fsync(file.fileno())  # a full network disk may say so only now
        _check_names([folder / name for name in names if (folder / name).exists()], overwrite)
        stale = _earlier_results(folder, outputs).difference(names) if overwrite else ()
        _switch(folder, workshop, [*names, *stale])
    except OSError as error:
        if error.errno is None:
            raise
        if error.errno == errno.ENOENT and folder.is_dir() and not workshop.exists():
            raise FileExistsError(
                f"{folder} exists, and another run is writing its results there: "
                "choose another folder"
            ) from error
        raise OSError(error.errno, error.strerror, str(folder)) from error  # not the hidden one
    finally:
        _tidy(folder, workshop)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # if nothing reached it


def _earlier_results(folder: Path, outputs: Iterable[str]) -> set[str]:
    """What the last run in this folder wrote, by its own account."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        names = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {path.name for path in existing_outputs(folder, outputs) if path.name in names}
    return set()


def _switch(folder: Path, workshop: Path, names: list[str]) -> None:
    old, new, links = (workshop / part for part in ("old", "new", "links"))
    old.mkdir()
    links.mkdir()
    try:
        for name in names:
            (links / name).symlink_to(Path(workshop.name, "current", name))
            if (folder / name).exists():
                (old / name).hardlink_to((folder / name).resolve())
                with suppress(FileNotFoundError):
                    shutil.copymode(old / name, new / name)
        (workshop / "current").symlink_to("old")
        (workshop / "next").symlink_to("new")
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise
        return _switch_without_links(folder, new, names)
    for name in names:
        (links / name).replace(folder / name)
    (workshop / "next").replace(workshop / "current")


def _switch_without_links(folder: Path, new: Path, names: list[str]) -> None:
    """Runs are still never mixed, and the manifest is there only while the run is whole."""
    names = sorted(names, key=lambda name: name != MANIFEST)
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for name in reversed(names):
        with suppress(FileNotFoundError):
            (new / name).replace(folder / name)


def _tidy(folder: Path, workshop: Path) -> None:
    """Put files in the place of the links to them, and remove the hidden folder."""
    if not workshop.exists():
        return
    for path in list(folder.iterdir()):
        if path.is_symlink() and path.readlink() == Path(workshop.name, "current", path.name):
            try:
                (workshop / "current" / path.name).replace(path)
            except FileNotFoundError:  # only the other run has this name
                path.unlink()
    # A writer that is still at work must lose all its files at once, or it would publish the rest.
    with suppress(OSError):
        workshop = workshop.rename(f"{workshop}-gone")
    shutil.rmtree(workshop, ignore_errors=True)
