"""Build CUDA source with g++ and launch it: the stand-in's ``cupy.RawModule``."""

import ctypes
import hashlib
import math
import os
import re
import shutil
import subprocess
import sys
import weakref
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np

from tests.cuda_on_host.array import host_view, ndarray
from tests.cuda_on_host.runtime import ATTRIBUTES, MAX_SHARED_BYTES, machine, submit

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpuid-tests"
FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique", f"-I{HERE}")
# Like NVRTC, fuse multiplications with additions.
KERNEL_FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-fwrapv")
SANITIZER_FLAGS = ("-Og", "-g1", "-fsanitize=address,alignment,bounds", "-fno-sanitize-recover")
SCHEDULER_FLAGS = ("-O2", "-fcf-protection=none")
FAULTS = {
    1: "deadlock: some lanes never reached a warp function whose mask names them",
    2: "a lane called a warp function with a mask that leaves it out",
    3: "the kernel trapped",
}


def obstacle():
    """Why kernels cannot run on this host, or None when they can."""
    if sys.platform != "linux" or not shutil.which("g++"):
        return "without a GPU, the CUDA tests need Linux and g++"
    return None


def _compile(source, flags):
    """The path of a shared library built from this source, cached outside the checkout."""
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    key = hashlib.sha256(repr((source, flags, headers, _processor())).encode()).hexdigest()
    library = CACHE / f"{key[:24]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")
        build = subprocess.run(
            ["g++", *FLAGS, *flags, "-xc++", "-", "-o", unfinished],
            input=source,
            capture_output=True,
            text=True,
            env={**os.environ, "LD_PRELOAD": ""},
        )
        if build.returncode:
            raise RuntimeError(f"g++ cannot build the kernel:\n{build.stderr[:4000]}")
        unfinished.replace(library)
    return str(library)


@cache
def _processor():
    return re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.M)[:1]


@cache
def _run_grid():
    # PyDLL keeps the GIL, so that one grid runs at a time.
    library = _compile((HERE / "scheduler.cpp").read_text(), SCHEDULER_FLAGS)
    return ctypes.PyDLL(library, mode=ctypes.RTLD_GLOBAL).run_grid


def _for_host(code):
    """Rewrite the declarations of shared memory, which no macro can, and export the kernels."""

    def spoiled(declaration):
        bare = re.sub(r"\[.*?\]|\(.*?\)|<.*>", "", declaration[1])
        names = ", ".join(part.split()[-1].lstrip("*") for part in bare.split(","))
        return f"{declaration[0]} {{ static host::Word seen; host::spoil(seen, {names}); }}"

    code = re.sub(r"//.*", "", code)
    code = re.sub(
        r"extern __shared__ (?:__align__\(\d+\) )?(.+?) (\w+)\[\];",
        r"\1* const \2 = (\1*)host::dynamic_shared;",
        code,
    )
    code = re.sub(r"[ \t]__shared__ ([^;]+);", spoiled, code)
    kernels = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", code)
    exports = "".join(f"EXPORT_KERNEL({kernel})\n" for kernel in dict.fromkeys(kernels))
    return f'#include "cuda.h"\n#line 1 "kernel.cu"\n{code}\n{exports}'


class RawModule:
    def __init__(self, *, code, options=()):
        _run_grid()  # kernels link against the scheduler
        flags = SANITIZER_FLAGS if "libasan" in os.environ.get("LD_PRELOAD", "") else KERNEL_FLAGS
        self._library = ctypes.PyDLL(_compile(_for_host(code), flags))

    def get_function(self, name):
        return RawKernel(self._library, name)


class RawKernel:
    max_dynamic_shared_size_bytes = ATTRIBUTES["MaxSharedMemoryPerBlock"]

    def __init__(self, library, name):
        self.name = name
        self._body = library[f"body_{name}"]
        sizes = library[f"sizes_{name}"]
        sizes.restype = ctypes.POINTER(ctypes.c_int)
        self._sizes = list(takewhile(bool, sizes()))

    def __call__(self, grid, block, args, shared_mem=0):
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        if min(*grid, *block) < 1 or math.prod(block) > 1024 or max(grid[1:]) > 65535:
            raise RuntimeError(f"{self.name}: no GPU launches a grid of {grid} blocks of {block}")
        if shared_mem > min(self.max_dynamic_shared_size_bytes, MAX_SHARED_BYTES):
            raise RuntimeError(f"{self.name}: {shared_mem} bytes of shared memory are too many")
        arrays = [host_view(a) for a in args if isinstance(a, ndarray)]
        owners = [weakref.ref(a if a.base is None else a.base) for a in arrays]
        values = [_as_bytes(argument) for argument in args]
        if [len(value) for value in values] != self._sizes:
            raise TypeError(f"{self.name}: the arguments' sizes must be {self._sizes}")
        pointers = (ctypes.c_char_p * len(values))(*values)
        shape, shared = (ctypes.c_uint * 6)(*grid, *block), ctypes.c_size_t(shared_mem)

        def run():
            if any(owner() is None for owner in owners):
                raise RuntimeError(f"{self.name}: a graph outlived an array that it uses")
            if fault := _run_grid()(self._body, pointers, shape, shared, machine.reverse):
                raise RuntimeError(f"{self.name}: {FAULTS[fault]}")

        machine.launches += 1
        submit(run)


def _as_bytes(argument):
    if isinstance(argument, ndarray):
        return np.uintp(argument.data.ptr).tobytes()
    if not isinstance(argument, np.generic):
        raise TypeError(f"a kernel takes device arrays and NumPy scalars, not {type(argument)}")
    return argument.tobytes()
