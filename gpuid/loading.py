"""`load`: read back a saved result or neighbour graph."""

from gpuid import __version__
from gpuid._storage.archive import Archive, PathLike, read
from gpuid.neighbors import NeighborGraph
from gpuid.segmentation.result import HidalgoResult

_KINDS = {"HidalgoResult": HidalgoResult, "NeighborGraph": NeighborGraph}


def load(path: PathLike) -> HidalgoResult | NeighborGraph:
    """Read a saved result or neighbour graph. Nothing in the file is executed.

    Parameters
    ----------
    path : path
        An .npz file that ``save`` wrote, or the result.npz of a folder of results.

    Returns
    -------
    HidalgoResult or NeighborGraph
        What was saved, with NumPy arrays.

    Raises
    ------
    ValueError
        If the file is truncated, foreign, or of a newer version.

    Examples
    --------
    >>> gpuid.knn([[0.0], [1.0], [3.0]], 1).save("graph.npz")
    >>> gpuid.load("graph.npz").indices.tolist()
    [[1], [0], [1]]
    """
    with Archive(path) as archive:
        if archive.kind not in _KINDS:
            advice = ": pass it as checkpoint= to resume" if archive.kind == "checkpoint" else ""
            raise ValueError(f"{path} holds a {archive.kind}, not a result or a graph{advice}")
        content = read(archive.content)
    try:
        return _KINDS[archive.kind](**content)
    except TypeError as error:
        raise ValueError(
            f"{path}, from gpuid {archive.package_version}, does not hold the fields "
            f"that gpuid {__version__} knows ({error})"
        ) from None
