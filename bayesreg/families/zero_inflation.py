"""Extra zeros, mixed into any family of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import LARGEST_LOG, NUMERIC, Math
from bayesreg.families.response import Response

ZERO_PROB = FamilyParameter(
    "zero_prob", "beta(1, 1)", upper=1.0, edge=(1e-7, 1.0), at_edge="the counts have no extra zeros", governs="zeros"
)
_SURELY_EXTRA = 300.0  # Past this linear predictor a zero can only be an extra one, and its mean would overflow.


@dataclass(frozen=True, eq=False)
class ZeroInflatedOutcome(OutcomeDistribution):
    """Zero with probability ``zero_prob``, the last parameter, and otherwise a draw of the ``counts``."""

    kind_of_counts: type[OutcomeDistribution] = field(kw_only=True)

    support = (0.0, np.inf)
    discrete = True

    @property
    def zero_prob(self) -> Any:
        return self.parameters[-1]

    @property
    def counts(self) -> OutcomeDistribution:
        return self.kind_of_counts(self.link, self.eta, self.parameters[:-1], self.response, self.math)

    def log_density(self, y: Any) -> Any:
        m = self.math
        log_extra = m.log(self.zero_prob)
        eta = m.where((y <= 0) & (self.eta > _SURELY_EXTRA), _SURELY_EXTRA, self.eta)
        log_counted = m.log1p(-self.zero_prob) + self.counts.at(eta).log_density(y)
        return m.where(y > 0, log_counted, log_extra + m.softplus(log_counted - log_extra))

    def outcome_term(self, y: Any) -> Any:
        """That of the counts, which must be zero at y = 0."""
        return self.counts.outcome_term(y)

    def cdf(self, y: Array) -> Array:
        return self.zero_prob * (y >= 0) + (1 - self.zero_prob) * self.counts.cdf(y)

    def mean(self) -> Array:
        return (1 - self.zero_prob) * self.counts.mean()

    def variance(self) -> Array:
        return (1 - self.zero_prob) * (self.counts.variance() + self.zero_prob * self.counts.mean() ** 2)

    def expected_slope(self) -> Array:
        return (1 - self.zero_prob) * self.counts.expected_slope()

    def information(self) -> Array:
        return (1 - self.zero_prob) * self.counts.information()

    def simulate(self, rng: np.random.Generator) -> Array:
        counts = self.counts.simulate(rng)
        return np.where(rng.random(self.eta.shape) >= self.zero_prob, counts, 0.0)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        # An extra zero may lie far out, where the counts' mean would overflow and leave no gradient.
        counts, parameters = self.counts.at(pm.math.minimum(self.eta, LARGEST_LOG)).pymc()
        return getattr(pm, f"ZeroInflated{counts.__name__}"), {"psi": 1 - self.zero_prob, **parameters}


class ZeroInflatedFamily(Family):
    distribution = ZeroInflatedOutcome
    parameters_in_mean = (ZERO_PROB.name,)

    def __init__(self, counts: Family, if_overdispersed: str | None = None) -> None:
        """``if_overdispersed`` names the family to suggest where the counts vary more than this one allows."""
        self.counts, self.links = counts, counts.links
        self.name = f"zero_inflated_{counts.name}"
        self.parameters = (*counts.parameters, ZERO_PROB)
        self.equation = f"0 with probability zero_prob, otherwise {counts.equation}"
        self.remedies = {"dispersion": f"try family={if_overdispersed!r}"} if if_overdispersed else {}
        self.outcome_term_parameters = counts.outcome_term_parameters
        super().__init__()

    def at(self, eta: Any, parameters: Sequence[Any], response: Response, math: Math = NUMERIC) -> OutcomeDistribution:
        return ZeroInflatedOutcome(self.link, eta, parameters, response, math, kind_of_counts=self.counts.distribution)

    def start_eta(self, response: Response) -> Array:
        return self.counts.start_eta(response)

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        zeros = float(np.average(response.y == 0, weights=counts))
        others = self.counts.start_parameters(response, eta, np.where(response.y > 0, counts, 1e-3 * counts))
        return [*others, min(max(zeros / 2, 0.01), 0.9)]

    def start_trust(self, y: Array) -> Array | float:
        """A zero may be an extra one, and far out among the predictors it would then flatten the first fit."""
        return np.where(y > 0, 1.0, 1e-12)
