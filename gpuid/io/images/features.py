"""What `read_bold` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuid.backend import to_host
from gpuid.io.features import Features
from gpuid.io.images.cleaning import Timeline
from gpuid.io.images.maps import read_map
from gpuid.io.images.meshes import Mesh
from gpuid.io.images.scans import Sources, open_scans
from gpuid.io.images.spaces import Images, Legend, Space
from gpuid.io.images.spacing import Spacing

_FEW_LABELS = 255


@dataclass(frozen=True, repr=False)
class VoxelFeatures(Features):
    """Features whose rows are the voxels or vertices of ``mask``, in C order.

    Attributes
    ----------
    mask, mean : array
        The places that are rows, and the first run's mean, in the shape of one volume.
    space, meshes
        The grid or the surfaces that the rows lie in, and each hemisphere's mesh.
    n_constant : int
        The places that were left out for not varying.
    tsnr : (N,)
        Each row's mean over the standard deviation of its cleaned series.
    timelines : tuple
        For each run, the volumes that were ``kept`` and its ``tr``.
    spacing : Spacing
        The window and the thinning that follow from the smoothness.

    Examples
    --------
    >>> voxels = gpuid.io.read_bold("bold.nii.gz")
    >>> voxels.to_image(voxels.tsnr).shape == voxels.mask.shape
    True
    """

    mask: np.ndarray
    mean: np.ndarray
    space: Space
    meshes: Mapping[str, Mesh]
    n_constant: int
    tsnr: np.ndarray
    timelines: tuple[Timeline, ...]
    spacing: Spacing

    @property
    def smoothness(self) -> Mapping[str, float]:
        """The FWHM that the window follows, in steps along "i", "j", "k" or the "surface"."""
        return self.spacing.smoothness

    def search_with(self, options: Mapping[str, Any]) -> dict[str, Any]:
        if "exclude_window" not in options or "positions" in options:
            return super().search_with(options)
        return super().search_with(options) | self.spacing.search(options["exclude_window"])

    def to_image(
        self, values: ArrayLike, names: Sequence[str] = (), legend: Legend | None = None
    ) -> Images:
        """Turn values for each row into an image like the input, with 0 elsewhere.

        Parameters
        ----------
        values : (N,) or (N, K) array
            One map, or K of them.
        names : sequence of str, optional
            The names of the maps, which CIFTI and GIFTI keep.
        legend : mapping, optional
            From each label to its name and RGBA colour, for CIFTI and GIFTI.

        Returns
        -------
        image
            A NiBabel image, or a pair of them for two hemispheres.
        """
        values = to_host(values)
        narrow = {np.dtype(bool): np.uint8, np.dtype(np.int64): np.int32}  # as NIfTI readers want
        maps = np.zeros(self.mask.shape + values.shape[1:], narrow.get(values.dtype, values.dtype))
        maps[self.mask] = values
        names = names or [f"map {k}" for k in range(values[0].size)]
        return self.space.image(maps, names, legend)

    def from_image(self, image: Sources) -> np.ndarray:
        """Read the value of a map at each row.

        Parameters
        ----------
        image : path, image or list
            The map, or one for each hemisphere.

        Returns
        -------
        (N,) array
            Integers for an atlas, and floats for a measurement.
        """
        values, scans = read_map(open_scans(image), self.space, "the map")
        values = values[self.mask]
        if not np.isfinite(values).all() or np.abs(values - values.round()).max() > 1e-3:
            return values
        is_atlas = (
            any(scan.legends for scan in scans.values())
            or (np.diff(values) == 0).mean() > 0.3
            or len(np.unique(values)) <= _FEW_LABELS
        )
        return values.round().astype(np.int64) if is_atlas else values
