"""The one way in which gpuid compiles CPU loops."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from llvmlite import ir
from numba import njit
from numba.core.base import BaseContext
from numba.core.typing import Signature

from gpuid.backend.cpu import ahead, compiling
from gpuid.backend.cpu.pipeline import LeanCompiler

# What Numba's intrinsics are written with.
Context: TypeAlias = BaseContext
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[ir.Value]
Typed: TypeAlias = tuple[Signature, Callable[..., object]] | None

_ALL: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": LeanCompiler,
}
_HELPER: dict[str, Any] = {
    **_ALL,
    "no_cpython_wrapper": True,
    "_nrt": False,  # no allocation, and so no reference counting in hot code
}


def loop(function: Callable[..., Any]) -> Any:
    """Compile a loop that Python calls: cached on disk if it can be, and free of the GIL."""
    compiled = njit(function, nogil=True, **_ALL)
    with suppress(RuntimeError):  # Numba found no folder that it can write to
        compiled.enable_caching()
    # Numba would notice a change to the loop's own file only, and so run stale helpers. This stamp
    # is private to Numba: without it, only those who edit the helpers must clear the cache.
    with suppress(AttributeError):
        index = compiled._cache._cache_file  # type: ignore[attr-defined]
        digest = _helpers_digest(function.__module__)
        index._source_stamp = (index._source_stamp, digest)
        # An index is written before its code, and meanwhile must not name an older version's.
        index._data_name_pattern = index._data_name_pattern.replace(".nbc", f".{digest[:8]}.nbc")
        _ask_workers_too(compiled._cache, f"{function.__module__}.{function.__name__}")  # type: ignore[attr-defined]
    return compiled


def _ask_workers_too(on_disk: Any, name: str) -> None:
    load = on_disk.load_overload

    def load_or_wait(*signature_and_context: object) -> object:
        if (found := load(*signature_and_context)) is not None:
            return found
        with compiling.clock.running():
            return load(*signature_and_context) if ahead.wait_for(name) else None

    on_disk.load_overload = load_or_wait


@cache
def _helpers_digest(module: str) -> str:
    """A hash of the files under gpuid.backend that a module imports, directly or not."""
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name.startswith("gpuid.backend.") and name not in found and name != ahead.__name__:
            found.add(name)
            for value in vars(sys.modules[name]).values():
                is_module = isinstance(value, ModuleType)
                waiting.append(value.__name__ if is_module else getattr(value, "__module__", ""))
    texts = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(found))
    return hashlib.sha256(b"".join(texts)).hexdigest()


def inner(function: Callable[..., Any]) -> Any:
    """Compile a helper that only other loops call, and inline it into them."""
    return njit(function, forceinline=True, **_HELPER)


def outlined(function: Callable[..., Any]) -> Any:
    """Compile a helper that is too large, or called in too many places, to inline."""
    return njit(function, **_HELPER)
