"""Extra zeros, mixed into any family of counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.families.base import Family, FamilyParameter, Outcome
from bayesreg.families.links import LARGEST_LOG
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails
from bayesreg.families.wrapper import WrappedFamily, WrappedOutcome

ZERO_PROB = FamilyParameter(
    "zero_prob", "beta(1, 1)", upper=1.0, edge=(1e-7, 1.0), at_edge="the counts have no extra zeros", governs="zeros"
)
_SURELY_EXTRA = 300.0  # Past this linear predictor a zero can only be an extra one, and its mean would overflow.


class ZeroInflatedOutcome(WrappedOutcome):
    """Zero with probability ``zero_prob``, the last parameter, and otherwise a draw of the inner family."""

    @property
    def zero_prob(self) -> Any:
        return self.parameters[-1]

    def log_density(self, y: Any) -> Any:
        m = self.math
        log_extra = m.log(self.zero_prob)
        eta = m.where((y <= 0) & (self.eta > _SURELY_EXTRA), _SURELY_EXTRA, self.eta)
        log_counted = m.log1p(-self.zero_prob) + self.inner.at(eta).log_density(y)
        return m.where(y > 0, log_counted, log_extra + m.softplus(log_counted - log_extra))

    def log_tails(self, y: Any) -> Tails:
        above = self.math.log1p(-self.zero_prob) + self.inner.log_tails(y).above
        return Tails(self.math.log1mexp(above), above)

    def cdf(self, y: Array) -> Array:
        return self.zero_prob * (y >= 0) + (1 - self.zero_prob) * self.inner.cdf(y)

    def mean(self) -> Array:
        return (1 - self.zero_prob) * self.inner.mean()

    def variance(self) -> Array:
        return (1 - self.zero_prob) * (self.inner.variance() + self.zero_prob * self.inner.mean() ** 2)

    def expected_slope(self) -> Array:
        return (1 - self.zero_prob) * self.inner.expected_slope()

    def information(self) -> Array:
        return (1 - self.zero_prob) * self.inner.information()

    def simulate(self, rng: np.random.Generator) -> Array:
        counts = self.inner.simulate(rng)
        return np.where(rng.random(self.eta.shape) >= self.zero_prob, counts, 0.0)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        # An extra zero may lie far out, where the counts' mean would overflow and leave no gradient.
        counts, parameters = self.inner.at(pm.math.minimum(self.eta, LARGEST_LOG)).pymc()
        return getattr(pm, f"ZeroInflated{counts.__name__}"), {"psi": 1 - self.zero_prob, **parameters}


class ZeroInflatedFamily(WrappedFamily):
    """The inner family's ``outcome_term`` must be zero at y = 0."""

    distribution = ZeroInflatedOutcome

    def __init__(self, inner: Family, if_overdispersed: str | None = None) -> None:
        """``if_overdispersed`` names the family to suggest where the counts vary more than this one allows."""
        super().__init__(inner)
        self.name, self.links = f"zero_inflated_{inner.name}", inner.links[:1]
        self.parameters = (*inner.parameters, ZERO_PROB)
        self.parameters_in_mean, self.mean_is_linked = (ZERO_PROB.name,), False
        self.equation = f"0 with probability zero_prob, otherwise {inner.equation}"
        self.remedies = {"dispersion": f"try family={if_overdispersed!r}"} if if_overdispersed else {}

    def read_outcome(self, parts: Sequence[Node], evaluator: Evaluator, trials: Array | None) -> Outcome:
        if self.takes_trials:
            return super().read_outcome(parts, evaluator, trials)
        return Family.read_outcome(self, parts, evaluator, trials)  # So that a refusal names this family.

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        zeros = float(np.average(response.y == 0, weights=counts))
        others = self.inner.start_parameters(response, eta, np.where(response.y > 0, counts, 1e-3 * counts))
        return [*others, min(max(zeros / 2, 0.01), 0.9)]

    def start_trust(self, y: Array) -> Array | float:
        """A zero may be an extra one, and far out among the predictors it would then flatten the first fit."""
        return np.where(y > 0, 1.0, 1e-12)
