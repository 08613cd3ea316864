"""Residuals of each kind, at one plug-in value of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg.analysis.sample import Sample, Uncertainty, as_sample
from bayesreg.arguments import Array, Mask, check_choice, generator
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import EXACT, Response
from bayesreg.spec import Spec

KINDS = ("response", "pearson", "deviance", "quantile")
_ROUNDING = 1e-12
_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class PlugIn:
    """The model at one value of its parameters: a classical estimate, or the centre or one draw of a ``posterior``."""

    spec: Spec
    values: Array
    posterior: Sample | None = None
    is_one_draw: bool = False

    @cached_property
    def distribution(self) -> OutcomeDistribution:
        return self.spec.distribution(self.values)

    @property
    def eta(self) -> Array:
        return self.distribution.eta

    @cached_property
    def expected(self) -> Array:
        return self.distribution.expected()

    @cached_property
    def root_information(self) -> Array:
        """From before the outcome is seen: weights that depend on it would be correlated with the residuals."""
        return np.sqrt(replace(self.distribution, response=replace(self.spec.response, values=None)).information())

    @cached_property
    def is_censored(self) -> bool:
        return bool(np.any(self.spec.response.censoring != EXACT))

    @cached_property
    def is_in_parts(self) -> bool:
        """Whether the outcome decides how much an exact row says of eta, as a hurdle's zero says nothing."""
        if self.spec.family.mean_is_linked:
            return False
        exact = replace(self.distribution, response=replace(self.spec.response, censoring=EXACT))
        return not np.array_equal(np.sqrt(exact.information()), self.root_information, equal_nan=True)

    @property
    def is_like_a_glm(self) -> bool:
        """Whether each row shows a number, which eta fits best where it is the mean. R's residuals assume so."""
        spec, family = self.spec, self.spec.family
        if self.is_censored or family.has_categories or spec.design.additions.is_truncated:
            return False
        return family.mean_is_linked or (family.discrete and not self.is_in_parts)

    @property
    def shows_ranges(self) -> bool:
        """Whether much of the quantile residuals is chance, so that tests do better with the likelihood's scores."""
        return self.is_censored or self.spec.family.has_categories or self.is_in_parts

    def columns(self) -> Array:
        """The design's span. Thresholds add a constant to it."""
        columns = self.spec.factorization.independent_basis(self.spec.encoded.mean.matrix)
        if self.spec.family.thresholds_replace_intercept:
            return np.column_stack([np.full(len(columns), len(columns) ** -0.5), columns])
        return columns

    @cached_property
    def weighted_columns(self) -> Array:
        """The directions in which fitting has moved the residuals: the design's span, with rows weighted."""
        columns = self.columns()
        columns *= self.root_information[:, None]
        return columns

    @cached_property
    def basis(self) -> Array:
        """An orthonormal basis of those directions."""
        return basis_of(self.weighted_columns)

    @cached_property
    def leverage(self) -> Array:
        """The share of each residual's variance that fitting the mean has taken. One draw puts it all back."""
        if self.is_one_draw:
            return np.zeros(len(self.spec))
        if self.posterior is None:
            spread = self.basis
        else:  # The priors decide how far each row can pull the fit.
            drawn = self.posterior.values[:, self.spec.mean.coefficients.places]
            root = upper_triangle(drawn - drawn.mean(axis=0)) / np.sqrt(len(drawn))
            spread = self.spec.encoded.mean.matrix @ root.T * self.root_information[:, None]
        return np.minimum(np.einsum("ij,ij->i", spread, spread), 1.0)

    @cached_property
    def spare_rows(self) -> int:
        """The residuals' degrees of freedom. A classical fit ignores the priors, and so fits a ``constant()`` too."""
        if self.is_one_draw:
            return len(self.spec)
        fitted = self.spec.factorization.independent
        if self.posterior is not None:
            fitted = fitted[~self.spec.priors.fixed[self.spec.mean.coefficients.places][fitted]]
        return max(1, len(self.spec) - len(fitted))

    def as_sample(self, draws: int, seed: int) -> Sample:
        return Sample(self.spec, np.broadcast_to(self.values, (draws, len(self.values))), self.spec.family, seed)

    def of_cases(self, purpose: str) -> "PlugIn":
        """With a row for each case that the frequencies count."""
        return self if self.spec.frequencies is None else replace(self, spec=self.spec.as_cases(purpose))

    def with_response(self, response: Response) -> "PlugIn":
        return replace(self, spec=replace(self.spec, response=response))

    def uniform_residuals(self, seed: int) -> Array:
        """Where each outcome falls in its own distribution; at random within a count's step or a censored row's range.

        This is what simulating many data sets and ranking the data among them tends to (Dunn and Smyth, 1996).
        """
        lower, upper = self.distribution.rank_range(self.spec.y)
        if lower is upper:
            return upper
        return lower + generator(seed, "residuals").random(upper.shape) * (upper - lower)

    def zeros(self, uniform: Array) -> Mask:
        """The rows that are zero. Where censoring hides that, the ``uniform`` residual decides."""
        if self.is_censored:
            hidden = self.spec.response.censoring != EXACT
            return np.where(hidden, uniform < self.distribution.cdf(np.zeros(len(uniform))), self.spec.y == 0)
        return self.spec.y == 0

    def residuals(self, kind: object, seed: int) -> Array:
        kind = check_choice("kind", kind, KINDS)
        spec = self.spec
        if kind == "quantile":
            return self.uniform_residuals(seed)
        if reason := self._why_undefined(kind):
            raise BayesregError(f"There are no {kind} residuals here: {reason}. Use residuals('quantile').")
        if kind == "deviance":
            return np.sign(self._sides()) * np.sqrt(self.distribution.deviance(spec.y))
        gap = spec.y - self.expected
        if kind == "response":
            return gap / spec.response.trials
        return gap / np.maximum(self.distribution.as_in_glm().spread(), 1e-300)

    def _sides(self) -> Array:
        """Positive in the rows that are above the fit."""
        if self.is_like_a_glm:
            return self.spec.y - self.expected
        scores = eta_scores(self.spec.family, self.distribution)
        return -scores if self.spec.family.link.falls else scores

    def _why_undefined(self, kind: str) -> str:
        spec, family, name = self.spec, self.spec.family, self.spec.design.outcome_name
        if family.predictor_for_each_category:
            return f"the categories of {name} have no order, so none is above or below the fit"
        if kind == "deviance":
            if spec.design.additions.is_truncated:
                return f"{name} is truncated, so a row near a bound has no perfect fit to be compared with"
            return (
                f"the {family.name} family has parts that no one prediction fits perfectly" if self.is_in_parts else ""
            )
        if family.has_categories:
            return f"the categories of {name} are not numbers, so there is no distance between them"
        if self.is_censored:
            where = spec.table.locate(spec.response.censoring != EXACT)
            return f"{name} is censored in {where}, so its distance from the fit is not known"
        return ""


def plug_in(uncertainty: Uncertainty, seed: int | None = None) -> PlugIn:
    """The estimates; or the posterior mean, with the median for the family's scalars, which are skewed.

    Group effects are fitted to few rows each, so residuals about their means are too small and seem to rise with
    the prediction. Given a ``seed``, one posterior draw is used instead: under a true model it is distributed as
    the true values are, so its residuals are exactly uniform and unrelated to its predictions. A classical fit
    has a draw from its normal approximation.
    """
    spec = uncertainty.spec
    if not isinstance(uncertainty, Sample):
        if spec.groups and seed is not None:
            return PlugIn(spec, as_sample(uncertainty, 1, seed).values[0], is_one_draw=True)
        return PlugIn(spec, uncertainty.values)
    if spec.groups and seed is not None:
        drawn = uncertainty.values[generator(seed, "one draw").integers(len(uncertainty))]
        return PlugIn(spec, drawn.copy(), uncertainty, is_one_draw=True)
    values = uncertainty.values.mean(axis=0)
    values[spec.blocks.scalars] = np.median(uncertainty.values[:, spec.blocks.scalars], axis=0)
    return PlugIn(spec, values, uncertainty)


def slope(function: Callable[[Array | float], Array], unit: Array | float = 1.0) -> Array:
    """At zero, of a function that changes on the scale of ``unit``. Where there is none, zero."""
    with np.errstate(all="ignore"):
        step = _STEP * unit
        return np.nan_to_num((function(step) - function(-step)) / (2 * step), posinf=0.0, neginf=0.0)


def eta_scores(family: Family, outcome: OutcomeDistribution) -> Array:
    """The slope of each row's log likelihood in eta."""
    unit = outcome.eta_unit() if family.eta_has_own_unit or family.link.is_bounded else 1.0
    return slope(lambda move: outcome.at(outcome.eta + move).log_density(outcome.response.y), unit)


def normal_scores(uniform: Array) -> Array:
    return special.ndtri(np.clip(uniform, 1e-12, 1 - 1e-12))


def basis_of(columns: Array) -> Array:
    """An orthonormal basis of all that is more than rounding error."""
    return orthonormal_basis(columns, _ROUNDING * np.einsum("ij,ij->", columns, columns))


def orthonormal_basis(columns: Array, negligible: float) -> Array:
    """A basis of the directions in which the columns' sum of squares is more than ``negligible``."""
    sizes, axes = np.linalg.eigh(columns.T @ columns)
    informed = sizes > negligible
    return np.asarray(columns @ (axes[:, informed] / np.sqrt(sizes[informed])))
