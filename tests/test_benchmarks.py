"""The benchmarks run, on both devices, at sizes too small to mean anything."""

import numpy as np
import pytest

from benchmarks import data, sampler, search, whole_call
from benchmarks.harness import table
from benchmarks.plain import plain_sweeper
from gpuid import twonn
from gpuid.datasets import CASES
from gpuid.segmentation.models import Potts
from tests.problems import neighbours, problem_on


@pytest.fixture
def tiny(monkeypatch, device):
    monkeypatch.setitem(sampler.CASES_BY_DEVICE, device, [(40, 2)])
    monkeypatch.setattr(sampler, "_COPY_LENGTH", 64)
    monkeypatch.setattr(sampler, "RING", 2)
    monkeypatch.setattr(data, "whole_call_cases", lambda quick, device: [("turned 40", 1)])
    monkeypatch.setattr(search, "_GPU_GRID", [(200, 4, 2)])
    monkeypatch.setattr(search, "_CPU_GRID", [(200, 4, 2)])
    monkeypatch.setattr(search, "PEERS", {device: {}})


@pytest.mark.parametrize(
    ("section", "column"),
    [(sampler.sweeps, "speed-up"), (sampler.stages, "sampling"), (search.grid, "gpuid (s)")],
)
def test_section_gives_a_table(tiny, device, section, column):
    rows = list(section(True, device))
    assert rows and all(np.isfinite(row[column]) for row in rows)
    assert column in table(rows)


def test_whole_call(device, tmp_path):
    np.save(tmp_path / "X.npy", data.load("five_curved 40")[0])
    row = whole_call.measure_call(tmp_path / "X.npy", {"n_warmup": 0, "n_draws": 4}, 1, device)
    assert row["N"] == 40 and row["host peak (GB)"] > 0


def test_likenesses_have_their_shape_and_two_dimensions(monkeypatch):
    monkeypatch.setitem(whole_call.LIKENESSES, "small", (2000, 30, (4, 12)))
    X = whole_call.likeness("small")
    assert (X.shape, X.dtype) == ((2000, 30), np.float32)
    assert twonn(X[:400], device="cpu").d < 7 < twonn(X[400:], device="cpu").d


def test_the_baseline_is_a_working_sampler():
    X, truth, _ = CASES["apart_90_10"](0.25)
    problem = problem_on("cpu", neighbours(X, 20), Potts())
    truth = truth[problem.graph.rows]
    spoiled = truth ^ (np.arange(len(X)) % 5 == 0)
    assert (plain_sweeper(problem, 2, spoiled)(20) == truth).mean() > 0.97
