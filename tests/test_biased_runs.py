"""Weights: what they change, what they leave, and what a biased run without them is denied."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import gpuid
from benchmarks.new_data import biased_series
from gpuid.explain.reweighting import Reweighting
from gpuid.explain.structures import structure_maps
from gpuid.workflows import report
from gpuid.workflows.weights import find_reweighting
from tests import samples
from tests.samples import command

X, TRUTH = samples.two_clouds()
KT = 2.494339  # kJ/mol, at 300 K
# Long visits to each cloud in turn, under a bias that makes the second nine times too common.
STATE = np.arange(600) // 30 % 2
FRAMES = np.empty_like(X)
FRAMES[np.argsort(STATE, kind="stable")] = X[np.argsort(TRUTH, kind="stable")]
BIAS = -KT * np.log(9) * STATE
KINETICS = {"dwell_times.csv", "transitions.csv", "visits.csv"}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "_png", lambda picture: b"")
    return tmp_path


def colvar(name="COLVAR", **more):
    names = ["time", *(f"x{j}" for j in range(X.shape[1])), *more]
    table = np.column_stack([np.arange(600), FRAMES, *more.values()])
    np.savetxt(name, table, "%.6f", header=f"#! FIELDS {' '.join(names)}", comments="")
    return name


def test_weights_change_the_shares_and_leave_the_regions():
    weights = np.where(TRUTH, 1, 9)
    plain, weighted = (gpuid.analyze(X, 2, weights=w, stability=True) for w in (None, weights))
    np.testing.assert_array_equal(weighted.result.labels, plain.result.labels)
    np.testing.assert_array_equal(weighted.result.d, plain.result.d)
    np.testing.assert_allclose([plain.result.p, weighted.result.p], [[0.5] * 2, [0.9, 0.1]], 0.05)
    low, high = weighted.result.p_interval[1]
    assert 0.06 < low < 0.1 < high < 0.15
    assert weighted.reweighting.effective_size == pytest.approx(3000**2 / (300 * 82))
    np.testing.assert_allclose(weighted.free_energies["free_energy"], [0, np.log(9)], 0.02)
    np.testing.assert_allclose(weighted.stability.table["share_1"], 0.1, atol=0.04)


@pytest.mark.parametrize("period", [None, 5.0])
def test_whole_weights_compare_like_repeated_rows(period):
    weights = np.random.default_rng(0).integers(0, 2, 600) * np.where(X[:, 1] > 0, 5, 1)
    rows = np.repeat(np.arange(600), weights)
    for values in (X[:, 1], np.where(X[:, 1] + TRUTH > 0, "a", "b")):
        found = gpuid.compare_regions(TRUTH, values, period=period, weights=weights)
        repeated = gpuid.compare_regions(TRUTH[rows], values[rows], period=period)
        assert found.effect == pytest.approx(repeated.effect)
        raw, name = gpuid.compare_regions(TRUTH, values), "share" if found.categorical else "mean"
        assert np.abs(found.table[name] - raw.table[name]).max() > 0.2
        for name in {"mean", "median", "sd", "share"} & found.table.keys():
            np.testing.assert_allclose(found.table[name], repeated.table[name], atol=0.03)
        if not found.categorical:
            expected = np.histogram(values[rows][TRUTH[rows] == 0], found.edges)[0]
            np.testing.assert_allclose(found.counts[0] * weights.mean(), expected)
        assert pytest.importorskip("matplotlib") and gpuid.plots.comparison(found).has_data()


def test_intervals_cover_the_share_of_correlated_frames():
    covered = np.zeros(2)
    for seed in range(200):
        labels, weights, truth = biased_series(2000, 20, seed)
        for i, are_frames in enumerate((True, False)):  # the control ignores the order in time
            table = Reweighting(weights, are_frames=are_frames).populations(labels)
            covered[i] += table["share_low"][1] < truth < table["share_high"][1]
    assert covered[0] >= 180 and covered[1] < 150


def test_a_state_seen_once_or_without_weight():
    labels, weights = np.repeat([0, 1, 2, -1], [80, 5, 5, 10]), np.repeat([1.0, 0, 1], [85, 5, 10])
    table = Reweighting(weights, are_frames=True).populations(labels)
    shares = np.transpose([table[name] for name in ("share", "share_low", "share_high")])
    np.testing.assert_allclose(shares[1:], [[5 / 85, 0, 1], [0, 0, 0]])
    assert table["free_energy"][2] == np.inf


@pytest.mark.parametrize(
    ("name", "is_bias"),
    [
        ("COM Pull En.", True),
        ("bias (kJ/mol)", True),
        ("bias (V)", False),
        ("unbiased energy (kJ/mol)", False),
        ("bias force (kJ/mol/nm)", False),
    ],
)
def test_other_programs_biases_are_known_by_name(here, name, is_bias):
    pd.DataFrame({"time": np.arange(len(X)), "x": X[:, 0], name: BIAS + X[:, 1]}).to_csv(
        "run.csv", index=False
    )
    features = gpuid.io.read_table("run.csv")
    assert (name not in features.columns) == is_bias
    with warnings.catch_warnings(action="ignore"):
        assert (find_reweighting(features, {}, None, None, None) is not None) == is_bias
    with pytest.raises(TypeError, match=r"features\.search"):
        gpuid.twonn(features)


def test_a_bias_in_kcal_is_refused():
    with pytest.raises(ValueError, match=r"4\.184"):
        gpuid.analyze(FRAMES, bias={"bias (kcal/mol)": BIAS}, temperature=300)


def test_a_bias_is_never_passed_over(here, capfd):
    def run(out, *more, **columns):
        status, facts, _ = command(capfd, "hidalgo", colvar(**columns), "-o", out, "--json", *more)
        assert status == 0
        return facts, pd.read_csv(f"{out}/regions.csv")["share"]

    untouched, shares = run("wall", **{"wall.bias": 0 * BIAS})
    assert set(untouched["files"]) > KINETICS and shares[1] == pytest.approx(0.5, 0.05)

    raw, shares = run("raw", **{"opes.bias": BIAS})
    assert not {*KINETICS, "populations.csv"} & set(raw["files"]) and "kinetics" not in raw
    assert raw["p"] == [None, None] and shares.isna().all() and "--bias" in raw["notes"][0]
    assert "unknown" in gpuid.load("raw/result.npz").summary()

    halves = {"opes.bias": BIAS / 2 + 5000, "wall.bias": BIAS / 2}
    both = "--bias", "opes.bias", "--bias", "wall.bias", "--temperature", 300
    facts, shares = run("both", *both, **halves)
    assert not KINETICS & set(facts["files"]) and "kinetics" not in facts
    assert facts["p"][1] == pytest.approx(shares[1], 1e-5) == pytest.approx(0.1, 0.02)
    assert pd.read_csv("both/populations.csv")["share_1"][0] == pytest.approx(0.1, 0.02)
    assert pd.read_csv("both/free_energies.csv")["free_energy"][1] == pytest.approx(
        -BIAS.min(), 0.02
    )
    assert "do not undo wall.bias" in run("one", *both[:2], *both[4:], **halves)[0]["notes"][0]

    facts, shares = run("weights", "--weights", "w", w=np.exp(BIAS / KT))
    assert shares[1] == pytest.approx(0.1, 0.02) and facts["settings"]["n_features"] == X.shape[1]


def test_a_bias_is_known_in_rows_that_are_no_frames():
    with pytest.warns(gpuid.GpuidWarning, match="was biased"):
        raw = gpuid.analyze(X, 2, compare={"opes.bias": BIAS, "state": STATE})
    assert np.isnan(raw.result.p).all() and "share" not in raw.comparisons["state"].table
    assert "as sampled" in gpuid.plots.comparison(raw.comparisons["state"]).get_ylabel()
    assert gpuid.analyze(pd.DataFrame(X).add_suffix(".bias"), 2).reweighting is None


def test_a_trajectory_takes_its_bias_from_a_file(here, capfd):
    pytest.importorskip("mdtraj")
    trajectory, folded, _, _ = samples.folding()
    trajectory.save("traj.xtc"), trajectory[0].save("top.pdb")
    colvar(**{"opes.bias": -KT * np.log(9) * folded})
    reading = "hidalgo", "traj.xtc", "--top", "top.pdb", "--stride", 2, "-K", 2, "--json"
    facts = command(capfd, *reading, "--bias", "COLVAR", "--temperature", 300, "-o", "a")[1]
    np.testing.assert_allclose(sorted(facts["p"]), [0.1, 0.9], atol=0.01)
    assert command(capfd, *reading, "--compare", "COLVAR", "-o", "b")[1]["p"] == [None, None]
    np.save("short.npy", BIAS[::10])
    assert "STRIDE" in command(capfd, *reading, "--bias=short.npy", "-o", "c")[2]

    frames, one = gpuid.io.read_trajectories(trajectory), np.zeros(600, int)
    assert folded[structure_maps(one, frames, np.where(folded, 1, 9.0)).rows[0]].sum() == 30


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": BIAS}, "negative"),
        ({"weights": 0 * BIAS}, "every value"),
        ({"weights": np.ones(5)}, "each of the 600"),
        ({"weights": np.where(STATE, np.nan, 1)}, "missing or infinite in 300 rows, from row 30"),
        ({"weights": np.full(600, "a")}, "must hold numbers"),
        ({"weights": "0"}, "one of the features"),
        ({"weights": "w"}, "no column is named"),
        ({"weights": "m.bias", "compare": {"m.bias": -BIAS}}, "is an energy"),
        ({"bias": BIAS}, "--temperature"),
        ({"bias": {"m.bias": BIAS, "m.rbias": BIAS}, "temperature": 300}, "only 'm.rbias'"),
        ({"bias": BIAS, "temperature": -1}, "must be positive"),
        ({"temperature": 300}, "goes with a bias"),
        ({"bias": BIAS, "weights": STATE}, "not both"),
    ],
)
def test_bad_weights_are_refused_before_the_work(keywords, message, monkeypatch):
    monkeypatch.setattr(gpuid.workflows.pipeline, "segment", None)
    with pytest.raises(ValueError, match=message):
        gpuid.analyze(X, **keywords)


def test_few_effective_rows_are_warned_of():
    with pytest.warns(gpuid.GpuidWarning, match="effective sample size of 1,"):
        analysis = gpuid.analyze(X, 2, bias=1e4 * X[:, 0], temperature=300, compare={"x": X[:, 1]})
    assert sorted(analysis.result.p) == [0, 1] and json.dumps(analysis.to_dict(), allow_nan=False)


def test_the_rare_basin_of_alanine_dipeptide(real_data):
    table = gpuid.io.read_table(real_data / "opes" / "COLVAR_multi.gz", columns="phi,psi")
    basin = (table.variable("phi") > 0) & (table.variable("phi") < 2.2)
    analysis = gpuid.analyze(table, 1, bias="opes.bias", temperature=300, compare={"basin": basin})
    assert basin.mean() == pytest.approx(0.554, abs=5e-4)
    assert analysis.free_energies["share"][-1] == pytest.approx(0.0256, abs=5e-5)
    assert round(analysis.reweighting.effective_size) == 966 and "2.56%" in analysis.summary()
