"""`converged` covers the choice of regions."""

from itertools import chain, cycle, repeat
from types import SimpleNamespace

import numpy as np
import pytest

import gpuid
from benchmarks import data
from benchmarks.claims import repeated_runs, same_pairs
from gpuid.segmentation import proposals
from gpuid.segmentation.consensus import find_consensus
from gpuid.segmentation.regions import Regions

POINTS = np.arange(1000)


def cut_at(*places, clear=False):
    """A decision that cuts a row of points."""
    return SimpleNamespace(
        count=len(places) + 1,
        labels=lambda: np.searchsorted(places, POINTS, "right").astype(np.uint8),
        proposal=SimpleNamespace(overlapping=False),
        is_clear=lambda: clear,
        k_evidence=dict,
    )


def test_a_clear_decision_is_taken_once_and_any_other_is_repeated():
    once, often = (find_consensus(repeat(cut_at(300, clear=c)), 0).choice for c in (True, False))
    assert once.settled and often.settled and len(once.counts) == 1 and len(often.counts) >= 4


def test_the_most_central_decision_is_reported_and_one_stray_does_not_unsettle_it():
    stray, middle = cut_at(), cut_at(300)
    decisions = chain([stray], cycle([cut_at(270), middle, cut_at(330)]))
    kept, choice = find_consensus(decisions, 0)
    assert kept[0] is middle and stray not in kept and choice.settled
    np.testing.assert_allclose(np.unique(choice.shares[:, 0].round(6)), [0, 0.27, 0.3, 0.33])


def test_two_equally_likely_answers_hardly_ever_settle_and_a_dominant_one_does():
    def share_settled(chance):
        rng, answers = np.random.default_rng(0), [cut_at(300), cut_at(600)]
        decisions = (answers[int(rng.random() < chance)] for _ in repeat(None))
        return np.mean([find_consensus(decisions, 0).choice.settled for _ in range(200)])

    assert share_settled(0.5) < 0.04 and share_settled(0.03) > 0.93


def test_digits_converge_to_one_answer():
    runs = repeated_runs(data.load("digits")[0], "auto", range(4))
    assert all(result.converged for result, _ in runs) and all(same_pairs(runs))


def test_raw_voxels_have_no_one_answer_and_the_result_says_so(real_data):
    pytest.importorskip("nibabel")
    with pytest.warns(gpuid.ConvergenceWarning, match="decisions from different seeds"):
        result = gpuid.hidalgo(data.load("fmri")[0], n_draws=32)
    assert not result.converged and result.decisions["agreement"].min() < 0.9
    assert "local_dimension" in result.summary() and np.ptp(result.p_interval, axis=1).max() > 0.1


@pytest.mark.parametrize(("large", "n_proposals"), [(0, 2), (10**6, 8)])
def test_large_data_repeats_the_merging_before_the_restarts(monkeypatch, large, n_proposals):
    seeds, restarts = [], proposals.Restarts
    monkeypatch.setattr(proposals, "_LARGE", large)
    monkeypatch.setattr(proposals, "Restarts", lambda *own: seeds.append(own[1]) or restarts(*own))
    monkeypatch.setattr(Regions, "is_clear", lambda self: False)
    result = gpuid.hidalgo(gpuid.datasets.CASES["apart_90_10"](0.5)[0])
    assert result.converged and result.decisions["K"].tolist() == [2] * 8
    assert len(set(seeds)) == n_proposals
