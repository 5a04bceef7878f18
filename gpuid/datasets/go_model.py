"""Two small proteins that fold and unfold, with one bead for each residue.

A Gō model attracts only the pairs that touch in the native structure. Bonds, angles and dihedrals
are held near their native values. Contacts are Gaussian wells that deepen as others form, which
gives two states with a barrier between them. Lengths are in Å, and a bead's mass is 1. Each protein
runs near the temperature at which it is folded half of the time.
"""

from dataclasses import dataclass

import mdtraj as md
import numba
import numpy as np
from numpy.typing import ArrayLike

Vector = tuple[float, float, float]

_BOND, _CONTACT, _CORE = 3.8, 7.5, 4.0
_K_BOND, _K_ANGLE = 50.0, 20.0
_STEP, _FRICTION = 0.04, 0.1
_HELIX, _STRAND = [(91, 50)], [(122, -170)]


@dataclass(frozen=True)
class Protein:
    shape: list[tuple[int, int]]  # the angle and the dihedral that place each bead after the third
    temperature: float
    cooperativity: float  # how much deeper each contact is once all have formed


_TURNS = [(118, -73), (102, -91), (95, 93), (99, -63)], [(113, -34), (95, -96), (115, 58), (99, 30)]
_LOOPS = (
    [(121, -126), (118, -89), (115, 105), (108, -60)],
    [(115, 43), (121, 32), (112, -58), (120, 82)],
)
PROTEINS = {
    "sheet": Protein(3 * _STRAND + _TURNS[0] + 3 * _STRAND + _TURNS[1] + 4 * _STRAND, 1.89, 5),
    "bundle": Protein(6 * _HELIX + _LOOPS[0] + 6 * _HELIX + _LOOPS[1] + 7 * _HELIX, 1.59, 5.5),
}


def place_beads(shape: ArrayLike) -> np.ndarray:
    """(..., n + 3, 3) in Å, from (..., n, 2) angles and dihedrals in degrees."""
    radians = np.moveaxis(np.radians(shape), (-2, -1), (0, 1))[..., None]
    start = [-0.34, 0.94, 0], [0, 0, 0], [1, 0, 0]
    beads = [_BOND * np.ones_like(radians[0, 0]) * xyz for xyz in start]
    for angle, dihedral in radians:
        a, b, c = beads[-3:]
        along = (c - b) / _BOND
        normal = np.cross(b - a, along)
        normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
        across = np.cos(dihedral) * np.cross(normal, along) + np.sin(dihedral) * normal
        beads.append(c + _BOND * (np.sin(angle) * across - np.cos(angle) * along))
    return np.stack(beads, axis=-2)


def as_trajectory(nm: np.ndarray) -> md.Trajectory:
    """Frames of a chain of alpha carbons, 10 ps apart."""
    topology = md.Topology()
    chain = topology.add_chain()
    for i in range(nm.shape[1]):
        topology.add_atom("CA", md.element.carbon, topology.add_residue("ALA", chain, i + 1))
    return md.Trajectory(nm, topology, 10.0 * np.arange(len(nm)))


def native(name: str) -> md.Trajectory:
    return as_trajectory(place_beads(PROTEINS[name].shape)[None] / 10)


def simulate(
    name: str = "sheet", n_frames: int = 2000, steps: int = 1000, seed: int = 0
) -> tuple[md.Trajectory, np.ndarray]:
    """Langevin dynamics, saved every ``steps`` steps, and the share of contacts in each frame.

    A frame counts as folded when that share is over 0.6.
    """
    protein = PROTEINS[name]
    start = place_beads(protein.shape)
    i, j = np.triu_indices(len(start), 4)
    rest = np.linalg.norm(start[i] - start[j], axis=1)
    rng = np.random.default_rng(seed)
    xyz = _dynamics(
        start, i, j, rest, protein.temperature, protein.cooperativity, n_frames, steps, rng
    )
    i, j, rest = (values[rest < _CONTACT] for values in (i, j, rest))
    formed = np.linalg.norm(xyz[:, i] - xyz[:, j], axis=2) < 1.3 * rest
    return as_trajectory(xyz / 10), formed.mean(axis=1)


@numba.njit(cache=True, fastmath=True)
def _dynamics(
    start: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    rest: np.ndarray,
    temperature: float,
    cooperativity: float,
    n_frames: int,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    x, v, force = start.copy(), np.zeros_like(start), np.zeros_like(start)
    frames = np.empty((n_frames, len(x), 3), np.float32)
    targets, current = np.zeros((len(x), 3)), np.zeros((len(x), 3))
    _bonded(x, targets, targets, force)
    kept = np.exp(-_FRICTION * _STEP)
    kick = np.sqrt(12 * temperature * (1 - kept**2))  # for uniform noise, which is cheaper
    depth, n_contacts = 0.5 + cooperativity, (rest < _CONTACT).sum()
    for step in range(n_frames * steps):
        force.fill(0)
        _bonded(x, targets, current, force)
        formed = 0.0
        for pair in range(len(rest)):
            gap = _between(x, first[pair], second[pair])
            square = _dot(gap, gap)
            push = 12 * (_CORE**2 / square) ** 6 / square if square < 4 * _CORE**2 else 0.0
            if rest[pair] < _CONTACT:
                off = np.sqrt(square) - rest[pair]
                well = np.exp(-(off**2) / 2)
                push -= depth * well * off / np.sqrt(square)
                formed += well
            _shift(force, first[pair], second[pair], gap, push)
        depth = 0.5 + cooperativity * (formed / n_contacts) ** 2
        for i in range(len(x)):
            for a in range(3):
                before = v[i, a] + _STEP * force[i, a]
                v[i, a] = kept * before + kick * (rng.random() - 0.5)
                x[i, a] += _STEP / 2 * (before + v[i, a])
                frames[step // steps, i, a] = x[i, a]
    return frames


@numba.njit(cache=True, fastmath=True)
def _bonded(x: np.ndarray, targets: np.ndarray, current: np.ndarray, force: np.ndarray) -> None:
    """Add the forces along the chain. ``current`` gets each angle, and each dihedral's cos, sin."""
    for i in range(len(x) - 1):
        a = _between(x, i, i + 1)
        la = np.sqrt(_dot(a, a))
        _shift(force, i, i + 1, a, 2 * _K_BOND * (_BOND / la - 1))
        if i + 2 == len(x):
            break
        b = _between(x, i + 1, i + 2)
        lb = np.sqrt(_dot(b, b))
        cosine = _dot(a, b) / (la * lb)
        current[i, 0] = np.arccos(cosine)
        pull = 2 * _K_ANGLE * (current[i, 0] - targets[i, 0]) / np.sqrt(1 - cosine**2)
        _shift(force, i, i + 1, b, pull / (la * lb))
        _shift(force, i, i + 1, a, -pull * cosine / la**2)
        _shift(force, i + 1, i + 2, a, pull / (la * lb))
        _shift(force, i + 1, i + 2, b, -pull * cosine / lb**2)
        if i + 3 == len(x):
            continue
        c = _between(x, i + 2, i + 3)
        m, n = _cross(a, b), _cross(b, c)
        scale = 1 / np.sqrt(_dot(m, m) * _dot(n, n))
        cos, sin = _dot(m, n) * scale, lb * _dot(a, n) * scale
        current[i, 1], current[i, 2] = cos, sin
        off = sin * targets[i, 1] - cos * targets[i, 2]
        torque = off + 1.5 * off * (3 - 4 * off**2)  # from -cos(t) - cos(3t) / 2
        on_m, on_n = torque * lb / _dot(m, m), torque * lb / _dot(n, n)
        _shift(force, i + 1, i, m, on_m)
        _shift(force, i + 2, i + 3, n, -on_n)
        _shift(force, i + 1, i + 2, m, on_m * _dot(a, b) / lb**2)
        _shift(force, i + 1, i + 2, n, on_n * _dot(b, c) / lb**2)


@numba.njit(cache=True, fastmath=True)
def _shift(force: np.ndarray, i: int, j: int, direction: Vector, size: float) -> None:
    """Add a force to bead j, and its opposite to bead i."""
    for a in range(3):
        force[j, a] += size * direction[a]
        force[i, a] -= size * direction[a]


@numba.njit(cache=True, fastmath=True)
def _between(x: np.ndarray, i: int, j: int) -> Vector:
    return x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]


@numba.njit(cache=True, fastmath=True)
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@numba.njit(cache=True, fastmath=True)
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
