"""What a call asks of a GPU, counted on the stand-in: kernels to compile, captures and waits."""

import logging
from functools import cache

import pytest

from gpuid.backend import CUDA
from tests import gpu_costs

first_call = cache(gpu_costs.first_call)


@pytest.mark.parametrize(
    ("operation", "small", "on_cub"),
    [
        (lambda a: (a + a, a + a, a[:9] + a[:9]), 1, 0),
        (lambda a: (a + a, a[::2] + a[::2], a + 1, a.view("f8") + 1), 4, 0),
        (
            lambda a: (a.sum(), a.max(), a.reshape(2, -1).min(axis=1), a.get()),
            0,
            0,
        ),
        (lambda a: a.view("i4").sum(), 0, 2),
        (lambda a: a.view(bool)[:100].any(), 1, 0),
        (lambda a: a.view(bool).any(), 0, 2),
    ],
)
def test_kernels_are_counted_as_cupy_compiles_them(cupy, host_gpu, operation, small, on_cub):
    array = cupy.zeros(200, "i8")
    with gpu_costs.counting() as costs:
        operation(array)
    kinds = [kernel.kind for kernel in costs.in_turn]
    assert (kinds.count("small"), kinds.count("CUB")) == (small, on_cub)


def test_every_usual_operation_runs(cupy):
    """Compiling ahead passes over errors. This meets them, in CuPy itself where there is a GPU."""
    from gpuid.backend.cuda.usual_kernels import USUAL

    outcomes = [operation() for stage in USUAL.values() for operation in stage]
    assert any(isinstance(outcome, cupy.ndarray) for outcome in outcomes)


def test_every_usual_kernel_is_compiled_off_the_main_thread(host_gpu, caplog):
    with caplog.at_level(logging.DEBUG, "gpuid"), gpu_costs.counting() as costs:
        CUDA.expect("search")
        CUDA.expect("segmentation")
    assert not caplog.records and not costs.in_turn
    assert {kernel.kind for kernel in costs.side_by_side} == {"raw", "small"}


@pytest.mark.parametrize("shape", ["peptide", "dense"])
def test_a_first_call_compiles_little_in_turn(host_gpu, shape):
    costs = first_call("hidalgo", shape)
    on_cub = {place for kernel, place in costs.in_turn.items() if kernel.kind == "CUB"}
    assert not on_cub, "use gpuid.backend.reductions"
    assert len(costs.in_turn) <= 20, f"run python -m tests.usual_kernels\n{costs}"
    assert len(costs.side_by_side) <= 170


def test_a_call_seldom_captures_or_waits(host_gpu):
    counts = first_call("hidalgo", "peptide").counts
    assert 0 < counts["captures"] <= 6 and 0 < counts["synchronisations"] <= 142
