"""Hot loops for CuPy arrays. This module alone imports CuPy: it compiles and launches kernels."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpuid.backend.kernel_sources import Defines, Parameter, read_source, signatures

NVRTC_OPTIONS = ("--std=c++17",)
BLOCK = 256
_UPLOAD_BYTES = 2**25


@cache
def obstacle() -> str | None:
    """Why CuPy cannot run a kernel here, or None when it can."""
    try:
        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "CUDA sees no GPU"
        (cupy.zeros(1) + 1).get()  # needs the driver and the compiler
    except Exception as error:  # each missing piece of CUDA raises its own type
        return f"CuPy cannot use a GPU ({str(error).strip().splitlines()[0]})"
    return None


def upload(array: np.ndarray, dtype: DTypeLike | None = None) -> Any:
    """CuPy would stage all of an array in pinned memory, up to twice its size, and keep that."""
    if array.nbytes <= _UPLOAD_BYTES:
        return cupy.asarray(array, dtype=dtype, order="C")
    out = cupy.empty(array.shape, np.dtype(dtype or array.dtype).newbyteorder("="))
    step = max(1, _UPLOAD_BYTES * len(array) // array.nbytes)
    for start in range(0, len(array), step):
        out[start : start + step].set(np.ascontiguousarray(array[start : start + step], out.dtype))
    return out


def blocks_for(n_threads: int, block: int = BLOCK) -> int:
    """How many blocks hold this many threads. A launch needs at least one."""
    return max(1, -(-n_threads // block))


def launch(
    file: str,
    kernel: str,
    grid: int | tuple[int, ...],
    *arguments: Any,
    block: int = BLOCK,
    shared_bytes: int = 0,
    **defines: int | str,
) -> None:
    """Run a kernel from kernels/ on the current stream. Extra keywords become macros.

    CuPy checks neither dtype, contiguity nor scalar width, so this does, against the signature.
    """
    macros = tuple(sorted(defines.items()))
    parameters = signatures(file, macros)[kernel]
    checked = tuple(_checked(kernel, *pair) for pair in zip(parameters, arguments, strict=True))
    shape = grid if isinstance(grid, tuple) else (grid,)
    function = _function(file, macros, kernel, cupy.cuda.runtime.getDevice())
    if shared_bytes and shared_bytes > function.max_dynamic_shared_size_bytes:
        function.max_dynamic_shared_size_bytes = shared_bytes  # past 48 KiB, a kernel must ask
    function(shape, (block,), checked, shared_mem=shared_bytes)


def build(file: str, **defines: int | str) -> None:
    """Compile a file now, for the current GPU, rather than at its first launch."""
    macros = tuple(sorted(defines.items()))
    _module(file, macros).get_function(next(iter(signatures(file, macros))))


def replayable(enqueue: Callable[[], None]) -> Callable[[], None]:
    """Record the launches of ``enqueue``, without running them, as a CUDA graph.

    Each call of the result runs them all for the price of one launch, in order with the current
    stream's other work. Scalars and addresses are frozen: whatever changes between calls must lie
    in device arrays that outlive the result. ``enqueue`` may neither allocate nor read back.
    """
    with cupy.cuda.Stream(non_blocking=True) as stream:  # the default stream cannot capture
        stream.begin_capture()
        try:
            enqueue()
        finally:
            graph = stream.end_capture()

    def replay(_keeps_arrays_alive: object = enqueue) -> None:
        graph.launch()

    return replay


@cache
def _module(file: str, defines: Defines) -> Any:
    return cupy.RawModule(code=read_source(file, defines), options=NVRTC_OPTIONS)


@cache
def _function(file: str, defines: Defines, kernel: str, device: int) -> Any:
    return _module(file, defines).get_function(kernel)


def _checked(kernel: str, parameter: Parameter, value: Any) -> Any:
    if not parameter.is_array:
        # NumPy raises when a Python integer does not fit, but wraps its own integers.
        return parameter.dtype.type(value if parameter.dtype.kind == "f" else int(value))
    if not (
        isinstance(value, cupy.ndarray)
        and value.dtype == parameter.dtype
        and value.flags.c_contiguous
    ):
        raise TypeError(
            f"{kernel}: {parameter.name} must be a C-contiguous {parameter.dtype} device array, "
            f"got {type(value).__name__} of {getattr(value, 'dtype', None)}"
        )
    return value
