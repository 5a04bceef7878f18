"""How the CPU loops are compiled: by whom, how often, and what the user is told."""

import json
import logging
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from gpuid import knn
from gpuid.backend.cpu import compiling
from gpuid.backend.cpu.search import ranking, rows
from gpuid.backend.interpreter import own_python

_AHEAD = """
import json, sys, time, numpy
from gpuid.backend import CPU
from gpuid.backend.cpu import ahead, edges, graph
name = "gpuid.backend.cpu.edges._count_links"
ahead.USUAL = {name: ahead.USUAL[name]}
exec(sys.argv[1])
CPU.expect("segmentation")
graph.neighbor_mean(numpy.array([[1], [0]]), numpy.array([1.0, 2]))
edges._count_links.compile(tuple(map(ahead._numba_type, ahead.USUAL[name][0])))
print(json.dumps([len(counts) for counts in edges._count_links.stats[1:]]))
"""


@pytest.mark.parametrize(
    ("setting", "hits_and_misses"),
    [("", [1, 0]), ("sys.frozen = True", [0, 1]), ("ahead._SERVE = 'pass'", [0, 1])],
)
def test_a_worker_compiles_ahead_or_leaves_it_to_the_caller(tmp_path, setting, hits_and_misses):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-c", _AHEAD, setting]
    assert json.loads(subprocess.check_output(command, env=environment)) == hits_and_misses


def test_the_list_of_usual_loops_is_current():
    check = subprocess.run([sys.executable, "-m", "tests.usual_loops", "--check"])
    assert check.returncode == 0, "run python -m tests.usual_loops"


def test_an_application_is_not_taken_for_python(monkeypatch):
    assert own_python() == sys.executable
    for application in ("/opt/viewer/bin/viewer", "", None):
        monkeypatch.setattr(sys, "executable", application)
        assert own_python() is None


def test_only_a_long_wait_is_announced_and_only_once(monkeypatch, caplog):
    monkeypatch.setattr(compiling, "_QUIET_SECONDS", 60)
    clock = compiling._Clock()
    with caplog.at_level(logging.WARNING, "gpuid"):
        with clock.running():
            pass
        assert not caplog.records
        clock.spent = 60
        for _ in range(2):
            with clock.running():
                while not caplog.records:
                    time.sleep(0.001)
    assert len(caplog.records) == 1 and "compiling" in caplog.text


def test_types_and_periods_share_the_small_loops():
    X = np.random.default_rng(0).normal(size=(300, 5))
    for dtype in ("f4", "f8"):
        for period in (None, 3.0):
            knn(X.astype(dtype), 3, period=period, device="cpu")
    assert len(rows._shift_rows.signatures) <= 2  # one for each type of its output
    assert len({signature[4] for signature in ranking._rank.signatures}) == 1
