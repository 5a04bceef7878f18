"""The file format: a .npz of plain arrays, and a JSON header that says how they fit together."""

import glob
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np

from gpuid import __version__
from gpuid.backend import to_host

FORMAT_VERSION = 3  # earlier versions lack the results' last fields, which have defaults
PathLike: TypeAlias = str | os.PathLike[str]

_HEADER = "gpuid_header"
_ZIP_MAGIC = b"PK\x03\x04"
_SIGNS_OF_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # from the container
    *(KeyError, TypeError, ValueError, SyntaxError, TokenError),  # from the headers inside it
)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of ``path`` only once it is complete and on disk."""
    with _beside(path) as (unfinished, target):
        with unfinished.open("xb") as file:
            with suppress(OSError):  # no old file, or a file system without permissions
                shutil.copymode(target, unfinished)
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)


def check_writable(path: PathLike) -> None:
    """Raise now the OSError that ``atomic_write`` would meet in this folder later."""
    with _beside(path) as (probe, _):
        probe.touch()


@contextmanager
def _beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """The name of a temporary file next to ``path``, and ``path`` with its links followed."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():  # a rename would replace even a device
        raise ValueError(f"{path} is a folder or a special file: give the path of a plain file")
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield temporary, target
    except OSError as error:  # name the user's file, not the temporary one
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def remove_unfinished(path: Path) -> None:
    """Delete what killed writers of ``path`` left behind."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.????????.partial"):
        leftover.unlink(missing_ok=True)


def write_archive(file: IO[bytes], kind: str, content: dict[str, Any]) -> None:
    """Write nested dicts, lists and tuples of arrays and JSON values, one array at a time."""
    arrays: dict[str, Any] = {}
    header = {
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "kind": kind,
        "content": _encoded(content, (), arrays),
    }
    with ZipFile(file, "w") as archive:
        for name, array in {_HEADER: json.dumps(header).encode(), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                host = to_host(array() if callable(array) else array)
                np.lib.format.write_array(member, host, allow_pickle=False)


def save_object(obj: Any, kind: str, path: PathLike) -> None:
    """Write a dataclass to exactly ``path``, but for the fields with ``compare=False``."""
    content = {field.name: getattr(obj, field.name) for field in fields(obj) if field.compare}
    with atomic_write(path) as file:
        write_archive(file, kind, content)


def _encoded(value: Any, keys: tuple[str, ...], arrays: dict[str, Any]) -> Any:
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _encoded(item, (*keys, key), arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_encoded(item, (*keys, str(i)), arrays) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "dtype") or isinstance(value, partial):
        arrays["/".join(keys)] = value
        return {"$array": "/".join(keys)}
    raise TypeError(f"cannot store {'/'.join(keys)}, which is a {type(value).__name__}")


class Archive:
    """An open file. In ``content``, each array is a function that reads it: see ``read``."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self._file = Path(path).expanduser().open("rb")
        try:
            self._read_header()
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def _read_header(self) -> None:
        foreign = ValueError(f"{self.path} is not a file that gpuid wrote")
        if self._file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            raise foreign if self._file.tell() else ValueError(f"{self.path} is empty")
        with self._reporting_damage():
            self._zip = ZipFile(self._file)
        if f"{_HEADER}.npy" not in self._zip.namelist():
            raise foreign
        text = self._array(_HEADER)
        with self._reporting_damage():
            header = json.loads(text.item(), object_hook=self._decoded)
            version, self.package_version = int(header["format_version"]), header["package_version"]
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, from gpuid {self.package_version}; "
                f"gpuid {__version__} reads up to version {FORMAT_VERSION}. Upgrade gpuid."
            )
        with self._reporting_damage():
            self.kind, self.content = header["kind"], dict(header["content"])

    def _decoded(self, node: dict[str, Any]) -> Any:
        if "$array" in node:
            return partial(self._array, node["$array"])
        return tuple(node["$tuple"]) if "$tuple" in node else node

    def _array(self, name: str) -> np.ndarray:
        with self._reporting_damage(), self._zip.open(f"{name}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # the checksum is only compared at the end of a member
                raise BadZipFile(f"{name} is longer than its shape")
            return array

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except _SIGNS_OF_DAMAGE as error:
            raise ValueError(f"{self.path} is truncated or damaged ({error})") from None


def read(value: Any) -> Any:
    """Part of an open archive's content, with its arrays in memory."""
    if isinstance(value, dict):
        return {key: read(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(read, value))
    return value() if callable(value) else value
