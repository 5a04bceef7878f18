"""From trajectories to features, on a peptide whose angles are known."""

import tracemalloc
from functools import partial

import MDAnalysis
import mdtraj as md
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import gpuid
from benchmarks import data
from gpuid.backend import memory
from gpuid.cli import trajectories as flags
from gpuid.datasets import go_model
from gpuid.io import read_trajectories
from gpuid.io.trajectories import frames as chunking
from gpuid.io.trajectories import measures
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "ignore:::mdtraj")

TRAJECTORY, FOLDED, NATIVE, (PHI, PSI, CHI) = samples.folding()
BACKBONE = np.c_[PHI[:, 1:], PSI[:, :-1]]
read_angles = partial(read_trajectories, features="backbone")


def assert_same_angles(found, expected, tolerance=1e-3):
    assert found.shape == expected.shape
    assert np.abs(np.angle(np.exp(1j * (found - expected)))).max() < tolerance


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("md")
    samples.write_all(folder)
    return folder


def test_dihedrals_are_those_that_built_the_peptide():
    backbone = read_angles(TRAJECTORY)
    assert_same_angles(backbone.X, BACKBONE)
    assert backbone.columns[0] == "phi SER2"
    assert backbone.search["period"] == 2 * np.pi
    assert backbone.search["exclude_window"] == "auto"
    assert_same_angles(read_trajectories(TRAJECTORY, features="sidechain").X, CHI)
    assert_same_angles(read_trajectories(TRAJECTORY, features="psi").X, PSI[:, :-1])
    part = read_trajectories(TRAJECTORY, features="dihedrals", select="resid 0 1 6")
    assert part.columns == ("phi SER2", "psi SER1", "chi1 SER1", "chi1 SER2", "chi1 SER7")


def test_no_angle_spans_a_gap_in_the_chain():
    gapped = TRAJECTORY.atom_slice(TRAJECTORY.topology.select("not resid 3"))
    assert {"psi SER3", "phi SER5"}.isdisjoint(read_angles(gapped).columns)
    assert md.compute_psi(gapped)[1].shape[1] == 6  # MDTraj alone would take it


@pytest.mark.parametrize(
    "suffix", ["xtc", "dcd", "trr", "nc", "h5", "dtr", "gro", "pdb", "lammpstrj", "xyz", "mdcrd"]
)
def test_chunks_and_strides_lose_no_frame(tmp_path, monkeypatch, suffix):
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    TRAJECTORY[:31].save(str(paths[0]))
    TRAJECTORY[31:41].save(str(paths[1]))
    is_timed = suffix in ("xtc", "trr", "nc", "h5", "dtr", "gro")
    for stride, size in [(1, 7), (2, 5), (5, 2), (7, 1), (30, 4), (50, 4), (3, 4)]:
        monkeypatch.setattr(chunking, "_CHUNK_ATOMS", size * TRAJECTORY.n_atoms)
        frames = read_angles(paths, top=TRAJECTORY, stride=stride)
        rows = [*range(0, 31, stride), *range(31, 41, stride)]
        assert_same_angles(frames.X, BACKBONE[rows], 0.04)  # XTC keeps three decimals
        assert frames.rows["frame"].tolist() == [*range(0, 31, stride), *range(0, 10, stride)]
        expected = TRAJECTORY.time[rows] if is_timed else frames.rows["frame"]
        if len(rows) > 2:
            np.testing.assert_array_equal(frames.rows["time"], expected)
    assert frames.search["trajectory_lengths"] == [11, 4]
    assert np.flatnonzero(frames.kept).tolist() == rows
    assert frames.time_unit == ("ps" if is_timed else "frames")
    expected = TRAJECTORY.xyz[[34, 3, 30, 6], :-1]
    np.testing.assert_allclose(frames.structure([12, 1, 10, 2]).xyz, expected, atol=1e-3)


def test_a_universe_gives_what_its_files_give(folder):
    paths = [folder / "run1.xtc", folder / "run2.xtc"]
    universe = MDAnalysis.Universe(folder / "top.pdb", *map(str, paths))
    universe.trajectory[17]
    ours = read_angles(universe, stride=7)
    files = read_angles(paths, top=folder / "top.pdb", stride=7)
    assert_same_angles(ours.X, files.X)
    assert ours.search == files.search
    np.testing.assert_allclose(ours.structure(50).xyz, files.structure(50).xyz, atol=1e-5)
    assert universe.trajectory.ts.frame == 17


@pytest.mark.parametrize("angles", [(90, 90, 90), (60, 70, 80)])
def test_molecules_cut_by_the_box_are_made_whole(angles):
    cut = TRAJECTORY[:150]
    cut.unitcell_angles = np.tile(angles, (150, 1))
    box = cut.unitcell_vectors[0]
    cut.xyz = (cut.xyz @ np.linalg.inv(box) % 1) @ box
    assert_same_angles(read_angles(cut).X, BACKBONE[:150])
    keywords = {"features": "distances", "reference": NATIVE}
    whole, mended = (read_trajectories(t, **keywords) for t in (TRAJECTORY[:150], cut))
    assert whole.X.shape[1] == 48 * 47 // 2  # the water is left out
    assert whole.X.max() > samples.BOX_NM / 2  # so the nearest image would be wrong too
    np.testing.assert_allclose(mended.X, whole.X, atol=1e-5)
    np.testing.assert_allclose(mended.rows["rmsd_nm"], whole.rows["rmsd_nm"], atol=1e-3)


def test_a_dimer_whose_file_names_no_chains_stays_together(tmp_path):
    strand = TRAJECTORY[100:120].atom_slice(range(48))
    partner = strand[:]
    partner.xyz += 0.5
    dimer = strand.stack(partner)
    assert np.abs(dimer.xyz[:, 48] - dimer.xyz[:, 47]).max() > 1.5  # over half of the box below
    expected = md.compute_distances(dimer, np.transpose(np.triu_indices(96, 1)), periodic=False)
    dimer.unitcell_lengths = np.full((20, 3), 3.0)
    dimer.xyz %= 3.0
    dimer.save(tmp_path / "dimer.gro", precision=5)
    frames = read_trajectories(tmp_path / "dimer.gro", features="distances")
    np.testing.assert_allclose(frames.X, expected, atol=1e-3)


def test_contacts_and_rmsd_follow_their_definitions():
    order = [i + j for i in range(0, 48, 6) for j in (0, 1, 4, 5, 2, 3)]
    topology, chain = (t := md.Topology()), t.add_chain()
    for i in order:  # a reference with its atoms in another order, and no water
        if i % 6 == 0:
            residue = topology.add_residue("SER", chain)
        topology.add_atom(NATIVE.topology.atom(i).name, NATIVE.topology.atom(i).element, residue)
    frames = read_trajectories(TRAJECTORY, reference=md.Trajectory(NATIVE.xyz[:, order], topology))
    pairs = np.array([(i, j) for i in range(48) for j in range(48) if j // 6 - i // 6 > 3])
    r0, r = (md.compute_distances(t, pairs, periodic=False) for t in (NATIVE, TRAJECTORY))
    q = (1 / (1 + np.exp(50 * (r - 1.8 * r0).astype(float))))[:, r0[0] < 0.45].mean(axis=1)
    np.testing.assert_allclose(frames.rows["native_contacts"], q, atol=1e-5)
    rmsd = md.rmsd(TRAJECTORY[:], NATIVE[:], atom_indices=np.arange(48))
    np.testing.assert_allclose(frames.rows["rmsd_nm"], rmsd, atol=1e-3)


def test_memory_follows_the_features(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(chunking, "_CHUNK_ATOMS", 100 * TRAJECTORY.n_atoms)
    long = md.Trajectory(np.tile(TRAJECTORY.xyz, (30, 1, 1)), TRAJECTORY.topology)
    long.save(tmp_path / "long.dcd")
    read_angles(TRAJECTORY[:2], select="resid 0 1")  # imports
    tracemalloc.start()
    read_angles(tmp_path / "long.dcd", top=folder / "top.pdb", select="resid 0 1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < long.xyz.nbytes / 4


def test_features_that_cannot_fit_are_refused_before_reading(folder, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda backend: 10**6)
    with pytest.raises(MemoryError, match=r"reading 600 frames needs 2\.7 MB.*stride"):
        read_trajectories(folder / "traj.xtc", top=folder / "top.pdb", features="distances")


def test_faults_in_the_files_are_named(tmp_path, folder):
    xtc, top = folder / "traj.xtc", folder / "top.pdb"
    TRAJECTORY[0].atom_slice(range(12)).save(tmp_path / "small.pdb")
    (tmp_path / "cut.xtc").write_bytes(xtc.read_bytes()[:50_011])
    for path, keywords, message in [
        (xtc, {}, "needs a topology"),
        (xtc, {"top": tmp_path / "small.pdb"}, "does not have the 12 atoms"),
        (tmp_path / "cut.xtc", {"top": top}, "cut.xtc cannot be read"),
        (xtc, {"top": top, "select": "name CA", "features": "psi"}, "none of the angles"),
        (xtc, {"top": top, "select": "resname TRP"}, "matches no atom"),
        (xtc, {"top": top, "select": "name and and"}, "not an MDTraj atom selection"),
        (xtc, {"top": top, "reference": tmp_path / "small.pdb"}, "another molecule"),
        (xtc, {"top": top, "stride": 0}, "stride must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_trajectories(path, **keywords)


def test_the_default_leaves_out_adjacent_frames():
    rng = np.random.default_rng(0)
    angles = gaussian_filter1d(rng.normal(size=(6000, 4)), 6, axis=0)  # a smooth walk
    phi = np.c_[np.zeros(len(angles)), angles] - 1
    frames = read_angles(samples.peptide(phi, np.full_like(phi, 2), np.ones_like(phi)))
    result = gpuid.analyze(frames, K=1).twonn
    assert result.exclude_window > 0
    plain = gpuid.twonn(frames.X, exclude_window=0)
    assert result.d == pytest.approx(4, rel=0.3)
    assert plain.d != pytest.approx(4, rel=0.3)


def dimension_by_command(capfd, *arguments):
    status, facts, err = samples.command(capfd, "twonn", *arguments, "--json")
    assert status == 0, err
    return facts["d"], " ".join(facts["notes"])


def refusal_by_command(capfd, *arguments):
    status, _, err = samples.command(capfd, "twonn", *arguments)
    assert status != 0
    assert "Traceback" not in err
    return err


@pytest.fixture
def clean(folder, capfd):
    """The dimension that the command gives for the peptide's angles."""
    files = folder / "traj.xtc", "--top", folder / "top.pdb"
    return pytest.approx(
        dimension_by_command(capfd, *files, "--features", "backbone")[0], rel=0.05
    )  # XTC rounds positions


def test_the_command_offers_every_kind_of_features():
    assert flags._FEATURES == measures.FEATURES


def test_features_of_alpha_carbons_follow_their_definitions():
    alphas = TRAJECTORY.topology.select("name CA")
    r = md.compute_distances(TRAJECTORY, alphas[np.transpose(np.triu_indices(8, 2))], False)
    turns = md.compute_dihedrals(TRAJECTORY, [alphas[i : i + 4] for i in range(5)])
    for model in (TRAJECTORY, TRAJECTORY.atom_slice(alphas)):
        read = partial(read_trajectories, model)
        np.testing.assert_allclose(read().X, r, rtol=1e-5)
        np.testing.assert_allclose(read(features="inverse-distances").X, 1 / r, rtol=1e-5)
        contacts = read(features="contacts", contact_cutoff=0.7)
        np.testing.assert_allclose(contacts.X, 1 / (1 + (r / 0.7) ** 6), rtol=1e-4)
        assert_same_angles(read(features="ca-dihedrals").X, turns)
    assert contacts.columns[0] == "SER1-CA touches SER3-CA"
    assert read_trajectories(TRAJECTORY, select="resid 0 1").X.shape[1] == 12 * 11 // 2


@pytest.mark.parametrize("n_residues", [48, 1000])
def test_a_large_protein_gives_a_sample_of_pairs_that_holds_every_residue(n_residues):
    rng = np.random.default_rng(0)
    steps = np.tile(rng.normal(size=(n_residues, 3)), (20, 1, 1))
    steps[:, -6:] = rng.normal(size=(20, 6, 3))  # a loose tail
    steps *= 0.38 / np.linalg.norm(steps, axis=2, keepdims=True)
    chain = go_model.as_trajectory(steps.cumsum(axis=1))
    frames = read_trajectories(chain)
    assert 0.9 < frames.X.shape[1] / max(1000, 2 * n_residues) <= 1
    assert np.bincount(frames.residues.ravel(), minlength=n_residues).min() >= 2
    np.testing.assert_allclose(frames.X, md.compute_distances(chain, frames.residues), rtol=1e-5)
    for kind in ("contacts", "inverse-distances"):
        one, other = (read_trajectories(part, features=kind) for part in (chain[:9], chain[9:]))
        assert one.columns == other.columns


def test_each_trajectory_may_have_its_own_topology(tmp_path, capfd):
    first, whole = TRAJECTORY[:300], read_trajectories([TRAJECTORY[:300], TRAJECTORY[300:]])
    water, dry = TRAJECTORY[300:].atom_slice([48]), TRAJECTORY[300:].atom_slice(range(48))
    for name, run in (
        ("a", first),
        ("b", water.stack(water).stack(dry)),
        ("c", dry.atom_slice(range(42))),
    ):
        run.save(tmp_path / f"{name}.trr")
        run[0].save(tmp_path / f"{name}.pdb")

    def files(names, suffix):
        return [tmp_path / f"{name}.{suffix}" for name in names]

    frames = read_trajectories(files("ab", "trr"), top=files("ab", "pdb"))
    np.testing.assert_allclose(frames.X, whole.X, rtol=1e-5)
    np.testing.assert_allclose(frames.structure(400).xyz, whole.structure(400).xyz, atol=1e-5)
    for runs, tops, message in (
        ("ab", "ab", "Read 600"),
        ("ac", "ac", "Left out: SER8."),
        ("a", "ab", "2 for 1"),
    ):
        flags = [f"--top={path}" for path in files(tops, "pdb")]
        assert message in samples.command(capfd, "twonn", *files(runs, "trr"), *flags)[2]


def test_atoms_in_another_order_are_refused(tmp_path, folder, capfd):
    for within in ([0, 1, 4, 5, 2, 3], [0, 1, 2, 3, 5, 4], [1, 0, 2, 3, 4, 5]):
        mixed = TRAJECTORY[:50]
        mixed.xyz = mixed.xyz[:, [*np.add.outer(range(0, 48, 6), within).ravel(), 48]]
        for runs in (mixed, [TRAJECTORY, mixed]):
            with pytest.raises(ValueError, match=r"no bond can be.*order"):
                read_trajectories(runs)
    mixed.save(tmp_path / "mixed.xtc")
    assert "order" in refusal_by_command(capfd, tmp_path / "mixed.xtc", "--top", folder / "top.pdb")


def test_real_atoms_in_another_order_are_refused(real_data, capfd):
    (xtc,), top = data.simulation("asp7")
    assert "order" in refusal_by_command(capfd, xtc, "--top", real_data / "asp7" / "asp7.pdb")
    d, _ = dimension_by_command(
        capfd, xtc, "--top", top, "--features", "backbone", "--exclude-window", 0
    )
    assert d == pytest.approx(8.299458, abs=1e-4)


def test_impossible_frames_are_refused_wherever_they_are():
    beads = TRAJECTORY.atom_slice(TRAJECTORY.topology.select("name CA"))
    for model in (TRAJECTORY, beads):
        for value, message in ((np.nan, "not a number"), (9.9, "no bond can be")):
            broken = md.Trajectory(model.xyz.copy(), model.topology)
            broken.xyz[77, 7] = value
            with pytest.raises(ValueError, match=f"frame 77 .*{message}"):
                read_trajectories(broken)
    for scale in (10, 0.1):
        with pytest.raises(ValueError, match="no bond can be"):
            read_trajectories(md.Trajectory(scale * TRAJECTORY.xyz, TRAJECTORY.topology))
    shuffled = go_model.native("bundle")
    shuffled.xyz = shuffled.xyz[:, np.random.default_rng(0).permutation(30)]
    with pytest.raises(ValueError, match="no bond can be"):
        read_trajectories(shuffled)


@pytest.mark.parametrize(("bead", "scale"), [("CA", 1), ("CA", 0.26), ("BB", 1), ("A", 2.6)])
def test_beads_of_any_name_and_unit_are_read_across_a_box(bead, scale):
    beads = TRAJECTORY.atom_slice(TRAJECTORY.topology.select("name CA"))
    expected = scale * read_trajectories(beads).X
    for atom in beads.topology.atoms:
        atom.name, atom.residue.name = bead, "GO1"
    beads.xyz = scale * (beads.xyz % 2.0)
    beads.unitcell_lengths = np.full((len(beads), 3), 2.0 * scale)
    np.testing.assert_allclose(read_trajectories(beads).X, expected, rtol=1e-4)


def test_a_residue_is_known_by_its_atoms(tmp_path, folder, capfd, clean):
    renamed = TRAJECTORY[:]
    names = ["NASP", "ASH", "ASPP", "SER", "HISB", "LSN", "CYS2", "XYZ"]
    for residue, name in zip(renamed.topology.residues, names, strict=False):
        residue.name = name
    for keywords in ({}, {"features": "dihedrals"}, {"select": "protein and backbone"}):
        ours, usual = (
            read_trajectories(t, reference=NATIVE, **keywords) for t in (renamed, TRAJECTORY)
        )
        np.testing.assert_array_equal(ours.X, usual.X)
        np.testing.assert_array_equal(ours.rows["native_contacts"], usual.rows["native_contacts"])
    assert not renamed.topology.residue(7).is_protein  # the caller's topology is left alone
    renamed[0].save(tmp_path / "top.gro")
    files = folder / "traj.xtc", "--top", tmp_path / "top.gro"
    assert dimension_by_command(capfd, *files, "--features", "backbone")[0] == clean


def test_a_calcium_ion_is_no_alpha_carbon():
    with_ion = TRAJECTORY[:20]
    ion = with_ion.topology.atom(48)
    ion.name = ion.residue.name = "CA"
    assert read_trajectories(with_ion).solute.atoms.tolist() == list(range(48))


@pytest.mark.parametrize("edge", [0.1, 0.3, 1.0])
def test_a_placeholder_box_changes_nothing(tmp_path, folder, capfd, clean, edge):
    boxed = TRAJECTORY[:]
    boxed.unitcell_lengths = np.full((len(boxed), 3), edge)
    np.testing.assert_array_equal(read_trajectories(boxed).X, read_trajectories(TRAJECTORY).X)
    boxed.save(tmp_path / "boxed.dcd")
    files = tmp_path / "boxed.dcd", "--top", folder / "top.pdb"
    d, notes = dimension_by_command(capfd, *files, "--features", "backbone")
    assert d == clean
    assert ("too small to hold" in notes) == (edge < 1)


def test_frames_of_velocities_alone_are_left_out(tmp_path, folder, monkeypatch, capfd, clean):
    path = str(tmp_path / "mixed.trr")
    with MDAnalysis.lib.formats.libmdaxdr.TRRFile(path, "w") as file:
        for step in range(2 * len(TRAJECTORY)):
            xyz = TRAJECTORY.xyz[step // 2]
            file.write(xyz if step % 2 else None, xyz + 1, None, 4 * np.eye(3), step, step, 0, 49)
    monkeypatch.setattr(chunking, "_CHUNK_ATOMS", 25 * TRAJECTORY.n_atoms)
    for source in (path, MDAnalysis.Universe(folder / "top.pdb", path)):
        frames = read_angles(source, top=folder / "top.pdb")
        assert_same_angles(frames.X, BACKBONE)
        assert frames.rows["frame"].tolist() == list(range(1, 1200, 2))
    with pytest.raises(ValueError, match="that a stride of 2 takes has positions"):
        read_angles(path, top=folder / "top.pdb", stride=2)
    options = "--top", folder / "top.pdb", "--features", "backbone"
    d, notes = dimension_by_command(capfd, path, *options)
    assert d == clean
    assert "Left out 600 frames" in notes


@pytest.mark.parametrize("suffix", ["dcd", "xtc", "trr", "nc", "h5"])
def test_a_file_cut_short_is_not_read_in_silence(tmp_path, folder, capfd, suffix):
    path = tmp_path / f"cut.{suffix}"
    TRAJECTORY.save(path)
    assert not any("cut short" in note for note in read_angles(path, top=TRAJECTORY).notes)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3 + 101])
    if suffix == "dcd":
        with pytest.warns(gpuid.GpuidWarning, match="holds 199 of 600 frames"):
            assert_same_angles(read_angles(path, top=TRAJECTORY).X, BACKBONE[:199])
        assert "cut short" in dimension_by_command(capfd, path, "--top", folder / "top.pdb")[1]
    else:
        assert "cut short" in refusal_by_command(capfd, path, "--top", folder / "top.pdb")


@pytest.mark.parametrize("suffix", ["cif", "rst7", "ncrst", "gro", "xtc"])
def test_a_reference_may_have_any_format(tmp_path, folder, capfd, suffix):
    path = tmp_path / f"native.{suffix}"
    NATIVE.save(str(path))
    ours, usual = (read_trajectories(TRAJECTORY, reference=r).rows for r in (path, NATIVE))
    for name in ("native_contacts", "rmsd_nm"):
        np.testing.assert_allclose(ours[name], usual[name], atol=0.01)
    files = folder / "traj.xtc", "--top", folder / "top.pdb", "--reference", path
    assert "contacts between heavy atoms" in dimension_by_command(capfd, *files)[1]


def test_a_tpr_file_is_read_by_mdanalysis(tmp_path, folder, monkeypatch, capfd, clean):
    tpr = tmp_path / "topol.tpr"
    tpr.write_text("only GROMACS can write a real one")
    assert "not a topology" in refusal_by_command(capfd, folder / "traj.xtc", "--top", tpr)
    universe = MDAnalysis.Universe(folder / "top.pdb")
    monkeypatch.setattr(MDAnalysis, "Universe", {str(tpr): universe}.get)
    options = "--top", tpr, "--reference", tpr, "--features", "backbone"
    assert dimension_by_command(capfd, folder / "traj.xtc", *options)[0] == clean


def test_an_atom_group_is_a_selection(folder):
    files = {"trajectories": folder / "traj.xtc", "top": folder / "top.pdb"}
    universe = MDAnalysis.Universe(files["top"], files["trajectories"])
    native = MDAnalysis.Universe(folder / "native.pdb").select_atoms("protein")
    ours = read_trajectories(
        universe.select_atoms("protein and resid 2:8"), reference=native, stride=9
    )
    usual = read_trajectories(**files, select="resid 1 to 7", reference=NATIVE, stride=9)
    assert ours.columns == usual.columns
    np.testing.assert_allclose(ours.X, usual.X, atol=1e-5)
    np.testing.assert_allclose(ours.rows["rmsd_nm"], usual.rows["rmsd_nm"], atol=1e-3)


def test_native_contacts_of_beads_have_their_own_definition():
    native = go_model.native("sheet")
    noise = np.random.default_rng(0).normal(0, 0.03, (40, 21, 3))
    swollen = go_model.as_trajectory(native.xyz * np.linspace(1, 1.5, 40)[:, None, None] + noise)
    pairs = np.transpose(np.triu_indices(21, 4))
    r0, r = (md.compute_distances(t, pairs).astype(float) for t in (native, swollen))
    for cutoff in (None, 0.6):
        touching = r0[0] < (cutoff or 0.8)
        frames = read_trajectories(swollen, reference=native, contact_cutoff=cutoff)
        q = (1 / (1 + np.exp(50 * (r - 1.2 * r0))))[:, touching].mean(axis=1)
        np.testing.assert_allclose(frames.rows["native_contacts"], q, atol=1e-5)
        assert frames.n_native_contacts == touching.sum() > 10
        assert f"has {touching.sum()} contacts between beads" in " ".join(frames.notes)
    sparse = read_trajectories(swollen, reference=native, contact_cutoff=0.43)
    assert 0 < sparse.n_native_contacts < 3
    assert "native_contacts" not in sparse.rows


def test_of_frames_that_a_restart_wrote_again_the_later_count():
    whole = samples.peptide(*np.random.default_rng(1).normal(1, 0.2, (3, 600, 8)))
    first, second = whole[:400], whole[300:]
    first.xyz[300:] += np.random.default_rng(0).normal(0, 1e-4, first.xyz[300:].shape)
    for runs, lengths in (([first, second], [300, 300]), (first + second, [600])):
        frames = read_angles(runs)
        assert_same_angles(frames.X, read_angles(whole).X, 1e-5)
        assert frames.search["trajectory_lengths"] == lengths
        np.testing.assert_array_equal(frames.structure(350).xyz[0], whole.xyz[350, :-1])
    assert read_angles(TRAJECTORY + whole).search["trajectory_lengths"] == [600, 600]
    shuffled = TRAJECTORY[np.random.default_rng(0).permutation(600)]
    assert read_angles(shuffled).search["trajectory_lengths"] == [600]
