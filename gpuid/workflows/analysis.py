"""A segmentation together with its input: the tables, figures and files that follow from it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gpuid import plots
from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid._layout import Block, as_html, as_text
from gpuid._messages import WARNING, recording
from gpuid.backend import to_host
from gpuid.dimension import DimensionComparison, ScaleResult, TwoNNResult
from gpuid.dimension.local import LocalDimension, local_dimension
from gpuid.explain.comparison import Comparison
from gpuid.explain.ranking import FeatureRanking, rank_features
from gpuid.explain.reweighting import Reweighting
from gpuid.explain.stability import Stability
from gpuid.io import Features
from gpuid.io.tables.columns import unique_names
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.homogeneity import HomogeneityResult
from gpuid.segmentation.result import HidalgoResult
from gpuid.segmentation.summary import Account, describe
from gpuid.workflows import common_sections, known_groups, report
from gpuid.workflows.csv_files import write_csv
from gpuid.workflows.folder import MANIFEST, replacing
from gpuid.workflows.predictor import write_predictor
from gpuid.workflows.sections import Picture, Section, Study
from gpuid.workflows.variables import comparison_section, stems
from gpuid.workflows.weights import free_energy_section, free_energy_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_PLATEAU_COLUMNS = ("d_plateau", "d_plateau_low", "d_plateau_high")


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` returns: the regions, and what sets them apart.

    Attributes
    ----------
    result : HidalgoResult
        The regions.
    features : Features
        The input.
    comparisons : dict of Comparison
        Each outside variable by region.
    dimensions : dict of DimensionComparison
        For each categorical variable, the dimensions of its groups.
    twonn, gride, homogeneity : TwoNNResult, ScaleResult and HomogeneityResult
        The whole data set's dimension, from the same search. Very few points have no test.
    neighbors
        The search, which every estimator accepts in place of the data.
    study : Study
        The options that only this kind of input has.
    variables, pairs : dict and tuple
        The values of the compared variables, and the names to plot the regions over.
    stability : Stability or None
        The reruns, if they were asked for.
    reweighting : Reweighting or None
        The weights of a biased run, and their effective sample size.

    Examples
    --------
    >>> analysis = gpuid.analyze(gpuid.io.read_table("data.csv"), compare="risk")
    >>> analysis.result.K, len(analysis.to_pandas())
    (2, 600)
    """

    features: Features
    result: HidalgoResult
    comparisons: dict[str, Comparison]
    dimensions: dict[str, DimensionComparison] = field(default_factory=dict, kw_only=True)
    twonn: TwoNNResult
    gride: ScaleResult
    homogeneity: HomogeneityResult | None
    neighbors: DistinctNeighbors
    study: Study
    variables: dict[str, ArrayLike]
    pairs: tuple[tuple[str, str], ...]
    stability: Stability | None
    _said: list[str]
    reweighting: Reweighting | None = field(default=None, kw_only=True)

    unit: ClassVar[str] = "points"
    study_type: ClassVar[type[Study]] = Study
    always_compared: ClassVar[tuple[str, ...]] = ()  # where the features' rows have them
    ranks_features: ClassVar[bool] = True  # not where the columns are moments in time
    # Patterns for the files that this class adds to those of its parent.
    outputs: ClassVar[tuple[str, ...]] = (
        *("result.npz", MANIFEST, "report.html", "regions.csv", "comparisons.csv", "compare_*.png"),
        *("group_dimensions.csv", "group_pairs.csv"),
        "compare_*.csv",  # which earlier versions wrote, and overwriting removes
        *("plot_*.png", "free_energies.csv", "predictor.npz", *common_sections.OUTPUTS),
    )

    @classmethod
    def applies_to(cls, features: Features) -> bool:
        """Whether this class analyses such features. It is asked only if its parent does."""
        return True

    @classmethod
    def kind_for(cls, features: Features) -> "type[Analysis]":
        """The most special class that applies."""
        fitting = (kind for kind in cls._children() if kind.applies_to(features))
        return next((kind.kind_for(features) for kind in fitting), cls)

    @classmethod
    def _children(cls) -> "list[type[Analysis]]":
        """The package's own subclasses. Defining another changes nothing."""
        return [kind for kind in cls.__subclasses__() if kind.__module__.startswith("gpuid.")]

    @classmethod
    def kinds(cls) -> "list[type[Analysis]]":
        return [cls, *(kind for child in cls._children() for kind in child.kinds())]

    @classmethod
    def all_outputs(cls) -> set[str]:
        """Patterns for every file that a run may write."""
        return {name for kind in cls.kinds() for name in (*kind.outputs, f"{kind.unit}.csv")}

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        with self._listening():
            common = Analysis._region_columns(self)
            own = {name: x for name, x in self._region_columns().items() if name not in common}
            sections = [
                common_sections.overview(self.result, self.features, own),
                *self._sections(),
            ]
        if not self.result.converged and (~self.result.empty).sum() > 1:
            sections.append(common_sections.chains(self.result))
        return tuple(sections)

    @property
    def notes(self) -> tuple[str, ...]:
        """Every warning and note so far, from reading on. Warnings come first, and say so."""
        return tuple(sorted(self._said, key=lambda note: not note.startswith(WARNING)))

    @property
    def weights(self) -> np.ndarray | None:
        """Each row's weight, with mean 1, if the rows were reweighted."""
        return self.reweighting.weights if self.reweighting else None

    @cached_property
    def free_energies(self) -> dict[str, np.ndarray] | None:
        """The shares and free energies of the regions and compared categories, with weights."""
        if self.reweighting is None or self.weights is None:
            return None
        return free_energy_table(self.reweighting, self.result, self.comparisons, self.variables)

    @contextmanager
    def _listening(self) -> Iterator[None]:
        with recording() as said:
            yield
        self._said.extend([note for note in said if note not in self._said])

    def variable(self, name: str) -> np.ndarray:
        """Look up a variable by its name.

        Parameters
        ----------
        name : str
            A compared variable, a column of the table of points, or a feature.

        Returns
        -------
        (N,) array
            Its value at each row.
        """
        if name in self.variables:
            return to_host(self.variables[name])
        if name in self.features.rows or name in self.features.columns:
            return to_host(self.features.variable(name))
        found = self._point_columns()
        return found[name] if name in found else self.features.variable(name)

    @cached_property
    def ranking(self) -> FeatureRanking:
        """The features, by how they differ between the regions."""
        return rank_features(self.result, self.features.X, self.features.columns)

    @cached_property
    def local_dimension(self) -> LocalDimension:
        """Each row's own estimate, from the same search."""
        depth, device = self.neighbors.indices.shape[1], self.result.settings["device"]
        return local_dimension(self.neighbors, n_neighbors=depth, device=device)

    def __repr__(self) -> str:
        return self.summary()

    def summary(self, diagnostics: bool = False, *, notes: bool = True) -> str:
        """The regions, how far to trust them, and what sets them apart.

        Parameters
        ----------
        diagnostics : bool
            Also give the sampler's settings, R-hat and effective sample sizes.
        notes : bool
            Whether to include the run's warnings and notes. The reader's notes are left out
            either way, and the attribute ``notes`` has them all.

        Returns
        -------
        str
            Text for a reader. Its wording may change, so programs should use `to_dict`.
        """
        return as_text(self._blocks(diagnostics, notes))

    def _repr_html_(self) -> str:
        return as_html(self._blocks())

    def _blocks(self, diagnostics: bool = False, notes: bool = True) -> list[Block]:
        # The sections come first, since making them can add notes.
        more = [own for part in self.sections for own in (part.text.splitlines(), part.table or [])]
        read = {note for note in self.features.notes if not note.startswith(WARNING)}
        said = tuple(note for note in self.notes if notes and note not in read)
        return self._account(said).blocks(*more, diagnostics=diagnostics)

    def _account(self, notes: tuple[str, ...]) -> Account:
        account = describe(replace(self.result, notes=notes), self.unit)
        reruns = [self.stability.summary()] if self.stability else []
        return account._replace(caveats=[*account.caveats, *reruns])

    def to_dict(self) -> dict[str, Any]:
        """The small results, ready for JSON."""
        facts = {name: value for part in self.sections for name, value in part.facts.items()}
        text = json.dumps(facts, default=lambda value: value.tolist())
        facts = json.loads(text, parse_constant=lambda name: None)
        return {**self.result.to_dict(), **facts, "notes": list(self.notes)}

    def to_pandas(self) -> "pd.DataFrame":
        """One row per point: what it is, its region and how probable that is, and its local d."""
        return require("pandas", "tables").DataFrame(self._point_columns())

    @shared_parameters
    def write(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        predictor: bool | None = None,
    ) -> list[Path]:
        """Write the result, the tables, the figures and report.html.

        They replace an earlier run's all at once, so after any fault the folder is as it was.

        Parameters
        ----------
        folder : path
            Where to write.
        predictor : bool, optional
            Whether to store the fitted rows, which `predict` needs. By default they are stored if
            they take at most 1 GiB.

        Returns
        -------
        list of Path
            The files that were written.
        """
        folder = Path(folder).expanduser()
        with replacing(folder, Analysis.all_outputs(), overwrite) as staging:
            with self._listening():
                write_predictor(staging, self.features, self.result, self.neighbors, predictor)
            self._write_files(staging)
            replace(self.result, notes=self.notes).save(staging / "result.npz")
            names = [*sorted(path.name for path in staging.iterdir()), MANIFEST]
            (staging / MANIFEST).write_text(
                json.dumps({**self.to_dict(), "files": names}, indent=1)
            )
        return [folder / name for name in names]

    def _write_files(self, folder: Path) -> None:
        with self._listening():
            regions = self._region_columns()
            write_csv(folder / f"{self.unit}.csv", self._point_columns(as_typed=True))
            # Scripts may read this file by position, so these follow a kind's own columns.
            last = ["share_low", "share_high", *_PLATEAU_COLUMNS]
            names = [name for name in regions if name not in last] + last
            write_csv(folder / "regions.csv", {name: regions[name] for name in names})
            report.write_sheets(folder, self.sections)
        with self._listening():
            account, settings = self._account(self.notes), self.result.settings
            settings = {"model": self.result.model, **settings}
            report.write_page(folder, account.headline, self.sections, account, settings)

    def _point_columns(self, as_typed: bool = False) -> dict[str, np.ndarray]:
        result, rows = self.result, self.features.rows
        rows = {**rows, **self.features.typed} if as_typed else rows
        found = {
            "region": to_host(result.labels),
            "probability": to_host(result.probabilities).max(axis=1).astype(np.float64).round(4),
            "local_d": to_host(result.local_d).astype(np.float64).round(4),
        }
        if self.neighbors.indices.shape[1] >= 3:
            found["local_dimension"] = to_host(self.local_dimension.d).astype(np.float64).round(4)
        if self.weights is not None:
            found["row_weight"] = self.weights.astype(np.float32)
        names = unique_names([*found, *rows])[len(found) :]
        return dict(zip(names, rows.values(), strict=True)) | found

    def _region_columns(self) -> dict[str, np.ndarray]:
        result = self.result
        d, low, high = np.round([result.d, *result.d_interval.T], 4)
        assert result.d_plateau is not None and result.d_plateau_interval is not None
        plateaus = np.round([result.d_plateau, *result.d_plateau_interval.T], 4)
        return {
            "region": np.arange(result.K),
            "d": d,
            "d_low": low,
            "d_high": high,
            **dict(zip(_PLATEAU_COLUMNS, plateaus, strict=True)),
            "share": _rounded(result.p),
            "share_low": _rounded(result.p_interval[:, 0]),
            "share_high": _rounded(result.p_interval[:, 1]),
            self.unit: result.sizes,
        }

    def _sections(self) -> Iterator[Section]:
        """In the report's order. A kind of input puts its own before and after these."""
        names = stems("plot", map(" ".join, self.pairs))
        planes = [self._plane(stem, *pair) for stem, pair in zip(names, self.pairs, strict=True)]
        if self.reweighting and self.free_energies:
            yield free_energy_section(self.reweighting, self.free_energies)
        yield comparison_section(
            self.result, self.comparisons, self.variables, planes, self.reweighting
        )
        yield known_groups.section(self.dimensions)
        has_columns = (self.neighbors.n_features or 0) > 1
        if self.ranks_features and has_columns and (~self.result.empty).sum() > 1:
            yield common_sections.ranking(self.ranking)
        if self.stability:
            yield common_sections.stability(self.stability)
        yield common_sections.fit(self.result, self.twonn, self.gride, self.homogeneity)

    def _plane(self, stem: str, x: str, y: str) -> Picture:
        def draw(ax: "Axes") -> object:
            return plots.regions_over(self.result, self.variable(x), self.variable(y), (x, y), ax)

        return Picture(stem, f"The regions over {x} and {y}.", draw)


def _rounded(shares: np.ndarray) -> np.ndarray:
    """To six significant digits, since a reweighted share can be tiny."""
    return np.array([float(f"{share:.6g}") for share in shares])
