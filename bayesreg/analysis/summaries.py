"""The parameters' own spread, and R² from draws."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.analysis.spread import Spread, drawn_spread, t_spread
from bayesreg.arguments import Array, Mask, blocks
from bayesreg.classical.estimates import Estimates
from bayesreg.design.transforms import outcome_transform
from bayesreg.errors import BayesregError
from bayesreg.families.explained import explained_share
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec


def log_ratios(spec: Spec) -> Mask:
    """Which parameters are logs of ratios: the coefficients of a log or logit link, or those of the mean of log(y)."""
    marked = np.zeros(len(spec.parameters), dtype=bool)
    if not spec.has_formula:
        return marked
    transform = outcome_transform(spec.design)
    for predictor in spec.predictors:
        of_log_outcome = predictor is spec.mean and transform is not None and transform.rate == 1
        marked[predictor.coefficients.places] = predictor.link.ratio is not None or of_log_outcome
    return marked


def may_be_of_log_ratios(spec: Spec) -> bool:
    """Estimates with known errors are often log ratios, and only the user knows."""
    return spec.has_formula and spec.design.additions.errors is not None and spec.family.link.name == "identity"


def describe_ratios(spec: Spec) -> str | None:
    """A heading for exponentiated coefficients, unless all of them are. If none can be, a refusal."""
    if not spec.has_formula:
        raise BayesregError(
            "Without a formula, it is not known which variables are logs of ratios. Ask for each by name, as in "
            "hypothesis('exp(slope) > 1')."
        )
    marked = log_ratios(spec)
    changed = [predictor for predictor in spec.predictors if marked[predictor.coefficients.places].all()]
    if not changed:
        raise BayesregError(
            f"With the {spec.family.link.name} link, the exponential of a coefficient is not a ratio of anything. "
            "marginal_effects() gives effects on the outcome's scale."
        )
    remarks = []
    if len(changed) < len(spec.predictors):
        remarks.append(f"exp of {', '.join(f'{predictor.prefix}*' for predictor in changed)} only")
    elif any(parameter.role == THRESHOLD for parameter in spec.parameters):
        remarks.append("exp of the coefficients only")
    if spec.mean in changed and spec.design.additions.status is not None:
        remarks.append("ratios of times, not of hazards")
    if spec.family.thresholds_replace_intercept and spec.family.link.ratio == "hazard ratio":
        remarks.append("1 / hazard ratio")  # The linear predictor is taken from the thresholds.
    return "; ".join(remarks) or None


def parameter_spread(uncertainty: Uncertainty, indices: list[int], *, exponentiate: bool = False) -> Spread:
    """With ``exponentiate``, the ``log_ratios`` become ratios and the other parameters stay as they are."""
    ratios = log_ratios(uncertainty.spec)[indices] & exponentiate

    def chosen(values: Array) -> Array:
        picked = values[..., indices]
        with np.errstate(over="ignore"):
            return np.where(ratios, np.exp(picked), picked) if exponentiate else picked

    if isinstance(uncertainty, Sample) and (widening := uncertainty.widening) is not None:
        spread = sample_spread(uncertainty, chosen, np.ascontiguousarray(chosen(uncertainty.values).T))
        spread = replace(spread, bias=chosen(widening.resampled).mean(axis=0) - spread.estimate)
        return spread.blanked(np.isin(indices, widening.fit.decided))
    if isinstance(uncertainty, Sample):
        moments = None if uncertainty.moments is None else np.where(ratios, 0, uncertainty.moments[indices])
        return function_spread(replace(uncertainty, moments=None), chosen, moments)
    fit, estimate = uncertainty, chosen(uncertainty.values)
    errors = fit.std_errors[indices] * np.where(ratios, estimate, 1)
    return Spread(estimate, errors, lambda probabilities: chosen(fit.quantiles(probabilities).T).T)


def function_spread(
    uncertainty: Uncertainty, function: Callable[[Array], Array], moments: Array | float | None = None
) -> Spread:
    """The spread of ``function``, which takes draws by parameters to draws by quantities.

    For a classical fit this is the delta method. On prior draws the estimate is the median.
    """
    if isinstance(uncertainty, Estimates):
        estimate, error, gradients = uncertainty.linearized(function)
        return t_spread(estimate, error, uncertainty.df if gradients is None else uncertainty.reference(gradients))
    if (widening := uncertainty.widening) is None:
        return sample_spread(uncertainty, function, np.ascontiguousarray(function(uncertainty.values).T), moments)
    estimate, error, gradients = widening.fit.linearized(function)
    assert gradients is not None
    draws = widening.widen(function(widening.resampled).T, estimate, error, gradients)
    return sample_spread(uncertainty, function, draws).blanked(widening.fit.is_decided(gradients))


def sample_spread(
    uncertainty: Sample, function: Callable[[Array], Array], draws: Array, moments: Array | float | None = None
) -> Spread:
    """As ``function_spread``, given the function's ``draws`` as quantities by draws."""
    leave_one_out = uncertainty.jackknife
    spread = drawn_spread(
        draws,
        original=None if uncertainty.original is None else function(uncertainty.original[None])[0],
        jackknife=leave_one_out and (lambda: function(leave_one_out()).T),
        moments=moments,
        widened=uncertainty.widened,
    )
    return spread if uncertainty.moments is None else replace(spread, estimate=spread.quantile(np.array([0.5]))[:, 0])


def prior_moments(spec: Spec) -> Array:
    """For each reported parameter, the order from which its prior's moments stop existing."""
    moments = np.array([spec.priors.marginal(index).moments for index in range(len(spec.parameters))])
    for centering in spec.priors.centerings.values():
        of_slopes = moments[centering.places][centering.means != 0].min(initial=np.inf)
        moments[centering.levels] = np.minimum(moments[centering.levels], of_slopes)
    return moments


def bayesian_r_squared(sample: Sample) -> Array:
    """One value a draw. For least squares it needs only the QR, so its cost does not grow with the rows."""
    spec, count = sample.spec, sample.spec.coefficient_count
    if spec.least_squares and not spec.groups:
        qr = spec.factorization
        fitted = sample.values[:, :count] @ qr.triangle[:, :-1].T
        if qr.constant.any():
            level = qr.triangle[:, :-1] @ qr.constant / math.sqrt(qr.total_weight)
            signal = np.sum((fitted - np.outer(fitted @ level, level)) ** 2, axis=1)
        else:
            means = sample.values[:, :count] @ qr.means[:-1]
            signal = np.maximum(np.sum(fitted**2, axis=1) - qr.total_weight * means**2, 0)
        return signal / (signal + spec.case_count * sample.values[:, spec.blocks.scalars.start] ** 2)

    def shares(block: slice) -> Array:
        fits = spec.distribution(sample.values[block]).draws_first()
        return explained_share(spec.family, spec.response.values, fits, fitted=sample.moments is None)

    width = len(spec) * max(1, len(spec.family.categories))
    parts = blocks(len(sample), width, max(250_000, min(16 * width, 4_000_000)))
    return np.concatenate(run_batches("Working out R²", shares, parts))
