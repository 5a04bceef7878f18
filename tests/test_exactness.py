"""The parallel sampler against exact enumeration, with errors in Monte Carlo standard errors."""

from dataclasses import replace

import numpy as np
import pytest

from gpuid.backend import sampler_arrays as at
from gpuid.backend import to_host
from gpuid.datasets import CASES
from gpuid.segmentation import chains
from gpuid.segmentation.folding import folded
from gpuid.segmentation.models import Potts, Published
from tests import enumeration
from tests.problems import dense, neighbours, problem_on, random_group

LIMIT = 4.5  # standard errors; each test makes about 20 comparisons
N = 10
# One cloud: with two, a few rare but long-lived states would make the error bars unreliable.
X = np.random.default_rng(3).normal(size=(N, 5))
LISTS = neighbours(X, 6)

MODELS = {
    "defaults": Published(),
    "one link": Published(q=1, zeta=0.7),
    "plain mixture": Published(zeta=0.5),
    "other priors": Published(d_prior=(4, 0.7), p_prior=5),
    "sparse": Published(p_prior=0.1),
    "truncated": Published(d_prior=(2, 0.2), d_max=2.5),
    "point mass": Published(d_prior=(2, 0.2), d_max=3.0, d_max_mass=0.4),
    "sampled zeta": Published(zeta_prior=(3, 1.5)),
}


def draw(device, model, K, n_blocks, exact=True):
    problem = problem_on(device, LISTS, model)
    stepper = chains.Stepper(problem, random_group(problem, K))
    stepper.step(at.RING, exact=exact)
    return at.Draws.joined([stepper.step(at.RING, exact=exact) for _ in range(n_blocks)], axis=1)


def features(sizes, agreeing):
    """Statistics that ignore the components' names: the largest size, and the edges that agree."""
    largest = [sizes.max(axis=-1) == size for size in range(-(-N // sizes.shape[-1]), N + 1)]
    return [*largest, agreeing]


def worst_error(sampled, exact):
    """The largest miss, with errors from the means of 32 stretches of the chains."""
    errors = []
    for values, truth in zip(sampled, exact, strict=True):
        means = values.reshape(32, -1).mean(axis=1)
        floor = np.sqrt(truth / values.size) if values.dtype == bool else 1e-12
        errors.append(abs(means.mean() - truth) / max(means.std(ddof=1) / np.sqrt(32), floor))
    return max(errors)


def published_error(draws, model, K):
    z, weight, d, zeta = enumeration.published(model, K, *LISTS)
    sizes = np.stack([(z == k).sum(axis=1) for k in range(K)], axis=1)
    agreeing = (z[:, LISTS[0][:, : model.q]] == z[:, :, None]).sum(axis=(1, 2))
    expected_p = (model.p_prior + sizes) / (K * model.p_prior + N)
    exact = [*features(sizes, agreeing), (d * sizes).sum(1), d.sum(1), (expected_p * sizes).sum(1)]

    sampled = features(draws.sizes, draws.agreement)
    sampled += [(draws.d * draws.sizes).sum(-1), draws.d.sum(-1)]
    sampled.append((np.exp(draws.log_p) * draws.sizes).sum(-1))
    if model.zeta_prior:
        sampled.append(draws.zeta)
        exact.append(zeta)
    return worst_error(sampled, [weight @ values for values in exact])


def blocks_for(device):
    return 512 if device == "cpu" else 24  # the host runs kernels slowly


@pytest.mark.parametrize("K", [2, 3])
def test_published_model_matches_enumeration_only_with_the_correction(device, K):
    draws = draw(device, Published(), K, blocks_for(device))
    assert published_error(draws, Published(), K) < LIMIT
    uncorrected = draw(device, Published(), K, blocks_for(device), exact=False)
    assert published_error(uncorrected, Published(), K) > LIMIT


@pytest.mark.parametrize("name", list(MODELS)[1:])
def test_options_match_their_own_posterior_and_not_the_default_one(name):
    draws = draw("cpu", MODELS[name], 2, 1024)
    assert published_error(draws, MODELS[name], 2) < LIMIT
    assert published_error(draws, Published(), 2) > LIMIT


@pytest.mark.parametrize("name", MODELS)
def test_kernels_draw_what_the_cpu_draws(cupy, name):
    """So the long runs above hold for the kernels too."""
    on_gpu, on_cpu = (draw(device, MODELS[name], 3, 1) for device in ("cuda", "cpu"))
    for pair in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-8, atol=1e-8)


def test_default_model_matches_enumeration(device):
    model = Potts(q=3, shells=5, zeta=0.56)
    graph = problem_on(device, LISTS, model).graph
    places = to_host(graph.places)
    weights = dense(graph.edges)[np.ix_(places, places)]
    draws = draw(device, model, 2, blocks_for(device))
    sampled = features(draws.sizes, draws.agreement)

    def error(coupling):
        z, weight = enumeration.potts(model, 2, coupling * weights, LISTS[1])
        agreeing = ((z[:, :, None] == z[:, None, :]) * weights).sum(axis=(1, 2)) / 2
        exact = features(np.stack([N - z.sum(axis=1), z.sum(axis=1)], axis=1), agreeing)
        return worst_error(sampled, [weight @ values for values in exact])

    assert error(model.coupling) < LIMIT < error(1.5 * model.coupling)


def restricted_draws(problem, K, start, n_blocks):
    labels = problem.backend.asarray(start[:, None])[problem.graph.rows]
    stepper = chains.Stepper(problem, chains.init(problem, K, labels, chains.streams(0)))
    return at.Draws.joined([stepper.step(at.RING) for _ in range(n_blocks)], axis=1)


def test_a_folded_problem_matches_enumeration_only_with_what_was_folded_away(device):
    model, start = Potts(q=3, shells=5, zeta=0.56), np.r_[0, 0, 0, 1, 1, 0, 0, 0, 0, 0]
    whole = problem_on(device, LISTS, model)
    allowed = np.where(np.arange(N) < 5, 1 << start, 0b11).astype(np.uint32)
    problem = folded(whole.restricted(whole.backend.asarray(allowed)), 2)
    assert problem.n == N - 3
    places = to_host(whole.graph.places)
    weights = model.coupling * dense(whole.graph.edges)[np.ix_(places, places)]
    z, weight = enumeration.potts(model, 2, weights, LISTS[1])
    weight *= (z[:, :5] == start[:5]).all(axis=1)
    exact = [weight @ (z.sum(axis=1) == size) / weight.sum() for size in range(2, 8)]

    def error(problem):
        sizes = restricted_draws(problem, 2, start, blocks_for(device)).sizes[..., 1]
        return worst_error([sizes == size for size in range(2, 8)], exact)

    assert error(problem) < LIMIT < error(replace(problem, folded_tallies=None))


def test_folding_changes_no_draw(device):
    cloud, truth, _ = CASES["five_gaussians"](0.06)
    whole = problem_on(device, neighbours(cloud, 20), Potts())
    allowed = np.where(cloud[:, 0] < 0.1, 0b11111, 1 << truth).astype(np.uint32)
    whole = whole.restricted(whole.backend.asarray(allowed))
    small = folded(whole, 5)
    full, reduced = (restricted_draws(problem, 5, truth, 1) for problem in (whole, small))
    assert small.n < whole.n / 2 and np.ptp(full.sizes, axis=1).any()
    for name in ("sizes", "statistic", "ratios", "d"):
        np.testing.assert_array_equal(getattr(reduced, name), getattr(full, name))
