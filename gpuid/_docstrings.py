"""The descriptions of the parameters that many public functions share."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable[..., object])

_SHARED = """
X : (N, D) array, or what `knn` returns
    One row for each point: a NumPy (memory-mapped too), CuPy, torch, JAX or Dask array, a data
    frame, a sparse matrix, or a list with an array for each trajectory. It is never changed.
K : int from 1 to 32, or "auto"
    The number of regions. ``"auto"`` keeps as many as have clearly different dimensions.
model : {"potts", "published"}
    The default finds regions of any size. ``"published"`` is the exact posterior of Allegra et al.
    (2020), which pulls its regions toward equal sizes.
q : int from 1 to 20, optional
    Each point's label is coupled to those of its q nearest neighbours. The default is 6, or 3 in
    the published model.
zeta : float in [0.5, 1), optional
    The coupling has the strength log(zeta / (1 - zeta)). The default is 0.615, or 0.8 in the
    published model. Without ``q`` and ``zeta``, overlapping clouds are sampled at 0.57.
n_chains : int
    The number of Markov chains. They run four at a time, so four cost the same as one.
n_warmup : int, optional
    The sweeps to discard in each chain. By default they are chosen with ``n_draws``.
n_draws : int, optional
    The sweeps to keep in each chain. By default the run goes on, up to a limit, until the chains
    agree.
seed : int or None
    None picks a seed, and records it in the result's ``settings``.
d_prior : (float, float), optional
    The shape and rate of the Gamma prior on each dimension. The default is (0, 0), which adds
    nothing to the data, or (1, 1) in the published model.
p_prior : float, optional
    The symmetric Dirichlet prior on the shares. The default is 0, or 1 in the published model,
    where a small value gives a sparse mixture.
d_max : float, optional
    Published model only: cut the prior on each dimension at this value.
d_max_mass : float, optional
    Published model only: the prior probability that a dimension is exactly ``d_max``.
zeta_prior : (float, float), optional
    Published model only: sample zeta, under this Beta prior kept to [0.5, 1).
level : float
    The probability that an interval covers.
metric : str, optional
    "euclidean" (the default), "periodic", or "cosine" or "correlation", which give chord distances,
    sqrt(2 - 2 similarity). With "precomputed", ``X`` is an (N, N) matrix, a sparse graph, or a
    tuple ``(indices, distances)``. "precomputed_squared" takes the same forms with squared
    distances, or with 1 - cosine.
period : float or (D,) sequence, optional
    The period of each column, for "periodic". None, 0 or infinity marks a column that has none.
exclude_window : int or "auto", optional
    The Theiler window: leave out neighbours within this many rows of the same trajectory. By
    default `knn` leaves out none, and estimators choose as with "auto" if the rows prove to be
    frames.
trajectory_lengths : sequence of int, optional
    The number of rows in each trajectory, if the data joins several.
positions : (N, axes) array of int, optional
    Measure the window on these instead of row numbers, as for the voxels of a scan. A pair is left
    out if it is within the window on every axis.
representatives : (N,) array of int, optional
    For each row, the row that estimators fit in its place, and whose result it gets. `knn` itself
    searches all rows, and its graph passes these on.
engine : {"auto", "builtin", "faiss", "approximate"}
    What searches for neighbours. All but the last give the same, exact result.
device : {"auto", "cpu", "cuda"}
    Where to compute. "cuda" is an error without a usable GPU.
client : dask.distributed.Client, optional
    Shard the search over its workers. Hidalgo also spreads groups of four chains over them.
progress : bool, optional
    Whether to show a progress bar. By default one shows on long work in a terminal or notebook.
checkpoint : path, optional
    Save the work here as it goes, and resume from this file if it exists.
regions : HidalgoResult or (N,) array of int
    A result of `hidalgo`, or labels such as ``result.assigned()``. The label -1 is left out.
result : HidalgoResult
    What `hidalgo` returned, or the ``result`` of an analysis.
overwrite : bool
    Whether to replace the files of an earlier run.
ax : matplotlib.axes.Axes, optional
    Where to draw. By default a new figure is made.
"""
_HEADING = "Parameters\n----------\n"
_SECTION = re.compile(r"^(?=\w[\w ]*\n-{3,}$)", re.MULTILINE)


def _entries(section: str) -> list[tuple[list[str], str]]:
    """The names and the text of each entry."""
    found = re.findall(r"^(\S.*)((?:\n .*)*)", section, re.MULTILINE)
    return [(re.findall(r"\w+", head.partition(" : ")[0]), head + body) for head, body in found]


_DESCRIPTIONS = {names[0]: text for names, text in _entries(_SHARED)}


def shared_parameters(function: Documented) -> Documented:
    """Add the shared parameters that a docstring leaves out, in the order of the signature."""
    if function.__doc__ is None:  # python -OO
        return function
    summary, *sections = _SECTION.split(inspect.cleandoc(function.__doc__) + "\n\n")
    own = sections.pop(0) if sections and sections[0].startswith(_HEADING) else ""
    texts = _DESCRIPTIONS | {
        name: text for names, text in _entries(own.removeprefix(_HEADING)) for name in names
    }
    used = (texts[name] for name in inspect.signature(function).parameters if name in texts)
    parameters = _HEADING + "\n".join(dict.fromkeys(used)) + "\n\n"
    function.__doc__ = "".join([summary, parameters, *sections]).rstrip()
    return function
