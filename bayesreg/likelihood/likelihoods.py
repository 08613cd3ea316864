"""Many likelihoods at once, with their derivatives, so that a bootstrap costs a few array operations a step.

The problems share their columns, but each has its own outcome or its own counts for the rows. Each parameter k of the
family has a basis Q_k, and a point holds the coordinates b_k of each basis in turn:

    link_k(parameter k) = Q_k b_k + offset_k.

If l is a row's log density and l_j its derivative in linear predictor j, the gradient in b_j is Q_j' l_j, and the
information between b_j and b_k is -Q_j' diag(l_jk) Q_k.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, blocks
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.categorical import CategoricalOutcome
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.ordinal import OrdinalOutcome
from bayesreg.families.response import Response
from bayesreg.likelihood import ordinal
from bayesreg.likelihood.categorical import CategoricalDerivatives
from bayesreg.likelihood.inside import log_barrier
from bayesreg.likelihood.ordinal import OrdinalDerivatives

_DIFFERENCE = 1e-3
_FEW_CELLS = 10_000
_NEAR_EDGE = 2.0  # On the link's scale. A likelihood that is flat this close to an edge is still rising towards it.
_SATURATED = math.log(1e7)  # A log below minus this stands for zero, and a logit above it for one.
_LEAST_SHAPE = 1e-6  # Below it, a theta or a phi whose likelihood levels off there stands for zero.
# Noise is rounding error below this share of the outcome's spread, or above this value of a precision.
_LEAST_NOISE, _MOST_PRECISION = 1e-12, 1e9

# The value of each linear predictor: problems by rows, or by one column for a scalar.
Linear = Sequence[Array]


@dataclass(frozen=True, eq=False)
class Basis:
    """The orthonormal ``columns`` of one linear predictor, whose ``parameter`` is None for the mean.

    A scalar's basis is a constant column. It is never formed, and ``columns`` is None.
    ``matrix`` has the columns as the formula gave them, which show what kinds of row there are.
    """

    parameter: FamilyParameter | None
    columns: Array | None = None
    offset: Array | float = 0.0
    matrix: Array | None = None

    @property
    def width(self) -> int:
        return 1 if self.columns is None else self.columns.shape[1]

    def times(self, coordinates: Array) -> Array:
        """Q b, for each row b of ``coordinates``."""
        return coordinates if self.columns is None else coordinates @ self.columns.T

    def linear(self, coordinates: Array) -> Array:
        if self.columns is None:
            return coordinates
        values = coordinates @ self.columns.T
        values += self.offset
        return values

    def totals(self, rows: Array) -> Array:
        """Q'v, for each row v of ``rows``."""
        return rows.sum(axis=1, keepdims=True) if self.columns is None else rows @ self.columns


@dataclass(frozen=True)
class Derivatives:
    """Of each row's log density in the linear predictors. ``curvature[j, k]``, for j <= k, is minus the Hessian's."""

    scores: list[Array]
    curvature: dict[tuple[int, int], Array]


AnyDerivatives = Derivatives | OrdinalDerivatives | CategoricalDerivatives


def weighted_gram(basis: Array, weights: Array, other: Array | None = None) -> Array:
    """``basis' diag(w) other`` for each row w of ``weights``. By default ``other`` is the basis too."""
    other = basis if other is None else other
    problems, count = len(weights), basis.shape[1]
    total = np.zeros((problems * count, other.shape[1]))
    for block in blocks(len(basis), problems * count, max(100_000, 200 * problems * count)):
        weighted = weights[:, None, block] * basis[block].T
        total += weighted.reshape(problems * count, block.stop - block.start) @ other[block]
    return total.reshape(problems, count, other.shape[1])


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """``y`` and ``counts`` are problems by rows; either may have one row that serves every problem.

    The ``bases`` are in the order of a model's values: the mean's, the other formulas', and then the scalars'.
    Columns of the ``response`` may be problems by rows too. ``barrier`` weighs a term in each row's log density that
    keeps the mean's linear predictor within a bounded link's range.
    """

    family: Family
    bases: tuple[Basis, ...]
    response: Response
    y: Array
    counts: Array
    barrier: float = 0.0

    @classmethod
    def of(cls, family: Family, formulas: Sequence[Basis], response: Response) -> "Likelihoods":
        """One problem, in which each parameter that has none of the ``formulas`` is a scalar."""
        with_formula = [basis.parameter for basis in formulas]
        scalars = [Basis(parameter) for parameter in family.parameters if parameter not in with_formula]
        return cls(
            family, (*formulas, *scalars), response.compact(), response.y[None], np.atleast_2d(response.frequencies)
        )

    def only(self, problems: Indices) -> "Likelihoods":
        if len(self.y) == len(self.counts) == 1:
            return self
        y, counts = (rows[problems] if len(rows) > 1 else rows for rows in (self.y, self.counts))
        response = self.response.mapped(lambda each: each[problems] if each.ndim == 2 and len(each) > 1 else each)
        return replace(self, response=response, y=y, counts=counts)

    def with_columns(self, number: int, columns: Array) -> "Likelihoods":
        """With other orthonormal columns in one basis, as when some of its terms are left out."""
        bases = list(self.bases)
        bases[number] = replace(bases[number], columns=columns, matrix=None)
        return replace(self, bases=tuple(bases))

    def with_locations(self, columns: Array) -> "Likelihoods":
        """The same for each basis that the first formula gives."""
        changed = [replace(self.bases[number], columns=columns, matrix=None) for number in self.locations]
        return replace(self, bases=(*changed, *self.bases[len(changed) :]))

    def projected(self, number: int, by_row: Array) -> Array:
        """The coordinates in one basis that come nearest to these values in the first problem's cases."""
        columns = self.formulas[number]
        if np.ndim(self.response.frequencies) == 0:
            return by_row @ columns
        counts = self.response.frequencies
        return np.linalg.lstsq(weighted_gram(columns, counts[None])[0], (counts * by_row) @ columns, rcond=None)[0]

    @cached_property
    def silent(self) -> Mask:
        """Problems by rows: those that say nothing of the mean or of the spread about it, as a hurdle's zeros."""
        family = self.family
        if not any(each.governs == "zeros" for each in family.parameters):
            return np.zeros((1, self.y.shape[1]), dtype=bool)
        fits = (family.at(np.full(self.y.shape, eta), family.neutral_parameters(), self.response) for eta in (0.0, 1.0))
        with np.errstate(all="ignore"):
            return (self.y == 0) & np.equal(*(fit.log_density(self.y) for fit in fits))

    @cached_property
    def places(self) -> list[slice]:
        """Where in a point each basis has its coordinates."""
        ends = itertools.accumulate((basis.width for basis in self.bases), initial=0)
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    @cached_property
    def formulas(self) -> list[Array]:
        """The columns of the leading bases, which are those that are not scalars."""
        return [basis.columns for basis in self.bases if basis.columns is not None]

    @property
    def several_formulas(self) -> bool:
        return len(self.formulas) > 1

    @property
    def locations(self) -> range:
        """The bases that the first formula gives: the mean's, or one for each category but the first."""
        return range(len(self.bases) if self.family.predictor_for_each_category else 1)

    def linear(self, points: Array) -> list[Array]:
        pairs = zip(self.bases, self.places, strict=True)
        linear = [basis.linear(points[:, places]) for basis, places in pairs]
        if self.family.link.is_bounded and not self.counts.all():  # A row that does not count need not be in range.
            linear[0] = np.where(self.counts > 0, linear[0], self.family.link.forward(np.array(0.5)))
        return linear

    @cached_property
    def edges_in_use(self) -> Indices:
        """Of an ordinal family, whose empty categories are closed up."""
        return ordinal.edges_in_use(self.y, self.counts, len(self.family.categories))

    def completed(self, points: Array) -> Array:
        """With a value for each threshold that the likelihood does not read."""
        if not self.family.thresholds_replace_intercept:
            return points
        coefficients, thresholds = np.hsplit(points, [self.bases[0].width])
        return np.hstack([coefficients, ordinal.finite_thresholds(thresholds, self.edges_in_use)])

    def at(self, linear: Linear) -> OutcomeDistribution:
        if self.family.thresholds_replace_intercept:
            thresholds = ordinal.thresholds_in_use(np.hstack(linear[1:]), self.edges_in_use)
            return self.family.at(linear[0], list(thresholds.T[:, :, None]), self.response)
        values = {}
        for number, basis in enumerate(self.bases):
            if (parameter := basis.parameter) is not None:
                free = linear[number]
                if basis.columns is not None and parameter.edge[1] < parameter.upper:
                    # A bound on the point keeps a scalar within its edge. A formula is held there row by row.
                    free = np.minimum(free, self.edges[number][1])
                values[parameter.name] = parameter.link.to_parameter(free)
        return self.family.at(linear[0], [values[each.name] for each in self.family.parameters], self.response)

    def rows(self, linear: Linear) -> Array:
        densities = self.at(linear).log_density(self.y)
        return densities + self.barrier * log_barrier(self.family, linear[0]) if self.barrier else densities

    def total(self, rows: Array) -> Array:
        if self.family.thresholds_replace_intercept:  # A row that does not count may be in a category of no width.
            rows = np.where(self.counts > 0, rows, 0.0)
        totals = (self.counts * rows).sum(axis=1)
        return np.where(np.isfinite(totals), totals, -np.inf)

    def heights(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.total(self.rows(self.linear(points)))

    def derivatives(self, linear: Linear, rows: Array) -> AnyDerivatives:
        """By central differences. An exponential family with one formula has Fisher scoring for its mean, as in R."""
        family, fit = self.family, self.at(linear)
        if isinstance(fit, OrdinalOutcome):
            return OrdinalDerivatives.of(fit, self.y, rows, self.edges_in_use)
        if isinstance(fit, CategoricalOutcome):
            return CategoricalDerivatives(fit.probabilities(), self.y)
        if len(self.formulas) == len(linear) and (in_closed_form := fit.predictor_derivatives(self.y)):
            return Derivatives(*in_closed_form)
        if family.exponential and not self.several_formulas and not self.barrier:
            (score, information), others = _exponential_scores(fit, self.y), range(1, len(linear))
            found = self.differences(linear, rows, others)
            return Derivatives([score, *found.scores], {(0, 0): information} | found.curvature)
        return self.differences(linear, rows, range(len(linear)))

    def differences(self, linear: Linear, rows: Array, axes: Sequence[int]) -> Derivatives:
        """In these linear predictors alone, which have the ``scores`` in their order."""
        scores, curvature = {}, {}
        steps: list[Array | float] = [_DIFFERENCE] * len(linear)
        if 0 in axes and self.family.eta_has_own_unit:
            steps[0] = _DIFFERENCE * self.at(linear).eta_unit()

        directions = [*((axis,) for axis in axes), *itertools.combinations(axes, 2)]
        points = (
            [values + sign * steps[axis] if axis in along else values for axis, values in enumerate(linear)]
            for along in directions
            for sign in (1, -1)
        )
        moved, bends = iter(self._rows_at(points, 2 * len(directions) * linear[0].size)), {}
        for along in directions:
            ahead, behind = next(moved), next(moved)
            bend = 2 * rows - ahead - behind
            if len(along) == 1:
                (j,) = along
                scores[j], bends[j], curvature[j, j] = (ahead - behind) / (2 * steps[j]), bend, bend / steps[j] ** 2
            else:
                j, k = along
                curvature[j, k] = (bend - bends[j] - bends[k]) / (2 * steps[j] * steps[k])
        return Derivatives([scores[axis] for axis in sorted(scores)], curvature)

    def derivatives_at(self, points: Array) -> AnyDerivatives:
        linear = self.linear(points)
        with np.errstate(all="ignore"):
            return self.derivatives(linear, self.rows(linear))

    def _rows_at(self, points: Iterable[Linear], cells: int) -> Iterable[Array]:
        """``rows`` at each point. With few rows, NumPy's cost is per call, so the points go in together."""
        if not 0 < cells <= _FEW_CELLS or len(self.y) > 1:
            return (self.rows(point) for point in points)
        by_basis = list(zip(*points, strict=True))
        return np.split(self.rows([np.vstack(values) for values in by_basis]), len(by_basis[0]))

    def gradient_and_information(self, derivatives: AnyDerivatives) -> tuple[Array, Array]:
        if isinstance(derivatives, OrdinalDerivatives):
            return self._of_ordinal(derivatives)
        pairs = zip(self.bases, derivatives.scores, strict=True)
        gradient = np.hstack([basis.totals(self.counts * scores) for basis, scores in pairs])
        if isinstance(derivatives, CategoricalDerivatives):
            return gradient, derivatives.information(self.formulas, self.places, self.counts)
        information = np.zeros((*gradient.shape, gradient.shape[1]))
        for (j, k), rows in derivatives.curvature.items():
            if k < len(self.formulas):
                block = weighted_gram(self.formulas[j], self.counts * rows, self.formulas[k])
            else:
                block = self.bases[j].totals(self.counts * rows)[:, :, None]
            information[:, self.places[k], self.places[j]] = block.mT
            information[:, self.places[j], self.places[k]] = block
        return gradient, information

    def _of_ordinal(self, derivatives: OrdinalDerivatives) -> tuple[Array, Array]:
        columns, scores = self.formulas[0], -derivatives.low_score - derivatives.high_score
        gradient, with_columns, among = derivatives.of_thresholds(columns, self.counts)
        gram = weighted_gram(columns, self.counts * derivatives.curvature[0, 0])
        information = np.block([[gram, with_columns], [with_columns.mT, among]])
        return np.hstack([(self.counts * scores) @ columns, gradient]), information

    def information_at(self, points: Array) -> Array:
        """Minus the Hessian of the first problem."""
        with np.errstate(all="ignore"):
            return self.gradient_and_information(self.derivatives_at(points))[1][0]

    @cached_property
    def edges(self) -> list[tuple[float, float]]:
        """For each linear predictor, the values past which its likelihood is as good as flat."""
        found = []
        for basis in self.bases:
            low, high = -math.inf, math.inf
            if (parameter := basis.parameter) is not None and parameter.role == "threshold":
                low, high = parameter.edge
            elif parameter is not None and parameter.role == "scalar":
                unit = np.min(self.response.errors) if parameter.in_outcome_units and parameter.edge[0] else 1.0
                low, high = parameter.link.forward(np.minimum(parameter.edge, parameter.upper) * unit)
                if self.family.discrete:
                    # A negative binomial is only as good as a Poisson once theta is far above the counts.
                    # Likewise a beta-binomial and its trials.
                    sizes = np.asarray(self.response.trials) if self.family.takes_trials else self.y
                    typical = sizes.mean() if basis.columns is None else sizes.max()
                    high = max(high, math.log(1e3 * typical + 1))
                    if basis.columns is None and (self.family.takes_trials or not self.family.mean_is_linked):
                        low = low if parameter.edge[0] else math.log(_LEAST_SHAPE)
                if (self.family.discrete or parameter.upper == 1) and basis.columns is not None:
                    # Some rows may be all zeros, which a zero_prob of one or a theta of zero predicts perfectly.
                    low, high = max(low, -_SATURATED), _SATURATED if parameter.upper == 1 else high
            found.append((low, high))
        return found

    def bounds(self) -> tuple[Array, Array]:
        """On a point. Only scalars have any."""
        low, high = np.full((2, self.places[-1].stop), [[-np.inf], [np.inf]])
        for number in range(len(self.formulas), len(self.bases)):
            low[self.places[number]], high[self.places[number]] = self.edges[number]
        return low, high

    def at_edge(self, linear: Linear, number: int) -> Mask:
        """Where one linear predictor has run to an edge."""
        low, high = self.edges[number]
        return (linear[number] < low + _NEAR_EDGE) | (linear[number] > high - _NEAR_EDGE)

    def noiseless(self, linear: Linear) -> Mask:
        """Problems by rows: where the noise has shrunk to nothing, so that the density rises without end."""
        found = np.zeros(linear[0].shape, dtype=bool)
        for basis, values in zip(self.bases, linear, strict=True):
            if (parameter := basis.parameter) is None or parameter.levels_off:
                continue
            if parameter.in_outcome_units:
                found |= values < self._least_log_noise
            elif parameter.noise_power and (basis.columns is not None or self.family.can_separate):
                found |= np.log(self.response.weights) - 2 * parameter.noise_power * values > math.log(_MOST_PRECISION)
        return found & (self.counts > 0)

    @cached_property
    def _least_log_noise(self) -> float:
        offset = np.broadcast_to(self.bases[0].offset, self.y.shape[1])
        first = self.response.mapped(lambda column: column[0] if column.ndim == 2 else column)
        spread = self.family.noise_unit(replace(first, values=self.y[0]), offset) or 1.0
        return math.log(_LEAST_NOISE * spread * math.sqrt(np.mean(self.response.weights)))


def eta_unit(family: Family, fit: OutcomeDistribution) -> Array | float:
    """The change in the linear predictor over which a row's log density bends."""
    return fit.eta_unit() if family.eta_has_own_unit else 1.0


def _exponential_scores(fit: OutcomeDistribution, y: Array) -> tuple[Array, Array]:
    """Each row's score, (y - mean) (d mean / d eta) / variance, and its expected information."""
    information, slope = fit.information(), fit.expected_slope()
    return (y - fit.expected()) * (information / np.where(slope == 0, 1e-300, slope)), information


def row_scores(family: Family, fit: OutcomeDistribution, y: Array) -> Array:
    """The slope of each row's log density in the mean's linear predictor."""
    with np.errstate(all="ignore"):
        if family.exponential:
            return np.nan_to_num(_exponential_scores(fit, y)[0])
        step = _DIFFERENCE * eta_unit(family, fit)
        ahead, behind = (fit.at(fit.eta + move).log_density(y) for move in (step, -step))
        return np.nan_to_num((ahead - behind) / (2 * step))
