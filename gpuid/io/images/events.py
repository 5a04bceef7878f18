"""A task's events, as the design of a GLM."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuid._extras import require
from gpuid.io.images.cleaning import Timeline, drifts
from gpuid.io.images.confounds import Table, Tables, numbers, one_for_each_run, table_columns

_HIGH_PASS = 1 / 128  # Hz, as is usual in a GLM


class Design(NamedTuple):
    """The GLM of one run."""

    trial_types: list[str]
    matrix: np.ndarray  # (kept volumes, columns): each type's response, and then the nuisance


def read_events(tables: Tables, timelines: Sequence[Timeline]) -> list[Design]:
    listed = one_for_each_run(tables, len(timelines), "events")
    designs = [_design(*each) for each in zip(listed, timelines, strict=True)]
    if not any(design.trial_types for design in designs):
        raise ValueError(
            "the events explain nothing in the volumes that are used, or they are among the "
            "confounds: leave out --events"
        )
    return designs


def _design(table: Table, timeline: Timeline) -> Design:
    """Without the trial types that add nothing to the columns before them."""
    from scipy.linalg import orth

    if not timeline.tr:
        raise ValueError("--events needs the repetition time, which the run lacks: give --tr")
    responses = _responses(table, timeline.kept, timeline.tr)
    nuisance = np.c_[timeline.nuisance, drifts(_HIGH_PASS, timeline.kept, timeline.tr)]
    nuisance = orth(nuisance / np.linalg.norm(nuisance, axis=0), 1e-9)  # cosines may repeat
    if len(responses) > (len(nuisance) - nuisance.shape[1]) / 2:
        raise ValueError(
            f"{len(responses)} trial types are too many for the run's length: "
            "give several events the same trial_type"
        )
    triangle = np.linalg.qr(np.column_stack([nuisance, *responses.values()])).R
    added = np.abs(triangle.diagonal()[nuisance.shape[1] :])
    kinds = [kind for kind, own in zip(responses, added, strict=True) if own > 1e-5]
    return Design(kinds, np.column_stack([*(responses[kind] for kind in kinds), nuisance]))


def _responses(table: Table, kept: np.ndarray, tr: float) -> dict[str, np.ndarray]:
    """Glover's response to each trial type, at the kept volumes."""
    name, columns = table_columns(table, "the table of events")
    onsets, durations = (numbers(columns, column, name) for column in ("onset", "duration"))
    kinds = np.asarray(columns.get("trial_type", np.zeros(len(onsets)))).astype(str)
    times = np.arange(len(kept)) * tr
    if (during := onsets < times[-1]).sum() <= np.isfinite(onsets).sum() / 10:
        raise ValueError(
            f"the events of {name} lie after the run's {times[-1]:g} s: onsets must be in "
            f"seconds, and the repetition time is taken as {tr:g} s"
        )
    respond = require("nilearn.glm.first_level", "fmri").compute_regressor
    events = np.array([onsets, np.nan_to_num(durations), np.ones(len(onsets))])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of events before the run, which only count for less
        return {
            kind: respond(events[:, during & (kinds == kind)], "glover", times)[0][kept, 0]
            for kind in np.unique(kinds[during])
        }
