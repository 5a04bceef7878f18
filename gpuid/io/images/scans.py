"""Image files of every format, opened as one kind of thing and read a few volumes at a time."""

from __future__ import annotations

import copy
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast
from xml.parsers.expat import ExpatError

import numpy as np

from gpuid._extras import require
from gpuid.io.features import as_list
from gpuid.io.images.spaces import LEFT, RIGHT, UNNAMED, Grayordinates, Grid, Space, Surfaces

if TYPE_CHECKING:
    from nibabel.arrayproxy import ArrayProxy
    from nibabel.cifti2 import Cifti2Image
    from nibabel.filebasedimages import FileBasedImage
    from nibabel.gifti import GiftiImage
    from nibabel.spatialimages import SpatialImage
    from nilearn.surface import SurfaceImage

Source: TypeAlias = "str | os.PathLike[str] | FileBasedImage | SurfaceImage"
Sources: TypeAlias = "Source | Sequence[Source]"

_CHUNK_VALUES = 4_000_000
_FEWEST_VERTICES = 1000  # a longer first axis, in a single row, is a surface and no volume
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_DAMAGE = (EOFError, OSError, ValueError, LookupError, OverflowError, zlib.error, ExpatError)
SIDES = {
    side: re.compile(
        rf"(?<![^._-])(hemi-{side[0]}|{side[0]}h|{side})(?![^._-])|\.{side[0]}\.", re.I
    )
    for side in (LEFT, RIGHT)
}


@dataclass(frozen=True, eq=False)
class Scan:
    """An opened image. ``pieces()`` gives arrays of the space's shape, with volumes last."""

    path: Path | None
    space: Space
    n_volumes: int
    pieces: Callable[[], Iterator[np.ndarray]]
    tr: float | None = None  # in seconds, where the header can be believed
    map_names: Sequence[str] = ()
    legends: Sequence[Mapping[int, str]] = ()  # for each map, the names of its labels

    @property
    def name(self) -> str:
        return str(self.path or "the image")


def open_scans(sources: Sources) -> list[Scan]:
    scans: list[Scan] = []
    for source in as_list(sources):
        if hasattr(source, "mesh"):  # Nilearn's SurfaceImage
            scans += [_array_scan(values, side) for side, values in source.data.parts.items()]
        elif isinstance(source, Path):
            scans.append(_scan(load(source), source))
        else:
            scans.append(_scan(source, None))
    return scans


def load(path: Path) -> FileBasedImage:
    nibabel = require("nibabel", "fmri")
    unknown = nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError
    try:
        is_cifti = nibabel.Cifti2Image.path_maybe_image(path)[0]
        return _load_cifti(path) if is_cifti else nibabel.load(path)
    except (*unknown, nibabel.freesurfer.mghformat.MGHError, TypeError, *_DAMAGE) as error:
        cause = "is damaged, or is not an image that NiBabel reads"
        raise ValueError(f"{path} {cause} ({error})") from error


def _load_cifti(path: Path) -> Cifti2Image:
    """Without its NIfTI header, whose unused voxel sizes are often 0: NiBabel 5.5 refuses those."""
    nibabel = require("nibabel", "fmri")
    with path.open("rb") as file:
        header = nibabel.Nifti2Header.from_fileobj(file, check=False)
    extensions = {each.get_code(): each for each in header.extensions}
    data = nibabel.arrayproxy.ArrayProxy(str(path), header)
    axes = extensions[nibabel.cifti2.Cifti2Extension.code].get_content()
    return nibabel.Cifti2Image(data.reshape(data.shape[4:]), axes)


def side_of(image: FileBasedImage | None, path: Path | None) -> str:
    """The hemisphere, by a GIFTI file's own account, or else by the file's name."""
    for holder in (image, *getattr(image, "darrays", ())[:1]):
        structure = getattr(holder, "meta", {}).get("AnatomicalStructurePrimary", "")
        if structure in ("CortexLeft", "CortexRight"):
            return structure.removeprefix("Cortex").lower()
    found = [side for side, pattern in SIDES.items() if path and pattern.search(path.name)]
    return found[0] if len(found) == 1 else UNNAMED


def _scan(image: FileBasedImage, path: Path | None) -> Scan:
    nibabel = require("nibabel", "fmri")
    for kind, scan in (
        (nibabel.GiftiImage, _gifti_scan),
        (nibabel.Cifti2Image, _cifti_scan),
        (nibabel.spatialimages.SpatialImage, _volume_scan),
    ):
        if isinstance(image, kind):
            name = path or image.get_filename()
            return scan(image, Path(name) if name else None)  # type: ignore[operator]
    raise TypeError(f"expected a file or a NiBabel image, got {type(image).__name__}")


def _array_scan(values: np.ndarray, side: str) -> Scan:
    values = values.reshape(len(values), -1)
    return Scan(None, Surfaces({side: len(values)}, True), values.shape[1], lambda: iter([values]))


def _gifti_scan(image: GiftiImage, path: Path | None) -> Scan:
    if not image.darrays or image.get_arrays_from_intent("pointset"):
        raise ValueError(f"{path or 'the image'} holds no values. Give a mesh with --mesh")
    arrays = [np.reshape(array.data, (len(array.data), -1)) for array in image.darrays]
    if len({len(array) for array in arrays}) > 1:
        raise ValueError(f"the arrays of {path or 'the image'} differ in their number of vertices")
    step = max(1, _CHUNK_VALUES // arrays[0].size)
    meta = {**image.darrays[0].meta, **image.meta}
    time_step = float(meta.get("TimeStep", 0))  # FreeSurfer writes milliseconds
    n_maps = sum(array.shape[1] for array in arrays)
    legend = {label.key: getattr(label, "label", "") for label in image.labeltable.labels}
    return Scan(
        path,
        Surfaces({side_of(image, path): len(arrays[0])}, True),
        n_maps,
        lambda: (np.hstack(arrays[at : at + step]) for at in range(0, len(arrays), step)),
        (time_step / 1000 if time_step >= 50 else time_step) or None,
        [array.meta.get("Name", "") for array in image.darrays] if len(arrays) == n_maps else (),
        [legend] * n_maps if legend else (),
    )


def _cifti_scan(image: Cifti2Image, path: Path | None) -> Scan:
    cifti = require("nibabel.cifti2", "fmri")
    axes = [image.header.get_axis(axis) for axis in range(image.ndim)]
    is_dense = [isinstance(axis, cifti.BrainModelAxis) for axis in axes]
    if sorted(is_dense) != [False, True]:
        raise ValueError(
            f"{path or 'the image'} is no dense CIFTI series or map (dtseries, dscalar or dlabel)"
        )
    maps, places = axes if is_dense[1] else axes[::-1]

    def pieces() -> Iterator[np.ndarray]:
        with _verified(image, path) as data:  # in one piece, since each series is stored whole
            yield np.asarray(data).T if is_dense[1] else np.asarray(data)

    tr = maps.step if getattr(maps, "unit", None) == "SECOND" else None
    names = list(map(str, getattr(maps, "name", ())))
    legends = [{key: name for key, (name, _) in own.items()} for own in getattr(maps, "label", ())]
    return Scan(path, Grayordinates(places), len(maps), pieces, tr, names, legends)


def _volume_scan(image: SpatialImage, path: Path | None) -> Scan:
    nibabel, name = require("nibabel", "fmri"), path or "the image"
    shape = tuple(map(int, image.shape))
    if isinstance(image, nibabel.Minc1Image) and len(shape) > 3:
        # NiBabel keeps the file's order of axes, and does not say which of them is time.
        raise ValueError(f"{name} is 4-D MINC, whose time axis is not last: convert it to NIfTI")
    if len(shape) < 3 or sum(size > 1 for size in shape[3:]) > 1:
        raise ValueError(f"{name} must be 3-D or 4-D, but has the shape {shape}")
    space: Space
    if shape[1] == 1 and (shape[2] == 1 or shape[0] > _FEWEST_VERTICES):
        space = Surfaces({side_of(None, path): shape[0] * shape[2]}, False)
    else:
        space = Grid(shape[:3], image.affine, image.header)
    pieces = partial(_volumes, image, path, space.shape)
    return Scan(path, space, int(np.prod(shape[3:])), pieces, _header_tr(image))


def _header_tr(image: SpatialImage) -> float | None:
    nibabel, header = require("nibabel", "fmri"), image.header
    step, unit = float((*header.get_zooms(), 0)[3]), "unknown"
    if isinstance(header, nibabel.Nifti1Header):
        unit = header.get_xyzt_units()[1]
    elif isinstance(image, nibabel.MGHImage):
        unit = "msec"
    if unit not in _SECONDS and step == 1:  # what a header holds when nobody has set it
        return None
    seconds = step * _SECONDS.get(unit, 1.0)
    return seconds if 0.01 < seconds < 50 else None


def _volumes(
    image: SpatialImage, path: Path | None, shape: tuple[int, ...]
) -> Iterator[np.ndarray]:
    step = max(1, _CHUNK_VALUES // int(np.prod(shape)))
    with _verified(image, path) as data:
        if len(image.shape) == 3:
            yield np.asarray(data).reshape(*shape, 1, order="F")
            return
        before_time = (slice(None),) * (3 + int(np.argmax(image.shape[3:])))
        for start in range(0, max(image.shape[3:]), step):
            volumes = np.asarray(data[(*before_time, slice(start, start + step))])
            yield volumes.reshape(*shape, -1, order="F")


@contextmanager
def _verified(
    image: SpatialImage | Cifti2Image, path: Path | None
) -> Iterator[ArrayProxy | np.ndarray]:
    """An image's data, from a file that stays open, and is read to its end afterwards.

    NiBabel stops at the last value, and gzip compares its checksum only when asked for more.
    """
    data = cast("ArrayProxy", image.dataobj)
    try:
        if not isinstance(getattr(data, "file_like", None), str):
            yield data
            return
        with require("nibabel.openers", "fmri").ImageOpener(data.file_like) as file:
            data = copy.copy(data)
            data.file_like = file.fobj
            vars(data).pop("_opener", None)  # an open file that the image may keep for itself
            yield data
            while file.read(2**20):
                pass
    except _DAMAGE as error:
        raise ValueError(f"{path or 'the image'} is damaged or cut short ({error})") from error
