"""Labelling new rows by a folder of results."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gpuid
from gpuid.workflows import predictor, report
from tests import samples
from tests.samples import command

X, TRUTH = samples.two_clouds(500)
NAMES = list("abcdef")
UNITS = 10.0 ** np.arange(6)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "render", lambda *_: {})


@pytest.fixture(scope="module")
def analysis():
    return gpuid.analyze(X[:500], 2)


def test_a_table_gets_the_fitted_columns_and_scale(capfd):
    table = pd.DataFrame(X * UNITS, columns=NAMES).assign(kind=np.where(TRUTH, "B", "A"))
    table[:500].to_csv("old.csv", index=False)
    assert command(capfd, "hidalgo", "old.csv", "--standardize", "-K", 2, "-o", "fit")[0] == 0
    again = gpuid.predict("fit", "old.csv")
    np.testing.assert_array_equal(again.probabilities, gpuid.load("fit/result.npz").probabilities)
    Path("old.csv").unlink()

    # One cloud alone has another spread, by which it must not be scaled.
    new = table[500:].query("kind == 'B'").iloc[:, ::-1].assign(extra=1.5)
    new.to_csv("new.csv", index=False)
    status, facts, _ = command(capfd, "predict", "fit", "new.csv", "-o", "out", "--json")
    written = pd.read_csv("out/predictions.csv")
    assert status == 0 and facts["sizes"][1] == (written["region"] == 1).sum() > 0.98 * len(new)
    assert set(written["kind"]) == {"B"}
    rescaled = gpuid.io.read_table("new.csv", standardize=True)
    for form in (new, new[NAMES].to_numpy(), rescaled):
        np.testing.assert_allclose(gpuid.predict("fit", form).distances, written["distance"], 1e-5)

    assert "already holds" in command(capfd, "predict", "fit", "new.csv", "-o", "out")[2]
    new.drop(columns="c").to_csv("new.csv", index=False)
    assert "no column matches 'c'" in command(capfd, "predict", "fit", "new.csv", "-o", "bad")[2]
    with pytest.raises(ValueError, match="lacks the columns c"):
        gpuid.predict("fit", new.drop(columns=["c", "kind"]))


@pytest.mark.parametrize("search", [{"metric": "cosine"}, {"period": 9.0}], ids=str)
def test_a_folder_predicts_as_the_estimator_does(search):
    fitted = X[np.r_[0:50, 0:500]]  # with repeats, which the folder leaves out
    gpuid.analyze(fitted, 2, **search).write("fit")
    expected = gpuid.Hidalgo(2, **search).fit(fitted).predict_proba(X[400:])
    moved = X[400:] + 9 if "period" in search else X[400:] * 4
    np.testing.assert_allclose(gpuid.predict("fit", moved).probabilities, expected, atol=1e-6)


def test_arrays_must_have_the_fitted_width(analysis):
    np.save("wide.npy", np.c_[X, X])
    for wrong in ("wide.npy", np.c_[X, X], X[:, :5]):
        with pytest.raises(ValueError, match=r"columns, and the fitted data 6"):
            gpuid.predict(analysis, wrong)
    part = gpuid.analyze(gpuid.io.read_table("wide.npy", columns="6:12"), 2)
    for right in ("wide.npy", np.c_[0 * X, X], X):
        np.testing.assert_array_equal(gpuid.predict(part, right).labels, part.result.labels)


def test_frames_get_the_fitted_features_and_far_ones_are_marked(capfd):
    pytest.importorskip("mdtraj")
    old, (new, folded, _, _) = samples.folding()[0], samples.folding(seed=1)
    old.save("old.xtc"), new.save("new.xtc"), old[0].save("top.pdb"), new[0].save("one.pdb")
    reading = "--features", "contacts", "--contact-cutoff", 0.9, "--select", "resid 1 to 7"
    fit = command(capfd, "hidalgo", "old.xtc", "--top", "top.pdb", *reading, "-K", 2, "-o", "fit")
    assert fit[0] == command(capfd, "predict", "fit", "new.xtc", "--stride", 2, "-o", "out")[0] == 0
    written = pd.read_csv("out/predictions.csv")
    helix = gpuid.load("fit/result.npz").labels[0]
    assert ((written["region"] == helix) == folded[written["frame"]]).mean() > 0.98
    assert written["outside"].mean() <= 0.02
    assert gpuid.predict("fit", "one.pdb").labels.tolist() == [helix]

    with pytest.raises(ValueError, match="contact_cutoff=None"):
        gpuid.predict("fit", gpuid.io.read_trajectories(new, features="contacts"))
    new[0].save("top.pdb")
    assert "has changed" in command(capfd, "predict", "fit", "new.xtc", "-o", "other")[2]
    assert len(gpuid.predict("fit", "new.xtc", top="top.pdb").labels) == 600

    frames = gpuid.io.read_trajectories(old)
    found = gpuid.predict(gpuid.analyze(frames, 2), frames.X * 3)
    assert found.outside.all() and not found.probabilities.any() and "600" in found.summary()


def test_cells_get_the_fitted_embedding():
    anndata = pytest.importorskip("anndata")
    old, new = (anndata.AnnData(x[:, :2], obsm={"e": x * UNITS}) for x in (X[:500], X[500:]))
    gpuid.analyze(gpuid.io.read_anndata(old, obsm="e", standardize=True), 2).write("fit")
    assert (gpuid.predict("fit", new).labels == TRUTH[500:]).mean() > 0.97


def test_angles_must_keep_their_unit():
    for name, limit in (("old", "pi"), ("new", "180")):
        header = f"#! FIELDS {' '.join(NAMES)}\n#! SET min_a -{limit}\n#! SET max_a {limit}"
        np.savetxt(name, X[:300], header=header, comments="")
    with pytest.raises(ValueError, match="'a' has the period 360"):
        gpuid.predict(gpuid.analyze(gpuid.io.read_table("old"), 1), "new")


def test_a_folder_that_cannot_predict_says_why(analysis, monkeypatch):
    def refused(message):
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            gpuid.predict("fit", X)

    refused("no folder of results")
    analysis.write("first")
    monkeypatch.setattr(predictor, "MOST_BYTES", 1000)
    analysis.write("fit", predictor=True)
    assert gpuid.predict("fit", X).labels.shape == (1000,)
    analysis.write("fit", overwrite=True)
    refused("with --predictor")
    assert "--predictor" in analysis.notes[-1]
    shutil.copy(Path(__file__).with_name("data") / "version2_result.npz", "fit/result.npz")
    refused("before version 0.3.0")
    shutil.copy("first/predictor.npz", "fit")
    refused("another result")
    gpuid.analyze(cdist(X[:99], X[:99]), 1, metric="precomputed").write("fit", overwrite=True)
    Path("fit/predictor.npz").unlink()
    refused("made on distances")


def test_a_list_of_data_frames_goes_by_name():
    table = pd.DataFrame(X[:500], columns=NAMES)
    fitted = gpuid.analyze([table[:250], table[250:]], 2)
    new = table[NAMES[::-1]].assign(kind="A")
    assert not gpuid.predict(fitted, [new[:9], new[9:]]).distances.any()
    with pytest.raises(ValueError, match="lacks the columns c"):
        gpuid.predict(fitted, new.drop(columns="c"))
