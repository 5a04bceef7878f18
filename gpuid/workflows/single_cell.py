"""What a segmentation of AnnData adds: its results, written back beside the cells."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from gpuid._extras import require
from gpuid.backend import to_host
from gpuid.io import CellFeatures, Features
from gpuid.workflows.analysis import Analysis
from gpuid.workflows.sections import Section, Study

if TYPE_CHECKING:
    from anndata import AnnData

_COPY = "annotated.h5ad"


@dataclass(frozen=True)
class CellStudy(Study):
    """The options of an analysis of AnnData, for ``study=`` of `analyze`.

    Attributes
    ----------
    annotate : bool
        Whether `Analysis.write` adds a copy of the .h5ad file that holds the results.

    Examples
    --------
    >>> cells = gpuid.io.read_anndata("cells.h5ad", obsm="X_pca")
    >>> analysis = gpuid.analyze(cells, study=gpuid.workflows.CellStudy(annotate=True))
    """

    annotate: bool = False

    def checked(self, features: Features) -> Self:
        if not self.annotate:
            return self
        if not isinstance(source := getattr(features, "source", None), Path):
            raise ValueError("there is no file to copy: for an object, call analysis.annotate()")
        with require("h5py", "anndata").File(source, "r") as file:
            if "column-order" not in file["obs"].attrs:
                raise ValueError(
                    f"{source} is older than AnnData 0.7, so nothing can be added to a copy: save "
                    "it again with anndata, or leave out --annotate"
                )
        return self


class CellAnalysis(Analysis):
    """An `Analysis` of AnnData.

    Attributes
    ----------
    features : CellFeatures
        The cells.
    study : CellStudy
        The options.

    Examples
    --------
    >>> import anndata
    >>> adata = anndata.read_h5ad("cells.h5ad")
    >>> gpuid.analyze(gpuid.io.read_anndata(adata, obsm="X_pca")).annotate()
    >>> adata.obs["gpuid_region"].nunique()
    2
    """

    features: CellFeatures
    study: CellStudy
    study_type = CellStudy
    outputs = (_COPY,)

    @classmethod
    def applies_to(cls, features: Features) -> bool:
        return isinstance(features, CellFeatures)

    def annotate(self, adata: "AnnData | None" = None, *, key: str = "gpuid") -> None:
        """Put the results into an AnnData object.

        ``obs`` gains ``{key}_region``, ``{key}_probability``, ``{key}_local_d`` and
        ``{key}_local_dimension``, ``obsm`` gains ``{key}_probabilities``, and ``uns[key]`` holds
        each region's dimension.

        Parameters
        ----------
        adata : AnnData, optional
            By default the object that was analysed. Cells are matched by name, and those that were
            not analysed get missing values.
        key : str
            The prefix of the new entries.
        """
        adata = self.features.source if adata is None else adata
        if isinstance(adata, Path):
            raise ValueError("a file was analysed: pass the object, as from anndata.read_h5ad")
        own = require("pandas", "anndata").Index(self.features.rows["obs_name"], dtype=object)
        rows = np.arange(len(own))
        if own.tolist() != adata.obs_names.tolist():
            if not (
                own.is_unique and adata.obs_names.is_unique and own.isin(adata.obs_names).all()
            ):
                raise ValueError("the object must hold every analysed cell, each name once")
            rows = own.get_indexer(adata.obs_names)
        for part, elements in self._annotations(key, rows).items():
            for name, values in elements.items():
                getattr(adata, part)[name] = values

    def _annotations(self, key: str, rows: np.ndarray) -> dict[str, dict[str, object]]:
        """By part of AnnData, the results for these rows. Row -1 was not analysed."""
        pandas, result = require("pandas", "anndata"), self.result
        blank = np.where(rows < 0, np.nan, 0)
        probabilities = to_host(result.probabilities)[rows] + blank[:, None].astype(np.float32)
        regions = pandas.Index(list(map(str, range(result.K))), dtype=object)
        codes = np.where(rows < 0, -1, to_host(result.labels)[rows])
        table = self._region_columns()
        return {
            "obs": {
                f"{key}_region": pandas.Categorical.from_codes(codes, regions),
                f"{key}_probability": probabilities.max(axis=1),
                f"{key}_local_d": to_host(result.local_d)[rows] + blank,
                f"{key}_local_dimension": to_host(self.local_dimension.d)[rows] + blank,
            },
            "obsm": {f"{key}_probabilities": probabilities},
            "uns": {
                key: {name: table[name] for name in ("d", "d_low", "d_high", "d_plateau", "share")}
                | {"representation": self.features.representation, "summary": result.summary()}
            },
        }

    def _write_copy(self, folder: Path) -> None:
        """The file is copied and added to, so its matrices are never loaded."""
        h5py, io = require("h5py", "anndata"), require("anndata.io", "anndata")
        shutil.copyfile(self.features.source, folder / _COPY)
        annotations = self._annotations("gpuid", np.arange(len(self.features.X)))
        with h5py.File(folder / _COPY, "r+") as file:
            for part, elements in annotations.items():
                if part not in file:
                    io.write_elem(file, part, {})
                for name, values in elements.items():
                    io.write_elem(file[part], name, values)
            order = [*file["obs"].attrs["column-order"], *annotations["obs"]]
            file["obs"].attrs["column-order"] = list(dict.fromkeys(order))

    def _sections(self) -> Iterator[Section]:
        yield from super()._sections()
        if self.study.annotate:
            yield Section("AnnData", write=self._write_copy)
