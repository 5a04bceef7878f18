"""Molecular dynamics: which features find folding, and where the command's time goes.

Times are CPU seconds of all threads, once the loops are compiled and the libraries imported.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import mdtraj as md
import numpy as np
from sklearn.metrics import normalized_mutual_info_score

import gpuid
from benchmarks import data
from benchmarks.harness import Row, main
from gpuid.datasets import go_model
from gpuid.io import read_trajectories
from gpuid.io.trajectories.measures import FEATURES

T = TypeVar("T")


def _cpu_seconds(work: Callable[[], T]) -> tuple[float, T]:
    start = time.process_time()
    outcome = work()
    return time.process_time() - start, outcome


def _folding_proteins(n_frames: int) -> Iterator[tuple[str, md.Trajectory, np.ndarray]]:
    if data.available():
        files, top = data.simulation("chignolin")
        yield "chignolin", md.load(files, top=top), data.chignolin_is_folded()
    for name in go_model.PROTEINS:
        trajectory, q = go_model.simulate(name, n_frames)
        yield name, trajectory, q > 0.6


def features(quick: bool, device: str) -> Iterator[Row]:
    """NMI between the regions and folding, with K chosen: the lowest and highest over the seeds.

    In brackets, the mean dimension of the regions of unfolded frames, and of folded ones.
    """
    rows: dict[str, Row] = {kind: {"features": kind} for kind in FEATURES[1:]}
    for name, trajectory, is_folded in _folding_proteins(1000 if quick else 3000):
        for kind, row in rows.items():
            try:
                frames = read_trajectories(trajectory, features=kind)
            except ValueError:  # beads have no such angles
                continue
            results = [
                gpuid.hidalgo(frames.X, seed=seed, device=device, **frames.search)
                for seed in range(2 if quick else 5)
            ]
            scores = [normalized_mutual_info_score(is_folded, r.labels) for r in results]
            d = results[0].d[results[0].labels]
            row[name] = f"{min(scores):.2f} to {max(scores):.2f}"
            row[name] += f" ({d[~is_folded].mean():.1f}, {d[is_folded].mean():.1f})"
            if all(result.K == 1 for result in results):
                row[name] = "one region"
    return iter(rows.values())


def hinged_chain(
    n_frames: int, n_beads: int = 10, seed: int = 0
) -> tuple[md.Trajectory, np.ndarray]:
    """A helix in which five dihedrals shake and a strand in which two do, and which is which.

    It switches once in 200 frames. The search is quick in so few dimensions, so the rest shows.
    """
    rng = np.random.default_rng(seed)
    is_helix = np.cumsum(rng.random(n_frames) < 1 / 200) % 2 == 0
    shape = np.where(is_helix[:, None, None], [91, 50], [122, -170]) + np.zeros((n_beads - 3, 1))
    shape[is_helix, :5, 1] += rng.normal(0, 8, (is_helix.sum(), 5))
    shape[~is_helix, 2:4, 1] += rng.normal(0, 40, ((~is_helix).sum(), 2))
    return go_model.as_trajectory(go_model.place_beads(shape) / 10), is_helix


def _systems(quick: bool) -> Iterator[tuple[str, md.Trajectory, int]]:
    """Some frames of each, and how many to write by repeating them."""
    scale = 10 if quick else 1
    yield "10 beads", hinged_chain(1000)[0], 10**6 // scale
    yield "21 beads", go_model.native("sheet"), 10**6 // scale
    yield "1,000 beads", hinged_chain(100, 1000)[0], 20_000 // scale
    for name, n_frames in (("ala2", 10**6), ("chignolin", 10**5)) if data.available() else ():
        files, top = data.simulation(name)
        yield name, md.load(files[0], top=top), n_frames // scale


def reading(quick: bool, device: str) -> Iterator[Row]:
    """`read_trajectories` over `mdtraj.load` on the same file, each the best of two."""
    for name, some, n_frames in _systems(quick):
        with tempfile.TemporaryDirectory() as folder:
            top, chosen = f"{folder}/top.pdb", np.arange(n_frames) % len(some)
            some[0].save(top)
            long = md.Trajectory(some.xyz[chosen], some.topology, np.arange(n_frames, dtype=float))
            if some.unitcell_lengths is not None:
                long.unitcell_lengths = some.unitcell_lengths[chosen]
                long.unitcell_angles = some.unitcell_angles[chosen]
            for suffix in ("dcd", "xtc"):
                long.save(path := f"{folder}/long.{suffix}")
                yield {"system": name, "frames": n_frames, "format": suffix} | _ratios(path, top)


def _ratios(path: str, top: str) -> Row:
    def best(work: Callable[[], object]) -> float:
        return min(_cpu_seconds(work)[0] for _ in range(2))

    own = best(lambda: md.load(path, top=top))
    row = {"MDTraj (s)": own, "default": best(lambda: read_trajectories(path, top=top)) / own}
    row["with a reference"] = best(lambda: read_trajectories(path, top=top, reference=top)) / own
    return row


def stages(quick: bool, device: str) -> Iterator[Row]:
    """The stages of ``gpuid hidalgo traj.dcd --top top.pdb --reference top.pdb -o out``.

    Finding is `gpuid.analyze`, and explaining is all that follows it.
    """
    _stages(hinged_chain(2000)[0], device)
    for n_frames in (10**5,) if quick else (10**5, 10**6):
        yield {"system": "10 beads"} | _stages(hinged_chain(n_frames)[0], device)
    if not quick:
        yield {"system": "sheet"} | _stages(go_model.simulate("sheet", 10**5, 100)[0], device)


def _stages(trajectory: md.Trajectory, device: str) -> Row:
    with tempfile.TemporaryDirectory() as name:
        path, top = Path(name, "traj.dcd"), Path(name, "top.pdb")
        trajectory.save(path)
        trajectory[0].save(top)
        read, frames = _cpu_seconds(lambda: read_trajectories(path, top=top, reference=top))
        find, analysis = _cpu_seconds(lambda: gpuid.analyze(frames, device=device))
        parts = {
            "ranking": lambda: analysis.ranking,
            "kinetics": lambda: analysis.kinetics,
            "maps": lambda: analysis.maps,
            "files and report": lambda: analysis.write(Path(name, "out")),
        }
        times = {part: _cpu_seconds(work)[0] for part, work in parts.items()}
    row = {"frames": len(trajectory), "K": analysis.result.K, "read": read, "find": find, **times}
    return row | {"explaining / finding": sum(times.values()) / find}


if __name__ == "__main__":
    main({"features": features, "reading": reading, "stages": stages}, __doc__)
