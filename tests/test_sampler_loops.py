"""The graph's and the sampler's loops, against plain NumPy."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from gpuid.backend import sampler_arrays as at
from gpuid.backend import select_backend, to_host
from gpuid.backend.sampler_arrays import LANES, Field
from gpuid.backend.sampler_loops import edge_loops, graph_loops, start_loops, sweep_loops
from gpuid.segmentation import chains
from gpuid.segmentation.graph import BALANCED_UNIT, balanced, link, scaled
from gpuid.segmentation.models import Potts, Published
from tests.problems import dense, problem_on, random_group, with_hub

pytestmark = pytest.mark.kernels

N = 403
LISTS = with_hub(N, 20)
MODELS = pytest.mark.parametrize("model", [Potts(), Published()], ids=lambda model: model.name)


def edges_on(device, q=3):
    return link(select_backend(device).asarray(LISTS[0]), q)


def test_links_count_each_direction(device):
    expected = np.zeros((N, N), int)
    expected[np.arange(N)[:, None], LISTS[0][:, :3]] = 1
    np.testing.assert_array_equal(dense(edges_on(device)), expected + expected.T)
    assert expected[:, 0].sum() > 255  # past a byte, and past the kernels' hub threshold


def test_a_neighbour_that_is_listed_twice_counts_once(device):
    twice = link(select_backend(device).asarray(LISTS[0][:, [0, 1, 0, 2]]), 4)
    np.testing.assert_array_equal(dense(twice), dense(edges_on(device)))


def test_weights_are_summed_and_scaled(device):
    backend, edges = select_backend(device), edges_on(device)
    weights, scales = dense(edges), np.random.default_rng(0).lognormal(1, 1.5, N)
    np.testing.assert_array_equal(to_host(edge_loops(backend).strengths(edges)), weights.sum(1))
    narrow = scales.astype(np.float32)
    expected = np.rint(narrow[:, None] * narrow * weights.astype(np.float32)).clip(1, 255)
    found = dense(scaled(edges, backend.asarray(scales)))
    np.testing.assert_array_equal(found, expected * (weights > 0))


def test_balancing_is_symmetric_and_tames_the_hub(device):
    plain, weights = dense(edges_on(device, 6)), dense(balanced(edges_on(device, 6), 6))
    np.testing.assert_array_equal(weights, weights.T)
    np.testing.assert_array_equal(weights > 0, plain > 0)
    assert weights.sum(axis=1).mean() == pytest.approx(12 * BALANCED_UNIT, rel=0.25)
    assert weights[0].sum() / weights.sum() < plain[0].sum() / plain.sum() / 3


@pytest.mark.parametrize("neighbours", [LISTS[0][:, :3], np.arange(1, 41) + np.arange(41)[:, None]])
def test_colouring_is_the_greedy_one(device, neighbours):
    """The second graph is complete, and needs more colours than a word has bits."""
    backend, n = select_backend(device), len(neighbours)
    edges = link(backend.asarray(neighbours % n), neighbours.shape[1])
    priorities = np.random.default_rng(0).permutation(n) - 2**40
    adjacent, expected = dense(edges) > 0, np.full(n, -1)
    for point in np.argsort(priorities):
        expected[point] = min(set(range(n)) - set(expected[adjacent[point]]))
    colours = graph_loops(backend).greedy_colours(edges, backend.asarray(priorities))
    np.testing.assert_array_equal(to_host(colours), expected)


def test_layout_renumbers_the_graph_colour_by_colour(device):
    graph = problem_on(device, LISTS, Published(), np.random.default_rng(0).permutation(N)).graph
    rows, weights = to_host(graph.rows), dense(graph.edges)
    np.testing.assert_array_equal(weights, dense(edges_on(device))[np.ix_(rows, rows)])
    assert all(not weights[a:b, a:b].any() for a, b in pairwise(graph.colours))


def test_diffusion(device):
    backend, edges = select_backend(device), edges_on(device)
    values = np.random.default_rng(0).integers(2**25, size=(N, LANES), dtype=np.int32)
    weights = dense(edges)
    strength = weights.sum(axis=1, keepdims=True)
    moved = graph_loops(backend).diffuse(edges, backend.asarray(values))
    np.testing.assert_array_equal(
        to_host(moved), (3 * weights @ values + values * strength) // (4 * strength)
    )


@pytest.mark.parametrize(("width", "n_labels"), [(1, 1), (3, 3), (20, 9), (25, 2)])
def test_connected_components_are_named_by_their_lowest_point(device, width, n_labels):
    backend, nearest = select_backend(device), np.ascontiguousarray(LISTS[0], np.int32)
    labels = np.random.default_rng(0).integers(n_labels, size=N, dtype=np.uint8)
    joined = np.zeros((N, N), bool)
    joined[np.arange(N)[:, None], nearest[:, :width]] = True
    parts = connected_components(joined & (labels == labels[:, None]), directed=False)[1]
    found = graph_loops(backend).connected_components(
        *map(backend.asarray, (nearest, labels)), width
    )
    np.testing.assert_array_equal(to_host(found), np.unique(parts, return_index=True)[1][parts])


def test_neighbor_mean_sums_in_column_order(device):
    backend, nearest = select_backend(device), np.ascontiguousarray(LISTS[0], np.int32)
    values = np.random.default_rng(0).lognormal(size=N)
    means = graph_loops(backend).neighbor_mean(*map(backend.asarray, (nearest, values)))
    np.testing.assert_array_equal(to_host(means), sum(values[nearest].T) / nearest.shape[1])


def test_bits_spread_from_neighbours(device):
    backend, nearest = select_backend(device), np.ascontiguousarray(LISTS[0][:, :5], np.int32)
    bits = np.uint32(1) << np.random.default_rng(0).integers(32, size=N, dtype=np.uint32)
    spread = graph_loops(backend).spread_bits(*map(backend.asarray, (nearest, bits)))
    np.testing.assert_array_equal(to_host(spread), bits | np.bitwise_or.reduce(bits[nearest], 1))


def test_values_are_binned(device):
    backend, edges, rng = select_backend(device), edges_on(device), np.random.default_rng(0)
    values, other = rng.integers(-50, 50, size=(2, N, LANES), dtype=np.int32)
    statistic, rows = rng.integers(2**31, size=N, dtype=np.int32), np.arange(0, N, 3, np.int32)
    bounds = np.full((LANES, at.BINS), at.NO_BOUND, np.int32)
    for row, count in zip(bounds, [0, 1, 7, at.BINS - 1], strict=True):
        row[:count] = np.sort(rng.choice(80, count, replace=False)) - 40
    bins = (values[..., None] > bounds).sum(axis=2)
    members = (bins.T[:, None] == np.arange(at.BINS)[:, None]).astype(int)

    loops, moved = start_loops(backend), [backend.asarray(a) for a in (statistic, values, rows)]
    sums, pairs = loops.tally_bins(edges, *moved, bounds)
    np.testing.assert_array_equal(
        sums, members[..., rows] @ np.c_[np.ones(N, int), statistic][rows]
    )
    np.testing.assert_array_equal(pairs, members[..., rows] @ dense(edges)[rows] @ members.mT)
    bins[:, 2] = (other[:, 2:3] > bounds[2]).sum(axis=1)
    labels = loops.bin_lanes([backend.asarray(a) for a in (values, values, other, values)], bounds)
    np.testing.assert_array_equal(to_host(labels), bins)


def test_overlaps_of_visits(device):
    backend, rng = select_backend(device), np.random.default_rng(0)
    totals = rng.integers(2**30, size=(3, 1500, LANES), dtype=np.uint32)
    visits = rng.integers(256, size=(3, 1500 + at.PADDING, LANES), dtype=np.uint8)
    points = rng.permutation(1500)[:1100].astype(np.int32)
    found = sweep_loops(backend).overlaps(*map(backend.asarray, (totals, visits, points)))
    expected = np.einsum("apc,bpc->cab", totals[:, points].astype(int), visits[:, points])
    np.testing.assert_array_equal(found, expected)


@MODELS
def test_a_trial_in_reused_arrays_draws_what_a_new_group_draws(device, model):
    problem = problem_on(device, LISTS, model)
    first = chains.restart(problem, 3, 0, chains.streams(1))
    first.step(2, inverse_temperature=3)
    labels = random_group(problem, 3).labels[:N]
    again = chains.restart(problem, 3, labels, chains.streams(2))
    fresh = chains.Stepper(problem, chains.init(problem, 3, labels, chains.streams(2)))
    assert again is first
    for pair in zip(again.step(2), fresh.step(2), strict=True):
        np.testing.assert_array_equal(*pair)
    assert chains.restart(problem, 2, 0, chains.streams(1)).step(1).d.shape == (LANES, 1, 2)


def test_with_one_label_every_point_is_counted(device):
    problem = problem_on(device, LISTS, Published())
    stepper = chains.Stepper(problem, random_group(problem, 1))
    assert (stepper.step(5, counting=True).sizes == N).all()
    visits = to_host(stepper.group.visits[0])
    assert (visits[:N] == 5).all() and not visits[N:].any()


def label_uniforms(salts, keys):
    x = (salts[:, None] ^ keys[0]) * np.uint32(0x7FEB352D)
    x = ((x ^ x >> 15) + keys[1]) * np.uint32(0x846CA68B)
    return (((x ^ x >> 16) * np.uint32(0x9E3779B1) >> 9) + 0.5) / 2**23


def oracle_sweep(problem, labels, field):
    """Redraw the labels colour by colour in float64, with the same random numbers."""
    labels, weights = labels.copy(), dense(problem.graph.edges)
    offset, slope, coupling, keys = map(to_host, field)
    statistic, uniforms = (
        to_host(problem.points.statistic),
        label_uniforms(to_host(problem.points.salts), keys),
    )
    for a, b in pairwise(problem.graph.colours):
        support = np.stack([weights[a:b] @ (labels == k) for k in range(len(offset))], axis=1)
        bits = offset - slope * statistic[a:b, None, None].astype(float) + coupling * support
        allowed = to_host(problem.points.allowed)[a:b, None] >> np.arange(len(offset)) & 1
        bits[allowed == 0] = -np.inf
        running = np.exp2(bits - bits.max(axis=1, keepdims=True)).cumsum(axis=1)
        labels[a:b] = (running < uniforms[a:b, None] * running[:, -1:]).sum(axis=1)
    return labels


@MODELS
@pytest.mark.parametrize(("K", "restricted"), [(1, 0), (3, 0), (9, 0), (32, 0), (3, 1), (32, 1)])
def test_a_sweep_draws_the_labels_that_the_oracle_draws(device, model, K, restricted):
    problem = problem_on(device, LISTS, model)
    if restricted:
        allowed = np.random.default_rng(1).integers(1, 2**K, size=N, dtype=np.uint32)
        problem = problem.restricted(problem.backend.asarray(allowed))
    xp, group = problem.backend.xp, random_group(problem, K)
    group.labels[: N // 2] = 0  # so that the hub's support overflows a byte
    group = chains.init(problem, K, group.labels[:N], chains.streams(1))
    group.settings[at.COUNTING], group.settings[at.CORRECTED] = 1, 0
    shapes = (K, LANES), (K, LANES), LANES
    field = Field(
        *(xp.zeros(shape, xp.float32) for shape in shapes), xp.zeros((2, LANES), xp.uint32)
    )
    before = to_host(group.labels)[:N].copy()
    graph = problem.graph
    sweep_loops(problem.backend).sweeper(graph.edges, problem.points, graph.colours, group, field)(
        1
    )

    np.testing.assert_array_equal(to_host(group.labels)[:N], oracle_sweep(problem, before, field))
    if restricted:
        assert (allowed[:, None] >> to_host(group.labels[problem.graph.places]) & 1).all()
    np.testing.assert_array_equal(
        to_host(group.visits)[:, :N], before == np.arange(K)[:, None, None]
    )
    assert not to_host(group.visits)[:, N:].any()


@MODELS
def test_tallies_follow_the_labels_through_refusals(device, model, monkeypatch):
    if device == "cuda":  # so that a block takes several tiles
        monkeypatch.setattr(sweep_loops(select_backend(device)), "MAX_BLOCKS", 2)
    problem = problem_on(device, LISTS, replace(model, zeta=0.9))
    group = random_group(problem, 4)
    draws = chains.Stepper(problem, group).step(8)
    assert draws.rejections.any() == (model.name == "published")
    kept, labels, weights = (
        to_host(group.tallies),
        to_host(group.labels)[:N],
        dense(problem.graph.edges),
    )
    values = np.stack(
        [np.ones(N, int), *(to_host(array)[:N] for array in problem.points[:2])], axis=1
    )
    members = np.arange(4)[:, None, None] == labels.T
    np.testing.assert_array_equal(kept[..., :3], members @ values)
    agreeing = ((labels[:, None] == labels) * weights[..., None]).sum(axis=(0, 1)) // 2
    np.testing.assert_array_equal(kept[..., at.AGREEMENT].sum(axis=0), agreeing)


def test_label_uniforms_are_even_and_independent():
    problem = problem_on("cpu", LISTS, Published())
    keys = np.random.default_rng(0).integers(2**32, size=(2, 20000), dtype=np.uint32)

    def worst_correlation(salts):
        uniforms = label_uniforms(salts, keys)
        assert np.abs(uniforms.mean(axis=1) - 0.5).max() < 5 / np.sqrt(12 * 20000)
        return np.abs(np.corrcoef(uniforms) - np.eye(N)).max() * np.sqrt(20000)

    salts = problem.graph.salts
    assert worst_correlation(salts) < 5.5 < worst_correlation(np.r_[salts[1:], salts[1]])
