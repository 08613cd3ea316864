"""Values with a prior each, given that they are in rising order.

The ordering moves them apart. Under one prior for all they are its order statistics. Otherwise they form a chain, in
which each depends only on its neighbours, so that a pass each way over a fine grid gives every margin:

    rising[k](x)  = density[k](x) * the integral of rising[k - 1] below x
    falling[k](x) = the integral of density[k + 1] * falling[k + 1] above x
    margin[k](x)  = rising[k](x) * falling[k](x), up to a constant
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.priors.marginal import TABLE_SCORES, Marginal

_CELLS = 8000
_SMALLEST_UNIFORM = 2.0**-53


def _log_below(log_masses: Array) -> Array:
    """The log of the mass below each cell's middle."""
    reached = np.logaddexp.accumulate(log_masses)
    return np.logaddexp(np.append(-np.inf, reached[:-1]), log_masses - np.log(2))


@dataclass(frozen=True, eq=False)
class OrderedPriors:
    marginals: Sequence[Marginal]

    @cached_property
    def are_alike(self) -> bool:
        return len({marginal.distribution for marginal in self.marginals}) == 1

    def log_chance(self) -> float:
        """That independent draws of the priors would be in rising order."""
        if self.are_alike:
            return -float(special.gammaln(len(self.marginals) + 1))
        return float(special.logsumexp(self._log_rising[-1]))

    def moments(self, position: int) -> float:
        """For it to be far out, all those beyond it must be."""
        return min(each.moments for each in self.marginals) * min(position + 1, len(self.marginals) - position)

    def quantiles(self, position: int) -> Array:
        """Of one value, at the ``TABLE_SCORES``."""
        probabilities = special.ndtr(TABLE_SCORES)
        if self.are_alike:
            shares = special.betaincinv(position + 1, len(self.marginals) - position, probabilities)
            return self.marginals[0].quantile(shares)
        reached = np.cumsum(special.softmax(self._log_rising[position] + self._log_falling[position]))
        return np.interp(probabilities, np.append(0.0, reached), self._edges)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """The highest first, and then each below the one after it."""
        drawn, ceiling = [], np.full(shape, np.inf)
        for log_masses in self._log_rising[::-1]:
            reached = np.logaddexp.accumulate(log_masses)
            reached = np.append(reached[0] + np.log(_SMALLEST_UNIFORM), reached)
            log_rank = np.interp(ceiling, self._edges, reached) + np.log(rng.uniform(_SMALLEST_UNIFORM, 1, shape))
            ceiling = np.minimum(np.interp(log_rank, reached, self._edges), np.nextafter(ceiling, -np.inf))
            drawn.append(ceiling)
        return np.stack(drawn[::-1], axis=-1)

    @cached_property
    def _edges(self) -> Array:
        """Dense wherever one prior has its mass, and even between them, where priors that are out of order meet."""
        scores = np.linspace(TABLE_SCORES[0], TABLE_SCORES[-1], max(100, _CELLS // len(self.marginals)))
        medians = [marginal.location_and_scale[0] for marginal in self.marginals]
        between = np.linspace(min(medians), max(medians), _CELLS // 2)
        return np.unique(np.concatenate([between, *(each.quantile(special.ndtr(scores)) for each in self.marginals)]))

    @cached_property
    def _log_masses(self) -> list[Array]:
        middles, log_widths = (self._edges[:-1] + self._edges[1:]) / 2, np.log(np.diff(self._edges))
        return [marginal.log_density(middles) + log_widths for marginal in self.marginals]

    @cached_property
    def _log_rising(self) -> list[Array]:
        found = [self._log_masses[0]]
        for log_masses in self._log_masses[1:]:
            found.append(log_masses + _log_below(found[-1]))
        return found

    @cached_property
    def _log_falling(self) -> list[Array]:
        found = [np.zeros(len(self._edges) - 1)]
        for log_masses in self._log_masses[:0:-1]:
            found.append(_log_below((log_masses + found[-1])[::-1])[::-1])
        return found[::-1]
