"""Diagnostics, alignment, cuts and the test of distinct dimensions."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

from gpuid.backend import sampler_arrays as at
from gpuid.backend import to_host
from gpuid.segmentation import chains, diagnostics, runs
from gpuid.segmentation.models import Potts
from gpuid.segmentation.posterior import pool
from gpuid.segmentation.starts import best_cuts
from tests.problems import neighbours, problem_on

RNG = np.random.default_rng(0)
STICKY = lfilter([1], [1, -0.8], RNG.normal(size=(4, 4000, 1)), axis=1)
APART = STICKY + np.arange(4)[:, None, None]


def test_ess_of_a_known_process():
    assert diagnostics.ess(STICKY)[0] == pytest.approx(STICKY.size * 0.2 / 1.8, rel=0.15)


def test_rhat_sees_chains_apart_and_chains_of_unequal_spread():
    assert diagnostics.rhat(STICKY)[0] < 1.01
    assert diagnostics.rhat(APART)[0] > 1.1
    assert diagnostics.rhat(STICKY * np.array([1, 1, 1, 5])[:, None, None])[0] > 1.1
    assert diagnostics.rhat(np.ones((4, 10, 1)))[0] == 1


@pytest.mark.parametrize("draws", [STICKY, APART, STICKY.round()])
def test_diagnostics_agree_with_arviz(draws):
    arviz = pytest.importorskip("arviz")
    assert diagnostics.rhat(draws)[0] == pytest.approx(float(arviz.rhat(draws[..., 0])), rel=1e-6)
    assert diagnostics.ess(draws)[0] == pytest.approx(float(arviz.ess(draws[..., 0])), rel=0.02)


@pytest.mark.parametrize("K", [1, 2, 4])
def test_cuts_are_the_best_possible(K):
    worth = np.where(
        np.triu(np.ones((10, 10)), 1), np.random.default_rng(K).normal(size=(10, 10)), -np.inf
    )
    best = max(
        combinations(range(1, 9), K - 1),
        key=lambda cuts: sum(worth[run] for run in pairwise((0, *cuts, 9))),
    )
    assert tuple(best_cuts(worth, K) + 1) == best


def test_labels_are_aligned_across_chains_and_across_draws(device):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(3), 50)
    X = rng.normal(size=(150, 12)) * (np.arange(12) < np.array([1, 3, 12])[truth, None])
    problem = problem_on(device, neighbours(X + 50 * truth[:, None], 20), Potts())
    own = truth[to_host(problem.graph.rows)]

    def group(*shifts):
        labels = problem.backend.asarray((own[:, None] + shifts) % 3)
        return chains.init(problem, 3, labels, chains.streams(0))

    run = runs.advance(runs.without_draws(problem, group(0, 1, 2, 0)), problem, 6, True, True)
    run = runs.advance(run._replace(group=group(1, 1, 0, 2)), problem, 6, True, True)
    posterior = pool(problem, [run], None, at.LANES, 0)
    assert to_host(posterior.probabilities(problem))[np.arange(150), truth].mean() > 0.97
    assert (posterior.trace["d"][..., 0] < posterior.trace["d"][..., 2]).all()


def test_a_point_alone_in_an_empty_region_keeps_its_probability():
    X = np.random.default_rng(0).normal(size=(150, 3))
    problem = problem_on("cpu", neighbours(X, 20), Potts())
    own = (np.arange(150) == 7).astype(np.uint8)
    problem = problem.restricted(np.uint32(1) << own)
    group = chains.init(problem, 2, own[problem.graph.rows, None], chains.streams(0))
    run = runs.advance(runs.without_draws(problem, group), problem, 6, True, True)
    posterior = pool(problem, [run], 2, at.LANES, 0)
    assert posterior.empty.tolist() == [False, True]
    np.testing.assert_array_equal(posterior.probabilities(problem), np.eye(2)[own])
