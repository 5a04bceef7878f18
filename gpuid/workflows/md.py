"""What molecular dynamics adds to an analysis: each region's structures, contacts and motion."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpuid import plots
from gpuid.backend import to_host
from gpuid.explain import structures
from gpuid.io import Features, FrameFeatures
from gpuid.plots.structures import MAPS_IN_A_ROW
from gpuid.workflows import md_systems
from gpuid.workflows.md_series import SeriesAnalysis
from gpuid.workflows.md_viewers import viewer_scripts
from gpuid.workflows.sections import Picture, Section, Sheet

if TYPE_CHECKING:
    import mdtraj


class FrameAnalysis(SeriesAnalysis):
    """An `Analysis` of trajectories. It reads some of their frames again.

    Attributes
    ----------
    features : FrameFeatures
        The frames.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> sorted(gpuid.analyze(frames, K=2).representatives())
    [0, 1]
    """

    features: FrameFeatures
    unit = "frames"
    always_compared = ("native_contacts", "rmsd_nm", "system")
    outputs = (
        *(f"region_*.{suffix}" for suffix in ("pdb", "dcd", "tcl", "pml")),
        *("systems.csv", "residues.csv", "contacts.csv", "contact_maps.png", "fluctuations.png"),
    )

    @classmethod
    def applies_to(cls, features: Features) -> bool:
        return isinstance(features, FrameFeatures)

    @cached_property
    def maps(self) -> structures.StructureMaps:
        """Each region's contact map and fluctuations."""
        return structures.structure_maps(self.result, self.features, self.weights)

    @cached_property
    def residue_ranking(self) -> dict[str, np.ndarray]:
        """Columns with a row for each residue, from the one that differs most between regions."""
        return structures.residue_table(self.features, self.maps, self.ranking.effect)

    def representative_rows(self) -> dict[int, int]:
        """By region, its typical frame: the one whose shape is nearest to the others'."""
        return dict(self.maps.typical_rows)

    def representatives(self) -> dict[int, mdtraj.Trajectory]:
        """By region, its typical frame, without solvent. They are superposed on each other."""
        return structures.aligned_frames(self.features, self.maps, 1)

    def ensembles(self) -> dict[int, mdtraj.Trajectory]:
        """By region, its typical frame and up to 99 others, superposed on it."""
        return structures.aligned_frames(self.features, self.maps)

    def _region_columns(self) -> dict[str, np.ndarray]:
        columns, chosen = super()._region_columns(), self.representative_rows()
        for name in ("trajectory", "frame"):
            values = self.features.rows[name]
            cells = [values[chosen[k]] if k in chosen else "" for k in range(self.result.K)]
            columns[f"representative_{name}"] = np.array(cells, dtype=object)
        return columns

    def _write_structures(self, folder: Path) -> None:
        labels, kept = to_host(self.result.labels), self.features.kept
        kept = np.ones(len(labels), bool) if kept is None else kept
        for region, ensemble in self.ensembles().items():
            ensemble[0].save_pdb(str(folder / f"region_{region}.pdb"))
            ensemble.save_dcd(str(folder / f"region_{region}.dcd"))
            frames = np.flatnonzero(kept)[labels == region]
            for name, script in viewer_scripts(region, frames, len(kept)).items():
                (folder / name).write_text(script, encoding="ascii")

    def _sections(self) -> Iterator[Section]:
        *first, fit = super()._sections()
        if "system" in self.features.rows and (self.weights is not None or not self.reweighting):
            labels = to_host(self.result.labels)
            yield md_systems.section(self.features.rows["system"], labels, self.weights)
        yield from (*first, self._structure_section(), fit)

    def _structure_section(self) -> Section:
        maps, text = self.maps, ""
        facts: dict[str, object] = {"n_native_contacts": self.features.n_native_contacts}
        sheets = []
        if len(maps.rows) > 1:
            residues = self.residue_ranking
            best = dict(zip(residues["residue"][:5], residues["effect"][:5], strict=True))
            listed = ", ".join(f"{name} ({effect:.2f})" for name, effect in best.items())
            text, facts["top_residues"] = f"The residues that differ most are {listed}.", best
            meaning = "A residue's effect is the mean of those of the features that describe it."
            shares = (
                f"The share of each region's frames in which they are within {maps.cutoff:g} nm."
            )
            contacts = structures.contact_table(maps)
            sheets = [
                Sheet("residues", "Residues, by effect", residues, meaning, n_shown=10),
                Sheet("contacts", "Contacts that differ most", contacts, shares, n_shown=10),
            ]
        pictures = [
            Picture(
                "contact_maps",
                "How often each pair touches, in each region.",
                partial(plots.contact_maps, maps),
                wide=len(maps.rows) > 1,
                height=4.1 * -(-len(maps.rows) // MAPS_IN_A_ROW),
            ),
            Picture(
                "fluctuations",
                "How far each residue moves within each region, after superposition.",
                partial(plots.fluctuations, maps),
            ),
        ]
        return Section("The structures", text, facts, sheets, pictures, self._write_structures)
