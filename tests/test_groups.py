"""Known groups from the command line and from `analyze`, and sets that share no space."""

import json

import numpy as np
import pytest

import gpuid
from gpuid.datasets import gaussians, manifold
from tests import samples
from tests.samples import command

pytestmark = pytest.mark.filterwarnings("ignore::gpuid.GpuidWarning")
X, LABELS = samples.two_clouds()


def cloud(d, n, seed, width=None):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) @ np.linalg.qr(rng.normal(size=(width or d, d)))[0].T


def diffusion(d, n, seed):
    from scipy.signal import lfilter

    return lfilter([1], [1, -0.99], cloud(d, n, seed), axis=0)


def verdicts(sets, **options):
    return gpuid.compare_dimensions(sets, **options).pairs["verdict"].tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    samples.write_all(folder)
    return folder


def test_each_group_has_the_twonn_of_its_own_rows():
    labels = np.where(np.arange(len(X)) % 5, LABELS, 2)  # the third lies among the other two
    found = gpuid.compare_dimensions(X, labels)
    for k in range(3):
        alone = gpuid.twonn(X[labels == k])
        assert [found.d[k], *found.d_interval[k]] == pytest.approx([alone.d, *alone.interval])


def test_more_groups_than_a_byte_holds(device):
    labels = np.where(LABELS == 1, 999, np.arange(len(X)))
    found = gpuid.compare_dimensions(X, labels, device=device)
    assert found.groups[-1] == 999 and found.n_points[-1] == 300
    assert found.d[-1] == pytest.approx(gpuid.twonn(X[LABELS == 1]).d)


def test_sets_of_any_width_scale_and_size():
    sets = {"b": cloud(3, 4000, 0, 20), "a": 1e3 * cloud(3, 800, 1), "c": cloud(6, 1500, 2, 9)}
    found = gpuid.compare_dimensions(sets)
    assert found.groups.tolist() == ["b", "a", "c"]
    assert found.sizes.tolist() == [4000, 800, 1500] and found.n_points.tolist() == [800] * 3
    assert found.pairs["verdict"].tolist() == ["same", "different", "different"]
    assert not found.common_radius and np.isnan(found.pairs["radius"]).all()
    assert "different spaces" in found.summary() and found.summary().splitlines()[5].endswith(
        "b, a"
    )
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["pairs"]["other"][0] == "a"


def test_size_alone_makes_no_difference():
    sets = {n: manifold("sphere", n, d=2, n_features=8, noise=0.02, seed=n) for n in (500, 10_000)}
    assert gpuid.twonn(sets[10_000]).d > 1.5 * gpuid.twonn(sets[500]).d
    assert verdicts(sets) == ["same"]


@pytest.mark.parametrize(("noise", "reason"), [(0.008, "noise"), (0.03, "plateau")])
def test_noise_below_the_wide_balls_or_the_plateau_is_no_difference(noise, reason):
    plane = manifold("sphere", 8000, d=2, n_features=8)
    noisy = plane + np.random.default_rng(0).normal(0, noise, plane.shape)
    found = gpuid.compare_dimensions({"clean": plane, "noisy": noisy})
    assert found.d[1] > 1.5 * found.d[0]
    assert found.pairs["verdict"] == "undecided" and reason in found.pairs["reason"][0]


def test_sets_get_one_treatment_of_close_rows():
    path = diffusion(5, 12_000, 0)
    blurred = np.c_[path, 30 * cloud(3, len(path), 1)]  # whose rows pass for independent
    alone = gpuid.twonn(path)
    assert alone.stride > 1 == gpuid.twonn(blurred).stride
    found = gpuid.compare_dimensions({"path": path, "blurred": blurred})
    assert found.n_points.tolist() == [alone.n_points] * 2
    assert any(
        f"frames are read with exclude_window={alone.exclude_window}" in n for n in found.notes
    )
    same_rows = gpuid.twonn(
        blurred[:: alone.stride], exclude_window=alone.exclude_window // alone.stride
    )
    assert found.d == pytest.approx([alone.d, same_rows.d])
    assert verdicts({"path": path, "points": cloud(5, 1000, 2)}) != ["different"]
    assert verdicts({"path": path, "few": cloud(5, 16, 2)}) == ["undecided"]
    assert verdicts({"path": path, "points": cloud(10, 1000, 2)}) == ["different"]


def test_a_set_may_bring_its_own_metric():
    angles = np.random.default_rng(0).uniform(0, 1, (600, 5))
    graph = gpuid.knn(angles, 20, metric="periodic", period=1)
    found = gpuid.compare_dimensions({"torus": graph, "cube": angles})
    assert found.d == pytest.approx([gpuid.twonn(graph).d, gpuid.twonn(angles).d])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({},), "1 to 500 sets"),
        (({1: X, "1": X},), "different names"),
        (({"a": X, "b": X[:8]},), "in 'b': 16 points"),
        (({"a": X, "b": X * np.nan},), "in 'b'"),
        (({"a": X}, LABELS), "leave out groups"),
        ((X,), "give groups"),
    ],
)
def test_bad_sets(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpuid.compare_dimensions(*arguments)


def test_the_profile_shows_each_d():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    found = gpuid.compare_dimensions({"$in": X[:300], "out": X[300:]})
    ax = gpuid.plots.dimension_profile(found)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), found.d)
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"\$in", "out"]
    pyplot.close("all")


def test_by_a_column_writes_tables_and_a_figure(folder, tmp_path, capfd):
    pandas = pytest.importorskip("pandas")
    arguments = "twonn", folder / "data.csv", "--by", "risk", "-o", tmp_path
    status, text, _ = command(capfd, *arguments)
    assert status == 0 and "Groups A and B differ in dimension" in text
    table = pandas.read_csv(tmp_path / "dimensions.csv")
    assert table["d"].tolist() == pytest.approx(gpuid.compare_dimensions(X, LABELS).d)
    assert pandas.read_csv(tmp_path / "pairs.csv")["verdict"].tolist() == ["different"]
    assert (tmp_path / "dimensions.png").read_bytes().startswith(b"\x89PNG")
    assert "already holds" in command(capfd, *arguments)[2]
    assert command(capfd, *arguments, "--overwrite")[0] == 0


def test_by_everything_else(folder, tmp_path, capfd, monkeypatch):
    anndata = pytest.importorskip("anndata")
    monkeypatch.chdir(folder)
    names = np.array(["flat", "round"])[LABELS]
    cells = anndata.AnnData(X, obs={"type": LABELS})
    cells.obs.index = cells.obs.index.astype(object)
    cells.var.index = cells.var.index.astype(object)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    np.save(tmp_path / "labels.npy", LABELS.astype(float))
    (tmp_path / "labels.csv").write_text("\n".join(["kind", *names]))
    np.savetxt(
        tmp_path / "t.csv", np.c_[X, LABELS], delimiter=",", header="a,b,c,d,e,f,z", comments=""
    )
    halves = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for path, half in zip(halves, [X[LABELS == 0], X[LABELS == 1]], strict=True):
        np.save(path, half)
    expected = gpuid.compare_dimensions(X, LABELS).d
    for inputs, by, groups in (
        ([tmp_path / "cells.h5ad"], "type", [0, 1]),
        (["data.npy"], tmp_path / "labels.npy", [0, 1]),
        (["data.npy"], tmp_path / "labels.csv", ["flat", "round"]),
        ([tmp_path / "t.csv"], "z", [0, 1]),
        (halves, "trajectory", list(map(str, halves))),
    ):
        table = command(capfd, "twonn", *inputs, "--by", by, "--json")[1]["groups"]
        assert str(table["group"]) == str(groups) and table["d"] == pytest.approx(expected, 1e-4)

    runs = "run1.xtc", "run2.xtc"
    facts = command(capfd, "twonn", *runs, "--top", "top.pdb", "--by", "trajectory", "--json")[1]
    assert facts["groups"]["group"] == list(runs) and facts["groups"]["rows"] == [300, 300]


def test_by_an_atlas(folder, tmp_path, capfd):
    import nibabel

    _, brain, active = samples.scan()
    atlas = (brain.astype(np.uint8) + active) * (np.arange(12) > 2)  # the rest is in no parcel
    nibabel.Nifti1Image(atlas, samples.AFFINE).to_filename(tmp_path / "parcels.nii.gz")
    (tmp_path / "parcels.tsv").write_text("index\tname\n1\tquiet\n2\tactive\n")
    by = "--by", tmp_path / "parcels.nii.gz"
    facts = command(capfd, "twonn", folder / "bold.nii.gz", *by, "--json")[1]
    assert facts["groups"]["group"] == ["active", "quiet"]
    assert facts["groups"]["rows"] == [(atlas == 2).sum(), (atlas == 1).sum()]
    assert facts["pairs"]["verdict"] == ["different"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "out"], "give --by too"),
        (["--by", "risk", "--gride"], "--gride is for the whole"),
        (["--by", "nothing"], "no column matches"),
        (["--by", "x0"], "not labels"),
        (["--by", "risk", "--by", "id"], "one variable"),
        (["--by", "trajectory"], "no column is named"),
        (["--by", "pairs.csv", "-o", ".", "--overwrite"], "would replace"),
    ],
)
def test_bad_command_lines(folder, tmp_path, monkeypatch, capfd, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("kind\n" + "a\nb\n" * 300)
    status, _, err = command(capfd, "twonn", folder / "data.csv", *flags)
    assert status == 1 and message in err


def test_the_two_basins_of_alanine_dipeptide(real_data, capfd):
    files = [real_data / "opes" / f"COLVAR_{basin}.gz" for basin in "AB"]
    facts = command(capfd, "twonn", *files, "--columns", "phi,psi", "--by", "trajectory", "--json")[
        1
    ]
    assert facts["groups"]["d"] == pytest.approx([2, 2], abs=0.1)
    assert facts["pairs"]["verdict"] == ["same"]


def test_a_run_with_one_region_still_compares_its_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(gpuid.workflows.report, "_png", lambda picture: b"")
    compare = {
        "kind": np.array(["flat", "round"])[LABELS],
        "x": X[:, 0],
        "id": np.arange(600).astype(str),
    }
    analysis = gpuid.analyze(X, 1, compare=compare)
    assert list(analysis.dimensions) == ["kind"]
    assert analysis.dimensions["kind"].d == pytest.approx(gpuid.compare_dimensions(X, LABELS).d)
    assert "Groups flat and round differ in dimension" in analysis.summary()
    assert analysis.to_dict()["dimensions"]["kind"]["pairs"]["verdict"] == ["different"]
    names = {path.name for path in analysis.write(tmp_path)}
    assert names >= {"group_dimensions.csv", "group_pairs.csv", "compare_kind-dimensions.png"}
    assert "kind,flat,round,different" in (tmp_path / "group_pairs.csv").read_text()
    assert "Dimension by kind" in (tmp_path / "report.html").read_text()


def test_groups_that_cannot_be_compared_do_not_cost_the_regions():
    labels = np.where(np.arange(len(X)) < 40, np.arange(len(X)) % 2, np.arange(len(X)))
    analysis = gpuid.analyze(X, 1, compare_labels={"id": labels})
    assert not analysis.dimensions
    assert any("groups of id were not compared" in note for note in analysis.notes)


def test_analyze_compares_groups_on_the_gpu(cupy):
    X, labels, _ = gaussians((2, 7), (150, 150), 8, seed=0)
    found = gpuid.analyze(
        cupy.asarray(X), 1, compare={"kind": cupy.asarray(labels)}, n_warmup=5, n_draws=10
    )
    assert found.dimensions["kind"].d == pytest.approx(gpuid.compare_dimensions(X, labels).d)


def test_by_a_file_of_labels_for_each_input(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("a", slice(100)), ("b", slice(100, None))):
        np.save(f"{name}.npy", X[rows]), np.savetxt(f"{name}.txt", LABELS[rows], "%d")
    found = command(capfd, "twonn", "a.npy", "b.npy", "--by=a.txt", "--by=b.txt", "--json")[1]
    assert found["groups"]["d"] == pytest.approx(gpuid.compare_dimensions(X, LABELS).d)
