"""From the frames of folding proteins to regions, structures and maps."""

import re

import mdtraj as md
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import normalized_mutual_info_score as nmi

import gpuid
from benchmarks import data
from benchmarks.md import hinged_chain
from gpuid.datasets import go_model
from gpuid.io import read_trajectories
from gpuid.workflows import report
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore:::mdtraj")


def test_the_command_finds_that_the_folded_state_has_the_higher_dimension(tmp_path, capfd):
    samples.write_all(folder := tmp_path)
    out, folded = tmp_path / "out", samples.folding()[1]
    inputs = [folder / "run1.xtc", folder / "run2.xtc", "--top", folder / "top.pdb"]
    options = ["--reference", folder / "native.pdb", "--compare", folder / "COLVAR", "--json"]
    options += ["--features", "backbone"]
    status, facts, _ = samples.command(capfd, "hidalgo", *inputs, "-K", 2, "-o", out, *options)
    assert status == 0
    assert facts["d"][0] == pytest.approx(3, rel=0.2)
    assert facts["d"][1] > 9
    assert facts["effects"]["native_contacts"] > 0.95
    assert "d1" in facts["effects"]
    table = pd.read_csv(out / "frames.csv")
    assert list(table)[:3] == ["trajectory", "frame", "time"]
    assert (table["region"] == folded).mean() > 0.99
    np.testing.assert_array_equal(table["region"], gpuid.load(out / "result.npz").labels)
    helix = md.load(out / "region_1.pdb")
    assert helix.n_atoms == 48
    np.testing.assert_allclose(md.compute_phi(helix)[1], np.radians(-60), atol=0.3)
    assert facts["n_native_contacts"] > 5
    assert facts["kinetics"]["mean_dwell"] == pytest.approx([299, 299], rel=0.4)  # in ps
    for name in ("timeline", "time_native_contacts", "dwell_times", "contact_maps", "fluctuations"):
        assert (out / f"{name}.png").exists()
    page = (out / "report.html").read_text()
    assert all(title in page for title in ("Kinetics", "Residues, by effect", "Contacts that"))


def test_the_default_finds_that_chignolin_folds(real_data):
    files, top = data.simulation("chignolin")
    reference = real_data / "chignolin" / "ref.pdb"
    frames, folded = read_trajectories(files, top=top), data.chignolin_is_folded()
    for seed in range(3):
        assert nmi(folded, gpuid.analyze(frames, seed=seed).result.labels) >= 0.85

    frames = read_trajectories(files, top=top, features="distances", reference=reference)
    analysis, q = gpuid.analyze(frames, 2), frames.rows["native_contacts"]
    for region, row in analysis.representative_rows().items():
        assert q[row] == pytest.approx(np.median(q[analysis.result.labels == region]), abs=0.1)


def test_the_default_finds_that_a_go_model_folds():
    trajectory, q = go_model.simulate("sheet", 1200)
    analysis = gpuid.analyze(read_trajectories(trajectory, reference=go_model.native("sheet")))
    assert 0.1 < (q > 0.6).mean() < 0.9
    assert (analysis.result.labels == (q > 0.6)).mean() > 0.88
    assert np.corrcoef(analysis.features.rows["native_contacts"], q)[0, 1] > 0.98
    unfolded, folded = analysis.representative_rows().values()
    assert q[unfolded] < 0.3 < 0.8 < q[folded]
    assert (analysis.maps.rmsf[0] > 2 * analysis.maps.rmsf[1]).all()


def test_the_residues_that_move_rank_first():
    rng, loose = np.random.default_rng(0), np.arange(600) // 100 % 2 == 0
    xyz = np.tile(go_model.native("bundle").xyz, (600, 1, 1))
    modes = rng.normal(0, 0.005, (8, 30, 3))
    xyz[~loose] += np.tensordot(rng.normal(size=(300, 8)), modes, 1)
    xyz[loose] += np.tensordot(rng.normal(size=(300, 2)), 2 * modes[:2], 1)
    xyz[loose, 14:16] += 0.3
    analysis = gpuid.analyze(read_trajectories(go_model.as_trajectory(xyz)), 2)
    assert set(analysis.residue_ranking["residue"][:2]) == {"ALA15", "ALA16"}
    for k in (0, 1):
        points = xyz[analysis.maps.rows[k]]
        touching = np.linalg.norm(points[:, None] - points[:, :, None], axis=3) < 0.8
        np.testing.assert_allclose(analysis.maps.contacts[k], touching.mean(axis=0), atol=0.01)


def test_ensembles_are_aligned_and_scripts_list_the_frames_of_the_files(tmp_path, monkeypatch):
    chain, is_helix = hinged_chain(1500)
    turns = np.linalg.qr(np.random.default_rng(0).normal(size=(1500, 3, 3)))[0]
    chain.xyz = chain.xyz @ (turns * np.linalg.det(turns)[:, None, None])
    analysis = gpuid.analyze(read_trajectories([chain[:701], chain[701:]], stride=2), 2)
    monkeypatch.setattr(report, "_png", lambda picture: b"")
    analysis.write(tmp_path)
    read = np.r_[0:701:2, 701:1500:2]
    assert (analysis.result.labels == is_helix[read]).mean() > 0.9
    for k, row in analysis.representative_rows().items():
        ensemble = md.load(tmp_path / f"region_{k}.dcd", top=tmp_path / f"region_{k}.pdb")
        as_written = np.sqrt(((ensemble.xyz - ensemble.xyz[0]) ** 2).sum(axis=2).mean(axis=1))
        assert len(ensemble) == 100
        np.testing.assert_allclose(as_written, md.rmsd(ensemble, ensemble), atol=2e-3)
        assert md.rmsd(ensemble[0], chain[read[row]])[0] < 2e-3
        members = chain[read[analysis.maps.rows[k]]].superpose(ensemble[0])
        members.superpose(go_model.as_trajectory(members.xyz.mean(axis=0, keepdims=True)))
        np.testing.assert_allclose(analysis.maps.rmsf[k], md.rmsf(members, None), atol=0.002)
        for suffix in ("tcl", "pml"):
            script = (tmp_path / f"region_{k}.{suffix}").read_text()
            stays = np.array(re.search(r'stays.*?[{"]([\d ]+)', script)[1].split(), int)
            listed = [i for first, last in stays.reshape(-1, 2) for i in range(first, last + 1)]
            assert listed == read[analysis.result.labels == k].tolist()
