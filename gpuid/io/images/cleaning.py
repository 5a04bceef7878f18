"""Which volumes of a run are kept, and what is removed from each time series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuid._extras import require
from gpuid._messages import note
from gpuid._validation import check_integer, row_pieces
from gpuid.io.features import listing
from gpuid.io.images.confounds import Confounds

_PROBES = 2000
# The typical voxel's offset, in its standard deviations:
_OUTLYING, _OUTLYING_AT_FIRST, _BEYOND_ANY_TASK = 4.0, 2.0, 30.0
_MAD_TO_SD = 1.4826
_FEWEST_FREE_VOLUMES = 3


@dataclass(frozen=True, eq=False)
class Timeline:
    """The volumes of one run."""

    kept: np.ndarray  # booleans over all volumes of the file
    tr: float | None
    nuisance: np.ndarray  # (kept volumes, r) signals that were removed, beside the mean
    displacement: np.ndarray | None  # of each volume of the file, in mm
    n_confounds: int

    @cached_property
    def n_free(self) -> int:
        """The degrees of freedom that are left in a cleaned series. Signals may repeat."""
        if not self.nuisance.size:
            return len(self.nuisance) - 1
        centred = self.nuisance - self.nuisance.mean(axis=0)
        rank = np.linalg.matrix_rank(centred / np.linalg.norm(centred, axis=0), 1e-9)
        return len(centred) - int(rank) - 1


@dataclass(frozen=True)
class Cleaning:
    """The keywords of `read_bold` that concern time."""

    detrend: bool
    standardize: bool
    confound_columns: Sequence[str] | None
    high_pass: float | None
    drop_first: int
    max_fd: float | None
    keep_outliers: bool

    def __post_init__(self) -> None:
        check_integer("drop_first", self.drop_first, 0)
        for name in ("high_pass", "max_fd"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, got {value}")

    def check(self, name: str, confounds: Confounds | None, tr: float | None) -> None:
        """Refuse, before any volume is read, what this run's files do not allow."""
        if self.confound_columns is not None and not confounds:
            raise ValueError(f"columns of confounds are named, but {name} has no --confounds")
        if self.max_fd and (not confounds or confounds.displacement() is None):
            raise ValueError(
                f"--max-fd needs --confounds for {name}, with the column framewise_displacement, "
                "or trans_x to rot_z"
            )
        if self.high_pass and not tr:
            raise ValueError(
                f"--high-pass needs the repetition time, which {name} lacks: give --tr"
            )
        if self.high_pass and tr and self.high_pass >= 0.5 / tr:
            raise ValueError(
                f"--high-pass is in Hz, and must be under {0.5 / tr:.3g} at a TR of {tr:g} s. "
                "For a period of 128 s, give 0.0078"
            )

    def usable_volumes(self, name: str, series: np.ndarray, table: Confounds | None) -> np.ndarray:
        kept = np.ones(series.shape[1], bool)

        def leave_out(marked: np.ndarray, why: str) -> None:
            if len(volumes := np.flatnonzero(marked & kept)):
                numbers = listing([str(volume) for volume in volumes])
                note(f"Of {name}, {len(volumes)} volumes are left out {why}: {numbers}.")
                kept[volumes] = False

        leave_out(np.arange(len(kept)) < self.drop_first, "at the start")
        if table and self.max_fd and (moved := table.displacement()) is not None:
            leave_out(moved > self.max_fd, f"for a displacement over {self.max_fd:g} mm")
        if table:
            leave_out(table.spikes(self.confound_columns), "for having a spike regressor")
        if not self.keep_outliers:
            if table:
                leave_out(table.unsteady(), "as not yet in the steady state")
            leave_out(_outlying(series, kept), "as far brighter or darker than the rest")
        return kept

    def timeline(
        self, name: str, kept: np.ndarray, confounds: Confounds | None, tr: float | None
    ) -> Timeline:
        """All nuisance is fitted at once, and to the kept volumes only, so none comes back."""
        # The trend is among the nuisance, since Nilearn's own ignores gaps between the volumes.
        signals = [np.flatnonzero(kept)[:, None] * float(self.detrend)]
        if self.high_pass and tr and kept.sum() > 1:
            signals.append(drifts(self.high_pass, kept, tr))
        if confounds:
            signals.append(confounds.regressors(self.confound_columns, kept))
        nuisance = np.hstack(signals)
        nuisance = nuisance[:, (nuisance != nuisance[:1]).any(axis=0)]
        moved = confounds.displacement() if confounds else None
        timeline = Timeline(kept, tr, nuisance, moved, signals[-1].shape[1] if confounds else 0)
        if timeline.n_free < _FEWEST_FREE_VOLUMES:
            raise ValueError(
                f"{name} has too few volumes: {kept.sum()} of {len(kept)} are kept, and "
                f"{nuisance.shape[1]} signals would be regressed out. Leave out fewer volumes, or "
                "choose fewer signals (--confound-columns, --high-pass)"
            )
        return timeline

    def clean(self, series: np.ndarray, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
        """Clean the rows in place. Gives their means, and their noise, which is 0 if constant."""
        n_volumes, nuisance = len(timeline.nuisance), timeline.nuisance
        levels, noises = np.empty((2, len(series)))
        for rows in row_pieces(len(series), n_volumes, elements=2**20):
            block = series[rows]
            levels[rows] = block.mean(axis=1, dtype=np.float64)
            residual = block - levels[rows, None]
            if nuisance.size:
                clean = require("nilearn.signal", "fmri").clean
                residual = clean(residual.T, confounds=nuisance, detrend=False, standardize=None).T
            spread = np.sqrt(np.einsum("ij,ij->i", residual, residual) / (n_volumes - 1))
            varies = spread > np.finfo(np.float32).eps * np.abs(block).max(axis=1)
            noises[rows] = varies * spread * np.sqrt((n_volumes - 1) / timeline.n_free)
            if self.standardize:
                block[:] = residual / np.where(varies, spread, 1)[:, None]
            elif self.detrend:
                block[:] = residual
            elif nuisance.size:
                block[:] = residual + levels[rows, None]
        return levels, noises


def drifts(high_pass: float, kept: np.ndarray, tr: float) -> np.ndarray:
    """The cosines slower than ``high_pass`` and a constant, at the kept volumes."""
    span = np.trim_zeros(kept)
    cosines = require("nilearn.signal", "fmri").create_cosine_drift
    return cosines(high_pass, tr * np.arange(len(span)))[span]


def _outlying(series: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Volumes in which most of the image is far from its usual brightness.

    Such a volume dominates every standardised series, which makes them all nearly alike. A strong
    task moves most of the image too, but often, so the limit follows the run's usual swing.
    """
    marked = np.zeros(len(kept), bool)
    if kept.sum() < 10:
        return marked
    probes = series[:: -(-len(series) // _PROBES)][:, kept]
    offsets = probes - np.median(probes, axis=1, keepdims=True)
    spreads = _MAD_TO_SD * np.median(np.abs(offsets), axis=1)
    if (varies := spreads > 0).any():
        typical = np.median(offsets[varies] / spreads[varies, None], axis=0)
        usual_swing = np.quantile(np.abs(typical[len(typical) // 10 :]), 0.9)
        limit = min(2 * usual_swing, _BEYOND_ANY_TASK)
        settling = np.logical_and.accumulate(typical > max(limit, _OUTLYING_AT_FIRST))
        marked[kept] = settling | (np.abs(typical) > max(limit, _OUTLYING))
    return marked
