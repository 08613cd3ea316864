"""Score tests, for outcomes whose quantile residuals are largely chance: censored rows, categories and hurdles.

A signal a_i has mean zero in every row under the model, and a test asks whether Σ c_i a_i is far from zero. Fitting has
already taken up the part of that sum which goes with the scores V of the model's own parameters. Under heavy censoring
that is most of it, and a test that ignored this would have little power. With I the variance of V, the test is of

    Σ c_i a_i - b' I^-1 V,   whose variance is   Σ c_i² var(a_i) - b' I^-1 b,   where b = Σ c_i cov(a_i, V).

This is Neyman's C(alpha) test. The variances depend on how rows are censored, so they come from simulated data.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesreg.analysis.predictive_checks import Replicates, over_replicates
from bayesreg.analysis.residuals import PlugIn, eta_scores, slope
from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import EXACT

_SIMULATED_ROWS, _FEWEST_SETS, _MOST_SETS = 100_000, 4, 100
_CAP = 2.7  # On a residual's size, in standard deviations, so that no one row decides a test.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Signal:
    """The covariance of the ``values`` is diag(``variances``) less ``explained`` times its transpose."""

    values: Array
    variances: Array
    explained: Array

    def score(self, contrast: Array) -> float:
        """A standard normal under the model; zero if fitting leaves the sum no room to vary."""
        whole = float(contrast**2 @ self.variances)
        left = whole - float(np.sum((contrast @ self.explained) ** 2))
        return float(contrast @ self.values) / np.sqrt(left) if left > 1e-4 * whole else 0.0


class RowScores:
    """Of the data and of simulated data: each row's size of residual, and its score in eta and in each parameter."""

    def __init__(self, model: PlugIn, seed: int) -> None:
        spec = model.spec

        def of_replicates(each: Replicates) -> Array:
            return _sizes_and_scores(spec.family, replace(each.distribution, response=each.recorded))

        count = int(np.clip(_SIMULATED_ROWS // len(spec), _FEWEST_SETS, _MOST_SETS))
        self._simulated = over_replicates(model.as_sample(count, seed), seed, of_replicates)
        with np.errstate(all="ignore"):
            self._observed = _sizes_and_scores(spec.family, model.distribution)
        of_formulas = {
            each.parameter: spec.factorizations[each.number].independent_basis(
                spec.encoded.predictors[each.number].matrix
            )
            for each in spec.predictors
        }
        names = [spec.mean.parameter, *(parameter.name for parameter in spec.family.parameters)]
        self._designs = [of_formulas.get(name, np.ones((len(spec), 1))) for name in names]
        information = np.asarray(sum(rows.T @ rows for rows in map(self._by_coefficient, self._simulated))) / count
        units = 1 / np.sqrt(np.maximum(information.diagonal(), 1e-200))
        sizes, axes = np.linalg.eigh(information * np.outer(units, units))
        self._root = units[:, None] * axes[:, sizes > _ROUNDING] / np.sqrt(sizes[sizes > _ROUNDING])
        self._totals = self._by_coefficient(self._observed).sum(axis=0) @ self._root

    def _by_coefficient(self, table: Array) -> Array:
        """Rows by the model's parameters."""
        return np.hstack([scores[:, None] * design for scores, design in zip(table[1:], self._designs, strict=True)])

    def _signal(self, observed: Array, simulated: Array) -> Signal:
        covariances = np.einsum("ri,rji->ji", simulated, self._simulated) / len(simulated)
        explained = self._by_coefficient(covariances) @ self._root
        return Signal(observed - explained @ self._totals, np.mean(simulated**2, axis=0), explained)

    def sizes(self) -> Signal:
        """How much larger each row's residual is than usual."""
        return self._signal(self._observed[0], self._simulated[:, 0])

    def of_predictor(self, number: int) -> Signal:
        """The score in eta, for 0; and otherwise in that one of the family's parameters, counted from 1."""
        return self._signal(self._observed[1 + number], self._simulated[:, 1 + number])

    def of_first_category(self) -> Signal:
        """Raising its log odds is lowering those of all the others."""
        return self._signal(-self._observed[1:].sum(axis=0), -self._simulated[:, 1:].sum(axis=1))


def _sizes_and_scores(family: Family, outcome: OutcomeDistribution) -> Array:
    """Stacked just before the axis of the rows."""

    def score(place: int) -> Array:
        link, values = family.parameters[place].link, list(outcome.parameters)
        linked = link.forward(values[place])

        def log_likelihood(move: Array | float) -> Array:
            values[place] = link.inverse(linked + move)
            return replace(outcome, parameters=values).log_density(outcome.response.y)

        return slope(log_likelihood)

    sizes = np.zeros(outcome.eta.shape) if family.has_categories else _excess_sizes(outcome)
    return np.stack([sizes, eta_scores(family, outcome), *map(score, range(len(family.parameters)))], axis=-2)


def _excess_sizes(outcome: OutcomeDistribution) -> Array:
    """The size of the quantile residual on the normal scale, averaged over the ranks that a row allows, less its mean.

    Ranks are taken within the continuous part. A row exactly at an end of the range shows nothing of that one's spread.
    """
    low, high = outcome.rank_range(outcome.response.y)
    start, end = np.zeros(()), np.ones(())
    if not outcome.discrete:
        exact = replace(outcome, response=replace(outcome.response, censoring=EXACT))
        least, most = (np.full(outcome.eta.shape, edge) for edge in outcome.support)
        start = exact.cdf(least) if np.isfinite(outcome.support[0]) else start
        end = exact.rank_range(most)[0] if np.isfinite(outcome.support[1]) else end
    width = (high - low) / (end - start)
    low, high = (np.clip((each - start) / (end - start), 0, 1) for each in (low, high))
    usual = 2 * _size_integral(np.array(1.0))
    averaged = (_size_integral(high) - _size_integral(low) - usual * (high - low)) / width
    return np.nan_to_num(np.where(width > _ROUNDING, averaged, np.minimum(np.abs(special.ndtri(high)), _CAP) - usual))


def _size_integral(rank: Array) -> Array:
    """Of the capped size, from the rank 1/2 to this one."""
    tail = np.minimum(rank, 1 - rank)
    size = np.minimum(-special.ndtri(tail), _CAP)
    within_cap = -np.expm1(-(size**2) / 2) / np.sqrt(2 * np.pi)
    return np.sign(rank - 0.5) * (within_cap + _CAP * np.maximum(special.ndtr(-_CAP) - tail, 0))
