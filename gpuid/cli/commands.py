"""The commands. Each takes the parsed options, and gives its result as text and for JSON."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gpuid
from gpuid._messages import recording
from gpuid.backend import CUDA, devices, select_backend, to_host
from gpuid.cli import known_groups
from gpuid.cli.readers import Options, read_inputs, read_variables, study_names, take_study
from gpuid.cli.weights import read_weights
from gpuid.io import Features
from gpuid.neighbors import distinct_neighbors
from gpuid.neighbors.engines.blocks import choose_engine, faiss_obstacle

if TYPE_CHECKING:
    from gpuid.workflows import Analysis

Outcome = tuple[str, dict[str, Any]]

_log = logging.getLogger("gpuid")


def hidalgo(options: Options) -> Outcome:
    out, overwrite = options.pop("out"), options.pop("overwrite", False)
    wanted = {option: options.pop(option, []) for option in ("compare", "compare_labels")}
    everything = [what for listed in wanted.values() for what in listed]
    everything += [*options.get("weights", ()), *options.get("bias", ())]
    files = [Path(what) for what in everything if Path(what).is_file()]
    if files and options.get("sort_series"):
        raise ValueError(f"--sort-series would not sort {files[0]}: put its columns in the table")
    given = [one for v in options.values() for one in (v if isinstance(v, list) else [v])]
    _check_output(out, overwrite, [*files, *(one for one in given if isinstance(one, Path))])
    select_backend(options.get("device", "auto"))
    names = [what for what in everything if Path(what) not in files]
    features = read_inputs(options, names, study_names())
    study = take_study(options, features.in_time_if(options))
    for option, listed in wanted.items():
        options[option], periods = read_variables(listed, features)
        features = replace(features, periods={**features.periods, **periods})
    read_weights(options, features)
    if "checkpoint" in options and options["checkpoint"].resolve().is_relative_to(out.resolve()):
        options["checkpoint"].parent.mkdir(parents=True, exist_ok=True)
    _log.info("Finding neighbours and regions.")
    predictor, diagnostics = options.pop("predictor", None), options.pop("diagnostics", False)
    analysis = gpuid.analyze(features, study=study, **options)
    return _deliver(analysis, out, overwrite, predictor, diagnostics)


def _check_output(out: Path, overwrite: bool, others: Iterable[Path] = ()) -> None:
    """Refuse a folder in which the results would replace what must stay, such as ``others``."""
    from gpuid.workflows import Analysis
    from gpuid.workflows.folder import check_folder

    outputs = Analysis.all_outputs()
    for path in others:
        for place in (path.parent.resolve() / path.name, path.resolve()):
            is_output = place.parent == out.resolve() and any(map(place.match, outputs))
            if is_output or (place == out.resolve() and not place.exists()):
                raise FileExistsError(f"the results would replace {path}: choose another folder")
    check_folder(out, outputs, overwrite)


def _deliver(
    analysis: "Analysis",
    out: Path | None,
    overwrite: bool,
    predictor: bool | None = None,
    diagnostics: bool = False,
) -> Outcome:
    """The text leaves out the notes, which went to standard error."""
    if out is None:
        return analysis.summary(diagnostics, notes=False), analysis.to_dict()
    try:
        names = [
            path.name for path in analysis.write(out, overwrite=overwrite, predictor=predictor)
        ]
    except (Exception, KeyboardInterrupt):
        _rescue(analysis, out)
        raise
    start = f": open {out / 'report.html'}" if "report.html" in names else ""
    _log.info("Wrote %d files to %s%s", len(names), out, start)
    return analysis.summary(diagnostics, notes=False), {**analysis.to_dict(), "files": names}


def _rescue(analysis: "Analysis", out: Path) -> None:
    """Keep a finished run that could not be written, in what may be another disk."""
    with suppress(OSError, MemoryError):
        path = Path(tempfile.mkdtemp(prefix="gpuid-"), "result.npz")
        try:
            analysis.result.save(path)
        finally:
            if not path.exists():
                path.parent.rmdir()
        _log.warning("gpuid: the results were not written to %s; the regions are in %s", out, path)


def twonn(options: Options) -> Outcome:
    select_backend(options.get("device", "auto"))
    if options.keys() & known_groups.OPTIONS:
        return known_groups.run(options)
    features = read_inputs(options, [])
    with recording() as said:
        text, facts = _dimension(features, options)
    return text, {**facts, "notes": list(dict.fromkeys([*features.notes, *said]))}


def _dimension(features: Features, options: Options) -> Outcome:
    method, seed = options.pop("method", "mle"), options.pop("seed", 0)
    wanted = {name for name in ("gride", "decimation", "test", "pca") if options.pop(name, False)}
    search = features.search_with(options)
    depth = 64 if "gride" in wanted else 20 if "test" in wanted else 2
    neighbors = distinct_neighbors(features.X, depth, min_k=2, **search)
    geometry = {name: search[name] for name in ("metric", "period", "device") if name in search}
    extras: dict[str, Callable[[], Any]] = {
        "gride": lambda: gpuid.gride(neighbors),
        "decimation": lambda: gpuid.decimation(neighbors, seed=seed),
        "test": lambda: gpuid.one_dimension_test(neighbors),
        "pca": lambda: gpuid.pca_dimension(features.X, **geometry),
    }
    result = gpuid.twonn(neighbors, method)
    more = {name: compute() for name, compute in extras.items() if name in wanted}
    facts = result.to_dict() | {name: part.to_dict() for name, part in more.items()}
    parts = replace(result, notes=()), *more.values()  # the notes went to standard error
    text = "\n\n".join(part.summary() for part in parts)
    return text, facts


def demo(options: Options) -> Outcome:
    out, overwrite = options.pop("out", None), options.pop("overwrite", False)
    if out is not None:
        _check_output(out, overwrite)
    X, truth, dims = gpuid.datasets.five_gaussians()
    _log.info("Segmenting %d points from five clouds of dimensions %s.", len(X), str(dims)[1:-1])
    start = time.perf_counter()
    analysis = gpuid.analyze(
        X, len(dims), compare={"true dimension": np.take(dims, truth)}, **options
    )
    seconds = time.perf_counter() - start
    correct = float(np.mean(to_host(analysis.result.labels) == truth))
    text, facts = _deliver(analysis, out, overwrite)
    verdict = (
        f"The true dimensions are {str(dims)[1:-1]}, and {correct:.0%} of the points are in their "
        f"own cloud. That took {seconds:.1f} s."
    )
    return f"{text}\n\n{verdict}", {**facts, "true_d": dims, "correct": correct, "seconds": seconds}


def info(options: Options) -> Outcome:
    facts = devices.describe()
    backend = select_backend("auto")
    engine = choose_engine("auto", backend)
    obstacle = faiss_obstacle(backend) if backend is CUDA else None
    text = f"{devices.summary(facts)}\nSearch engine: {engine}"
    if backend is CUDA:
        text += f"\nFAISS: not usable, because {obstacle}" if obstacle else "\nFAISS: usable"
    return text, {**facts, "engine": engine, "why_no_faiss": obstacle}
