"""The two models, behind the same few methods. docs/model.md has the mathematics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from gpuid.backend import sampler_arrays as at
from gpuid.backend.sampler_arrays import Draws, Edges
from gpuid.neighbors.distinct import TIE
from gpuid.segmentation.graph import BALANCED_UNIT, balanced

ModelName: TypeAlias = Literal["potts", "published"]

N_NEIGHBORS = 20  # the most that a model reads of each point's neighbours


@dataclass(frozen=True)
class Model(ABC):
    """Everything that defines the posterior, apart from the data and K."""

    q: int
    zeta: float
    shells: int  # a point's statistic is Gamma(shells, rate d) ...
    temper: float  # ... and its density is raised to this power
    d_prior: tuple[float, float]
    p_prior: float
    d_max: float = math.inf
    d_max_mass: float = 0.0
    zeta_prior: tuple[float, float] | None = None
    may_loosen: bool = False  # whether zeta may be lowered for clouds that overlap

    name: ClassVar[ModelName]
    title: ClassVar[str]
    edge_unit: ClassVar[float]  # the links that an edge of weight 1 counts as
    n_warmup: ClassVar[int]
    share_band: ClassVar[float]  # within which the chains' shares agree: see `diagnostics`
    quench: ClassVar[tuple[int, ...]] = ()  # inverse temperatures that freeze a restart
    n_turns: ClassVar[int]  # how often each initialisation for a start is tried
    checks_regions: ClassVar[bool] = False  # whether it samples only regions that were chosen
    refuses: ClassVar[tuple[str, ...]] = ()  # options that it has no use for

    @property
    def n_neighbors(self) -> int:
        return max(self.q, self.shells + 1)

    @property
    def coupling(self) -> float:
        """The nats that an edge of weight 1 earns when its ends agree."""
        return self.edge_unit * math.log(self.zeta / (1 - self.zeta))

    def within(self, k: int) -> Self:
        """The model for points that have only k neighbours."""
        return replace(self, q=min(self.q, k), shells=min(self.shells, k - 1))

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    def weighed(self, edges: Edges) -> Edges:
        return edges

    def size_terms(self, sizes: np.ndarray, n: int) -> np.ndarray:
        """What each component's size adds to the log-posterior."""
        return np.zeros(np.shape(sizes))

    def fit(self, sizes: np.ndarray, statistic: np.ndarray, n: int) -> np.ndarray:
        """Roughly each component's share of the log-posterior, edges aside, for ranking starts."""
        shape = self.temper * self.shells * sizes
        fit = shape * np.log((shape + 1) / (self.temper * statistic + 1))
        return fit + self.size_terms(sizes, n)

    def settings(self, n: int) -> np.ndarray:
        """The vector that the loops read, for n points."""
        settings = np.zeros(at.N_SETTINGS)
        settings[[at.N_POINTS, at.N_LINKS]] = n, self.q
        settings[[at.SHELLS, at.TEMPER]] = self.shells, self.temper
        settings[[at.EDGE_UNIT, at.INVERSE_TEMPERATURE]] = self.edge_unit, 1
        settings[[at.D_SHAPE, at.D_RATE, at.P_ALPHA]] = 1
        settings[[at.D_MAX, at.D_ATOM]] = math.inf, -math.inf
        return settings

    @abstractmethod
    def reported(
        self, draws: Draws, inflation: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The draws of d and p. ``inflation`` is each component's `variance_inflation`."""


@dataclass(frozen=True)
class Potts(Model):
    """The default: no term in the sizes, and twenty neighbours of statistic."""

    q: int = 6  # with zeta, enough to hold a region together, and not to freeze its boundary
    zeta: float = 0.615
    shells: int = N_NEIGHBORS - 1  # mu alone tells dimensions apart by hundredths of a nat
    temper: float = 0.7  # neighbours share much of their statistic
    d_prior: tuple[float, float] = (0, 0)  # both priors shape what is reported, not the labels
    p_prior: float = 0
    may_loosen: bool = True

    LOOSE_ZETA = 0.57  # about half the coupling, which clouds that run through each other survive

    name, title = "potts", "default model (potts)"
    edge_unit = 1 / BALANCED_UNIT
    n_warmup = 64  # the starts have settled already
    share_band = 0.2  # at most the tenth of the labels on which decisions may differ
    quench = (2, 8)  # thermal noise would blur the scores
    n_turns = 1
    checks_regions = True
    refuses = ("d_max", "d_max_mass", "zeta_prior")

    def weighed(self, edges: Edges) -> Edges:
        return balanced(edges, self.q)

    def reported(
        self, draws: Draws, inflation: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Twenty neighbours find the regions, but bias their dimensions where they touch. So d
        comes from each region's own mu, with the sample shrunk for the ratios' correlation.
        """
        rng, sizes = np.random.default_rng([seed, 1]), np.maximum(draws.sizes, 1)
        shape = self.d_prior[0] + sizes / inflation
        rate = self.d_prior[1] + np.maximum(draws.ratios, TIE * sizes) / inflation
        d, weights = rng.gamma(shape) / rate, rng.gamma(self.p_prior + draws.sizes)
        return d, weights / weights.sum(axis=2, keepdims=True)


@dataclass(frozen=True)
class Published(Model):
    """The exact posterior of Allegra et al. (2020), with the paper's constants."""

    q: int = 3
    zeta: float = 0.8
    shells: int = 1
    temper: float = 1.0
    d_prior: tuple[float, float] = (1, 1)
    p_prior: float = 1

    name, title = "published", "published model"
    edge_unit = 1
    n_turns = 4  # its posterior has many modes, and no check to guide the chains
    n_warmup, share_band = 256, 0.03  # the sizes drift slowly toward equal

    def size_terms(self, sizes: np.ndarray, n: int) -> np.ndarray:
        """What p and Z add, as if neighbours were drawn with replacement."""
        share = np.maximum(sizes, 1) / n
        agreeing = self.zeta * share + (1 - self.zeta) * (1 - share)
        return sizes * (np.log(share) - self.q * np.log(agreeing))

    def reported(
        self, draws: Draws, inflation: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return draws.d, np.exp(draws.log_p)

    def settings(self, n: int) -> np.ndarray:
        settings = super().settings(n)
        settings[[at.D_SHAPE, at.D_RATE, at.P_ALPHA]] = *self.d_prior, self.p_prior
        settings[[at.D_MAX, at.D_ATOM]] = self.d_max, self._log_atom()
        settings[[at.ZETA_A, at.ZETA_B]] = self.zeta_prior or (0, 0)
        settings[[at.SIZED, at.CORRECTED]] = 1
        return settings

    def _log_atom(self) -> float:
        """The prior's mass at d_max over the density, in log d, of its truncated Gamma there."""
        if not self.d_max_mass:
            return -math.inf
        from scipy.special import hyp1f1

        shape, edge = self.d_prior[0], self.d_prior[1] * self.d_max
        # Kummer's function is the incomplete Gamma over the density, and never underflows.
        width = hyp1f1(1, shape + 1, min(edge, shape + 600)) / shape
        return math.log(self.d_max_mass / (1 - self.d_max_mass) * width)


MODELS: dict[str, Model] = {model.name: model for model in (Potts(), Published())}


def model_from(name: str, settings: Mapping[str, Any]) -> Model:
    """The model of a result or a checkpoint."""
    given = {field.name: settings[field.name] for field in fields(Model)}
    given["d_max"] = given["d_max"] or math.inf
    return replace(MODELS[name], **given)
