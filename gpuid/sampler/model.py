"""The two models, as settings of one label kernel. docs/model.md has the mathematics."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpuid.graph.edges import BALANCED_UNIT
from gpuid.loops import layout as at

N_NEIGHBORS = 20  # how many of each point's neighbours the default model reads
CLUMPY_BELOW_D = 3.5  # in so few dimensions, chance clumps of points can pass for regions
_LOOSE_ZETA = 0.57


@dataclass(frozen=True)
class Model:
    """Everything that defines the posterior, apart from the data and K."""

    name: str
    q: int
    zeta: float
    shells: int
    temper: float
    d_prior: tuple[float, float]
    p_prior: float
    d_max: float = math.inf
    d_max_mass: float = 0.0
    zeta_prior: tuple[float, float] | None = None
    may_loosen: bool = False  # whether the search may lower zeta

    @property
    def published(self) -> bool:
        return self.name == "published"

    @property
    def edge_unit(self) -> float:
        return 1 if self.published else 1 / BALANCED_UNIT

    @property
    def coupling(self) -> float:
        """The nats that an edge of weight 1 earns when its ends agree."""
        return self.edge_unit * math.log(self.zeta / (1 - self.zeta))

    def loosened(self) -> "Model":
        """The model with about half the coupling."""
        return replace(self, zeta=_LOOSE_ZETA, may_loosen=False)

    def fit(self, sizes: np.ndarray, evidence: np.ndarray, n: int) -> np.ndarray:
        """Roughly each component's share of the log-posterior, edges aside, for ranking starts."""
        shape = self.temper * self.shells * sizes
        fit = shape * np.log((shape + 1) / (self.temper * evidence + 1))
        return fit + self.size_terms(sizes, n)

    def size_terms(self, sizes: np.ndarray, n: int) -> np.ndarray:
        """What p and Z add for each component, as if neighbours were drawn with replacement."""
        if not self.published:
            return np.zeros(np.shape(sizes))
        share = np.maximum(sizes, 1) / n
        agreeing = self.zeta * share + (1 - self.zeta) * (1 - share)
        return sizes * (np.log(share) - self.q * np.log(agreeing))

    def settings(self, n: int) -> np.ndarray:
        """The vector that the loops read, for n points."""
        settings = np.zeros(at.N_SETTINGS)
        settings[[at.N_POINTS, at.N_LINKS]] = n, self.q
        settings[[at.SHELLS, at.TEMPER]] = self.shells, self.temper
        settings[[at.EDGE_UNIT, at.SHARPNESS]] = self.edge_unit, 1
        # The default model's priors are for what it reports, and do not touch its labels.
        priors = (*self.d_prior, self.p_prior) if self.published else 1
        settings[[at.D_SHAPE, at.D_RATE, at.P_ALPHA]] = priors
        settings[[at.D_MAX, at.D_ATOM]] = self.d_max, self._log_atom()
        settings[[at.ZETA_A, at.ZETA_B]] = self.zeta_prior or (0, 0)
        settings[[at.SIZED, at.CORRECTED]] = self.published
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


POTTS = Model(
    "potts",
    q=6,
    zeta=0.615,
    shells=N_NEIGHBORS - 1,
    temper=0.7,
    d_prior=(0, 0),
    p_prior=0,
    may_loosen=True,
)
PUBLISHED = Model("published", q=3, zeta=0.8, shells=1, temper=1.0, d_prior=(1, 1), p_prior=1)
