"""Summaries put the findings first, say each thing once, and leave out what shows nothing."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gpuid
from gpuid.cli import main
from gpuid.datasets import gaussians
from gpuid.dimension.wording import on_dimensions, on_pairs
from gpuid.workflows import report

X, TRUTH, _ = gaussians((2, 7), (300, 300), 8, seed=0)
MARKUP = "<b>&"


@pytest.fixture(scope="module")
def two():
    return gpuid.analyze(X, compare={MARKUP: np.array(["<i>", "plain"])[TRUTH], "x": X[:, 0]})


@pytest.fixture(scope="module")
def one():
    return gpuid.analyze(X[TRUTH == 0], compare={"x": X[TRUTH == 0, 0]})


def pictures(analysis):
    return {picture.name for section in analysis.sections for picture in section.pictures}


def test_findings_come_first_and_diagnostics_on_request(two):
    lines = two.result.summary().splitlines()
    assert lines[0] == "Hidalgo found 2 regions in 600 points."
    assert lines[2].split() == ["region", "points", "share", "dimension", "plateau"]
    assert lines[6] == f"Regions 0 and 1 differ in dimension: {two.result.pairs['reason'][0]}."
    for word in ("R-hat", "zeta", "draws"):
        assert word not in two.summary() and word in two.summary(diagnostics=True)


def test_a_run_that_has_not_converged_says_so_first_and_draws_its_chains(two):
    failed = replace(two, result=replace(two.result, converged=False), _said=["Warning: why"])
    assert failed.summary().splitlines()[0].endswith("but the run has not converged.")
    assert failed.summary().index("Warning: why") < failed.summary().index("The dimension, d,")
    assert "agree on these" in two.summary() and "agree on these" not in failed.summary()
    assert pictures(failed) - pictures(two) == {"posteriors", "traces"}


def test_one_region_says_what_was_ruled_out_and_compares_nothing(one, two):
    assert "No split" in one.summary() and "`local_dimension`" in one.summary()
    assert "No split" not in gpuid.hidalgo(X, 1).summary()  # where none was tried
    assert "effect" in two.summary() and "effect" not in one.summary()
    assert "0.00" not in one.comparisons["x"].summary()
    assert {"regions", "compare_x"} <= pictures(two) - pictures(one)


@pytest.mark.parametrize(("n_others", "words"), [(0, ". 8 decisions"), (1, "Most of 12 decisions")])
def test_a_decision_with_as_many_regions_but_other_labels_does_not_agree(two, n_others, words):
    agreement = np.repeat([1, 0.7], [8 + 3 * n_others, n_others])
    decisions = {"K": np.full(len(agreement), 2), "agreement": agreement}
    assert words in replace(two.result, decisions=decisions).summary()


def test_a_missing_plateau_is_explained_beside_a_noisy_dimension():
    d, plateau = np.array([[7.0, 8], [5, 6]]), np.array([[np.nan, np.nan], [2, 3]])
    text = " ".join(on_dimensions(d, plateau))
    assert '"none"' in text and "prefer the plateau" in text


def test_a_tiny_share_keeps_its_digits(two):
    p, interval = np.array([2e-4, 0.9998]), np.array([[1e-4, 4e-4], [0.9996, 0.9999]])
    assert "0.020% (0.010 to 0.040)" in replace(two.result, p=p, p_interval=interval).summary()


def test_pairs_with_one_reason_share_a_sentence_that_names_the_higher_first():
    reasons = ["group a b is higher", "group a is higher", "they agree"]
    pairs = {"low": [0, 0, 1], "high": [1, 2, 2], "reason": reasons}
    pairs["verdict"] = np.array(["different", "different", "same"])
    assert list(on_pairs(pairs, "group", ["a", "a b", "c"])) == [
        "2 pairs of groups differ in dimension (a b and a; a and c). In each, the first is higher.",
        "Groups a b and c have the same dimension: they agree.",
    ]


def test_notebooks_get_tables_in_which_users_text_stays_text(two):
    for shown in (two, two.result, two.dimensions[MARKUP], two.gride):
        html = shown._repr_html_()
        assert "<table>" in html and "<b>" not in html and "<i>" not in html
    assert "&lt;b&gt;&amp;" in two._repr_html_()
    assert "&lt;i&gt;" in two.dimensions[MARKUP]._repr_html_()


@pytest.mark.parametrize("command", [["hidalgo", "-o", "out"], ["twonn"]])
def test_the_command_says_each_thing_once(command, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "_png", lambda picture: b"")
    np.save("x.npy", np.hstack([1e3 * X, X[::-1]]))
    assert main([*command, "x.npy"]) == 0
    lines = [line for line in "".join(capfd.readouterr()).splitlines() if line]
    assert any("decide all distances" in line for line in lines) and len(set(lines)) == len(lines)


def test_overwriting_removes_the_file_for_each_variable_of_earlier_versions(
    two, tmp_path, monkeypatch
):
    monkeypatch.setattr(report, "_png", lambda picture: b"")
    earlier = ["compare_x.csv", "compare_x-by-value.csv", "traces.png", "summary.json"]
    for name in (*earlier, "compare_mine.csv"):
        (tmp_path / name).write_text(json.dumps({"files": earlier}))
    written = two.write(tmp_path, overwrite=True)
    assert set(tmp_path.iterdir()) - set(written) == {tmp_path / "compare_mine.csv"}


def test_reading_a_dcd_file_prints_nothing(real_data):
    pytest.importorskip("mdtraj")
    files = [str(real_data / "chignolin" / name) for name in ("traj.dcd", "topology.pdb")]
    code = (
        "import sys, gpuid, mdtraj; gpuid.io.read_trajectories(sys.argv[1], top=sys.argv[2]); "
        "print('control', flush=True); mdtraj.open(sys.argv[1])"
    )
    run = subprocess.run([sys.executable, "-c", code, *files], capture_output=True, check=True)
    assert run.stdout.startswith(b"control") and b"dcdplugin" in run.stdout
