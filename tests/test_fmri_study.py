"""Confounds, what the regions are, and groups, on files as fMRIPrep leaves them."""

import re

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn import signal
from nilearn.glm.first_level import FirstLevelModel, compute_regressor

import gpuid
from gpuid.io import read_bold
from gpuid.io.images.confounds import DEFAULT_COLUMNS
from gpuid.io.images.events import read_events
from gpuid.io.images.subjects import by_subject
from gpuid.workflows import VoxelStudy, analyze_group, report
from gpuid.workflows.fmri_regions import activation
from tests import fmri_samples, samples

SHAPE, T = (12, 12, 10), 80
PLANTED, MASK = np.indices(SHAPE)[0] < 5, np.indices(SHAPE)[2] > 0
IMAGE = fmri_samples.volume(SHAPE, T, 0, region=PLANTED)
TABLE = fmri_samples.confounds(T)
ATLAS = nibabel.Nifti1Image(2 - PLANTED.astype(np.int16), IMAGE.affine)


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(report, "_png", lambda picture: b"")


def test_confounds_filter_and_censoring_agree_with_nilearn(tmp_path, capfd):
    run = fmri_samples.write_subject(tmp_path, "01", IMAGE, MASK, TABLE)
    kept = ~(TABLE["framewise_displacement"] > 0.14).to_numpy()
    assert 2 < (~kept).sum() < 20
    assert kept[[0, -1]].all()
    voxels = read_bold(run, high_pass=0.01, max_fd=0.14)
    known = TABLE[list(DEFAULT_COLUMNS)].bfill().assign(trend=np.arange(T))
    known = np.c_[known, signal.create_cosine_drift(0.01, 2.0 * np.arange(T))[:, :-1]]
    expected = signal.clean(
        IMAGE.get_fdata()[MASK].T, detrend=False, confounds=known, filter=False,
        sample_mask=np.flatnonzero(kept), standardize="zscore_sample",
    )  # fmt: skip
    np.testing.assert_allclose(voxels.X, expected.T, atol=1e-3)
    options = ["--high-pass", 0.01, "--max-fd", 0.14, "--json"]
    _, facts, err = samples.command(capfd, "twonn", run, *options)
    assert facts["d"] == pytest.approx(gpuid.twonn(voxels.X, **voxels.search).d)
    assert "brain_mask.nii.gz was found" in err
    assert "timeseries.tsv were found" in err
    assert "regressed" not in samples.command(capfd, "twonn", run, "--no-confounds")[2]


def test_only_the_runs_own_files_are_found(tmp_path):
    run = fmri_samples.write_subject(tmp_path, "01", IMAGE, MASK, TABLE)
    for old, new, has_mask, n_confounds in [
        ("task-faces", "task-faces_run-2", False, 0),
        ("MNI152NLin2009cAsym", "T1w", False, 14),
        ("preproc", "smoothAROMAnonaggr", True, 0),
    ]:
        IMAGE.to_filename(other := run.with_name(run.name.replace(old, new)))
        voxels = read_bold(other)
        assert (not voxels.mask.all(), voxels.timelines[0].n_confounds) == (has_mask, n_confounds)


def test_tables_of_other_kinds(tmp_path):
    motion = TABLE.filter(regex="^(trans|rot)_.$")
    np.savetxt(tmp_path / "rp_bold.txt", motion)
    named = read_bold(IMAGE, confounds=TABLE, confound_columns=["trans_?", "rot_?"])
    np.testing.assert_allclose(
        read_bold(IMAGE, confounds=tmp_path / "rp_bold.txt").X, named.X, atol=1e-4
    )
    by_column, by_motion = (read_bold(IMAGE, confounds=t, max_fd=0.14) for t in (TABLE, motion))
    assert by_column.columns == by_motion.columns
    for name in ("non_steady_state_outlier00", "NonSteadyStateOutlier00"):
        marked = TABLE.assign(**{name: np.eye(T)[0]})
        assert read_bold(IMAGE, confounds=marked).columns[0] == "volume 1"
    assert read_bold(IMAGE, drop_first=3, n_volumes=50).columns[::49] == ("volume 3", "volume 52")


def test_all_chosen_confounds_are_removed_and_only_some_of_a_whole_table(tmp_path):
    chosen = TABLE.drop(columns=["dvars", "std_dvars"]).bfill()
    chosen.to_csv(tmp_path / "chosen.tsv", sep="\t", index=False)
    for table, is_all in ((chosen, True), (tmp_path / "chosen.tsv", True), (TABLE, False)):
        X = read_bold(IMAGE, confounds=table).X
        assert (np.abs(X @ chosen["a_comp_cor_00"].to_numpy()).max() < 1e-3) == is_all


def test_a_signal_that_repeats_costs_no_degree_of_freedom():
    table = TABLE[["csf", "trans_x"]]
    repeated = table.assign(both=table.sum(axis=1), trend=np.arange(T))
    once, twice = (read_bold(IMAGE, confounds=own).tsnr for own in (table, repeated))
    np.testing.assert_allclose(twice, once, rtol=1e-4)


def test_spike_regressors_leave_their_volumes_out():
    spikes = np.eye(T)[:, [5, 9, 50]]
    table = np.c_[TABLE["csf"], spikes - spikes.mean(axis=0)]
    voxels = read_bold(IMAGE, mask=ATLAS, confounds=table, standardize=False)
    expected = signal.clean(IMAGE.get_fdata().reshape(-1, T).T, confounds=table, standardize=None)
    np.testing.assert_allclose(voxels.X, expected[~spikes.any(axis=1)].T, atol=1e-3)
    assert not any("decide" in note for note in gpuid.analyze(voxels, 1).notes)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"confounds": TABLE[1:]}, "79 rows, but its run has 80"),
        ({"confounds": [TABLE, TABLE]}, "one table of confounds for each run"),
        ({"confounds": TABLE, "confound_columns": ["wm"]}, "no column 'wm'"),
        ({"confounds": TABLE.assign(csf=TABLE["csf"].mask(TABLE.index == 9))}, "csf for volume 9"),
        ({"confounds": TABLE, "max_fd": 0.001}, "too few volumes"),
        ({"max_fd": 0.5}, "needs --confounds"),
        ({"high_pass": 0.01}, "give --tr"),
        ({"high_pass": 128, "tr": 2}, "is in Hz"),
        ({"drop_first": 99}, "too few volumes"),
    ],
)
def test_faults_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        read_bold(IMAGE, **keywords)


def test_motion_planted_in_the_real_run_is_removed(real_data):
    slab = nibabel.load(real_data / "fmri" / "bold.nii.gz").slicer[15:65, 5:45, 10:20]
    data, table = slab.get_fdata(), fmri_samples.confounds(156)
    slopes = (
        np.stack(np.gradient(data.mean(axis=3)), axis=3) * data.any(axis=3)[..., None, None][..., 0]
    )
    shifts = 5 * table[["trans_x", "trans_y", "trans_z"]].to_numpy()
    moved = nibabel.Nifti1Image(data + slopes @ shifts.T, slab.affine)
    mask = nibabel.Nifti1Image(data.any(axis=3).astype(np.uint8), slab.affine)

    def d(image, **keywords):
        voxels = read_bold(image, mask=mask, **keywords)
        return gpuid.twonn(voxels.X, **voxels.search).d

    still = d(slab)
    assert d(moved) < 0.8 * still
    assert d(moved, confounds=table) == pytest.approx(still, rel=0.03)


def test_a_region_that_follows_the_task_is_told_from_one_that_does_not(tmp_path, capfd):
    rng = np.random.default_rng(0)
    onsets = np.sort(rng.uniform(0, 140, 24))
    events = pd.DataFrame({"onset": onsets, "duration": 1.0, "trial_type": list("abc") * 8})
    events.to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    responses = [
        compute_regressor([onsets[at::3], [1] * 8, [1] * 8], "glover", 2.0 * np.arange(T))[0]
        for at in range(3)
    ]
    data = fmri_samples.volume(SHAPE, T, 0).get_fdata()
    data[PLANTED] += 400 * rng.normal(size=(PLANTED.sum(), 3)) @ np.hstack(responses).T
    nibabel.Nifti1Image(data, IMAGE.affine).to_filename(tmp_path / "bold.nii")
    options = ["--events", tmp_path / "events.tsv", "--tr", 2, "-K", 2, "-o", tmp_path / "out"]
    _, text, _ = samples.command(capfd, "hidalgo", tmp_path / "bold.nii", *options)
    assert "of it is active (z > 5)" in text
    assert "within 1 × 1 × 1 voxels" in (tmp_path / "out" / "report.html").read_text("utf-8")
    low, high = pd.read_csv(tmp_path / "out" / "regions.csv").itertuples()
    assert low.task_r2 > 0.8 > 0.1 > high.task_r2
    assert low.task_share > 0.95 > 0.02 > high.task_share
    assert high.tsnr == pytest.approx(100, rel=0.03)

    analysis = gpuid.analyze(read_bold(IMAGE, mask=ATLAS, tr=2), 2, study=VoxelStudy(events=events))
    assert analysis.region_table["task_share"].max() < 0.01
    series = analysis.features.X[analysis.result.labels == 0]
    leading = np.linalg.svd(series, full_matrices=False)[2][0]
    assert abs(analysis.time_courses[0, 0] @ leading) == pytest.approx(T**0.5, rel=1e-3)
    with pytest.raises(ValueError, match="onsets must be in seconds"):
        gpuid.analyze(analysis.features, study=VoxelStudy(events=events.assign(onset=onsets * 1e3)))


def active_share(voxels, events):
    designs = read_events(events, voxels.timelines)
    return activation(voxels.X, designs, np.zeros(len(voxels.X), int), 1)["task_share"][0]


def test_trial_types_may_fill_a_run_repeat_each_other_or_differ_between_runs():
    onsets = np.arange(0, 160, 20.0)
    blocks = pd.DataFrame({"onset": onsets, "duration": 20, "trial_type": ["on", "rest"] * 4})
    on = blocks[::2]
    response = compute_regressor([on["onset"], [20] * 4, [1] * 4], "glover", 2.0 * np.arange(T))[0]
    still = [fmri_samples.volume((6, 6, 6), T, 0, seed=seed) for seed in (1, 2)]
    active = [nibabel.Nifti1Image(i.get_fdata() + 25 * response[:, 0], i.affine) for i in still]
    events = [blocks, pd.concat([on.assign(trial_type="a"), on.assign(trial_type="b")])]
    assert active_share(read_bold(active, tr=2), events) > 0.95
    assert active_share(read_bold(still, tr=2), events) < 0.01
    with pytest.raises(ValueError, match="among the confounds"):
        active_share(read_bold(active[0], tr=2, confounds=response), on)


@pytest.mark.filterwarnings("ignore")
def test_the_active_share_of_real_runs_is_that_of_nilearns_model(real_data):
    runs, events = (sorted((real_data / "haxby").glob(name)) for name in ("*.nii.gz", "*.tsv"))
    voxels = read_bold(runs)
    mask = voxels.to_image(np.ones(len(voxels.X), bool))
    model = FirstLevelModel(t_r=2.5, high_pass=1 / 128, mask_img=mask).fit(runs, events)
    contrasts = [np.eye(8, design.shape[1]) for design in model.design_matrices_]
    z = voxels.from_image(model.compute_contrast(contrasts, stat_type="F"))
    assert (z > 5).mean() > 0.2
    assert active_share(voxels, events) == pytest.approx((z > 5).mean(), abs=0.02)


def test_the_share_at_the_edge():
    box = np.pad(np.ones((10, 10, 8)), 1)
    voxels = read_bold(
        fmri_samples.volume(SHAPE, 20, 0), mask=nibabel.Nifti1Image(box, IMAGE.affine)
    )
    assert gpuid.analyze(voxels, 1).region_table["edge_share"] == [(800 - 6 * 6 * 4) / 800]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Subjects that differ in length and in smoothness, and one whose file is cut short."""
    folder, runs = tmp_path_factory.mktemp("study"), []
    for seed, (n_volumes, fwhm_mm) in enumerate([(66, 0), (80, 0), (70, 4)]):
        image = fmri_samples.volume(SHAPE, n_volumes, fwhm_mm, seed=seed, region=PLANTED)
        table = fmri_samples.confounds(n_volumes, seed)
        runs.append(fmri_samples.write_subject(folder, f"0{seed}", image, MASK, table))
    runs[1].write_bytes(runs[1].read_bytes()[:5000])
    ATLAS.to_filename(folder / "atlas.nii.gz")
    (folder / "atlas.tsv").write_text("index\tname\n1\t=V1\n2\trest\n")
    return runs, folder / "atlas.nii.gz"


def test_a_group_shares_its_settings_and_survives_a_failure(study, tmp_path, capfd):
    runs, atlas = study
    options = ["--atlas", atlas, "-K", 2, "-o", tmp_path, "--json"]
    status, facts, _ = samples.command(capfd, "group", *runs, *options)
    assert (status, list(facts["failed"])) == (1, ["sub-01"])
    subjects = pd.read_csv(tmp_path / "subjects.csv", index_col=0)
    assert "cut short" in subjects["error"]["sub-01"]
    assert subjects["volumes"].dropna().tolist() == [66, 66]
    assert subjects["window"]["sub-00"] == subjects["window"]["sub-02"] > 1
    by_parcel = pd.read_csv(tmp_path / "local_dimension_by_parcel.csv", index_col=0)
    assert (1.5 * by_parcel["'=V1"] < by_parcel["rest"]).tolist() == [True, True]
    maps = [
        nibabel.load(tmp_path / name / "local_dimension.nii.gz").get_fdata()
        for name in by_parcel.index
    ]
    for name, expected in (("mean", np.mean(maps, axis=0)), ("sd", np.std(maps, axis=0, ddof=1))):
        found = nibabel.load(tmp_path / f"local_dimension_{name}.nii.gz").get_fdata()
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert "sub-01 failed" in (tmp_path / "report.html").read_text()
    assert "already holds" in samples.command(capfd, "group", *runs, *options)[2]


def test_a_region_that_holds_no_voxel_is_blank_in_tables_and_absent_from_text(tmp_path):
    events = pd.DataFrame({"onset": [10, 60, 110], "duration": 20})
    study = VoxelStudy(ATLAS, events)
    group = analyze_group({"one": IMAGE}, tmp_path, 4, study=study, reading={"tr": 2})
    regions = pd.read_csv(tmp_path / "regions.csv")
    blank = regions[regions["voxels"] == 0]
    assert len(blank)
    assert blank[["d", "tsnr", "task_share", "task_r2"]].isna().all(axis=None)
    assert "nan" not in group.summary()
    for page in (tmp_path / "report.html", tmp_path / "one" / "report.html"):
        assert not re.search(r"\bnan\b", page.read_text())


def test_subjects_spread_over_workers(study, tmp_path, capfd):
    distributed = pytest.importorskip("dask.distributed")
    runs, _ = study
    pattern = str(runs[0]).replace("sub-00", "{subject}").replace("preproc_bold", "brain_mask")
    alone = analyze_group(runs, tmp_path / "alone", 2, reading={"mask": pattern})
    cluster = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "host": "127.0.0.1"}
    with distributed.Client(**cluster, protocol="tcp", dashboard_address=None) as client:
        options = ["--scheduler", client.scheduler.address, "-K", 2, "--json"]
        _, facts, _ = samples.command(capfd, "group", *runs, *options, "-o", tmp_path / "spread")
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert facts == alone.to_dict()
    assert min(counts.values()) > 0


def test_files_are_sorted_into_subjects(tmp_path):
    for names, expected in [
        (
            ["sub-1_run-1_bold.nii", "sub-1_run-2_bold.nii", "sub-2_run-1_bold.nii"],
            ["sub-1", "sub-2"],
        ),
        (["sub-1_ses-a_bold.nii", "sub-1_ses-b_bold.nii"], ["sub-1_ses-a", "sub-1_ses-b"]),
        (
            ["100307/Results/rest.dtseries.nii", "100408/Results/rest.dtseries.nii"],
            ["100307", "100408"],
        ),
        (["ann.L.func.gii", "ann.R.func.gii", "bo.L.func.gii", "bo.R.func.gii"], ["ann", "bo"]),
        (["a.1.nii.gz", "a.2.nii.gz"], ["a.1", "a.2"]),
    ]:
        assert list(by_subject([tmp_path / name for name in names])) == expected
