"""Write gpuid/backend/cpu/usual_loops.py: the loops that a typical `hidalgo` needs past the search.

Run ``python -m tests.usual_loops`` when tests/test_compiling.py asks for it.
"""

import subprocess
import sys
from pathlib import Path

from numba import types
from numba.core.dispatcher import Dispatcher

import gpuid
from gpuid.backend.cpu import usual_loops

_HEAD = '''"""The segmentation's loops and their types, the longest to compile first.

``python -m tests.usual_loops`` writes this file.
"""

USUAL: dict[str, list[tuple[object, ...]]] = '''


def _written(kind):
    if isinstance(kind, types.BaseNamedTuple):
        named = kind.instance_class
        return (f"{named.__module__}.{named.__name__}", *map(_written, kind.types))
    if isinstance(kind, types.Array):
        access = "" if kind.mutable else " read-only"
        return f"{_written(kind.dtype)}[{kind.ndim}{kind.layout}]{access}"
    return "boolean" if kind == types.boolean else str(kind)


def needed():
    """In a process that has run nothing else."""
    gpuid.hidalgo(gpuid.datasets.five_gaussians(0.3)[0], device="cpu")
    found = {
        f"{module}.{name}": sorted((tuple(map(_written, own)) for own in loop.signatures), key=str)
        for module in sorted(sys.modules)
        if module.startswith("gpuid.backend.cpu.") and ".search" not in module
        for name, loop in vars(sys.modules[module]).items()
        if isinstance(loop, Dispatcher) and loop.__module__ == module
        if loop.signatures and not loop.targetoptions.get("no_cpython_wrapper")
    }
    return dict(sorted(found.items(), key=lambda item: -len(str(item[1]))))


if __name__ == "__main__":
    if "--check" in sys.argv:
        sys.exit(needed() != usual_loops.USUAL)
    file = Path(usual_loops.__file__)
    file.write_text(f"{_HEAD}{needed()}\n")
    subprocess.run([sys.executable, "-m", "ruff", "format", "-q", file], check=True)
