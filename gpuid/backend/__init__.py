"""The backend: an array namespace (NumPy or CuPy) and the hot loops that go with it."""

import sys
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array

_DLPACK_CUDA = (2, 13)  # device memory and managed memory


@dataclass(frozen=True)
class Backend:
    """Where the work runs: ``"cpu"`` or ``"cuda"``."""

    name: str

    @property
    def xp(self) -> Any:
        """The array namespace."""
        return np if self.name == "cpu" else import_module("gpuid.backend.cuda").cupy

    def loops(self, stage: str) -> Any:
        """The module of hot loops for one stage. Both backends give it the same functions."""
        return import_module(f"gpuid.loops.{self.name}.{stage}")

    def asarray(self, array: Any, dtype: Any = None) -> Array:
        """Move a NumPy or CuPy array here, copying only if needed."""
        return self.xp.asarray(to_host(array) if self.name == "cpu" else array, dtype=dtype)


CPU = Backend("cpu")
CUDA = Backend("cuda")


def backend_of(array: Any) -> Backend:
    """The backend in whose memory a NumPy, CuPy, torch or JAX array lies."""
    where = getattr(array, "__dlpack_device__", None)
    return CUDA if where is not None and where()[0] in _DLPACK_CUDA else CPU


def to_host(array: Any) -> np.ndarray:
    """A NumPy or CuPy array as a NumPy array."""
    cupy = sys.modules.get("cupy")
    return array.get() if cupy and isinstance(array, cupy.ndarray) else np.asarray(array)


def select_backend(device: str) -> Backend:
    """Resolve a ``device`` argument. Asking for a GPU that does not work is an error."""
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', got {device!r}")
    if device == "cpu":
        return CPU
    obstacle = gpu_obstacle()
    if obstacle and device == "cuda":
        raise RuntimeError(f"device='cuda' cannot run: {obstacle}")
    return CPU if obstacle else CUDA


def gpu_obstacle() -> str | None:
    """Why no GPU can be used, or None when one works."""
    try:
        cuda = import_module("gpuid.backend.cuda")
    except ImportError as error:
        return f"CuPy cannot be imported ({error})"
    return cuda.obstacle()
