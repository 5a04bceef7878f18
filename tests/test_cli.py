"""The command line, and the files and the report that it writes."""

import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuid
from gpuid._messages import warn
from gpuid.neighbors.sources.coordinates import Coordinates
from gpuid.segmentation.hidalgo import segment
from gpuid.workflows import Analysis, report
from tests import samples
from tests.samples import command

X, TRUTH = samples.two_clouds()


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    return tmp_path


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "render", lambda *_: {})


@pytest.mark.parametrize("name", ["hidalgo", "twonn", "demo", "info"])
def test_help(capfd, name):
    status, out, _ = command(capfd, name, "--help")
    assert status == 0
    assert out.startswith(f"usage: gpuid {name}")


def test_demo_finds_its_clouds(capfd):
    status, facts, _ = command(capfd, "demo", "--json")
    assert status == 0
    assert facts["correct"] > 0.9
    np.testing.assert_allclose(facts["d"], facts["true_d"], rtol=0.15)


def test_info_names_the_device_and_the_engine(capfd):
    facts = command(capfd, "info", "--json")[1]
    assert (facts["device"] == "cpu") == bool(facts["why_no_gpu"])
    assert f"Search engine: {facts['engine']}" in command(capfd, "info")[1]


def test_twonn_adds_the_rest_of_its_family(here, capfd):
    more = "--gride", "--decimation", "--test", "--pca"
    status, facts, err = command(capfd, "twonn", "x.npy", *more, "--json", "--quiet")
    assert (status, err) == (0, "")
    assert facts["d"] == gpuid.twonn(X).d
    assert facts["gride"] == gpuid.gride(X).to_dict()
    assert facts["decimation"] == gpuid.decimation(X).to_dict()
    assert facts["test"]["p_value"] < 0.001
    assert facts["pca"]["d"] == gpuid.pca_dimension(X).d


def test_json_is_all_that_a_real_process_prints(tmp_path):
    trajectory = samples.folding(200)[0]
    trajectory.save(tmp_path / "a.dcd")  # whose reader prints from C
    trajectory[0].save(tmp_path / "a.pdb")
    arguments = ["twonn", tmp_path / "a.dcd", "--top", tmp_path / "a.pdb", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "gpuid", *arguments],
        capture_output=True,
        check=True,
        cwd=Path(__file__).parents[1],
    )
    assert json.loads(done.stdout)["metric"] == "euclidean"
    assert b"Read 200 frames" in done.stderr


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("hidalgo x.npy", 2, "-o/--out"),
        ("hidalgo x.npy -K many -o out", 2, "whole number or 'auto'"),
        ("hidalgo y.npy -o out", 1, "y.npy does not exist"),
        ("hidalgo x.npy -o x.npy/out", 1, "is a file"),
        ("hidalgo x.npy -o out --mask x.npy", 1, "--mask is for fMRI runs"),
        ("hidalgo x.npy -o out --compare risk", 1, "no column matches 'risk'"),
        ("hidalgo x.npy -o out --compare x.npy", 1, "one value for each of the 600 rows"),
        ("hidalgo x.npy -o out --plot 0 risk", 1, "no column is named 'risk'"),
        ("twonn x.npy --metric manhattan", 1, "metric must be one of"),
        ("twonn x.npy --period 1 --standardize", 1, "would spoil a period"),
        ("twonn x.npy --period 1,2", 1, "each of the 6 columns"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(here, capfd, line, status, message):
    outcome = command(capfd, *line.split(), "--quiet")
    assert outcome[:2] == (status, "")
    assert outcome[2].count("\n") == 1
    assert message in outcome[2]
    assert not (here / "out").exists()


def test_results_are_replaced_only_on_request(here, capfd, no_figures):
    line = ["hidalgo", "x.npy", "-K", 2, "-o", "."]
    np.save("truth.npy", TRUTH)
    assert command(capfd, *line, "--compare", "truth.npy")[0] == 0
    (here / "region_7.pdb").write_text("the user's own")
    before = {path: path.read_bytes() for path in here.iterdir()}
    status, _, err = command(capfd, *line, "--seed", 1)
    assert (status, "--overwrite" in err) == (1, True)
    assert "would replace" in command(capfd, "hidalgo", "points.csv", "-o", ".", "--overwrite")[2]
    assert {path: path.read_bytes() for path in here.iterdir()} == before
    assert command(capfd, *line, "--seed", 1, "--overwrite")[0] == 0
    assert gpuid.load("result.npz").settings["seed"] == 1
    columns = ["share", "points", "share_low", "share_high", "d_plateau"]
    assert list(pd.read_csv("regions.csv"))[4:9] == columns
    assert set(before) - set(here.iterdir()) == {
        here / "comparisons.csv",
        here / "group_dimensions.csv",
        here / "group_pairs.csv",
    }


def test_a_checkpoint_resumes_and_refuses_other_settings(here, capfd, no_figures):
    line = ["hidalgo", "x.npy", "--checkpoint", "state.npz", "--json", "-K"]
    first, again = (command(capfd, *line, 2, "-o", out)[1] for out in "ab")
    assert first == again
    status, _, err = command(capfd, *line, 3, "-o", "c")
    assert (status, "state.npz" in err) == (1, True)


@pytest.mark.parametrize("model", ["potts", "published"])
def test_the_whole_workflow_searches_once(monkeypatch, model):
    searches, search = [], Coordinates.search_all
    monkeypatch.setattr(
        Coordinates, "search_all", lambda *a, **k: searches.append(1) or search(*a, **k)
    )
    analysis = gpuid.analyze(X, 2, model=model)
    assert analysis.homogeneity is not None
    assert len(searches) == 1
    assert list(analysis.to_pandas()) == [
        "row",
        "region",
        "probability",
        "local_d",
        "local_dimension",
    ]
    assert analysis.homogeneity == gpuid.one_dimension_test(X)
    np.testing.assert_array_equal(analysis.local_dimension.d, gpuid.local_dimension(X).d)


def test_defining_a_subclass_changes_no_analysis():
    class Mine(Analysis):
        outputs = ("*.txt",)

    assert type(gpuid.analyze(X, 1)) is not Mine
    assert "*.txt" not in Analysis.all_outputs()


def test_a_list_of_runs_and_a_sparse_matrix_are_analysed_as_the_array_is(here):
    whole, runs, thin = (gpuid.analyze(x, 2) for x in (X, [X[:200], X[200:]], sparse.csr_array(X)))
    assert runs.features.search["trajectory_lengths"] == [200, 400]
    assert runs.to_pandas().loc[200, ["trajectory", "row"]].tolist() == [1, 0]
    for other in (runs, thin):
        np.testing.assert_array_equal(other.result.labels, whole.result.labels)
        np.testing.assert_allclose(other.ranking.mean, whole.ranking.mean)
    assert here / "regions.png" in thin.write(here)


def test_an_interrupted_run_is_written_and_has_its_own_status(here, capfd, no_figures, monkeypatch):
    def interrupted(*arguments, **keywords):
        result, neighbors = segment(*arguments, **keywords)
        return replace(result, settings=result.settings | {"interrupted": True}), neighbors

    monkeypatch.setattr("gpuid.workflows.pipeline.segment", interrupted)
    assert command(capfd, "hidalgo", "x.npy", "-K", 2, "-o", "out")[0] == 130
    assert gpuid.load("out/result.npz").K == 2


def test_without_matplotlib_the_tables_are_still_written(here, capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    status, facts, err = command(capfd, "hidalgo", "x.npy", "-K", 2, "-o", "out", "--json")
    assert status == 0
    assert facts["files"] == [
        "feature_ranking.csv",
        "points.csv",
        "predictor.npz",
        "regions.csv",
        "result.npz",
        "summary.json",
    ]
    assert 'pip install ".[plots]"' in err
    assert 'pip install ".[plots]"' in facts["notes"][0]


@pytest.mark.parametrize("fault", [ImportError("failed to map segment"), MemoryError()])
def test_a_package_that_does_not_load_is_an_error_and_the_run_is_kept(
    here, capfd, monkeypatch, fault
):
    def load(name):
        if name.startswith("matplotlib"):
            raise fault
        return import_module(name)

    monkeypatch.setattr("gpuid._extras.import_module", load)
    monkeypatch.setattr("tempfile.tempdir", str(here))
    status, _, err = command(capfd, "hidalgo", "x.npy", "-K", 2, "-o", "out")
    assert (status, "pip install" in err, "memory may be short" in err) == (1, False, True)
    assert not (here / "out").exists()
    (kept,) = here.glob("gpuid-*/result.npz")
    assert str(kept) in err
    assert gpuid.load(kept).K == 2


def test_every_warning_and_note_is_kept_and_a_bad_figure_costs_only_itself(here, monkeypatch):
    def draw(picture):
        return b"" if picture.name != "twonn" else 1 / 0

    def noisy(*arguments):
        warn("from the search")
        return segment(*arguments)

    monkeypatch.setattr(report, "_png", draw)
    monkeypatch.setattr("gpuid.workflows.pipeline.segment", noisy)
    with pytest.warns(gpuid.GpuidWarning):
        gpuid.analyze(gpuid.io.read_table("x.npy"), 2).write("out")
    notes = json.loads(Path("out/summary.json").read_text())["notes"]
    top = Page(Path("out/report.html").read_text(encoding="utf-8")).text.partition(
        "How the regions differ"
    )[0]
    for start in ("Warning: from the search", "Warning: twonn.png could not", "Read 600 rows"):
        assert start in top
        assert any(note.startswith(start) for note in notes)
    assert list(gpuid.load("out/result.npz").notes) == notes
    assert Path("out/regions.png").exists()
    assert not Path("out/twonn.png").exists()


def test_a_checkpoint_may_lie_in_a_folder_that_is_yet_to_be_made(here, capfd, no_figures):
    line = ["hidalgo", "x.npy", "-K", 2, "-o", "new", "--overwrite", "--checkpoint"]
    assert [command(capfd, *line, "new/ck")[0] for _ in "12"] == [0, 0]
    assert Path("new/ck").stat().st_size
    assert "would replace" in command(capfd, *line, "new/stability.csv")[2]


def test_variables_of_several_files_and_many_labels(here, capfd, no_figures):
    parcel = np.arange(600) // 20
    for name, rows in {"a": slice(200), "b": slice(200, None)}.items():
        pd.DataFrame({"q": X[rows, 0]}).to_csv(f"{name}.csv", index=False)
    for name in "cd":
        pd.DataFrame({"e": X[:, 1], "cluster": parcel[::-1]}).to_csv(f"{name}.csv", index=False)
    np.save("parcel.npy", parcel)
    np.save("age.npy", parcel)
    line = [f"--compare={name}" for name in ("a.csv", "b.csv", "c.csv", "d.csv", "age.npy")]
    line += ["--compare-labels", "parcel.npy", "-K", 2, "-o", "out", "--json"]
    effects = command(capfd, "hidalgo", "x.npy", *line)[1]["effects"]
    assert effects["q"] == gpuid.compare_regions(gpuid.load("out/result.npz"), X[:, 0]).effect
    assert {"e (c.csv)", "e (d.csv)"} < effects.keys()
    table = pd.read_csv("out/comparisons.csv", index_col="variable")
    for name in ("parcel", "age (as labels)"):
        assert table.loc[name, "value"].tolist() == [*range(30)] * 2
    assert table.loc["age", "median"].notna().all() and table.loc["age", "value"].isna().all()
    assert table.loc["q", "effect"].tolist() == pytest.approx([effects["q"]] * 2)
    assert gpuid.analyze(X, 2, compare={"cluster": parcel}).comparisons["cluster"].categorical


def test_of_many_variables_those_that_differ_most_are_drawn():
    noise = np.random.default_rng(0).normal(size=(14, 600))
    analysis = gpuid.analyze(X, 2, compare={f"v{j}": noise[j] + j * TRUTH for j in range(14)})
    (section,) = (part for part in analysis.sections if "effects" in part.facts)
    assert {picture.name for picture in section.pictures} == {f"compare_v{j}" for j in range(8, 14)}
    (sheet,) = section.sheets
    assert len(set(sheet.columns["variable"])) == 14
    assert "2 more differ less" in analysis.summary()


def test_the_angles_of_a_file_keep_their_period(here, capfd, no_figures):
    angle = np.angle(-np.exp(0.1j * np.random.default_rng(0).normal(size=600)))
    header = "#! FIELDS time psi a b c d e f\n#! SET min_psi -pi\n#! SET max_psi pi"
    np.savetxt("COLVAR", np.c_[np.arange(600), angle, X], header=header, comments="")
    for data, what in (("x.npy", "COLVAR"), ("COLVAR", "psi")):
        assert command(capfd, "hidalgo", data, "--compare", what, "-K", 2, "-o", what + "_")[0] == 0
        np.testing.assert_allclose(
            pd.read_csv(f"{what}_/comparisons.csv", index_col="variable").loc["psi", "sd"],
            0.1,
            rtol=0.2,
        )


def test_a_variable_follows_the_rows_that_the_reader_kept():
    kept = np.arange(1800) % 3 == 0
    features = gpuid.io.Features(X, tuple("abcdef"), {}, {}, (), kept=kept)
    long = np.where(kept, TRUTH.repeat(3), 7)
    given = {"array": long, "list": list(long), "series": pd.Series(long, -np.arange(1800))}
    analysis = gpuid.analyze(features, 2, compare={**given, "short": TRUTH})
    assert [list(analysis.variable(name)) for name in analysis.variables] == [list(TRUTH)] * 4
    with pytest.raises(ValueError, match=r"input's 1,800 rows, or for each of the 600"):
        gpuid.analyze(features, 2, compare={"cut": long[1:]})


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_in_a_report_that_needs_no_other_file(here, capfd):
    name, classes = '../<i>"risk', np.array(["<script>alert(1)</script>", "=1+1"])[TRUTH]
    table = pd.DataFrame(X, columns=list("abcdef")).assign(**{name: classes, "region": "007"})
    table.to_csv("firms.csv", index=False)
    status, out, _ = command(
        capfd,
        "hidalgo",
        "firms.csv",
        "-K",
        2,
        "-o",
        "out",
        "--compare",
        name,
        "--plot",
        "a",
        "local_d",
        "--stability",
    )
    assert status == 0
    assert f"\n{name} " in out
    page = Page((here / "out" / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "i"}
    assert "<script>alert(1)</script>" in page.text
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert sum("image/png" in link for link in page.links) == len(list(here.glob("out/*.png")))
    for stem in (
        "compare__i_risk",
        "plot_a_local_d",
        "feature_ranking",
        "stability",
        "radius_curves",
    ):
        assert (here / "out" / f"{stem}.png").exists()
    assert "could not be drawn" not in page.text
    points = pd.read_csv("out/points.csv", dtype=str)
    assert set(points[name]) == {"<script>alert(1)</script>", "'=1+1"}
    assert set(points["region_"]) == {"007"}
    np.testing.assert_array_equal(points["region"].astype(int), gpuid.load("out/result.npz").labels)
    assert set(pd.read_csv("out/comparisons.csv")["variable"]) == {name}
