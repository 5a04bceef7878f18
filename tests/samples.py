"""Small input files with known answers: a peptide, a brain scan and tables."""

import json

import numpy as np

from gpuid.cli import main
from gpuid.datasets import gaussians
from tests import fmri_samples

N_RESIDUES = 8
BOX_NM = 4.0
AFFINE = np.array([[-3.0, 0, 0, 20], [0, 3, 0, -18], [0, 0, 3.3, -9], [0, 0, 0, 1]])


def _place(a, b, c, length, angle, torsion):
    """The atom after a, b and c, from its bond, its angle in degrees and its dihedral."""
    along = (c - b) / np.linalg.norm(c - b, axis=1, keepdims=True)
    normal = np.cross(b - a, along)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    torsion, angle = np.reshape(torsion, (-1, 1)), np.radians(angle)
    across = np.cos(torsion) * np.cross(normal, along) + np.sin(torsion) * normal
    return c + length * (np.sin(angle) * across - np.cos(angle) * along)


def peptide(phi, psi, chi):
    """Polyserine with these (frames, residues) angles, then one water, 2 ps apart in a box."""
    import mdtraj as md

    topology = md.Topology()
    chain, atoms = topology.add_chain(), []
    n, ca, c = (
        np.tile(xyz, (len(phi), 1)) for xyz in ([0, 0, 0], [0.146, 0, 0], [0.2, 0.142, 0.0])
    )
    for i in range(phi.shape[1]):
        if i:
            next_n = _place(n, ca, c, 0.133, 116, psi[:, i - 1])
            next_ca = _place(ca, c, next_n, 0.146, 122, np.pi)
            n, ca, c = next_n, next_ca, _place(c, next_n, next_ca, 0.152, 111, phi[:, i])
        cb = _place(c, n, ca, 0.153, 110, np.radians(-122))
        o = _place(n, ca, c, 0.123, 121, psi[:, i] + np.pi)
        atoms += [n, ca, c, o, cb, _place(n, ca, cb, 0.142, 111, chi[:, i])]
        residue = topology.add_residue("SER", chain, resSeq=i + 1)
        for name in ("N", "CA", "C", "O", "CB", "OG"):
            topology.add_atom(name, md.element.get_by_symbol(name[0]), residue)
    topology.add_atom("O", md.element.oxygen, topology.add_residue("HOH", topology.add_chain()))
    xyz = np.stack([*atoms, np.ones_like(n)], axis=1)
    box = np.full((len(phi), 3), BOX_NM), np.full((len(phi), 3), 90)
    return md.Trajectory(xyz, topology, 2.0 * np.arange(len(phi)), *box)


def folding(n_frames=600, seed=0):
    """A helix in which every angle shakes, and a strand in which three do, in blocks of frames.

    Returns the trajectory, which frames are folded, the native helix, and phi, psi and chi.
    """
    rng = np.random.default_rng(seed)
    folded = np.arange(n_frames) // 100 % 2 == 0
    helix, strand = np.radians([-60, -45, 60]), np.radians([-130, 175, 60])
    shaking = rng.normal(0, 0.1, (3, n_frames, N_RESIDUES))
    shaking[:2, ~folded] *= 3 * np.isin(np.arange(N_RESIDUES), [3])
    shaking[1, ~folded, 5] = rng.normal(0, 0.3, (~folded).sum())
    angles = np.where(folded[:, None], helix, strand).T[:, :, None] + shaking
    return peptide(*angles), folded, peptide(*helix[:, None, None] * np.ones(N_RESIDUES)), angles


def mutated(run, place, name="ALA"):
    """The same frames, with one side chain cut back to its first atom."""
    cut = run.atom_slice(run.topology.select(f"not resid {place} or name N CA C O CB"))
    cut.topology.residue(place).name = name
    return cut


def scan(seed=0, smoothing=0.0):
    """A 4-D image: a bright box in a dark background, with a block that follows three signals.

    Returns the image, the box and the block.
    """
    import nibabel
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)
    brain, active = np.zeros((2, 16, 15, 12), bool)
    brain[2:14, 2:13, 1:11] = True
    active[2:6, 2:13, 1:11] = True
    data = gaussian_filter(rng.normal(0, 10, (*brain.shape, 30)), [smoothing] * 3 + [0])
    data[active] = rng.normal(0, 6, (active.sum(), 3)) @ rng.normal(size=(3, 30))
    data[brain] += 1000 + np.outer(rng.normal(0, 50, brain.sum()), np.linspace(0, 1, 30))
    return nibabel.Nifti1Image(data.astype(np.float32), AFFINE), brain, active


def two_clouds(n=300, seed=0):
    """Far-apart clouds of dimension 2 and 6, and their labels."""
    return gaussians((2, 6), (n, n), 8, seed=seed)[:2]


def write_all(folder):
    """The files that the documentation names."""
    import anndata
    import nibabel
    import pandas as pd

    trajectory, folded, native, angles = folding()
    trajectory.save(folder / "traj.xtc")
    trajectory[:300].save(folder / "run1.xtc")
    trajectory[300:].save(folder / "run2.xtc")
    trajectory[0].save(folder / "top.pdb")
    mutated(trajectory[300:], 3).save(folder / "mutant.xtc")
    mutated(trajectory[300], 3).save(folder / "mutant.pdb")
    native.save(folder / "native.pdb")
    image, brain, active = scan()
    image.to_filename(folder / "bold.nii.gz")
    for name, values in (("mask", brain), ("atlas", active)):
        nibabel.Nifti1Image(values.astype(np.uint8), AFFINE).to_filename(folder / f"{name}.nii.gz")
    X, labels = two_clouds()
    np.save(folder / "data.npy", X)
    with pd.option_context("future.infer_string", False):  # AnnData 0.12.6 cannot write those
        anndata.AnnData(obsm={"X_pca": X}, shape=(len(X), 0)).write_h5ad(folder / "cells.h5ad")
    lines = ["id,risk," + ",".join(f"x{j}" for j in range(X.shape[1]))]
    lines += [f"{i},{'AB'[labels[i]]}," + ",".join(map(str, row)) for i, row in enumerate(X)]
    (folder / "data.csv").write_text("\n".join(lines) + "\n")
    header = "#! FIELDS time phi1 psi1 phi2 d1\n" + "".join(
        f"#! SET min_{name} -pi\n#! SET max_{name} pi\n" for name in ("phi1", "psi1", "phi2")
    )
    colvar = np.c_[trajectory.time, angles[0, :, 3], angles[1, :, 3], angles[1, :, 5], X[:, 1]]
    np.savetxt(folder / "COLVAR", colvar, "%.6f", header=header.strip(), comments="")
    header = header.replace("d1", "d1 opes.bias").strip()
    biased = np.c_[colvar, -5.0 * folded]
    np.savetxt(folder / "COLVAR_biased", biased, "%.6f", header=header, comments="")
    fmri_samples.write_study(folder)


def command(capfd, *arguments):
    """Run the command line here. Returns its status, its output (parsed with --json) and stderr."""
    capfd.readouterr()
    try:
        status = main([str(argument) for argument in arguments])
    except SystemExit as stop:
        status = stop.code
    out, err = capfd.readouterr()
    return status, json.loads(out) if out and "--json" in arguments else out, err
