"""The parameters' own spread, R² from draws, and priors that summarise a fit."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.analysis.sample import Sample, Uncertainty, normal_nodes
from bayesreg.analysis.spread import Spread, drawn_spread, t_spread
from bayesreg.arguments import Array, blocks
from bayesreg.classical.estimates import Estimates
from bayesreg.errors import FitError
from bayesreg.families.explained import explained_share
from bayesreg.likelihood.free_scale import extras_from_free, extras_to_free
from bayesreg.parallel import run_batches
from bayesreg.parameters import Parameter
from bayesreg.priors.coding import record_coding
from bayesreg.priors.distributions import LKJ, Beta, Distribution, Gamma, LogNormal
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.prior_set import JointNormal, PriorSet, Source
from bayesreg.spec import Spec


def parameter_spread(uncertainty: Uncertainty, indices: list[int], *, exponentiate: bool = False) -> Spread:
    """With ``exponentiate``, coefficients become ratios and the other parameters stay as they are."""
    ratios = (np.array(indices) < uncertainty.spec.coefficient_count) & exponentiate

    def chosen(values: Array) -> Array:
        picked = values[..., indices]
        with np.errstate(over="ignore"):
            return np.where(ratios, np.exp(picked), picked) if exponentiate else picked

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
        steps = 1e-4 * np.eye(uncertainty.root.shape[1])
        values = function(uncertainty.drawn(np.vstack([steps[:1] * 0, steps, -steps])))
        slopes = np.subtract(*np.split(values[1:], 2)) / 2e-4
        return t_spread(values[0], np.linalg.norm(slopes, axis=0), uncertainty.df)
    leave_one_out = uncertainty.jackknife
    spread = drawn_spread(
        np.ascontiguousarray(function(uncertainty.values).T),
        original=None if uncertainty.original is None else function(uncertainty.original[None])[0],
        jackknife=leave_one_out and (lambda: function(leave_one_out()).T),
        moments=moments,
    )
    return spread if uncertainty.moments is None else replace(spread, estimate=spread.quantile(np.array([0.5]))[:, 0])


def prior_moments(spec: Spec) -> Array:
    """For each reported parameter, the order from which its prior's moments stop existing."""
    moments = np.array([spec.priors.marginal(index).moments for index in range(len(spec.parameters))])
    if (centering := spec.priors.centering) is not None:
        moments[0] = min([moments[0], *moments[np.flatnonzero(centering)]])
    return moments


def bayesian_r_squared(sample: Sample) -> Array:
    """One value a draw. For least squares it needs only the QR, so its cost does not grow with the rows."""
    spec, count = sample.spec, sample.spec.coefficient_count
    if spec.family.least_squares and not spec.groups:
        qr = spec.factorization
        fitted = sample.values[:, :count] @ qr.triangle[:, :-1].T
        if qr.constant.any():
            level = qr.triangle[:, :-1] @ qr.constant / math.sqrt(qr.total_weight)
            signal = np.sum((fitted - np.outer(fitted @ level, level)) ** 2, axis=1)
        else:
            means = sample.values[:, :count] @ qr.means[:-1]
            signal = np.maximum(np.sum(fitted**2, axis=1) - qr.total_weight * means**2, 0)
        return signal / (signal + len(spec) * sample.extras[0] ** 2)

    def shares(block: slice) -> Array:
        values = sample.values[block]
        extras = [extra[:, None] for extra in spec.extras(values)]
        return explained_share(
            spec.family, spec.outcome, spec.linear_predictor(spec.predictors, values).T, extras, spec.size
        )

    parts = blocks(len(sample), len(spec), max(250_000, min(16 * len(spec), 4_000_000)))
    return np.concatenate(run_batches("Working out R²", shares, parts))


def derive_priors(uncertainty: Uncertainty, method: str, *, joint: bool) -> PriorSet:
    """Normal priors with the coefficients' means and covariance, and a matching one for each other parameter."""
    spec, count = uncertainty.spec, uncertainty.spec.coefficient_count
    if isinstance(uncertainty, Estimates):
        if uncertainty.trouble:
            raise FitError(f"Priors cannot be made from this fit. {uncertainty.trouble}")
        mean, factor = uncertainty.values[:count], uncertainty.reported_root[:count]
        reach = normal_nodes(512, 1).T * np.linalg.norm(uncertainty.root[count:], axis=1)
        others = extras_from_free(spec.family, extras_to_free(spec.family, uncertainty.values[count:]) + reach)
    else:
        coefficients, others = np.hsplit(uncertainty.values[:, : len(spec.parameters)], [count])
        mean = coefficients.mean(axis=0)
        factor = (coefficients - mean).T / math.sqrt(max(1, len(coefficients) - 1))
        mean = mean if uncertainty.original is None else uncertainty.original[:count]
    normal = JointNormal.from_factor(spec.labels[:count], mean, factor)
    if np.any(np.diag(normal.root) <= 1e-13 * normal.sd) and (joint or not normal.sd.all()):
        raise FitError(
            f"The {count} coefficients' covariance is singular, so it cannot be a prior: there are too few draws or "
            "clusters. Take more, or pass joint=False."
        )
    entries: dict[str, Distribution] = (
        {} if joint else {term: normal.marginal(k) for k, term in enumerate(normal.terms)}
    )
    precisions = [extra.name for extra in spec.family.extras if extra.is_precision]
    entries |= {
        p.name: _resembling(p, draws, p.name in precisions)
        for p, draws in zip(spec.parameters[count:], others.T, strict=True)
    }
    for group in spec.groups:  # LKJ is centred on zero, so one matrix's prior can only carry how small its entries are.
        names = spec.labels[group.correlations]
        entries |= dict.fromkeys(
            names, min((entries[name] for name in names), key=lambda p: p.arguments, default=LKJ(1))
        )
    design = spec.design
    source = Source(
        design.formula, method, len(spec), 1.0, design.data_columns, spec.fingerprint(design.data_columns) or ()
    )
    return PriorSet(
        entries, normal if joint else None, record_coding(design, spec.family, spec.weights, spec.event), source
    )


def _resembling(parameter: Parameter, draws: Array, is_precision: bool) -> Distribution:
    if parameter.role == "cor":
        return LKJ(max(1.0, (1 / float(np.mean(draws**2)) - parameter.position + 1) / 2))
    draws = draws[draws > parameter.lower]
    if len(draws) < 2 or np.ptp(draws) <= 1e-12 * draws.mean():
        raise FitError(f"{parameter.name} has no uncertainty in this fit, so no prior can be made for it.")
    mean, sd = float(draws.mean()), float(draws.std())
    if parameter.upper == 1:
        return Beta.from_moments(mean, sd)
    logs = np.log(draws)
    lognormal = LogNormal(float(logs.mean()), float(logs.std()))
    gamma = Gamma((mean / sd) ** 2, mean / sd**2)
    if is_precision or lognormal.sd < 0.3:
        return gamma if is_precision else lognormal
    # A wide spread may lean towards zero, where a lognormal would invent a long upper tail.
    return max(lognormal, gamma, key=lambda prior: float(Marginal(prior).log_density(draws).sum()))
