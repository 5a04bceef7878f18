"""Timing and tables, shared by all benchmarks."""

import argparse
import platform
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from gpuid.backend.threads import thread_count

Row = dict[str, Any]
Section = Callable[[bool, str], Iterable[Row]]  # takes quick and device; its docstring is a caption


def main(sections: dict[str, Section], description: str | None) -> None:
    """The command line of a set of benchmarks: print each section as a Markdown table."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; all by default")
    parser.add_argument("--quick", action="store_true", help="fewer and smaller cases")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    print(f"{hardware()}; device {arguments.device}")
    for name in arguments.sections or sections:
        if rows := list(sections[name](arguments.quick, arguments.device)):
            caption = " ".join(str(sections[name].__doc__).split())
            print(f"\n## {name}\n\n{caption}\n\n{table(rows)}", flush=True)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, waiting for the GPU, and what it returns."""
    _wait_for_gpu()
    start = time.perf_counter()
    outcome = work()
    _wait_for_gpu()
    return time.perf_counter() - start, outcome


def best_time(work: Callable[[], Any], repeats: int = 3, budget: float = 5.0) -> float:
    """The best of up to ``repeats`` calls, stopping early once ``budget`` seconds are spent."""
    times = [timed(work)[0]]
    while len(times) < repeats and sum(times) < budget:
        times.append(timed(work)[0])
    return min(times)


def _wait_for_gpu() -> None:
    cuda = sys.modules.get("gpuid.backend.cuda")
    if cuda and not cuda.obstacle():
        cuda.cupy.cuda.runtime.deviceSynchronize()


def table(rows: Iterable[Row]) -> str:
    """Rows as a Markdown table. A missing value is a dash."""
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[_cell(row.get(column)) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "–" if value is None else f"{value:,}" if type(value) is int else str(value)


def hardware() -> str:
    """The processor and the threads in use."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {thread_count()} threads"
