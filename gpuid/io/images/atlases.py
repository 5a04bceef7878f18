"""An atlas, as the parcel of each row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuid.io.features import listing
from gpuid.io.images.confounds import numbers, table_columns
from gpuid.io.images.maps import read_map
from gpuid.io.images.scans import Scan, Sources, open_scans
from gpuid.io.images.spaces import Space


class Parcels(NamedTuple):
    names: np.ndarray
    labels: np.ndarray  # each parcel's value in the atlas
    of_row: np.ndarray  # each row's place among the parcels, or -1


def read_atlas(
    sources: Sources, which: str | int | None, space: Space, mask: np.ndarray
) -> Parcels:
    """The parcels that reach into the mask. Each hemisphere's file has parcels of its own."""
    maps = [_chosen_map(scan, which) for scan in open_scans(sources)]
    values, scans = read_map(maps, space, "the atlas")
    values = np.nan_to_num(values).ravel()
    if np.abs(values - values.round()).max() > 1e-3:
        raise ValueError("the atlas must hold whole numbers. Give other maps to --compare")
    values = values.round().astype(np.int64) * mask.ravel()
    parcel_at, names, labels = np.full(len(values), -1), list[str](), list[int]()
    files = dict.fromkeys(scans.values())
    for scan in files:
        parts = [part for part in space.parts if scans.get(part.name) is scan]
        places = np.concatenate([part.places for part in parts])
        places = places[values[places] > 0]
        own, codes = np.unique(values[places], return_inverse=True)
        parcel_at[places] = codes + len(labels)
        known, prefix = _names(scan), f"{parts[0].name} " * (len(files) > 1)
        names += [f"{prefix}{known.get(label) or label}" for label in own.tolist()]
        labels += own.tolist()
    if not labels:
        raise ValueError("no parcel of the atlas lies inside the mask")
    return Parcels(np.array(names), np.array(labels), parcel_at[mask.ravel()])


def _chosen_map(scan: Scan, which: str | int | None) -> Scan:
    if which is None and scan.n_volumes == 1:
        return scan
    names = dict(enumerate(scan.map_names or ["no name"] * scan.n_volumes))
    places = {name: at for at, name in names.items()} | {str(at): at for at in names}
    if (at := places.get(str(which))) is None:
        offer = listing([f"{at} ({name})" for at, name in names.items()])
        raise ValueError(f"choose one of the maps of {scan.name} with --atlas-map: {offer}")
    values, legends = np.concatenate(list(scan.pieces()), axis=-1)[..., [at]], scan.legends[at:]
    return replace(scan, n_volumes=1, pieces=lambda: iter([values]), legends=legends[:1])


def _names(scan: Scan) -> dict[int, str]:
    """From the file itself, or from the BIDS lookup table beside it."""
    table = scan.path and scan.path.with_name(scan.path.name.partition(".")[0] + ".tsv")
    if table and table.is_file():
        name, columns = table_columns(table, "the lookup table")
        if columns.keys() >= {"index", "name"}:
            labels = numbers(columns, "index", name).astype(int).tolist()
            return dict(zip(labels, map(str, columns["name"]), strict=True))
    return dict(scan.legends[0]) if scan.legends else {}
