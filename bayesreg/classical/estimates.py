"""Point estimates with a normal-theory covariance: what least squares and maximum likelihood both give."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.classical.absorbed_noise import absorption_bias
from bayesreg.classical.centering import uncenter
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.counting import has_other_formulas, residual_df
from bayesreg.classical.sandwich import Sandwich
from bayesreg.classical.weighted_rows import mean_rows
from bayesreg.design.matrix import MEAN
from bayesreg.errors import BayesregError, FitError, counted, listing
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import LEFT, RIGHT
from bayesreg.spec import Spec

_STEP = 1e-4  # Of the delta method, in standard errors.
_KNOTS = 48  # An even number, so that none is at zero.
ALTERNATIVES = ("two-sided", "less", "greater")


def t_quantile(df: Array | float, probability: Array | float) -> Array:
    return special.ndtri(probability) if np.isinf(df).all() else special.stdtrit(df, probability)


def t_below(df: Array | float, statistic: Array | float) -> Array:
    return special.ndtr(statistic) if np.isinf(df).all() else special.stdtr(df, statistic)


def t_p_value(df: Array | float, statistic: Array | float, alternative: str = "two-sided") -> Array:
    if alternative == "two-sided":
        return 2 * t_below(df, -np.abs(statistic))
    return t_below(df, statistic if alternative == "less" else -statistic)


@dataclass(frozen=True)
class Reference:
    """The distribution of an estimate's distance from the truth, in standard errors: ``widening`` times Student's t.

    Each field is one number, or one for each quantity.
    ``df`` is infinite for z, and NaN for a quantity whose error the data cannot show.
    """

    df: Array | float
    widening: Array | float = 1.0

    @property
    def decided(self) -> Array:
        return np.isnan(self.df)

    def quantile(self, probabilities: Array) -> Array:
        """Quantities by probabilities."""
        return np.reshape(self.widening, (-1, 1)) * t_quantile(np.reshape(self.df, (-1, 1)), probabilities)

    def p_value(self, statistic: Array | float, alternative: str = "two-sided") -> Array:
        return t_p_value(self.df, statistic / self.widening, alternative)

    def at_scores(self, scores: Array) -> Array:
        """Quantities by standard normal ``scores``: the quantile that has the same rank as each."""
        # A t quantile is slow, and the log of its ratio to the normal one is smooth, so that is interpolated.
        knots = np.linspace(-1, 1, _KNOTS) * np.abs(scores).max()
        log_ratios = np.log(self.quantile(special.ndtr(knots)) / knots)
        weights = np.array([np.interp(scores, knots, unit) for unit in np.eye(_KNOTS)])
        return scores * np.exp(log_ratios @ weights)


@dataclass(frozen=True, eq=False)
class Estimates:
    """``root`` times its transpose is the covariance of all parameters: each predictor's coefficients, centred by
    its own factorization, and then the scalars on their free scale.

    ``df`` is that of the t distribution for coefficients, and infinite for z; with robust errors, the ``sandwich``
    may give each contrast its own. ``unbounded`` lists the parameters that have no finite estimate, and ``trouble``
    says why.
    """

    spec: Spec
    values: Array
    root: Array
    df: float
    errors: str = "classical"
    unbounded: tuple[int, ...] = ()
    trouble: str = ""
    sandwich: Sandwich | None = None

    def __post_init__(self) -> None:
        # Sums round differently in another memory order, and a loaded fit should give the very same digits.
        object.__setattr__(self, "root", np.ascontiguousarray(self.root))

    @property
    def df_residual(self) -> float:
        return residual_df(self.spec)

    @property
    def clusters(self) -> Clusters | None:
        return None if self.sandwich is None else self.sandwich.clusters

    @property
    def separated(self) -> bool:
        """Whether a coefficient of any predictor has no finite estimate."""
        return any(index < self.spec.coefficient_count for index in self.unbounded)

    @cached_property
    def reported_root(self) -> Array:
        """A root of the covariance of the parameters as reported; for scalars by the delta method."""
        spec, scalars = self.spec, self.spec.blocks.scalars
        slopes = spec.parts.scalar_bounds.slope(self.values[scalars])
        return np.vstack([uncenter(spec, self.root.T).T, self.root[scalars] * slopes[:, None]])

    @cached_property
    def std_errors(self) -> Array:
        errors = np.linalg.norm(self.reported_root, axis=1)
        if self.sandwich is not None and not self.sandwich.keeps_decided_errors:
            errors[self.decided] = np.nan
            errors[self.spec.blocks.thresholds][self.decided_thresholds] = np.nan
        errors[list(self.unbounded)] = np.inf
        return errors

    @cached_property
    def gradients(self) -> Array:
        """Each reported coefficient's gradient in the centred ones, which is how contrasts are given."""
        return uncenter(self.spec, np.eye(self.spec.coefficient_count)).T

    @cached_property
    def decided(self) -> Indices:
        """The coefficients whose error lies partly in one cluster or row, where no residual can show it."""
        return np.flatnonzero(self.is_decided(self.gradients))

    @cached_property
    def threshold_gradient(self) -> Array | None:
        """Under robust errors, where thresholds replace the intercept: one gradient that serves for them all."""
        if self.sandwich is None or not self.spec.family.thresholds_replace_intercept:
            return None
        return np.append(self.spec.factorization.shift, -1.0)[None]

    @property
    def decided_thresholds(self) -> slice:
        """All of them or none."""
        gradient = self.threshold_gradient
        return slice(None if gradient is not None and self.is_decided(gradient).any() else 0)

    def is_decided(self, gradients: Array) -> Mask:
        return np.zeros(len(gradients), dtype=bool) if self.sandwich is None else self.sandwich.is_decided(gradients)

    @property
    def loses_intervals(self) -> bool:
        """Whether any coefficient is decided other than the clusters' own fixed effects, which surprise no one."""
        if self.sandwich is None or not self.sandwich.cluster_columns:
            return bool(len(self.decided))
        names, expected = self.sandwich.cluster_columns, []
        for layout in (predictor.coefficients.layout for predictor in self.spec.predictors):
            of_clusters = [
                any(node.kind == "name" and node.value in names for node in atom.walk()) for atom in layout.terms.atoms
            ]
            expected += [
                not each.parts or any(of_clusters[part.atom] for part in each.parts) for each in layout.columns
            ]
        return not all(expected[index] for index in self.decided)

    def describe_decided(self) -> str:
        if self.sandwich is None or not len(self.decided):
            return ""
        names = listing(self.spec.labels[k] for k in self.decided)
        return (
            f"There is no interval or test for {names}, or for a prediction that depends on "
            f"{'it' if len(self.decided) == 1 else 'them'}. {self.sandwich.explain_decided(self.spec)}"
        )

    @cached_property
    def widened_root(self) -> Array | None:
        """For the Gaussian under several formulas, a root of the mean squared error that intervals and tests use.

        With k coefficients in all, the variance is multiplied by n / (n - k) twice: for the noise that the fit absorbs,
        and because the rows' weights are estimated. The last column is the bias of sigma's coefficients.
        """
        spec = self.spec
        if not has_small_sample_widening(spec, self.errors):
            return None
        bias = absorption_bias(spec, self.values, self.root, mean_rows(spec, self.values).leverage)
        return np.column_stack([self.root * spec.case_count / self.df, bias])

    @property
    def has_one_reference(self) -> bool:
        """Whether every quantity has the same t or z, so that none needs its gradient."""
        return self.sandwich is None and self.widened_root is None

    def reference(self, gradients: Array) -> Reference:
        if self.sandwich is not None:
            return Reference(*self.sandwich.reference(gradients, self.df))
        if self.widened_root is None:
            return Reference(self.df)
        widened, errors = (np.linalg.norm(gradients @ root, axis=1) for root in (self.widened_root, self.root))
        return Reference(self.df, np.divide(widened, errors, out=np.ones(len(errors)), where=errors > 0))

    def error_root(self, gradients: Array) -> Array:
        """A root of the covariance that tests use, for quantities with these gradients in the centred coefficients."""
        return (
            gradients @ (self.root if self.widened_root is None else self.widened_root)[: self.spec.coefficient_count]
        )

    def joint_df(self, root: Array) -> float:
        """The denominator's degrees of freedom in an F test of quantities that have this ``error_root``."""
        return self.df

    def eta_gradients(self, matrix: Array, parameter: str = MEAN) -> Array:
        """For each row of one predictor's ``matrix``, its linear predictor's gradient in the centred coefficients."""
        predictor = self.spec.predictor(parameter)
        gradients = np.zeros((len(matrix), self.spec.coefficient_count))
        gradients[:, predictor.coefficients.places] = self.spec.factorizations[predictor.number].centered_rows(matrix)
        return gradients

    def eta_reference(self, matrix: Array, parameter: str = MEAN) -> Reference:
        """For the linear predictor of each row."""
        return Reference(self.df) if self.has_one_reference else self.reference(self.eta_gradients(matrix, parameter))

    @cached_property
    def coefficient_reference(self) -> Reference:
        return self.reference(self.gradients)

    def linearized(self, function: Callable[[Array], Array]) -> tuple[Array, Array, Array | None]:
        """The delta method, for a ``function`` from draws by parameters to draws by quantities.

        It gives the estimates, their standard errors and, if ``reference`` needs them, their gradients.
        """
        count, steps = self.spec.coefficient_count, _STEP * np.eye(self.root.shape[1])
        values = function(self.drawn(np.vstack([steps[:1] * 0, steps, -steps])))
        along_root = np.subtract(*np.split(values[1:], 2)) / (2 * _STEP)
        errors = np.linalg.norm(along_root, axis=0)
        if self.sandwich is None:
            return values[0], errors, None if self.has_one_reference else np.linalg.solve(self.root.T, along_root).T
        # A robust covariance may be singular, so the gradients come from steps along the model's own axes.
        axes = self.sandwich.coordinates * _STEP * ((self.values[count] or 1) if self.spec.least_squares else 1)
        steps = np.pad(uncenter(self.spec, axes.T), [(0, 0), (0, len(self.values) - count)])
        if self.threshold_gradient is not None:
            steps[:, self.spec.blocks.thresholds] = axes.T @ self.threshold_gradient.T
        slopes = np.subtract(*np.split(function(self.values + np.vstack([steps, -steps])), 2)) / 2
        return values[0], errors, solve_triangular(axes, slopes, trans="T", check_finite=False).T

    @cached_property
    def distribution(self) -> OutcomeDistribution:
        """The fitted distribution of the training rows."""
        return self.spec.distribution(self.values)

    @property
    def eta(self) -> Array:
        return self.distribution.eta

    def eta_root(self, matrix: Array, parameter: str = MEAN) -> Array:
        """For each row, a vector whose length is the standard error of its linear predictor for this ``parameter``.

        The vectors of all predictors share the columns of ``root``, so their dot products are covariances.
        """
        predictor = self.spec.predictor(parameter)
        return (
            self.spec.factorizations[predictor.number].centered_rows(matrix) @ self.root[predictor.coefficients.places]
        )

    def own_leverage(self) -> Array | None:
        """Each row's, if it is not that of the weighted design."""
        return None

    def scalar_root(self, index: int) -> Array:
        """Likewise one vector, for the parameter at this place on its free scale."""
        return self.root[[index]]

    def quantiles(self, probabilities: Array) -> Array:
        """Confidence limits, parameters by probabilities: exact for least squares, and otherwise Wald's."""
        count = self.spec.coefficient_count
        limits = np.empty((len(self.values), len(probabilities)))
        with np.errstate(invalid="ignore"):
            reach = self.std_errors[:count, None] * self.coefficient_reference.quantile(probabilities)
            limits[:count] = self.values[:count, None] + reach
        if self.sandwich is not None and (parts := self.sandwich.variance_parts) is not None:
            limits[count] = parts.sigma_quantiles(self.values[count], probabilities)
        elif self.spec.least_squares:
            limits[count] = self.values[count] * np.sqrt(
                self.df_residual / special.chdtri(self.df_residual, probabilities)
            )
        elif self.threshold_gradient is not None:
            reach = self.std_errors[count:, None] * self.reference(self.threshold_gradient).quantile(probabilities)
            limits[count:] = self.values[count:, None] + reach
        elif self.spec.scalars:
            df = np.inf if self.sandwich is None else self.sandwich.scalars_df
            reach = t_quantile(df, probabilities)[:, None] * np.linalg.norm(self.root[count:], axis=1)
            limits[count:] = self._scalars_moved_by(reach).T
        limits[list(self.unbounded)] = np.nan
        return limits

    def drawn(self, scores: Array) -> Array:
        """Parameter values at standard normal ``scores``, which are draws by the columns of ``root``."""
        blocks = self.spec.blocks
        coefficients = self.values[blocks.coefficients] + scores @ self.reported_root[blocks.coefficients].T
        values = np.hstack([coefficients, self._scalars_moved_by(scores @ self.root[blocks.scalars].T)])
        values[:, blocks.thresholds].sort()  # A normal approximation knows nothing of their order.
        return values

    def _scalars_moved_by(self, steps: Array) -> Array:
        """The steps are on the free scale."""
        bounds = self.spec.parts.scalar_bounds
        return bounds.from_free(bounds.to_free(self.values[self.spec.blocks.scalars]) + steps)


def has_small_sample_widening(spec: Spec, errors: str) -> bool:
    return errors == "classical" and spec.several_formulas and spec.family.normal_errors


def check_some_interval(fit: Estimates) -> None:
    """Refuse robust errors that leave no predictor with an interval. HC0 and HC1 still give R's standard errors."""
    if fit.sandwich is None or fit.sandwich.keeps_decided_errors or not len(fit.decided):
        return
    others = np.delete(np.arange(fit.spec.coefficient_count), fit.decided)
    if all(fit.spec.parameters[k].role == "intercept" for k in others):
        raise FitError(fit.describe_decided())


def check_estimable(spec: Spec) -> None:
    """Theory and resampling need every coefficient to be pinned down by the data alone."""
    if spec.groups:
        raise BayesregError(
            "This takes no group terms. reml(), glm(), bootstrap() and sample() do, and br.anova() tests their terms."
        )
    check_determined(spec)


def check_determined(spec: Spec) -> None:
    spec.require_outcome()
    if aliases := spec.describe_aliases():
        raise FitError(f"The data cannot tell the coefficients apart: {aliases}. Drop a term, or use sample().")
    for kind, side in ((RIGHT, "right-censored, so none shows an event"), (LEFT, "left-censored")):
        if spec.design.additions.is_censored and np.all(spec.response.censoring == kind):
            raise FitError(
                f"Every row is {side}, and the likelihood has no maximum: the further off the outcomes are put, the "
                "better the fit. Check which value of the status marks an event, or use sample() with your own priors."
            )
    cases = "row" if spec.frequencies is None else "case"
    if spec.case_count <= spec.mean.coefficients.count and spec.family.parameters and not spec.family.has_categories:
        raise FitError(
            f"With {counted(math.ceil(spec.case_count), cases)} and as many coefficients, nothing is left to estimate "
            f"{spec.family.parameters[0].name} from. Drop a term, or use sample()."
        )
    if has_other_formulas(spec) and spec.case_count < len(spec.parameters):
        raise FitError(
            f"The formulas have {len(spec.parameters):,} parameters in all, which "
            f"{counted(math.ceil(spec.case_count), cases)} cannot determine. Drop a term, or use sample()."
        )
