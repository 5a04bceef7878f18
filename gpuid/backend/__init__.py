"""The backend: an array namespace (NumPy or CuPy), with hot loops in cpu/ and in cuda/."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpuid.backend.driver import allow_read_only_home, driver_version, install_advice

Array: TypeAlias = np.ndarray  # or a CuPy array, which has the same interface
Device: TypeAlias = Literal["auto", "cpu", "cuda"]
Stage: TypeAlias = Literal["search", "segmentation"]
Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

_DLPACK_CUDA = (2, 13)  # device memory and managed memory


@dataclass(frozen=True)
class Backend:
    """Where the work runs: ``"cpu"`` or ``"cuda"``."""

    name: str

    def __reduce__(self) -> str:
        """Pickle by name, so that ``backend is CUDA`` holds in another process too."""
        return self.name.upper()

    @property
    def xp(self) -> Any:
        """The array namespace."""
        return np if self.name == "cpu" else _cupy()

    def asarray(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
        """Move a NumPy or CuPy array here, copying only if needed. Uploads are C-contiguous.

        A ``range`` stands for row numbers that need be neither stored nor copied.
        """
        if isinstance(array, range):
            return self.xp.arange(array.start, array.stop, array.step, dtype=dtype or np.int64)
        if self.name == "cuda" and isinstance(array, np.ndarray):
            return import_module("gpuid.backend.cuda").upload(array, dtype)
        return self.xp.asarray(to_host(array) if self.name == "cpu" else array, dtype=dtype)

    def expect(self, stage: Stage) -> None:
        """Say that a stage is about to run, so that its loops can compile side by side."""
        if self.name == "cuda":
            ahead = import_module("gpuid.backend.cuda.ahead")
            ahead.compile_ahead(stage, self.xp.cuda.runtime.getDevice())
        elif stage == "segmentation":
            import_module("gpuid.backend.cpu.ahead").expect()


CPU = Backend("cpu")
CUDA = Backend("cuda")


@cache
def _cupy() -> ModuleType:
    return import_module("gpuid.backend.cuda").cupy


def backend_of(array: object) -> Backend:
    """The backend in whose memory a NumPy, CuPy, torch or JAX array lies, or a list's first."""
    return CPU if _gpu_holding(array) is None else CUDA


def _gpu_holding(array: object) -> int | None:
    if isinstance(array, list | tuple):
        return _gpu_holding(array[0]) if array else None
    try:
        kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (0, 0)
    except BufferError:  # a JAX array on several devices, which NumPy gathers on the host
        return None
    return number if kind in _DLPACK_CUDA else None


def on_gpu_of_input(function: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Run an entry point on the GPU that holds its input: an array, a graph or a result."""

    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Outcome:
        for value in (*arguments, *keywords.values()):
            if not hasattr(value, "__dlpack_device__"):  # a torch tensor has `indices` too
                value = getattr(value, "indices", getattr(value, "labels", value))
            if (number := _gpu_holding(value)) is not None and not _fault():
                with CUDA.xp.cuda.Device(number):
                    return function(*arguments, **keywords)
        return function(*arguments, **keywords)

    return run


def to_host(array: object) -> np.ndarray:
    """A NumPy or CuPy array as a NumPy array."""
    cupy = sys.modules.get("cupy")
    return array.get() if cupy and isinstance(array, cupy.ndarray) else np.asarray(array)


def select_backend(device: str) -> Backend:
    """Resolve a ``device`` argument. Asking for a GPU that does not work is an error."""
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', got {device!r}")
    if device == "cuda" and (obstacle := gpu_obstacle()):
        raise RuntimeError(f"device='cuda' cannot run: {obstacle}")
    backend = default_backend() if device == "auto" else {"cpu": CPU, "cuda": CUDA}[device]
    backend.expect("search")  # with which every job begins
    return backend


def default_backend() -> Backend:
    """What ``device="auto"`` means here."""
    return CPU if _fault() else CUDA


def gpu_obstacle() -> str | None:
    """Why no GPU can be used, and what to install; or None when one works."""
    fault, version = _fault(), driver_version()
    if fault is None or version is None:
        return fault
    return fault + install_advice(version, has_cupy=bool(sys.modules.get("gpuid.backend.cuda")))


def _fault() -> str | None:
    if driver_version() is None:  # known without the second that importing CuPy takes
        return "no NVIDIA driver is installed"
    try:
        if "cupy" not in sys.modules:
            allow_read_only_home()
        cuda = import_module("gpuid.backend.cuda")
    except ImportError as error:
        return f"CuPy cannot be imported ({str(error).strip().splitlines()[0]})"
    return cuda.obstacle()
