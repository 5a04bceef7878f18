"""Facts about this machine, for ``gpuid info`` and for bug reports."""

import os
import platform
from importlib import metadata
from typing import Any

from gpuid import __version__, backend
from gpuid._layout import counted
from gpuid.backend import CPU, CUDA, nvml
from gpuid.backend.memory import format_bytes, free_bytes
from gpuid.backend.threads import thread_count


def describe() -> dict[str, Any]:
    """Where ``device="auto"`` would run and why, the free memory, and the versions. JSON-able."""
    obstacle, driver = backend.gpu_obstacle(), backend.driver_version()
    return {
        "gpuid": __version__,
        "python": platform.python_version(),
        "device": "cpu" if obstacle else "cuda",
        "why_no_gpu": obstacle,
        "threads": thread_count(),
        "host_free_bytes": free_bytes(CPU),
        "driver_cuda": driver and "{}.{}".format(*driver),
        "cuda_visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "gpus": [gpu._asdict() for gpu in nvml.gpus()],
        "gpu_in_use": None if obstacle else _gpu_in_use(),
        "packages": _packages(),
    }


def _gpu_in_use() -> dict[str, Any]:
    number = CUDA.xp.cuda.runtime.getDevice()
    name = CUDA.xp.cuda.runtime.getDeviceProperties(number)["name"].decode()
    return {"number": number, "name": name, "free_bytes": free_bytes(CUDA)}


def _packages() -> dict[str, str]:
    """By distribution, which tells the builds of CuPy and FAISS apart and shows a doubled one."""
    return {
        name: package.version
        for package in sorted(metadata.distributions(), key=lambda package: package.name or "")
        if (name := package.name or "").lower().startswith(("cupy", "faiss"))
        or name.lower() in ("numba", "numpy", "scipy")
    }


def summary(facts: dict[str, Any]) -> str:
    """What ``describe`` gave, for people."""
    used, threads = facts["gpu_in_use"], counted(facts["threads"], "thread")
    lines = {
        "gpuid": f"{facts['gpuid']} on Python {facts['python']}",
        "Runs on": f"GPU {used['number']}, {used['name']}, {_free(used)}" if used else "the CPU",
        "No GPU, because": facts["why_no_gpu"],
        "Host": f"{threads}, {format_bytes(facts['host_free_bytes'])} free",
        "Driver": facts["driver_cuda"] and f"CUDA {facts['driver_cuda']}",
        "CUDA_VISIBLE_DEVICES": facts["cuda_visible_devices"],
        "GPUs": "; ".join(f"{gpu['name']}, {_free(gpu)}" for gpu in facts["gpus"]) or None,
        "Packages": ", ".join(f"{name} {version}" for name, version in facts["packages"].items()),
    }
    return "\n".join(f"{label}: {text}" for label, text in lines.items() if text is not None)


def _free(gpu: dict[str, Any]) -> str:
    free = gpu["free_bytes"]
    return "free memory unknown" if free is None else f"{format_bytes(free)} free"
