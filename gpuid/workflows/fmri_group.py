"""`analyze_group`: several subjects, one by one, with settings that make them comparable."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid._messages import note, recording
from gpuid._storage import PathLike
from gpuid.io import read_bold
from gpuid.io.images.scans import Sources
from gpuid.io.images.spacing import Smoothness
from gpuid.io.images.subjects import by_subject
from gpuid.segmentation.options import Count
from gpuid.workflows.analysis import Analysis
from gpuid.workflows.fmri import VoxelAnalysis, VoxelStudy, in_steps
from gpuid.workflows.fmri_group_results import OUTPUTS, GroupAnalysis, Subject
from gpuid.workflows.folder import check_folder
from gpuid.workflows.pipeline import analyze

if TYPE_CHECKING:
    from dask.distributed import Client

_Outcome = TypeVar("_Outcome")
_SHORTEST = 0.5  # of the median length: a shorter run fails, rather than cut all the others short
_SMOOTHEST = 2.0  # times the median smoothness, likewise


class _Survey(NamedTuple):
    n_volumes: int
    smoothness: Smoothness
    has_confounds: bool


@dataclass(frozen=True)
class _Job:
    name: str
    images: Sources
    folder: Path
    reading: Mapping[str, Any]
    study: VoxelStudy
    settings: Mapping[str, Any]
    overwrite: bool


@shared_parameters
def analyze_group(
    subjects: Sequence[PathLike] | Mapping[str, Sources],
    folder: PathLike,
    K: Count = "auto",
    *,
    study: VoxelStudy | None = None,
    reading: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    client: Client | None = None,
    overwrite: bool = False,
) -> GroupAnalysis:
    """Analyse each subject into a folder of its own, and write the group's tables and maps.

    All get the window of the smoothest, and as many volumes as the shortest has. A subject that
    fails is listed in the result's ``failed``, and the others go on.

    Parameters
    ----------
    subjects : sequence of paths, or mapping
        The runs of all subjects, which are sorted by their names, or a mapping from names to runs.
    study, reading, settings
        The atlas and events, and keywords for `read_bold` and for `analyze`. In the first two,
        "{subject}" in a path stands for each subject's name.
    client : dask.distributed.Client, optional
        Spread the subjects over these Dask workers, which must see the same files.
    folder : path
        Where to write.

    Returns
    -------
    GroupAnalysis
        The group's ``tables`` and maps.

    Examples
    --------
    >>> from pathlib import Path
    >>> runs = sorted(Path("fmriprep").glob("sub-*/func/*_bold.nii.gz"))
    >>> group = gpuid.workflows.analyze_group(runs, "group", K=2)
    >>> len(group.subjects), len(group.failed)
    (2, 0)
    """
    folder, study = Path(folder).expanduser().absolute(), study or VoxelStudy()
    reading, settings = dict(reading or {}), {**(settings or {}), "K": K}
    inspect.signature(read_bold).bind(None, **reading)
    inspect.signature(analyze).bind(None, **settings)
    runs = subjects if isinstance(subjects, Mapping) else by_subject(list(map(Path, subjects)))
    if not runs:
        raise ValueError("no subject was given")
    check_folder(folder, OUTPUTS, overwrite)
    jobs = []
    for name, images in runs.items():
        if Path(name).name != name or name.startswith(".") or not name:
            raise ValueError(f"a subject's name must be fit to name a folder, got {name!r}")
        check_folder(folder / name, Analysis.all_outputs(), overwrite)
        own = VoxelStudy(*(_for(name, getattr(study, field.name)) for field in fields(VoxelStudy)))
        keywords = {key: _for(name, value) for key, value in reading.items()}
        jobs.append(
            _Job(name, _for(name, images), folder / name, keywords, own, settings, overwrite)
        )

    failed: dict[str, str] = {}
    surveys = dict(_each(_survey, jobs, client, failed))
    with recording() as said:
        shared = _shared_reading(surveys, failed) if surveys else {}
    jobs = [
        replace(job, reading={**shared, **job.reading}) for job in jobs if job.name not in failed
    ]
    done = dict(_each(_analyze, jobs, client, failed))
    if not done:
        name, cause = next(iter(failed.items()))
        raise ValueError(f"no subject could be analysed. For {name}: {cause}")
    group = GroupAnalysis(done, failed, tuple(said))
    group.write(folder, overwrite)
    return group


def _for(subject: str, value: Any) -> Any:
    """Paths with the subject's name filled in, and absolute, since a worker may stand elsewhere."""
    if isinstance(value, list | tuple):
        return [_for(subject, each) for each in value]
    if isinstance(value, Path) or (
        isinstance(value, str) and ("{subject}" in value or Path(value).is_file())
    ):
        return Path(str(value).replace("{subject}", subject)).absolute()
    return value


def _each(
    work: Callable[[_Job], _Outcome],
    jobs: list[_Job],
    client: Client | None,
    failed: dict[str, str],
) -> Iterator[tuple[str, _Outcome]]:
    """The outcome of each job that succeeds. The others are added to ``failed``."""
    outcomes = [
        client.submit(work, job, pure=False).result if client else partial(work, job)
        for job in jobs
    ]
    for job, outcome in zip(jobs, outcomes, strict=True):
        try:
            yield job.name, outcome()
        except Exception as error:  # whatever it is, it must not cost the other subjects
            _fail(failed, job.name, " ".join(str(error).split()) or type(error).__name__)


def _fail(failed: dict[str, str], name: str, cause: str) -> None:
    failed[name] = cause
    logging.getLogger("gpuid").error("%s failed: %s", name, cause)


def _survey(job: _Job) -> _Survey:
    logging.getLogger("gpuid").info("Measuring %s.", job.name)
    voxels = read_bold(job.images, **job.reading)
    job.study.checked(voxels)  # a subject that is going to fail must not shape the others
    has_confounds = any(timeline.n_confounds for timeline in voxels.timelines)
    return _Survey(voxels.X.shape[1], voxels.smoothness, has_confounds)


def _shared_reading(surveys: Mapping[str, _Survey], failed: dict[str, str]) -> dict[str, object]:
    """One length and one smoothness, since d depends on both. Subjects far off the rest fail."""
    usual_length = np.median([survey.n_volumes for survey in surveys.values()])
    widths = {name: max(1, *survey.smoothness.values()) for name, survey in surveys.items()}
    usual_width = np.median(list(widths.values()))
    with_confounds = sum(survey.has_confounds for survey in surveys.values())
    for name, survey in surveys.items():
        if survey.n_volumes < _SHORTEST * usual_length:
            cause = f"{survey.n_volumes} usable volumes, where others have {usual_length:.0f}"
            _fail(failed, name, f"it has only {cause}")
        elif widths[name] > _SMOOTHEST * usual_width:
            _fail(
                failed, name, f"it is far smoother than the others: {in_steps(survey.smoothness)}"
            )
        elif with_confounds and not survey.has_confounds:
            _fail(failed, name, "it has no table of confounds, as others have (see --no-confounds)")
    alike = [survey for name, survey in surveys.items() if name not in failed]
    smoothness: dict[str, float] = {}
    for survey in alike:
        smoothness |= {at: max(w, smoothness.get(at, 0)) for at, w in survey.smoothness.items()}
    n_volumes = min((survey.n_volumes for survey in alike), default=0)
    note(
        f"So that subjects can be compared, each is analysed with {n_volumes:,} volumes, and as "
        f"if its noise were as smooth as the smoothest: {in_steps(smoothness)} (FWHM)."
    )
    return {"n_volumes": n_volumes, "smoothness": smoothness}


def _analyze(job: _Job) -> Subject:
    logging.getLogger("gpuid").info("Analysing %s.", job.name)
    analysis = analyze(read_bold(job.images, **job.reading), study=job.study, **job.settings)
    assert isinstance(analysis, VoxelAnalysis)
    if analysis.result.settings["interrupted"]:  # the sampler takes Ctrl-C as a wish to finish
        raise KeyboardInterrupt
    analysis.write(job.folder, overwrite=job.overwrite)
    return Subject.of(analysis)
