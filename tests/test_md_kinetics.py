"""Populations, dwell times and transition counts, on processes whose rates are known."""

import numpy as np
import pandas as pd
import pytest
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MaximumLikelihoodMSM

import gpuid
from gpuid import region_kinetics
from gpuid.datasets import gaussians
from gpuid.workflows import report
from tests import samples


def two_states(n, dwell=(100, 300), seed=0):
    stays = np.random.default_rng(seed).geometric(1 / np.tile(dwell, n // 4))
    return np.repeat(np.arange(len(stays)) % 2, stays.clip(max=n) * (stays.cumsum() - stays < n))[
        :n
    ]


def n_changes(labels):
    return np.count_nonzero(np.diff(labels))


def test_a_small_case_counted_one_by_one():
    labels = np.r_[[1, 0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 1]]
    found = region_kinetics(labels, [12, 4, 3], lag=2, min_dwell=2, timestep=5)
    assert [run.tolist() for run in found.labels] == [[0] * 7 + [1] * 3 + [0] * 2, [1] * 4, [1] * 3]
    assert found.n_changes == 7
    assert found.n_exits.tolist() == [1, 1]
    assert found.counts.tolist() == [[5, 2], [2, 4]]
    assert found.mean_dwell.tolist() == [40, 40]
    np.testing.assert_allclose(found.populations[:, 1], [5 / 12, 1, 2 / 3])
    assert found.visits["first_row"].tolist() == [0, 7, 10, 0, 0]
    assert found.visits["complete"].tolist() == [False, True, False, False, False]


@pytest.mark.parametrize(("share", "burst"), [(0.01, 1), (0.1, 1), (0.04, 4)])
def test_flicker_does_not_inflate_the_transitions(share, burst):
    truth = two_states(60_000)
    wrong = np.repeat(np.random.default_rng(1).random(60_000 // burst) < share, burst)
    found, raw = (region_kinetics(truth ^ wrong, min_dwell=m) for m in (None, 1))
    assert found.n_exits.sum() == pytest.approx(n_changes(truth), rel=0.15)
    assert found.mean_dwell == pytest.approx(region_kinetics(truth).mean_dwell, rel=0.2)
    assert raw.n_exits.sum() == found.n_changes > 4 * n_changes(truth)


@pytest.mark.parametrize("dwell", [(2, 2), (3, 40), (100, 300)])
def test_quick_transitions_that_are_real_are_kept(dwell):
    truth = two_states(20_000, dwell)
    np.testing.assert_array_equal(region_kinetics(truth).labels[0], truth)


@pytest.mark.parametrize("steady_frames", [0, 12_000])
def test_regions_that_are_not_metastable_get_no_kinetics(steady_frames):
    fleeting = 1 + (np.random.default_rng(0).random(20_000) < 0.15)
    labels = np.where(two_states(20_000) | (np.arange(20_000) >= steady_frames), fleeting, 0)
    found = region_kinetics(labels)
    assert found.metastable[[0, 2]].tolist() == [steady_frames > 0, False]
    assert np.isnan(found.mean_dwell[2])
    assert "No kinetics are given for region" in found.summary()
    assert "in region 2" not in found.summary()
    assert "in region 2" in region_kinetics(labels, min_dwell=1).summary()


def test_independent_frames_get_populations_and_no_transitions(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "render", lambda *_: {})
    X = np.random.default_rng(0).permutation(samples.two_clouds()[0])
    analysis = gpuid.analyze(X, 2, trajectory_lengths=[600])
    names = {path.name for path in analysis.write(tmp_path)}
    assert names & {"populations.csv", "transitions.csv", "dwell_times.csv"} == {"populations.csv"}
    assert "No kinetics are given for regions 0, 1" in analysis.summary()


def test_one_stray_label_among_two_steady_runs_is_no_transition():
    labels = np.repeat([1, 0, 1, 0], [500, 250, 1, 249])
    assert region_kinetics(labels, [500, 500]).n_exits.tolist() == [0, 0]


def test_dwell_intervals_cover_although_runs_cut_visits_short():
    covered, complete = [], []
    for seed in range(100):
        found = region_kinetics(two_states(6000, seed=seed), [300] * 20)
        low, high = found.dwell_interval[1]
        covered.append(low < 300 < high)
        visits = found.visits
        complete += list(visits["frames"][visits["complete"] & (visits["region"] == 1)])
    assert np.mean(covered) >= 0.9
    assert np.mean(complete) < 150  # what the complete visits alone would give


def test_bad_arguments_are_named():
    for keywords, message in [
        ({"lag": 0}, "lag must be"),
        ({"lag": 9}, "does not fit"),
        ({"min_dwell": 1.5}, "min_dwell must be"),
        ({"trajectory_lengths": [2, 3]}, "add up to 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            region_kinetics([0, 0, 1, 1], **keywords)


@pytest.mark.parametrize("suffix", ["colvar", "xvg"])
def test_collective_variables_get_kinetics_that_deeptime_takes(
    tmp_path, capfd, monkeypatch, suffix
):
    truth = two_states(1200, (30, 30))
    X, cloud = gaussians((2, 6), np.bincount(truth), 8, seed=0)[:2]
    X = X[np.argsort(cloud, kind="stable")][np.argsort(np.argsort(truth, kind="stable"))]
    names = [f"d{j}" for j in range(X.shape[1])]
    header = {
        "colvar": f"#! FIELDS time {' '.join(names)}",
        "xvg": '@ xaxis label "Time (ps)"\n'
        + "\n".join(f'@ s{j} legend "{name}"' for j, name in enumerate(names)),
    }[suffix]
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    for path, part in zip(paths, np.split(X, 2), strict=True):
        np.savetxt(path, np.c_[0.5 * np.arange(600), part], "%.6f", header=header, comments="")

    analysis = gpuid.analyze(gpuid.io.read_table(paths), 2, study=gpuid.FrameStudy(lag=3))
    runs, kinetics = analysis.labels_by_trajectory(), analysis.kinetics
    assert [len(run) for run in runs] == [600, 600]
    assert (np.concatenate(runs) == truth).mean() > 0.99
    counted = TransitionCountEstimator(3, "sliding").fit(kinetics.labels).fetch_model()
    np.testing.assert_array_equal(counted.count_matrix, kinetics.counts)
    model = MaximumLikelihoodMSM(reversible=False, lagtime=3).fit(runs).fetch_model()
    np.testing.assert_allclose(model.transition_matrix, kinetics.transition_matrix, atol=0.02)
    assert kinetics.mean_dwell == pytest.approx([15, 15], rel=0.4)
    assert (kinetics.time_unit == "ps") == (suffix == "xvg")

    draw, ours = report._png, ("timeline", "time_d0", "dwell_times")
    monkeypatch.setattr(report, "_png", lambda p: draw(p) if p.name in ours else b"")
    out, options = tmp_path / "out", ("--lag", 3, "--min-dwell", 2, "--compare", "d0", "--json")
    status, facts, err = samples.command(capfd, "hidalgo", *paths, "-K", 2, "-o", out, *options)
    assert status == 0, err
    assert facts["kinetics"]["min_dwell"] == [2, 2]
    assert pd.read_csv(out / "transitions.csv").iloc[:, 1:].sum().sum() == 1200 - 2 * 3
    shares = pd.read_csv(out / "populations.csv")["share_1"]
    np.testing.assert_allclose(shares, truth.reshape(2, -1).mean(axis=1), atol=0.03)
    assert all((out / f"{name}.png").stat().st_size for name in ours)
