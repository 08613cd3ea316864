"""Priors that summarise a fit."""

import math

import numpy as np

from bayesreg.analysis.sample import Sample, Uncertainty, normal_nodes
from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates
from bayesreg.errors import FitError
from bayesreg.likelihood.free_scale import extras_from_free, extras_to_free
from bayesreg.parameters import Parameter
from bayesreg.priors.added_terms import column_moments
from bayesreg.priors.coding import record_coding
from bayesreg.priors.distributions import LKJ, Beta, Distribution, Gamma, LogNormal
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.prior_set import JointNormal, PriorSet, Rows, Source
from bayesreg.priors.shared_groups import hash_groups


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
    coding = record_coding(spec.design, spec.family, spec.weights, spec.event)
    return PriorSet(entries, normal if joint else None, coding, _source(uncertainty, method))


def _source(uncertainty: Uncertainty, method: str) -> Source:
    """All the rows and groups that have had a say: the fit's own, and those behind any priors that it used."""
    spec, design = uncertainty.spec, uncertainty.spec.design
    used_priors = isinstance(uncertainty, Sample) and uncertainty.original is None
    earlier = spec.given.source if used_priors else None
    fits, groups = (earlier.fits, earlier.groups) if earlier else ((), {})
    if isinstance(uncertainty, Sample) and uncertainty.moments is not None:  # Draws from a prior have seen no outcome.
        groups = {term.name: groups.get(term.name, frozenset()) for term in design.groups}
        return Source(design.formula, method, 1.0, fits, groups)
    moments = {}
    if spec.family.least_squares and not spec.groups:
        moments = dict(zip(spec.labels, column_moments(spec.factorization).tolist(), strict=False))
    rows = Rows(len(spec), design.data_columns, spec.fingerprint(design.data_columns) or (), moments)
    return Source(design.formula, method, 1.0, (rows, *fits), hash_groups(design.groups, groups))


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
