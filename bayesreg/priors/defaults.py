"""Weakly informative priors, scaled to the data and to the link. docs/priors.md gives the reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.design.factorization import Factorization
from bayesreg.design.groups import GroupRows
from bayesreg.design.matrix import MEAN
from bayesreg.errors import PriorError
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.links import Link, Logit, ProbabilityLink
from bayesreg.families.response import Response
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.likelihood.resistant import resistant_changes, resistant_fits
from bayesreg.parts.parameters import Parameter
from bayesreg.parts.predictors import Parts
from bayesreg.priors.distributions import LKJ, Distribution, Exponential, Normal, Spaced, as_distribution
from bayesreg.priors.marginal import Marginal

WIDTH = 2.5
_STEPS_IN_OWN_PRIOR = 1.9  # At least, in one standard deviation. The defaults for theta, shape and phi hold two.
_CENTRAL_68 = np.array([0.158655, 0.5, 0.841345])
_FEW_CATEGORIES = 7
_MOST_REPEATS = 20


@dataclass(frozen=True)
class _LinkScale:
    """Where one predictor's typical value lies, how unsure that is, and the units of its slopes and of its effects."""

    center: float
    center_sd: float
    slope_unit: float
    effect_unit: float


@dataclass(frozen=True, eq=False)
class Defaults:
    """Works out a default only when asked, since explicit priors may need no outcome."""

    family: Family
    parts: Parts
    encoded: EncodedRows
    response: Response
    factorizations: Sequence[Factorization]

    def prior(self, index: int, parameter: Parameter) -> Distribution:
        if parameter.role == "cor":
            return LKJ(1)
        if parameter.role == THRESHOLD:
            return self._of_thresholds
        if parameter.role == "family":
            return self.of_scalar(self._family_parameter(parameter), parameter.name)
        predictor = next(each for each in self.parts.predictors if each.parameter == parameter.describes)
        scale = self._link_scale(parameter)
        if parameter.role == "intercept":
            return Normal(scale.center, scale.center_sd)
        if parameter.role == "sd":
            rows = self.encoded.groups[parameter.group]
            assert rows is not None
            return _of_group_sd(rows, parameter.position, predictor.link, scale.effect_unit, self.response)
        return self._columns[predictor.number].prior(index - predictor.coefficients.places.start, scale)

    @cached_property
    def resistant_fits(self) -> Array:
        """Over the mean's orthonormal basis, best first. They judge the defaults, and the sampler starts from them."""
        rows, roots = self.encoded.mean, np.sqrt(self.response.weights)
        basis = self.factorizations[0].independent_basis(rows.matrix)
        if np.ndim(counts := self.response.frequencies):
            return resistant_changes(basis, self.response.y - rows.offset, self.response.weights, counts)
        return resistant_fits(basis * roots[:, None], (self.response.y - rows.offset) * roots)

    @cached_property
    def _of_thresholds(self) -> Distribution:
        """One for all. It is as wide beside the link's latent noise as an intercept's is beside the logit's."""
        link = self.family.link
        assert isinstance(link, ProbabilityLink)
        center = self.response.average(self.encoded.mean.offset) if self.family.thresholds_replace_intercept else 0.0
        kind = Normal if len(self.family.categories) <= _FEW_CATEGORIES else Spaced
        return kind(center, WIDTH * math.sqrt(link.latent_variance / Logit.latent_variance))

    @property
    def case_count(self) -> float:
        counts = self.response.frequencies
        return float(counts.sum()) if np.ndim(counts) else self.factorizations[0].rows

    def _family_parameter(self, parameter: Parameter) -> FamilyParameter:
        return next(each for each in self.family.parameters if each.name == parameter.describes)

    @cached_property
    def _of_outcome(self) -> tuple[float | None, float | None]:
        rows = self.response, self.encoded.mean.offset
        return self.family.default_center(*rows), self.family.default_spread(*rows)

    def of_scalar(self, scalar: FamilyParameter, name: str) -> Distribution:
        if isinstance(scalar.default, str):
            return as_distribution(scalar.default)
        spread = (
            _known(self.family.noise_unit(self.response, self.encoded.mean.offset), name)
            if scalar.in_outcome_units
            else 1.0
        )
        return as_distribution(scalar.default(spread, self.family.typical_weight(self.response)))

    def effect_unit(self, parameter: Parameter) -> float:
        """A typical change in the linear predictor that this coefficient is part of."""
        return self._link_scale(parameter).effect_unit

    def _link_scale(self, parameter: Parameter) -> _LinkScale:
        if parameter.describes == MEAN or parameter.category is not None:
            center, spread = self._of_outcome[0], _known(self._of_outcome[1], parameter.name)
            needs_center = parameter.role != "sd" and (parameter.role == "intercept" or self._reaches_level(parameter))
            return _LinkScale(_known(center, parameter.name) if needs_center else 0.0, WIDTH * spread, spread, spread)
        # A formula's intercept is about as sure as the one value would be that the parameter has without a formula.
        scalar = self._family_parameter(parameter)
        needs_center = parameter.role != "sd" and (parameter.role == "intercept" or self._reaches_level(parameter))
        low, center, high = -1.0, 0.0, 1.0
        if needs_center or not scalar.in_outcome_units:
            without_formula = Marginal(self.of_scalar(scalar, parameter.name), 0.0, scalar.upper)
            low, center, high = scalar.link.forward(without_formula.quantile(_CENTRAL_68))
        number = [each.parameter for each in self.parts.predictors].index(scalar.name)
        center = (center if needs_center else 0.0) - self.response.average(self.encoded.predictors[number].offset)
        center_sd = (high - low) / 2
        if scalar.upper == 1:
            return _LinkScale(center, center_sd, 1.0, 1.0)
        # A step in a column, or a group, typically changes the parameter by a factor of e. But nu's own default is
        # narrow, and much below it the outcome would overflow.
        step = 1.0 if scalar.in_outcome_units else min(1.0, center_sd / _STEPS_IN_OWN_PRIOR)
        return _LinkScale(center, center_sd, step / WIDTH, step)

    def _reaches_level(self, parameter: Parameter) -> bool:
        """Whether a coefficient has to give its predictor's level, as those of ``0 + g`` and ``0 + x`` do."""
        predictor = next(each for each in self.parts.predictors if each.parameter == parameter.describes)
        layout = predictor.coefficients.layout
        assert parameter.column is not None
        if layout.terms.intercept or self.family.thresholds_replace_intercept:
            return False
        return not layout.constant.any() or bool(layout.constant[layout.columns.index(parameter.column)])

    @cached_property
    def _columns(self) -> list["_Columns"]:
        each = zip(self.parts.predictors, self.encoded.predictors, self.factorizations, strict=True)
        return [
            _Columns(predictor.link, rows, factorization, self.case_count) for predictor, rows, factorization in each
        ]


def _known(value: float | None, name: str) -> float:
    if value is None:
        raise PriorError(
            f"The default prior for {name!r} is scaled to the outcome. "
            f"To explore priors before there is one, give it explicitly, as in priors={{{name!r}: 'normal(0, 10)'}}."
        )
    return value


def _of_group_sd(rows: GroupRows, position: int, link: Link, unit: float, response: Response) -> Distribution:
    """An effect may move the linear predictor by about one ``unit``: for the mean, as much as the outcome varies."""
    means = np.array([response.average(column) for column in rows.values.T])
    sds = np.sqrt([response.average(column**2) for column in (rows.values - means).T])
    column, constant = rows.values[:, position], sds <= 1e-14 * np.abs(means)
    if constant[position]:
        # Intercepts at x = 0 differ more, the further that is from the data along slopes that also differ.
        scale = math.hypot(1, *(means / np.where(constant, np.inf, sds))) / (abs(column[0]) or 1.0)
    elif constant.any():
        scale = 1 / link.column_spread(column - means[position], sds[position])
    else:
        scale = 1 / link.column_spread(column, math.sqrt(response.average(column**2)))
    return Exponential(1 / (scale * unit))


@dataclass(frozen=True, eq=False)
class _Columns:
    """The defaults for one predictor's coefficients, scaled to its columns."""

    link: Link
    rows: PredictorRows
    factorization: Factorization
    case_count: float

    def prior(self, index: int, scale: _LinkScale) -> Distribution:
        constant, unit = self.factorization.constant, scale.slope_unit
        if not constant.any():  # A line through the origin must reach the outcome's level as well.
            unit = math.hypot(unit, scale.center)
        sd, column = self._column_sds[index], self.rows.matrix[:, index]
        if sd <= 1e-14 * abs(self.factorization.means[index]):
            step = abs(column[0]) or 1.0
        else:
            step = self.link.column_spread(column - self.factorization.shift[index], sd)
        if not constant[index]:
            return Normal(0.0, unit / step * max(WIDTH, self._inflation[index]))
        # The levels of 0 + g are intercepts at x = 0. If that is far from the data, each also constrains the slopes.
        reach = math.sqrt(max(1.0, constant.sum() * (self._inflation[index] ** 2 - 1)))
        return Normal(scale.center, scale.center_sd / step * reach)

    @cached_property
    def _column_sds(self) -> Array:
        sizes = np.linalg.norm(self.factorization.triangle[:, :-1], axis=0)
        return np.asarray(sizes / math.sqrt(self.factorization.total_weight))

    @cached_property
    def _inflation(self) -> Array:
        """Root variance inflation factors. Collinear columns, such as year and its square, need large coefficients."""
        qr = self.factorization
        sizes = np.linalg.norm(qr.triangle[:, :-1], axis=0)
        if qr.rank == len(sizes) < self.case_count:
            return np.linalg.norm(qr.uncenter(qr.inverse.T), axis=0) * sizes
        if qr.rank == qr.rows or qr.rank >= self._distinct_rows():
            return np.ones(len(sizes))  # Any outcome could be fitted exactly, so collinearity means nothing.
        # Among aliased columns the pseudo-inverse favours none, as dropping the later ones would.
        units = np.where(sizes > 0, sizes, 1.0)
        _, lengths, axes = np.linalg.svd(qr.triangle[:, :-1] / units)
        root = axes[: qr.rank] / lengths[: qr.rank, None] / units
        return np.linalg.norm(qr.uncenter(root), axis=0) * sizes

    def _distinct_rows(self) -> float:
        """Counted only where there are few enough rows for repeats to matter."""
        matrix = self.rows.matrix
        if self.factorization.rows != len(matrix) or len(matrix) > _MOST_REPEATS * matrix.shape[1]:
            return math.inf
        return len(np.unique(matrix, axis=0))
