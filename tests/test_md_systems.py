"""Trajectories whose proteins differ, as a wild type and a mutant do."""

from itertools import combinations

import numpy as np
import pytest

import gpuid
from benchmarks import data
from gpuid.io import read_trajectories
from gpuid.io.trajectories.alignment import align
from gpuid.workflows.md_systems import share_with_interval
from gpuid.workflows.predictor import Predictor
from tests import samples
from tests.samples import mutated

md = pytest.importorskip("mdtraj")
pytestmark = pytest.mark.filterwarnings("ignore::gpuid.GpuidWarning")
RUN, FOLDED, NATIVE, _ = samples.folding()


def renamed(run, names):
    run = run[:]
    for residue, name in zip(run.topology.residues, names.split(), strict=False):
        residue.name = name
    return run


def numbered(sequence, first=1):
    return [(kind, first + place) for place, kind in enumerate(sequence)]


@pytest.mark.parametrize(
    ("other", "first", "places"),
    [
        ("SSSSSSSSKLGAKGKW", 1, range(16)),
        ("ASSSSSSSKLGAKGKW", 1, range(16)),  # which a shift would also match well
        ("SSSASSSSKLGAKGKA", 101, range(16)),
        ("SSSSSSKLGAKGKW", 3, range(2, 16)),  # where only the numbers tell
        ("SSSSSSSSKLGAW", 1, range(13)),  # whose new last residue is also that of the tail
        ("SSSSSSSSKLKW", 50, [*range(10), 14, 15]),  # a loop, with a lysine of its own
    ],
)
def test_alignment(other, first, places):
    sequences = numbered("SSSSSSSSKLGAKGKW"), numbered(other, first)
    assert align(*sequences) == [(place, own) for own, place in enumerate(places)]
    assert align(*sequences[::-1]) == list(enumerate(places))


@pytest.mark.parametrize("kind", ["auto", "backbone", "dihedrals", "distances", "ca-dihedrals"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_mutant_gives_the_features_that_both_have(kind, order):
    whole = read_trajectories(RUN[:20], features=kind)
    both = read_trajectories([RUN[:20], mutated(RUN[:20], 3)][::order], features=kind)
    names = [name.replace("ALA", "SER") for name in both.columns]
    lost = "chi1 SER4", "SER4-CB", "SER4-OG"
    assert names == [name for name in whole.columns if not any(part in name for part in lost)]
    expected = whole.X[:, [whole.columns.index(name) for name in names]]
    np.testing.assert_allclose(both.X, np.tile(expected, (2, 1)), atol=1e-5)
    assert both.rows["system"].tolist() == ["run 0"] * 20 + ["run 1"] * 20


@pytest.mark.parametrize("order", [1, -1])
def test_no_angle_spans_an_insertion(order):
    longer = renamed(RUN[:20], "THR VAL CYS SER LEU MET PHE TYR")
    shorter = renamed(samples.peptide(*np.full((3, 20, 7), -1.0)), "THR VAL CYS LEU MET PHE TYR")
    both = read_trajectories([longer, shorter][::order], features="psi")
    assert [name[4:7] for name in both.columns] == ["THR", "VAL", "LEU", "MET", "PHE"]
    own = read_trajectories(longer, features="psi").X[:, [0, 1, 4, 5, 6]]
    np.testing.assert_allclose(np.split(both.X, 2)[::order][0], own, atol=1e-5)
    np.testing.assert_allclose(np.split(both.X, 2)[::order][1], -1, atol=1e-4)


def test_a_selection_counts_in_the_first_topology(tmp_path):
    NATIVE.save(tmp_path / "native.xtc")  # which has no topology of its own
    runs = [RUN[:20], RUN[:20].atom_slice(range(6, 48))]
    both = read_trajectories(
        runs, select="resid 0 to 5 and name CA", reference=tmp_path / "native.xtc"
    )
    alone = read_trajectories(RUN[:20], select="resid 1 to 5 and name CA")
    assert both.columns == alone.columns
    np.testing.assert_allclose(both.X[20:], alone.X, atol=1e-5)
    np.testing.assert_allclose(*np.split(both.rows["rmsd_nm"], 2), atol=1e-4)


def test_too_few_shared_residues():
    first = renamed(RUN[:5], "THR VAL CYS SER LEU MET PHE TYR")
    other = renamed(RUN[:5], "THR VAL CYS ARG ARG ARG ARG ARG")
    with pytest.raises(ValueError, match="share too few residues: 3 of 8"):
        read_trajectories([first, other])
    assert read_trajectories([first, other], select="resid 0 to 2").X.shape == (10, 153)
    with pytest.raises(ValueError, match="share too few residues: 2 of the 8"):
        read_trajectories([first, first.atom_slice(range(30)), first.atom_slice(range(18, 48))])
    with pytest.raises(ValueError, match=r"lacks HOH.*--select"):
        read_trajectories([first, first.atom_slice(range(48))], select="all")


def test_the_report_has_each_systems_share_of_each_region(tmp_path, monkeypatch, capfd):
    pandas = pytest.importorskip("pandas")
    monkeypatch.setattr(gpuid.workflows.report, "_png", lambda picture: b"")
    monkeypatch.chdir(tmp_path)
    runs = {"wt1": RUN[:100], "wt2": RUN[100:300], "s4a": mutated(RUN[300:], 3)}
    for name, run in runs.items():
        run.save(f"{name}.xtc")
        run[0].save(f"{name}.pdb")
    files = [f"{name}.xtc" for name in runs] + [f"--top={name}.pdb" for name in runs]
    status, text, err = samples.command(capfd, "hidalgo", *files, "-K", 2, "-o", "out")
    assert status == 0 and "Read in part: SER4." in err and "The dimensions by system are" in text
    shares = pandas.read_csv("out/systems.csv").query("region == 1")  # the folded one
    assert shares["system"].tolist() == ["wt1.pdb", "s4a.pdb"]
    np.testing.assert_allclose(shares["share"], [2 / 3, 1 / 3], atol=0.03)
    assert "Shares, by system" in (tmp_path / "out" / "report.html").read_text()
    assert md.load("out/region_0.pdb").n_atoms == 46


@pytest.mark.parametrize("spread", [0, 1])
def test_a_systems_interval_allows_for_long_stays(spread):
    rng, held = np.random.default_rng(0), np.zeros(2)
    for _ in range(100):
        is_in = np.repeat(rng.random(100) < 0.3, rng.geometric(0.05, 100))
        weights = np.exp(spread * rng.normal(size=len(is_in)))
        for control, order in enumerate((slice(None), rng.permutation(len(is_in)))):
            _, low, high = share_with_interval(is_in[order], weights[order])
            held[control] += low < 0.3 < high
    assert held[0] >= 90 and held[1] < 60


def test_every_mutant_of_chignolin_has_its_distances(real_data):
    (path,), top = data.simulation("chignolin")
    run = md.load(path, top=top)[:5]
    runs = [run, *(mutated(run, place) for place in (1, 2, 8))]
    for pair in combinations(runs, 2):
        both = read_trajectories(pair)
        np.testing.assert_allclose(both.X, np.tile(read_trajectories(run).X, (2, 1)), atol=1e-5)


def test_a_biased_mutant_gets_no_raw_shares_and_is_predicted():
    wild, folded, _, _ = samples.folding(400)
    frames = read_trajectories([wild, mutated(samples.folding(400, seed=1)[0], 2)])
    bias = -5.0 * np.r_[folded, 0 * folded]
    with pytest.warns(gpuid.GpuidWarning, match="was biased"):
        assert "systems" not in gpuid.analyze(frames, 2, compare={"m.bias": bias}).to_dict()
    analysis = gpuid.analyze(frames, 2, bias=bias, temperature=300)
    shares = np.sort(np.reshape(analysis.to_dict()["systems"]["share"], (2, 2)))
    np.testing.assert_allclose(shares, [[0.12, 0.88], [0.5, 0.5]], atol=0.01)
    found = gpuid.predict(analysis, mutated(wild, 2))
    np.testing.assert_array_equal(found.labels, analysis.result.labels[:400])


@pytest.mark.parametrize(
    ("kind", "select"), [("auto", None), ("backbone", "resSeq 2 to 7"), ("dihedrals", None)]
)
def test_a_mutant_alone_is_read_with_the_features_of_the_fit(kind, select, tmp_path):
    fitted = read_trajectories(RUN[:100], features=kind, select=select)
    analysis = gpuid.analyze(fitted, 1, exclude_window=0)
    analysis.result.save(tmp_path / "result.npz")
    Predictor.of(fitted, analysis.result, analysis.neighbors).save(tmp_path)
    mutant = mutated(RUN[:20], 3)
    for residue in mutant.topology.residues:
        residue.resSeq += 2  # so that the fit's names and selection mean other residues
    if kind == "dihedrals":
        with pytest.raises(ValueError, match=r"lacks the columns chi1 SER4 .*--select"):
            gpuid.predict(tmp_path, mutant)
        return
    found = gpuid.predict(tmp_path, mutant).features
    assert found.columns == fitted.columns
    np.testing.assert_allclose(found.X, fitted.X[:20], atol=1e-5)


def test_the_selected_one_of_several_ligands_is_read_in_every_topology():
    water = RUN[:20].atom_slice([48])
    water.xyz += 0.5
    water.topology.residue(0).resSeq = 99
    wild = RUN[:20].stack(water)
    options = {"select": "name CA or resSeq 99", "features": "distances"}
    alone = read_trajectories(wild, **options)
    both = read_trajectories([wild, mutated(wild, 3)], **options)
    np.testing.assert_allclose(both.X, np.tile(alone.X, (2, 1)), atol=1e-5)
    with pytest.raises(ValueError, match="lacks the columns"):  # and not the first water's
        gpuid.predict(gpuid.analyze(alone, 1, exclude_window=0), mutated(wild, 3))
